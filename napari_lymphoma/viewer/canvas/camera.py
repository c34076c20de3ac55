"""What the user is looking at. Each slide comes back as she left it."""

from typing import Any, NamedTuple

import numpy as np
from psygnal import Signal

from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.canvas.layers import display_mpp, to_pixels, to_world
from napari_lymphoma.viewer.state.slides import OpenSlides, SlideState

WHOLE_SLIDE, ONE_TILE = 0.95, 1 / 3
"""The share of the canvas that each fills."""


class _Place(NamedTuple):
    """In the slide's own pixels, so that it holds at any pixel size."""

    centre: np.ndarray
    zoom: float


class Camera:
    moved = Signal()

    def __init__(self, viewer: Any, slides: OpenSlides) -> None:
        self._viewer, self._camera, self._slides = viewer, viewer.scene.camera, slides
        self._places: dict[str, _Place] = {}
        self._shown: SlideState | None = None
        self.view: Box | None = None
        """What is on screen, in the active slide's pixels. Worker threads read it."""
        self._camera.events.center.connect(self._on_move)
        self._camera.events.zoom.connect(self._on_move)
        viewer.canvas.events.size.connect(self._on_move)
        slides.active_changed.connect(self._restore)
        slides.scale_changed.connect(self._restore)

    def _as_displayed(self, pair: Any) -> np.ndarray:
        """(y, x) <-> (down, across). They differ once napari has transposed the view."""
        down, across = self._viewer.dims.displayed[-2:]
        return np.asarray(pair[::-1] if down > across else pair, float)

    def _restore(self) -> None:
        state, self._shown, self.view = self._slides.active, None, None
        if state is None:
            return
        if place := self._places.get(state.identity):
            self._camera.center = tuple(self._as_displayed(to_world(place.centre, state.slide)))
            self._camera.zoom = place.zoom / display_mpp(state.slide)[0]
        else:
            self.show_whole()
        self._shown = state
        self._on_move()

    def _on_move(self) -> None:
        if (state := self._shown) is None:
            return
        mpp, zoom = display_mpp(state.slide), self._camera.zoom
        centre = to_pixels(self._as_displayed(self._camera.center[-2:]), state.slide)
        size = self._as_displayed(self._viewer.canvas.size)[::-1] / zoom / mpp
        self._places[state.identity] = _Place(centre, zoom * mpp[0])
        self.view = Box(*np.r_[centre - size / 2, size].astype(int).tolist())
        self.moved.emit()

    @property
    def screen_pixel(self) -> float:
        """How many of the active slide's pixels one of the screen's covers."""
        state = self._slides.active
        return 1 / (self._camera.zoom * display_mpp(state.slide)[0]) if state else 1

    def slide_offset(self, on_screen: np.ndarray) -> np.ndarray:
        """(right, down) on the screen -> (x, y) in the active slide's pixels."""
        assert self._slides.active
        down, across = self._camera.orientation2d
        signs = 1 if down == "down" else -1, 1 if across == "right" else -1
        world = self._as_displayed(on_screen[::-1] * signs) / self._camera.zoom
        return np.asarray(world[::-1] / display_mpp(self._slides.active.slide))

    def look_at(self, box: Box, share: float) -> None:
        """Centre a box of the active slide, filling that share of the canvas."""
        if state := self._slides.active:
            centre = box.x + box.width / 2, box.y + box.height / 2
            microns = np.multiply((box.width, box.height), display_mpp(state.slide))[::-1]
            self._camera.center = tuple(self._as_displayed(to_world(centre, state.slide)))
            self._camera.zoom = share * (self._viewer.canvas.size / self._as_displayed(microns)).min()

    def show_whole(self) -> None:
        """napari's own Reset view would make room for the hidden slides too."""
        if state := self._slides.active:
            self.look_at(state.slide.bounds, WHOLE_SLIDE)

    def fly_to(self, state: SlideState, row: int) -> None:
        """Select a tile, and go to it."""
        if state in self._slides.all and state.tiles:
            self._slides.select({state: np.array([row])})
            self.look_at(Box(*state.tiles.window(row).tolist()), ONE_TILE)
