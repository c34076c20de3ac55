"""The controllers for getting about, and what they draw on the canvas. They work with no dock open."""

from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.canvas.qt_window import gl_canvas
from napari_lymphoma.viewer.navigate.backdrop import Backdrop
from napari_lymphoma.viewer.navigate.measuring import Measuring
from napari_lymphoma.viewer.navigate.objectives import Objectives
from napari_lymphoma.viewer.navigate.overview import Overview
from napari_lymphoma.viewer.navigate.trace import Trace
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.marks_view import MarksView


class Navigate:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self.objectives = Objectives(workspace, canvas)
        self.trace = Trace(workspace)
        self.measuring = Measuring(workspace, canvas)
        if host := gl_canvas(canvas.viewer):
            self.backdrop = Backdrop(host, workspace, canvas)
            self.marks = MarksView(host, workspace, lambda: workspace.stage.main)
            self.overview = Overview(host, workspace, canvas.camera, self.trace, self.backdrop)
