"""The parts of napari that the features share, set up for one window."""

from typing import Any

from napari_lymphoma.viewer.canvas.camera import Camera
from napari_lymphoma.viewer.canvas.cautions import Cautions
from napari_lymphoma.viewer.canvas.keys import Keys
from napari_lymphoma.viewer.canvas.line_widths import LineWidths
from napari_lymphoma.viewer.canvas.overlays import Overlays
from napari_lymphoma.viewer.canvas.pinning import Pins
from napari_lymphoma.viewer.canvas.qt_window import main_window, make_context_current, take_slices_safely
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
        self.viewer = viewer
        self.line_widths = LineWidths(viewer)
        slides.active_changed.connect(self.line_widths.fit_soon)
        slides.scale_changed.connect(self.line_widths.fit_soon)
        self.pins = Pins(viewer, workspace.messages)
        self.overlays = Overlays(viewer, self.pins)
        self.slides = SlideLayers(viewer, workspace, self.overlays, self.pins)
        self.camera = Camera(viewer, slides)
        self.trail = Trail(viewer, self.camera)
        self.regions = Regions(viewer, slides, self.overlays, self.camera)
        self.selection = Selection(viewer, slides, self.overlays, workspace.jobs.task())
        self.cautions = Cautions(viewer, slides, self.overlays)
        self.keys = Keys(main_window(viewer))
        self.keys.bind(TOGGLE_KEY, self.overlays.toggle, lambda: slides.active)
