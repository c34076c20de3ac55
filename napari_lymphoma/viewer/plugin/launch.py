"""`napari-lymphoma view`: napari with the docks open and our reader chosen."""

from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QEvent, QObject, Qt, QTimer

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.project.opening import is_project, open_project
from napari_lymphoma.project.recent import note_opened, recent_projects
from napari_lymphoma.viewer.canvas.layers import PLUGIN
from napari_lymphoma.viewer.canvas.qt_window import drop_areas, main_window, napari_panels
from napari_lymphoma.viewer.plugin.assembly import Plugin, plugin_for
from napari_lymphoma.viewer.plugin.docks import WIDTH
from napari_lymphoma.viewer.plugin.reader import is_ours
from napari_lymphoma.viewer.state.purpose import MAP_TISSUE
from napari_lymphoma.viewer.state.workers import post

DOCKS = ("Cases", "Microscope", "Nuclei", "Analyse", "Explore", "Retrain")
LEAST_SIZE = 1280, 720


def _open(plugin: Plugin, paths: list[Path]) -> None:
    for path in paths:
        try:
            plugin.canvas.viewer.open(str(path), plugin=PLUGIN)
        except LymphomaError as error:
            plugin.workspace.messages.complain(str(error))


class _Drops(QObject):
    """napari would ask which reader to use for every slide, and its own loads the slide whole."""

    def __init__(self, plugin: Plugin) -> None:
        super().__init__(main_window(plugin.canvas.viewer))
        self._plugin = plugin

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() != QEvent.Type.Drop:
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if not (paths and all(map(is_ours, paths))):
            return False
        event.acceptProposedAction()
        post(_open, self._plugin, paths)  # The program that they came from waits until we return.
        return True


def open_docks(viewer: Any, front: str = "Analyse") -> dict[str, Any]:
    """The docks as tabs of one, in place of napari's own panels, so that the slide gets the window."""
    window = main_window(viewer)
    for panel in napari_panels(viewer):
        panel.hide()
    opened = {name: viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True) for name in DOCKS}
    window.resizeDocks([opened[front][0]], [WIDTH], Qt.Orientation.Horizontal)
    QTimer.singleShot(0, opened[front][0].raise_)
    return {name: widget for name, (_, widget) in opened.items()}


def _fill_the_screen(viewer: Any) -> None:
    """napari's own first size leaves a small canvas. A larger one that she has chosen is kept."""
    window = main_window(viewer)
    if window.width() < LEAST_SIZE[0] or window.height() < LEAST_SIZE[1]:
        screen = window.screen().availableGeometry()
        window.move(screen.topLeft())
        window.resize(screen.size())  # For a desktop that cannot maximise.
        window.showMaximized()


def _project_among(paths: list[Path]) -> Path | None:
    """With nothing given, she goes on where she left off. Slides alone go to the default project."""
    projects = [path for path in paths if is_project(path)] if paths else recent_projects()[:1]
    if len(projects) > 1:
        raise LymphomaError("A window shows one project at a time.")
    return next(iter(projects), None)


def run(paths: list[Path], remember: bool = True, tissue_map: bool = False) -> None:
    """`paths` are files and, at most once, a project's folder, which is remembered as a recent one."""
    project = open_project(_project_among(paths))
    if remember:
        note_opened(project.folder)
    files = [path for path in paths if not is_project(path)]
    viewer = napari.Viewer(title="Lymphoma")
    plugin = plugin_for(viewer, project.folder)
    _fill_the_screen(viewer)
    open_docks(viewer, "Retrain" if tissue_map else "Analyse" if files or not project.slides() else "Cases")
    drops = _Drops(plugin)
    for area in drop_areas(viewer):
        area.installEventFilter(drops)
    _open(plugin, files)
    if tissue_map:  # Once the last slide is the active one, or each would be mapped in passing.
        plugin.workspace.jobs.queue.defer(partial(plugin.workspace.purpose.choose, MAP_TISSUE))
    napari.run()
