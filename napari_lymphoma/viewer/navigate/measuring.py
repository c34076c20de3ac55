"""Making rulers, outlines and bookmarks, and going back to them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from napari_lymphoma.base.text import counted
from napari_lymphoma.formats.geojson import mark_features, write_geojson
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.marks import FIELD, OUTLINE, RULER, Kind, Mark, next_name, sketched
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.canvas.qt_window import is_in_napari_panel
from napari_lymphoma.viewer.canvas.selection import CLICK_SLACK
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.stage import Pane
from napari_lymphoma.viewer.state.workspace import Workspace

KEYS = {RULER: "M", OUTLINE: "Shift+M", FIELD: "Ctrl+B"}
UNALIGNED = "The slides were not all aligned, so these fields need not show the same place."
SHARE_OF_CANVAS, HIGHEST_POWER = 0.6, 40


class Listed(NamedTuple):
    state: SlideState
    mark: Mark
    label: Annotation | None = None
    """If it is one of the outlines that a model learns from, shown as a mark."""


class Measuring:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._stage, self._marking, self._labelling = workspace.stage, workspace.marking, workspace.labelling
        self._messages, self._queue, self._canvas = workspace.messages, workspace.jobs.queue, canvas
        self._stage.sketched.connect(self._on_sketch)
        self._stage.tool_changed.connect(self._put_naparis_tool_down)
        keys, stage, marking = canvas.keys, self._stage, self._marking
        for tool in (RULER, OUTLINE):
            keys.bind(KEYS[tool], partial(self.toggle, tool), canvas.has_the_editing_keys)
        keys.bind(KEYS[FIELD], self.bookmark, lambda: stage.main.state, while_typing=True)
        keys.bind("Esc", partial(stage.use, ""), lambda: stage.tool)
        keys.bind("Del", self.delete_chosen, self._has_the_delete_key)
        keys.bind("Backspace", self.delete_chosen, self._has_the_delete_key)
        keys.bind(
            "Ctrl+Z",
            partial(self._step, "Undone", marking.undo),
            lambda: canvas.has_the_editing_keys() and marking.can_undo(),
        )
        for key in ("Ctrl+Y", "Ctrl+Shift+Z"):
            keys.bind(
                key,
                partial(self._step, "Redone", marking.redo),
                lambda: canvas.has_the_editing_keys() and marking.can_redo(),
            )

    def _has_the_delete_key(self) -> bool:
        """Not while one of napari's tools is in hand, or one of its lists has the keys."""
        is_panning = getattr(self._canvas.viewer.layers.selection.active, "mode", "pan_zoom") == "pan_zoom"
        return bool(self._chosen()) and is_panning and not is_in_napari_panel(self._canvas.viewer)

    def _chosen(self) -> list[Listed]:
        return [item for item in self.listed() if item.mark.key == self._marking.chosen]

    def _step(self, done: str, step: Callable[[], str]) -> None:
        self._messages.tell(f"{done}: {step()}.")

    def _put_naparis_tool_down(self) -> None:
        if self._stage.tool and (layer := self._canvas.viewer.layers.selection.active):
            layer.mode = "pan_zoom"

    def use(self, tool: str) -> None:
        if tool and self._stage.main.state is None:
            self._messages.complain("Open a slide first.")
            self._stage.tool_changed.emit()  # So that its button comes back up.
        else:
            self._stage.use(tool)

    def toggle(self, tool: str) -> None:
        self.use("" if self._stage.tool == tool else tool)

    def _add(self, state: SlideState, kind: Kind, geometry: shapely.Geometry, **facts: object) -> None:
        name = next_name(kind, (mark for _, mark in self._marking.on_stage()))
        self._marking.edit(state, [mark := Mark(kind, name, geometry, **facts)])  # type: ignore[arg-type]
        self._marking.choose(mark.key)

    def _on_sketch(self, pane: Pane, tool: str, points: np.ndarray) -> None:
        if tool not in (RULER, OUTLINE) or not (pane.state and pane.field):
            return
        geometry, least = sketched(tool, points), CLICK_SLACK * pane.field.step
        if geometry.length <= least or (tool == OUTLINE and geometry.area <= least**2):
            self._messages.tell(
                f"Hold the button down and drag {'around' if tool == OUTLINE else 'across'} it."
            )
            return
        self._add(pane.state, RULER if tool == RULER else OUTLINE, geometry)
        pane.shows_overlay = True  # Or what she has just drawn would vanish.
        self._stage.set_bare(False)
        self._stage.use("")

    def bookmark(self) -> None:
        """Every slide's field, so that they come back, and are reported, side by side."""
        panes = [
            pane
            for pane in self._stage.panes
            if pane is self._stage.main or pane.state is not self._stage.main.state
        ]
        fields = {pane.state.identity: pane.field for pane in panes if pane.state and pane.field}
        if state := self._stage.main.state:
            self._add(
                state, FIELD, shapely.Polygon(), fields=fields, origin=UNALIGNED * bool(self._stage.unaligned)
            )
        else:
            self._messages.complain("Open a slide first.")

    def listed(self) -> list[Listed]:
        """The marks of the slides in view, and then their drawn labels."""
        found = [Listed(*each) for each in self._marking.on_stage()]
        for state in self._stage.states:
            for label in (label for label in state.labels if not (label.on_grid or state.is_mapping)):
                name = f"Label: {label.label or 'no class'}"
                found.append(
                    Listed(state, Mark(OUTLINE, name, label.geometry, label.name, key=label.key), label)
                )
        return found

    def go_to(self, item: Listed) -> None:
        self._marking.choose(item.mark.key)
        self._stage.set_bare(False)
        pane = next((pane for pane in self._stage.panes if pane.state is item.state), None)
        if item.mark.kind == FIELD:
            self._stage.fields_asked_for.emit(item.mark.fields)
        elif pane and pane.field:
            field = pane.field.fitted(item.mark.geometry, SHARE_OF_CANVAS)
            field = field.zoomed(min(HIGHEST_POWER / (field.magnification(item.state.slide.scale) or 1), 1))
            if item.state is self._stage.main.state:
                self._canvas.camera.show(field)
            else:
                self._stage.move(pane, field)

    def set_note(self, item: Listed, note: str) -> None:
        state, key = item.state, item.mark.key
        if item.label is None:
            for mark in (mark for mark in state.marks if mark.key == key and mark.note != note):
                self._marking.edit(state, [replace(mark, note=note)])
        elif note != item.label.name:
            self._labelling.name_label(state, key, note)

    def set_name(self, item: Listed, name: str) -> None:
        for mark in (mark for mark in item.state.marks if mark.key == item.mark.key):
            self._marking.edit(item.state, [replace(mark, name=name or mark.name)])

    def export(self, path: Path) -> None:
        if state := self._stage.main.state:
            marks, slide = state.marks, state.slide
            self._queue.submit(
                lambda: write_geojson(path, mark_features(marks, slide)),
                lambda _: self._messages.tell(
                    f"Saved {counted(len(marks), 'annotation')} of {slide.name} in {path}."
                ),
            )

    def delete_chosen(self) -> None:
        for item in self._chosen():
            self._delete(item)

    def _delete(self, item: Listed) -> None:
        if item.label:
            self._labelling.edit(item.state, remove=[item.label.key])
        else:
            self._marking.edit(item.state, remove=[item.mark])
        self._messages.tell(f"{item.mark.name} is deleted. Ctrl+Z brings it back.")
