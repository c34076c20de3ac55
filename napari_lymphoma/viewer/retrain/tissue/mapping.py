"""Keeping the active slide's tissue map in step with the strokes. There is no button."""

from functools import partial

from psygnal import Signal

from napari_lymphoma.analysis.focus import Focus
from napari_lymphoma.analysis.tissue_map.mapping import prepare_slide
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.project import tissue_work
from napari_lymphoma.project.project import Project
from napari_lymphoma.training.tissue_map.teaching import TooFewClassesError, scored
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.slides import Mapped, SlideState
from napari_lymphoma.viewer.state.workspace import Workspace


def _make_first_map(project: Project) -> None:
    if project.tissue_maps.current is None:
        project.tissue_maps.choose(project.tissue_maps.create())


def _summed_up(found: TissueMap) -> TissueMap:
    """These are cached, so working them out on a worker keeps that off the GUI thread."""
    _ = found.areas(), found.patches.raster
    return found


class Mapping:
    changed = Signal()
    settled = Signal()
    """The map is scored and stored, and the strokes have not changed since."""

    def __init__(self, workspace: Workspace, focus: Focus = lambda: None) -> None:
        self._slides, self._catalogue = workspace.slides, workspace.catalogue
        self._purpose, self._labelling = workspace.purpose, workspace.labelling
        self._models, self._teacher, self._focus = workspace.models, workspace.map_teacher, focus
        self.task = workspace.jobs.task(urgent=True)
        self.shown: TissueMap | None = None
        """Of the active slide. While it fills in, the map before it is in the places not yet reached."""
        self.model: TissueModel | None = None
        self.is_scored = False
        self.problem = ""
        """Why there is no map."""
        self._subject: object = None
        self._given: object = None
        self._purpose.changed.connect(self._on_purpose)
        self._catalogue.map_switched.connect(self._on_switch)
        self._labelling.changed.connect(self._on_strokes)
        for signal in (
            self._slides.active_changed,
            self._slides.entry_changed,
            self._catalogue.maps_changed,
            self._catalogue.entries_changed,
        ):
            signal.connect(self._follow)

    @property
    def is_behind(self) -> bool:
        """Whether the active slide's areas are still those of an earlier stroke."""
        state = self._slides.active
        if not (state and state.mapped and self.model):
            return False
        return state.mapped.model.card.identity != self.model.card.identity

    def _on_purpose(self) -> None:
        if self._purpose.is_mapping:
            self._catalogue.change(_make_first_map)
        self._follow()

    def _on_switch(self) -> None:
        self.model = None
        if self._purpose.is_mapping and not self._catalogue.current_map:  # She has deleted the last.
            self._catalogue.change(_make_first_map)
        self._follow()

    def _on_strokes(self) -> None:
        """Another slide's strokes may have changed, which only reading them all would show."""
        self._given = None
        self._follow()

    def _follow(self) -> None:
        catalogue = self._catalogue
        is_on = self._purpose.is_mapping and bool(catalogue.current_map)
        state = self._slides.active if is_on else None
        subject = is_on and (state, state and state.slide, catalogue.current_map)
        if subject != self._subject:  # At once: one slide's map must never lie on another.
            self._subject, self._given, self.problem = subject, None, ""
            self.task.cancel()
            self._show(state.mapped.found if state and state.mapped else None)
        if not is_on or self._labelling.pending:  # The end of that edit brings us back.
            return
        entries = [*catalogue.entries.values(), *([state.entry] if state else [])]
        given = (
            catalogue.maps[catalogue.current_map],
            dict(catalogue.map_classes),
            {
                each.identity: (each.mask_digest, each.case)
                for each in entries
                if each.mask_digest or each.case
            },
        )
        if given != self._given:
            self._given = given
            self._start(state)

    def _show(self, found: TissueMap | None) -> None:
        self.shown = found
        self.changed.emit()

    def _set_model(self, model: TissueModel, is_scored: bool) -> None:
        self.model, self.is_scored, self.problem = model, is_scored, ""
        self.changed.emit()

    def _set_whole(self, state: SlideState, mapped: Mapped) -> None:
        if mapped != state.mapped:
            self._slides.set_mapped(state, mapped)
        self._show(mapped.found)

    def _set_problem(self, state: SlideState | None, problem: str, has_model: bool) -> None:
        self.problem, self.model = problem, self.model if has_model else None
        if state:
            self._slides.set_mapped(state, None)
        self._show(None)

    def _start(self, state: SlideState | None) -> None:
        """With no slide open the map is still taught, so that the project's slides can be listed."""
        project, device, earlier = self._catalogue.project, self._models.device, self.shown
        slide, stored = state.slide if state else None, self._catalogue.stored_map
        teach, known = self._teacher(), self.model if self.is_scored else None

        def taught(run: Run) -> tuple[TissueModel, bool]:
            """With its score, if the strokes are as they were when that was worked out."""
            model = teach(run)
            if known and known.card.identity == model.card.identity:
                return model.with_scores(known.card.scores), True
            return model, bool(model.card.scores)

        def mapped(run: Run, model: TissueModel) -> TissueMap | None:
            if not (state and slide):
                return None
            entry = project.entry(slide)
            found = tissue_work.map_slide(
                project, stored, model, slide, entry, device=device, progress=run, focus=self._focus,
                on_update=lambda so_far: run.post(self._show, so_far.over(earlier)),
            )  # fmt: skip
            run.post(self._show, found)
            run.post(self._set_whole, state, Mapped(_summed_up(found), model))
            tissue_work.keep(project, stored, entry, found)
            return found

        def score(run: Run, model: TissueModel, found: TissueMap | None) -> None:
            model = scored(model, run)
            found = found and _summed_up(found.with_model(model.card, model.recipe.smallest_um))
            run.post(self._set_model, model, True)
            if found:
                run.post(self._set_whole, state, Mapped(found, model))

        def work(run: Run) -> None:
            # It stays in the panel, where a banner would come with each stroke.
            has_model, problem = False, partial(run.post, self._set_problem, state)
            try:
                try:
                    model, is_scored = taught(run)
                except TooFewClassesError as error:
                    problem(str(error), False)
                    if slide:
                        extractor = tissue_work.extractor_of(stored, run)
                        prepare_slide(slide, extractor, project.mask(slide), device, run, self._focus)
                    return
                has_model = True
                run.post(self._set_model, model, is_scored)
                found = mapped(run, model)
                if not is_scored:
                    score(run, model, found)
            except LymphomaError as error:
                problem(str(error), has_model)

        self.task.start(work, lambda _: self.settled.emit())
