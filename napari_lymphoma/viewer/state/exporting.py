"""Writing result folders: for the active slide, or for a folder of slides."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import safe_name
from napari_lymphoma.batch.cohort import TABLE, Outcome, predict
from napari_lymphoma.reports.result_folder import read_summary, write_result
from napari_lymphoma.viewer.state.tasks import Run

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session


class Exporting:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.task, self.batch = session.task(), session.task()

    def export(
        self, into: Path, gradcam: bool = False, tile_objects: bool = False, unjudged: bool = False
    ) -> None:
        session, document, model = self._session, self._session.active, self._session.models.model
        if not (document and document.result and model):
            session.complain("Analyse a slide before exporting.")
            return
        slide, result = document.slide, document.result
        folder = into / f"{safe_name(slide.name)} results"
        options: dict[str, Any] = {
            "gradcam": gradcam,
            "report": True,
            "tile_objects": tile_objects,
            "unjudged": unjudged,
            "annotations": document.record.annotations,
            "colours": session.colours(),
            "device": session.models.device,
        }

        def work(run: Run) -> None:
            if read_summary(folder).get("slide_identity", slide.identity) != slide.identity:
                raise LymphomaError(f"{folder} holds another slide's result; choose a different folder.")
            write_result(slide, model, result, folder, progress=run, **options)

        self.task.start(work, lambda _: session.tell(f"Exported to {folder}."))

    def analyse_folder(self, folder: Path, out: Path) -> None:
        session = self._session
        source, device = session.models.source, session.models.device

        def done(outcomes: list[Outcome]) -> None:
            errors = [outcome.error for outcome in outcomes if outcome.error]
            message = f"{len(outcomes) - len(errors)} of {len(outcomes)} slides done; see {out / TABLE}."
            session.told.emit(" ".join([message, *errors[:3]]), bool(errors))

        self.batch.start(lambda run: predict([folder], out, source, device=device, progress=run), done)
