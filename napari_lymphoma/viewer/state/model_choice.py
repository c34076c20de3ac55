"""The model in use, and the history that it is chosen from."""

from pathlib import Path
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_lymphoma.models.card import Card
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.model_file import load_model, save_model
from napari_lymphoma.project.history import History

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session


class ModelChoice:
    changed = Signal()

    def __init__(self, session: "Session") -> None:
        self._session, self.history = session, History()
        self.model: Model | None = None
        self.source = "default"
        """Of the last model that was not a preview."""
        self.cards: dict[str, Card] = {}
        self.device = "auto"
        self.task = session.task()
        self.choose(None)

    def use(self, model: Model) -> None:
        self.model = model
        self.changed.emit()

    def choose(self, source: str | Path | None, remember: bool = True) -> None:
        """Load a model: `default`, a file, or None for the one that was last in use."""

        def work(run: object) -> tuple[str, Model, dict[str, Card]]:
            chosen = str(source or self.history.current)
            model, cards = load_model(chosen), self.history.cards()
            if remember and chosen not in cards:
                chosen = self.history.add(model)
            if remember and source:
                self.history.choose(chosen)
            return chosen, model, cards | {chosen: model.card}

        def loaded(found: tuple[str, Model, dict[str, Card]]) -> None:
            self.source, model, self.cards = found
            self.use(model)

        def stopped() -> None:
            self.changed.emit()  # Puts the docks' lists back to the model that is still in use.
            if source is None:
                self._session.courier.post(self._fall_back)

        self.task.start(work, loaded, stopped)

    def _fall_back(self) -> None:
        if self.model is None and not self.task.running:
            self.choose("default", remember=False)

    def adopt(self, model: Model, source: str) -> None:
        """Use a model that is already saved in the history."""
        self.source, self.cards = source, self.cards | {source: model.card}
        self._session.queue.submit(lambda: self.history.choose(source))
        self.use(model)

    def save(self, path: Path) -> None:
        if model := self.model:
            self._session.queue.submit(
                lambda: save_model(model, path), lambda _: self._session.tell(f"Saved {path.name}.")
            )
