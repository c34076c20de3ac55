"""Carrying an outline, labels or a tissue-map class to the other slides. It arrives as an outline."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from napari_lymphoma.analysis.tissue_map.picture import colours_of
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.slides.annotations import valid_area
from napari_lymphoma.slides.marks import COLOUR, OUTLINE, Mark
from napari_lymphoma.viewer.compare.aligning import Aligning, Route
from napari_lymphoma.viewer.compare.pane_overlays import StoredResults
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace

STALE = "Carried under an alignment that has since been corrected, so it may lie on other tissue."
MOST_CHECKED, LEAST_MATCHED = 2000, 0.8
"""Vertices, and the share of them that must lie on matched tissue."""


class Cargo(NamedTuple):
    state: SlideState
    key: str
    name: str
    area: Callable[[], shapely.Geometry]
    """It may be slow."""
    colour: str

    def key_on(self, target: SlideState) -> str:
        """The same each time, so that carrying it again replaces it."""
        return hashlib.sha256(f"{self.state.identity} {target.identity} {self.key}".encode()).hexdigest()[:32]


def _class_outline(found: TissueMap, name: str) -> shapely.Geometry:
    return found.within(name).outline


def _carried(cargo: Cargo, area: shapely.Geometry, target: SlideState, route: Route) -> Mark | None:
    """None if it falls outside the other slide."""
    whole = route.carry(area)
    inside = valid_area(whole & target.slide.bounds.polygon)
    if inside.is_empty:
        return None
    corners = shapely.get_coordinates(area)
    is_matched = route.is_matched(corners[:: 1 + len(corners) // MOST_CHECKED])
    stain = cargo.state.entry.stain
    origin = f"Carried from {f'the {stain}' if stain else 'another slide'}, not drawn on this one."
    origin += " Some of it lies where the slides could not be matched." * bool(
        np.mean(is_matched) < LEAST_MATCHED
    )
    origin += " Part of it is off this slide." * (inside.area < 0.99 * whole.area)
    name, key = f"{cargo.name} (carried)", cargo.key_on(target)
    return Mark(
        OUTLINE, name, inside, origin=origin, source=cargo.state.identity, colour=cargo.colour, key=key
    )


def _as_she_named_it(mark: Mark, state: SlideState) -> Mark:
    old = next((each for each in state.marks if each.key == mark.key), mark)
    return replace(mark, name=old.name, note=old.note)


class Carrying:
    def __init__(self, workspace: Workspace, aligning: Aligning, results: StoredResults) -> None:
        self._stage, self._marking, self._messages = workspace.stage, workspace.marking, workspace.messages
        self._aligning, self._results, self._catalogue = aligning, results, workspace.catalogue
        self.task, self._again = workspace.jobs.task(), workspace.jobs.task()
        aligning.corrected.connect(self._carry_again)

    def offered(self) -> list[Cargo]:
        found = []
        for state in self._stage.states:
            for mark in (mark for mark in state.marks if mark.kind == OUTLINE and not mark.origin):
                found.append(
                    Cargo(state, mark.key, mark.name, partial(getattr, mark, "geometry"), mark.colour)
                )
            if tissue := self._results.tissue_map(state):
                for name, colour in colours_of(tissue, self._catalogue.map_classes).items():
                    found.append(
                        Cargo(state, f"map {name}", name, partial(_class_outline, tissue, name), colour)
                    )
            for name in dict.fromkeys(label.label for label in state.labels if label.label):
                colour = self._catalogue.classes.get(name, COLOUR)
                areas = [label.geometry for label in state.labels if label.label == name]
                found.append(
                    Cargo(
                        state,
                        f"labels {name}",
                        f"Labels of {name}",
                        partial(shapely.union_all, areas),
                        colour,
                    )
                )
        return found

    def carry(self, cargo: Cargo) -> None:
        others = [state for state in self._stage.states if state is not cargo.state]
        routes = {state: route for state in others if (route := self._aligning.route(cargo.state, state))}
        names = {state: self._stage.name_of(state) for state in others}

        def work(run: Run) -> dict[SlideState, Mark | None]:
            if (area := cargo.area()).is_empty:
                raise LymphomaError(f"The map has no {cargo.name} on this slide.")
            return {state: _carried(cargo, area, state, route) for state, route in routes.items()}

        def done(marks: dict[SlideState, Mark | None]) -> None:
            news = [
                f"{names[state]} is not aligned, so it gets nothing."
                for state in others
                if state not in routes
            ]
            for state, mark in marks.items():
                if mark:
                    self._marking.edit(state, [_as_she_named_it(mark, state)])
                    self._marking.choose(mark.key)
                    news.append(f"{cargo.name} is now on {names[state]}. {mark.origin.partition('one. ')[2]}")
                else:
                    news.append(f"{cargo.name} lies outside {names[state]}.")
            self._stage.set_bare(False)
            self._messages.tell(" ".join(map(str.strip, news)), error=not any(marks.values()))

        self.task.start(work, done)

    def _carry_again(self, corrected: SlideState) -> None:
        """What was carried is marked as out of date, and stays so if its source is gone."""
        in_view, offered, jobs = {state.identity for state in self._stage.states}, self.offered(), []
        for target in self._stage.states:
            for mark in target.marks:
                is_affected = mark.source in in_view and corrected.identity in (mark.source, target.identity)
                if is_affected:
                    self._marking.edit(target, [replace(mark, origin=STALE)])
                cargo = next((each for each in offered if each.key_on(target) == mark.key), None)
                route = self._aligning.route(cargo.state, target) if cargo else None
                if cargo and route and (is_affected or mark.origin == STALE):
                    jobs.append((cargo, target, route))
        self._marking.forget_steps()  # Undo would bring back the old place, with no warning.

        def work(run: Run) -> list[tuple[SlideState, Mark | None]]:
            return [(target, _carried(cargo, cargo.area(), target, route)) for cargo, target, route in jobs]

        def done(marks: list[tuple[SlideState, Mark | None]]) -> None:
            for target, mark in marks:
                if mark and any(each.key == mark.key for each in target.marks):
                    self._marking.edit(target, [_as_she_named_it(mark, target)])
                    self._marking.forget_steps()

        self._again.start(work, done)
