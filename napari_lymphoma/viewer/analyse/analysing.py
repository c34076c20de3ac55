"""Keeping each open slide's result in step with its model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely
from psygnal import Signal

from napari_lymphoma.analysis.analyse import analyse
from napari_lymphoma.analysis.focus import Focus
from napari_lymphoma.analysis.tiles.pipeline import Within
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.models.model import Model
from napari_lymphoma.project.results import still_holds
from napari_lymphoma.slides.grid import merged
from napari_lymphoma.viewer.analyse.bounds import Bounds
from napari_lymphoma.viewer.state.jobs import Run, Task
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace

Part = dict[str, Any]
"""The options of `analyse` that keep it to a part of the slide."""


class _Encoded(NamedTuple):
    """A slide's last result. Its features are cached, so a model with the same encoder takes a moment."""

    result: TileMap
    encoder: object


def _encoder(model: Model) -> object:
    return model.extractor.identity, model.recipe.tiling


def _summed_up(result: TileMap, state: SlideState) -> TileMap:
    """Findings are cached, so working them out on a worker keeps that off the GUI thread."""
    result = result.with_guesses(state.guesses).at_site(state.entry.site).of_stain(state.entry.stain)
    _ = result.findings
    return result


class Analysing:
    starting = Signal()

    def __init__(self, workspace: Workspace, focus: Focus = lambda: None) -> None:
        self._slides, self._models, self._catalogue = workspace.slides, workspace.models, workspace.catalogue
        self._jobs, self._messages, self._focus = workspace.jobs, workspace.messages, focus
        self._purpose, self.bounds = workspace.purpose, Bounds(workspace)
        self._tasks: dict[SlideState, Task] = {}
        self._running: dict[SlideState, str] = {}
        """The model that is analysing each slide."""
        self._encoded: dict[SlideState, _Encoded] = {}
        self._masks: dict[SlideState, str] = {}
        """The digest of the mask that each shown result was found under."""
        self._restoring = workspace.jobs.task()
        self._looked_for: object = None
        for signal in (self._slides.active_changed, self._slides.entry_changed, self._models.changed):
            signal.connect(self._follow_model)
        self._slides.scale_changed.connect(self._forget)
        self._slides.entry_changed.connect(self._on_entry)
        self._slides.closed.connect(self._on_closed)

    def task(self, state: SlideState) -> Task:
        """Each slide has its own, so that analysing one does not stop another."""
        if state not in self._tasks:
            self._tasks[state] = self._jobs.task(urgent=True)
        return self._tasks[state]

    def _forget(self, state: SlideState) -> None:
        self.task(state).cancel()
        self._encoded.pop(state, None)

    def _on_closed(self, state: SlideState) -> None:
        self._forget(state)
        del self._tasks[state]
        self._masks.pop(state, None)

    def _wanted(self, state: SlideState) -> str:
        return state.preview.card.identity if state.preview else self._models.chosen_for(state)

    def _follow_model(self) -> None:
        for state in self._slides.all:
            if self._running.get(state, self._wanted(state)) != self._wanted(state):
                self.task(state).cancel()
            if state.result and state.result.about.card.identity != self._wanted(state):
                self._slides.set_result(state, None)
            card = self._catalogue.cards.get(self._wanted(state))
            if card and state.result and state.result.about.card.name != card.name:
                about = state.result.about.model_copy(update={"card": card})
                self._slides.set_result(state, replace(state.result, about=about))
        self._restore()

    def _restore(self) -> None:
        """Bring back the active slide's stored result; failing that, recolour it if that is quick."""
        state, model = self._slides.active, self._models.model
        if state is None or state.is_busy or not self._wanted(state):
            self._looked_for = None
            self._restoring.cancel()
            return
        wanted, slide = self._wanted(state), state.slide
        # Under another model a sample's tiles would be taken for a part of the slide, with no interval.
        if state.result and state.result.unseen is None and model:
            self._encoded[state] = _Encoded(state.result, _encoder(model))
        sought = state, slide, wanted, state.entry.answers.get(wanted), model
        if sought == self._looked_for or state.result:
            self._looked_for = None if state.result else sought
            return
        self._looked_for = sought

        def work(run: Run) -> TileMap | None:
            self._jobs.queue.wait()
            found = state.project.result(slide, wanted) or state.project.result(slide, wanted, whole=False)
            return found and _summed_up(found, state)

        def done(found: TileMap | None) -> None:
            encoded = self._encoded.get(state)
            if self._looked_for != sought or state.result:
                return
            if found:
                self._masks[state] = state.entry.answers.get(wanted, state.entry).mask_digest
                self._slides.set_result(state, found)
                self._restore()
            elif model and encoded and encoded.encoder == _encoder(model):
                self._recolour(state, encoded.result)

        self._restoring.start(work, done)

    def _recolour(self, state: SlideState, earlier: TileMap) -> None:
        def same_part(run: Run) -> Part:
            if earlier.about.within:
                return {
                    "within": Within(
                        earlier.about.within, merged(earlier.boxes), earlier.about.within_edition
                    )
                }
            return {} if earlier.about.complete else {"region": merged(earlier.boxes)}

        self._run(state, same_part, earlier)

    def analyse(self, region: shapely.Geometry | None = None, within: Sequence[str] = ()) -> None:
        """The active slide, the part of it that `region` reaches into, or some classes of its tissue map."""
        if (state := self._slides.active) is None:
            self._messages.complain("Open a slide first.")
            return
        if not self._catalogue.current:
            self._catalogue.refresh()  # It says what is wrong with the project.
            return
        self._messages.tell("")
        chosen = self._models.chosen_for(state)
        self._slides.describe(
            state, model=chosen if chosen in self._catalogue.cards else self._catalogue.current
        )
        self._purpose.leave_mapping()
        find = self.bounds.finder(state, within) if within else lambda run: None
        self._run(state, lambda run: {"region": region, "within": find(run)}, None)

    def _run(self, state: SlideState, part: Callable[[Run], Part], earlier: TileMap | None) -> None:
        project, slide, preview, wanted = state.project, state.slide, state.preview, self._wanted(state)
        device, show = self._models.device, partial(self._slides.set_result, state)

        def work(run: Run) -> TileMap:
            self._jobs.queue.wait()  # A mask that was painted a moment ago counts.
            model = preview or project.models.load(wanted)
            analysed: Callable[..., TileMap] = project.analyse
            if preview:  # It may yet be cancelled, so it is not stored.
                analysed = partial(analyse, tissue=project.mask(slide, model.recipe.tiling.cells))
            result = analysed(
                slide,
                model,
                **part(run),
                device=device,
                progress=run,
                focus=lambda: self._focus() if self._slides.active is state else None,
                on_update=lambda so_far: run.post(show, _summed_up(so_far, state)),
            )
            if earlier and earlier.overruled.any() and np.array_equal(earlier.positions, result.positions):
                result = result.overruling(earlier.overruled)
                run.post(self._save, state, result)
            return _summed_up(result, state)

        def done(result: TileMap) -> None:
            self._end(state)
            self._masks[state] = state.entry.mask_digest
            show(result)
            self._catalogue.refresh()
            self._restore()

        def stopped() -> None:
            self._end(state)
            self._slides.result_changed.emit()
            if self._wanted(state) == wanted:  # It was stopped, and not overtaken by another model.
                self._encoded.pop(state, None)
                if state.entry.answer(wanted):
                    self.show_whole(state)

        self.starting.emit()
        self.task(state).start(work, done, stopped)
        state.is_busy, self._running[state] = True, wanted
        self._restore()

    def _end(self, state: SlideState) -> None:
        state.is_busy = False
        del self._running[state]

    def show_whole(self, state: SlideState) -> None:
        """Go back from a part of the slide to its stored result."""
        self._slides.set_result(state, None)
        self._looked_for = None
        self._restore()

    def _on_entry(self, state: SlideState) -> None:
        """Analyse all, or a command, may have made the shown result anew under a mask painted since."""
        answer = state.entry.answer(self._wanted(state))
        is_newer = answer and self._masks.get(state, answer.mask_digest) != answer.mask_digest
        if is_newer and state.result and not state.is_busy:
            self.show_whole(state)

    def _save(self, state: SlideState, result: TileMap) -> None:
        if not state.preview and still_holds(result, state.slide):
            self._catalogue.change(lambda _: state.project.save_result(result))

    def overrule(self, include: bool) -> None:
        """Include the selected tiles whatever their quality; all of them if none is selected."""
        if (state := self._slides.active) and state.result and not state.is_busy:
            rows = state.selection if len(state.selection) and not state.is_mapping else slice(None)
            self._slides.set_result(state, result := state.result.overruling(rows, include))
            self._save(state, result)

    def show_guesses(self, shown: bool) -> None:
        if (state := self._slides.active) and state.result:
            state.guesses = shown
            self._slides.set_result(state, state.result)

    def adopt(self, result: TileMap) -> bool:
        """Make a dropped result its slide's own, if that is open at the same pixel size."""
        state, model = self._slides.find(result.about.identity), result.about.card.identity
        if state is None:
            return False
        # A copy of a large slide has another revision, and the same pixels.
        as_ours = replace(result, about=result.about.model_copy(update={"revision": state.slide.revision}))
        if not still_holds(as_ours, state.slide):
            return False
        if state.is_busy and result.unseen is not None:
            self._messages.tell(
                f"{state.slide.name} is being analysed in full, so that estimate is not shown."
            )
            return True
        self.task(state).cancel()
        self._purpose.leave_mapping()
        self._slides.describe(state, model=model)
        self._slides.set_result(state, result)
        self._restoring.cancel()
        if model not in state.entry.answers:
            self._save(state, result)
        return True
