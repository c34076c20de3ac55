"""The controllers for nuclei. They work whether or not the dock is open."""

from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.nuclei.correcting import Correcting
from napari_lymphoma.viewer.nuclei.counting import Counting
from napari_lymphoma.viewer.nuclei.showing import Showing
from napari_lymphoma.viewer.state.workspace import Workspace


class NucleiFeature:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self.counting = Counting(workspace, canvas)
        self.correcting = Correcting(workspace, canvas, self.counting)
        self.showing = Showing(workspace, canvas, self.counting)
