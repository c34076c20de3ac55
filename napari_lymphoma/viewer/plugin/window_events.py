"""What the plugin does as its window is closed, or comes back to the front."""

from typing import Any

from qtpy.QtCore import QCoreApplication, QEvent, QObject

from napari_lymphoma.viewer.canvas.qt_window import gl_canvas, main_window
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs


class _WindowEvents(QObject):
    def __init__(self, viewer: Any, workspace: Workspace) -> None:
        super().__init__(main_window(viewer))
        self._canvas, self._jobs, self._catalogue = gl_canvas(viewer), workspace.jobs, workspace.catalogue
        self._labelling, self._marking = workspace.labelling, workspace.marking

    def _may_close(self) -> bool:
        window = self.parent()
        # A script's `viewer.close()` has taken the canvas down already, and cannot be refused.
        is_scripted = not self._canvas.isVisibleTo(window)
        return dialogs.confirm_stopping(
            window, [] if is_scripted else self._jobs.unfinished(), "Close anyway"
        )

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and not self._may_close():
            event.ignore()
            return True
        if event.type() == QEvent.Type.WindowActivate and self._catalogue.current:
            self._labelling.reload()  # A command or another window may have changed the project.
            self._marking.reload()
        return False


def watch_window(viewer: Any, workspace: Workspace) -> None:
    QCoreApplication.instance().aboutToQuit.connect(workspace.jobs.abandon_all)
    if window := main_window(viewer):
        window.installEventFilter(_WindowEvents(viewer, workspace))
        window.destroyed.connect(workspace.jobs.abandon_all)
