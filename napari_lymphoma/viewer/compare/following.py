"""Keeping the panes on the same place, and mirroring the cursor."""

from collections.abc import Sequence

import numpy as np
from psygnal import Signal

from napari_lymphoma.slides.field import FieldOfView, nearest_turn
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.viewer.canvas.camera import Camera
from napari_lymphoma.viewer.canvas.layers import display_mpp
from napari_lymphoma.viewer.compare.aligning import Aligning, Route
from napari_lymphoma.viewer.state.stage import POINT, Pane, Stage

SAME_SIZE = 1.15
"""Sections shrink a little. Within this factor, the panes keep one magnification."""


def aligned_field(field: FieldOfView, source: Slide, target: Slide, route: Route) -> FieldOfView:
    """The same place on another slide, turned to match, and never stretched."""
    source_mpp, target_mpp = (np.reshape(display_mpp(slide), (2, 1)) for slide in (source, target))
    microns = target_mpp * route.linear @ field.axes
    step, own_step = (np.sqrt(abs(np.linalg.det(each))) for each in (microns, source_mpp * field.axes))
    if source.scale and target.scale and 1 / SAME_SIZE < step / own_step < SAME_SIZE:
        step = own_step
    return FieldOfView.at(route.place(field.centre), nearest_turn(microns) * step / target_mpp, field.size)


def moved_alike(field: FieldOfView, before: FieldOfView, after: FieldOfView) -> FieldOfView:
    """As the screen shows it, the same pan, zoom and turn that another pane has made."""
    to_own = field.axes @ np.linalg.inv(before.axes)
    centre = field.centre + to_own @ np.subtract(after.centre, before.centre)
    return FieldOfView.at(centre, to_own @ after.axes, field.size)


def kept_on(slide: Slide, field: FieldOfView) -> FieldOfView:
    """A slide that only follows along must not be led out of sight."""
    x, y, width, height = slide.bounds
    return field.centred_on(np.clip(field.centre, (x, y), (x + width, y + height)))


class Following:
    changed = Signal()

    def __init__(self, stage: Stage, camera: Camera, aligning: Aligning) -> None:
        self._stage, self._camera, self._aligning = stage, camera, aligning
        self._is_placing = False
        self._is_together = True
        self._held: list[Pane] = []
        """At a bookmark's fields, where an alignment that arrives later must leave them."""
        stage.moved.connect(self._on_move)
        stage.pointed.connect(self._mirror)
        for signal in (aligning.aligned, stage.panes_changed, stage.tool_changed):
            signal.connect(self.gather)

    @property
    def is_together(self) -> bool:
        """Not while she pairs points, since she has to find the same place by eye."""
        return self._is_together and self._stage.tool != POINT

    def set_together(self, is_together: bool) -> None:
        self._is_together, self._held = is_together, []
        self.gather()
        self.changed.emit()

    def place(self, pane: Pane, field: FieldOfView) -> None:
        """Move one pane, and no other."""
        was_placing, self._is_placing = self._is_placing, True
        try:
            if pane is self._stage.main:
                self._camera.show(field)
            else:
                self._stage.move(pane, field.resized(pane.field.size) if pane.field else field)
        finally:
            self._is_placing = was_placing

    def gather(self) -> None:
        """Bring the aligned panes to the place that the canvas is at."""
        if len(self._stage.panes) == 1:
            self._is_together = True
        self._held = [] if self._stage.tool == POINT else self._held
        self._lead(self._stage.main, None, self._held)
        for pane in self._stage.panes if self._stage.tool == POINT else ():
            if pane.state and pane.field:  # A wrong alignment may have left it far from its tissue.
                self.place(pane, kept_on(pane.state.slide, pane.field))

    def bring_along(self, placed: list[Pane]) -> None:
        """Those that are not `placed` go to where the first is."""
        self._held = placed
        self._lead(placed[0], None, placed)

    def _on_move(self, leader: Pane, before: FieldOfView | None) -> None:
        # A pane that has only been resized, or has just been led, must not lead back.
        if not self._is_placing and before and leader.field and not before.is_near(leader.field, 0.05):
            self._held = []
            self._lead(leader, before)

    def _lead(self, leader: Pane, before: FieldOfView | None, placed: Sequence[Pane] = ()) -> None:
        if not (self.is_together and leader.state and leader.field and leader in self._stage.panes):
            return
        for pane in self._stage.panes:
            if pane is leader or pane in placed or not (pane.state and pane.field):
                continue
            if route := self._aligning.route(leader.state, pane.state):
                self.place(pane, aligned_field(leader.field, leader.state.slide, pane.state.slide, route))
            elif before:
                self.place(pane, kept_on(pane.state.slide, moved_alike(pane.field, before, leader.field)))

    def _mirror(self, source: Pane, place: np.ndarray | None) -> None:
        """Only where the slides are aligned: elsewhere it would point at other tissue."""
        if len(self._stage.panes) > 1 or source.cursor is not None:
            for pane in self._stage.panes:
                route = self._aligning.route(source.state, pane.state)
                pane.cursor = (
                    route.place(place) if route and place is not None and pane is not source else None
                )
            self._stage.repainted.emit()
