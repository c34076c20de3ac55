"""The parts of napari that the features share, set up for one window."""

from typing import Any

from qtpy.QtCore import Qt

from napari_lymphoma.viewer.canvas.camera import Camera
from napari_lymphoma.viewer.canvas.cautions import Cautions
from napari_lymphoma.viewer.canvas.keys import Keys, press_on
from napari_lymphoma.viewer.canvas.line_widths import LineWidths
from napari_lymphoma.viewer.canvas.overlays import Overlays
from napari_lymphoma.viewer.canvas.pinning import Pins
from napari_lymphoma.viewer.canvas.qt_window import (
    gl_canvas,
    main_window,
    make_context_current,
    take_slices_safely,
)
from napari_lymphoma.viewer.canvas.regions import Regions
from napari_lymphoma.viewer.canvas.selection import Selection
from napari_lymphoma.viewer.canvas.slide_layers import SlideLayers
from napari_lymphoma.viewer.canvas.trail import Trail
from napari_lymphoma.viewer.state.workspace import Workspace

TOGGLE_KEY = "H"


class Canvas:
    def __init__(self, viewer: Any, workspace: Workspace) -> None:
        slides = workspace.slides
        viewer.layers.events.removing.connect(lambda _: make_context_current(viewer))
        take_slices_safely(viewer)
        self.viewer, self._slides = viewer, slides
        self.line_widths = LineWidths(viewer)
        slides.active_changed.connect(self.line_widths.fit_soon)
        slides.scale_changed.connect(self.line_widths.fit_soon)
        self.pins = Pins(viewer, workspace.messages)
        self.overlays = Overlays(viewer, self.pins, workspace.stage)
        self.slides = SlideLayers(viewer, workspace, self.overlays, self.pins)
        self.camera = Camera(viewer, slides, workspace.stage, self.pins)
        self.trail = Trail(viewer, self.camera)
        self.regions = Regions(viewer, slides, self.overlays, self.camera)
        self.selection = Selection(viewer, slides, self.overlays, self.camera, workspace.jobs.task())
        self.cautions = Cautions(viewer, slides, self.overlays)
        self.keys = Keys(main_window(viewer))
        self.keys.bind(TOGGLE_KEY, self.overlays.toggle, lambda: slides.active)
        self.keys.bind("Ctrl+0", self.camera.show_whole, lambda: slides.active)
        self.keys.bind("Space", self._pass_space_on, self._misses_space)

    def has_the_editing_keys(self) -> bool:
        """A layer that can be painted, such as the mask or another plugin's, has its own undo and M."""
        return bool(self._slides.active) and not hasattr(self.viewer.layers.selection.active, "undo")

    def _misses_space(self) -> bool:
        """Space pans while a tool is in hand, but the button that chose the tool still has the keys."""
        has_tool = not getattr(self.viewer.layers.selection.active, "mouse_pan", True)
        return has_tool and not gl_canvas(self.viewer).hasFocus()

    def _pass_space_on(self) -> None:
        press_on(gl_canvas(self.viewer), Qt.Key.Key_Space)
