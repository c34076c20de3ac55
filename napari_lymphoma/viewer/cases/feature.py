"""The controllers of the Cases dock. They work whether or not it is open."""

from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.cases.background import Background
from napari_lymphoma.viewer.cases.browsing import Browsing
from napari_lymphoma.viewer.cases.listing import Listing
from napari_lymphoma.viewer.cases.managing import Managing
from napari_lymphoma.viewer.state.workspace import Workspace


class Cases:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self.listing = Listing(workspace)
        self.browsing = Browsing(workspace, canvas, self.listing)
        self.background = Background(workspace, self.listing)
        self.managing = Managing(workspace, self.listing)
