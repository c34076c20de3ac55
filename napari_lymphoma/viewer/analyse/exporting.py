"""Writing result folders: for the active slide, or for a folder of slides."""

from pathlib import Path
from typing import Any

from napari_lymphoma import predict, write_result
from napari_lymphoma.batch.cohort_table import TABLE
from napari_lymphoma.reports.result_folder import folder_for
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace

MOST_ERRORS_SHOWN = 3


class Exporting:
    def __init__(self, workspace: Workspace) -> None:
        self._slides, self._models, self._catalogue = workspace.slides, workspace.models, workspace.catalogue
        self._messages, self._queue = workspace.messages, workspace.jobs.queue
        self.task = workspace.jobs.task("the export")
        self.last_folder = Path.home()
        self.batch = workspace.jobs.task("the analysis of a folder")

    def export(self, into: Path, **options: Any) -> None:
        """`options` are those of `write_result`."""
        state, model = self._slides.active, self._models.model
        if not (state and state.result):
            self._messages.complain("Analyse a slide before exporting.")
            return
        if model is None:
            self._messages.complain("The project does not have the model that made this map; analyse again.")
            return
        slide, result = state.slide, state.result
        self.last_folder = into = into.expanduser()
        options |= {"report": True, "colours": self._models.colours(), "device": self._models.device}

        def work(run: Run) -> Path:
            folder = folder_for(slide, into, "results")
            self._queue.wait()  # A label made a moment ago counts.
            labels = state.project.labels.read(slide.identity)
            write_result(
                slide,
                model,
                result,
                folder,
                annotations=labels,
                case=state.entry.case,
                keep_other_slides=True,
                progress=run,
                **options,
            )
            return folder

        self.task.start(work, lambda folder: self._messages.tell(f"Exported to {folder}."))

    def analyse_folder(self, folder: Path, out: Path) -> None:
        project, model, device = self._catalogue.project, self._models.chosen, self._models.device

        def work(run: Run) -> list[Any]:
            return predict([folder], out, project.models.source(model), device=device, progress=run)

        def done(outcomes: list[Any]) -> None:
            errors = [outcome.error for outcome in outcomes if outcome.error]
            message = f"{len(outcomes) - len(errors)} of {len(outcomes)} slides done; see {out / TABLE}."
            self._messages.tell(" ".join([message, *errors[:MOST_ERRORS_SHOWN]]), error=bool(errors))

        self.batch.start(work, done)
