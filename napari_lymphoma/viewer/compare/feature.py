"""The controllers for slides side by side. They work whether or not a dock is open."""

from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.canvas.qt_window import main_window
from napari_lymphoma.viewer.compare.aligning import Aligning
from napari_lymphoma.viewer.compare.arranging import Arranging
from napari_lymphoma.viewer.compare.carrying import Carrying
from napari_lymphoma.viewer.compare.following import Following
from napari_lymphoma.viewer.compare.pairing import Pairing
from napari_lymphoma.viewer.compare.pane_grid import PaneGrid
from napari_lymphoma.viewer.compare.pane_overlays import PaneOverlays, StoredResults
from napari_lymphoma.viewer.state.workspace import Workspace


class Compare:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self.aligning = Aligning(workspace)
        self.following = Following(workspace.stage, canvas.camera, self.aligning)
        self.arranging = Arranging(workspace, canvas, self.following)
        self.pairing = Pairing(workspace, self.aligning)
        self.results = StoredResults(workspace)
        self.overlays = PaneOverlays(workspace, self.results)
        self.carrying = Carrying(workspace, self.aligning, self.results)
        if main_window(canvas.viewer):
            self.grid = PaneGrid(canvas.viewer, workspace, self.aligning, self.arranging)
