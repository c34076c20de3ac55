"""What the user is looking at. Each slide comes back as she left it."""

from typing import Any

import numpy as np
from psygnal import Signal

from napari_lymphoma.slides.field import FieldOfView, Turn
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.pinning import Pins
from napari_lymphoma.viewer.state.slides import OpenSlides, SlideState
from napari_lymphoma.viewer.state.stage import Stage

WHOLE_SLIDE, ONE_TILE = 0.95, 1 / 3
"""The share of the canvas that each fills."""
SWAP = np.array([[0, 1], [1, 0]])


class Camera:
    moved = Signal()

    def __init__(self, viewer: Any, slides: OpenSlides, stage: Stage, pins: Pins) -> None:
        self._viewer, self._camera, self._slides = viewer, viewer.scene.camera, slides
        self._stage, self._pins = stage, pins
        self._shown: SlideState | None = None
        self._whole: FieldOfView | None = None
        self.view: Box | None = None
        """The upright box around what is on screen, in the active slide's pixels. Worker threads read it."""
        for event in (self._camera.events.center, self._camera.events.zoom, self._camera.events.orientation):
            event.connect(self._on_move)
        viewer.dims.events.order.connect(self._on_move)
        viewer.canvas.events.size.connect(self._on_resize)
        slides.active_changed.connect(self._restore)
        slides.scale_changed.connect(self._restore)

    @property
    def field(self) -> FieldOfView | None:
        return self._stage.main.field if self._shown else None

    @property
    def turn(self) -> Turn:
        return self._pins.turn

    def _as_displayed(self, pair: Any) -> np.ndarray:
        """(y, x) <-> (down, across). They differ once napari has transposed the view."""
        down, across = self._viewer.dims.displayed[-2:]
        return np.asarray(pair[::-1] if down > across else pair, float)

    def _screen_to_world(self) -> np.ndarray:
        """Directions, x first. napari can transpose and mirror the view by itself."""
        down, across = self._camera.orientation2d
        signs = np.diag([1 if down == "down" else -1, 1 if across == "right" else -1])
        return np.asarray(SWAP @ self._as_displayed(signs) @ SWAP)

    def to_pixels(self, world: Any) -> np.ndarray:
        """World (y, x) -> the active slide's level-0 (x, y)."""
        assert self._slides.active
        return layers.to_pixels(world, self._slides.active.slide, self.turn)

    def _field_now(self, state: SlideState) -> FieldOfView:
        microns = self.turn.matrix.T @ self._screen_to_world() / self._camera.zoom
        return FieldOfView.at(
            layers.to_pixels(self._as_displayed(self._camera.center[-2:]), state.slide, self.turn),
            microns / np.reshape(layers.display_mpp(state.slide), (2, 1)),
            self._viewer.canvas.size[::-1],
        )

    def _restore(self) -> None:
        self._shown = self.view = self._whole = None
        if field := self._stage.main.field:
            self.show(field)
        else:
            self._pins.set_turn(Turn())
            self.show_whole()

    def _on_move(self) -> None:
        if self._shown and self._shown is self._stage.main.state:
            field = self._field_now(self._shown)
            self.view = field.box
            self._stage.move(self._stage.main, field)
            self.moved.emit()

    def _on_resize(self) -> None:
        """The whole slide stays in view, as when another comes beside it."""
        if self._whole and self.field and self.field.is_near(self._whole):
            self.show_whole()
        else:
            self._on_move()

    def show(self, field: FieldOfView) -> None:
        """Take a field's middle, magnification and turn. The canvas keeps its own size."""
        if (state := self._slides.active) is None:
            return
        microns = field.axes * np.reshape(layers.display_mpp(state.slide), (2, 1))
        self._shown = None  # The steps on the way are nowhere that she has been.
        self._pins.set_turn(Turn.of(self._screen_to_world() @ np.linalg.inv(microns)))
        self._camera.center = tuple(self._as_displayed(layers.to_world(field.centre, state.slide, self.turn)))
        self._camera.zoom = 1 / np.sqrt(abs(np.linalg.det(microns)))
        self._shown = state
        self._on_move()

    def set_turn(self, turn: Turn) -> None:
        """About the middle of the view."""
        if field := self.field:
            screen = self._screen_to_world()
            change = screen.T @ self.turn.matrix @ turn.matrix.T @ screen
            self.show(FieldOfView.at(field.centre, field.axes @ change, field.size))

    @property
    def screen_pixel(self) -> float:
        """How many of the active slide's pixels one of the screen's covers."""
        return self.field.step if self.field else 1

    def slide_offset(self, on_screen: np.ndarray) -> np.ndarray:
        """(right, down) on the screen -> (x, y) in the active slide's pixels."""
        assert self.field
        return np.asarray(self.field.axes @ on_screen)

    def look_at(self, box: Box, share: float) -> None:
        """Centre a box of the active slide, filling that share of the canvas."""
        if state := self._slides.active:
            self.show(self._field_now(state).fitted(box.polygon, share))

    def show_whole(self) -> None:
        """napari's own Reset view would make room for the hidden slides too."""
        if state := self._slides.active:
            self.look_at(state.slide.bounds, WHOLE_SLIDE)
            self._whole = self.field

    def fly_to(self, state: SlideState, row: int) -> None:
        """Select a tile, and go to it."""
        if state in self._slides.all and state.tiles:
            self._slides.select({state: np.array([row])})
            self.look_at(Box(*state.tiles.window(row).tolist()), ONE_TILE)
