"""Every model that was trained or loaded in the viewer, and which one is in use."""

import json
import logging
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import check_version, data_folder, write_text
from napari_lymphoma.models.card import Card
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.model_file import SUFFIX, load_model, read_card, save_model

FORMAT_VERSION = 1
log = logging.getLogger(__name__)


class History:
    """Models are known by their source: `default`, or the path of a file in the history."""

    def __init__(self, root: Path | None = None) -> None:
        self._folder = (root or data_folder()) / "models"
        self._choice = self._folder / "current.json"

    def cards(self) -> dict[str, Card]:
        """Oldest first."""
        found = {}
        for path in self._folder.glob(f"*{SUFFIX}"):
            try:
                found[str(path)] = read_card(path)
            except LymphomaError as error:
                log.warning("%s", error)
        return {"default": load_model().card} | dict(sorted(found.items(), key=lambda item: item[1].created))

    def add(self, model: Model) -> str:
        path = self._folder / f"{model.card.identity}{SUFFIX}"
        if model.card.identity == load_model().card.identity:
            return "default"
        save_model(model, path)
        return str(path)

    @property
    def current(self) -> str:
        if not self._choice.exists():
            return "default"
        stored = json.loads(self._choice.read_text("utf-8"))
        check_version(stored["format_version"], FORMAT_VERSION, self._choice.name)
        path = self._folder / stored["model"]
        return str(path) if path.is_file() else "default"

    def choose(self, source: str) -> None:
        write_text(self._choice, json.dumps({"format_version": FORMAT_VERSION, "model": Path(source).name}))
