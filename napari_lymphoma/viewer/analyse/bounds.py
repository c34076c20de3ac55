"""Keeping a diagnosis to some classes of the current tissue map, and noticing when that map has changed."""

from collections.abc import Callable, Sequence

from psygnal import Signal

from napari_lymphoma.analysis.tiles.pipeline import Within
from napari_lymphoma.analysis.tissue_map.result import edition
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.project import tissue_work
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace


class Bounds:
    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        self._slides, self._catalogue = workspace.slides, workspace.catalogue
        self._models, self._teacher = workspace.models, workspace.map_teacher
        self._checking = workspace.jobs.task()
        self._checked: object = None
        self.is_out_of_date = False
        """The diagnosis on screen was kept to classes of a map that is no longer the current one."""
        self._slides.result_changed.connect(self._check)
        workspace.purpose.changed.connect(self._check)

    def finder(self, state: SlideState, classes: Sequence[str]) -> Callable[[Run], Within]:
        """The map is brought up to date first, whether or not it is on screen."""
        project, slide, device, teach = state.project, state.slide, self._models.device, self._teacher()
        stored = self._catalogue.stored_map

        def find(run: Run) -> Within:
            found = tissue_work.kept_map(project, stored, teach(run), slide, device=device, progress=run)
            return found.within(*classes)

        return find

    def _set(self, is_out_of_date: bool) -> None:
        self.is_out_of_date = is_out_of_date
        self.changed.emit()

    def _check(self) -> None:
        """A map changes only under Map tissue, so once is enough each time that a diagnosis is shown."""
        state, result = self._slides.active, self._slides.shown_diagnosis
        used = result.about.within_edition if result else ""
        if (state, used) == self._checked:
            return
        self._checked = state, used
        self._checking.cancel()
        self._set(False)
        if not (used and self._catalogue.current_map):
            return
        teach = self._teacher()

        def work(run: Run) -> bool:
            try:
                model = teach(run)
            except LymphomaError:  # Its strokes have been erased, for one.
                return True
            return used != edition(model.card, model.recipe.smallest_um)

        self._checking.start(work, self._set)
