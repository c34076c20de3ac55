"""The plugin as one window has it: the state, the canvas and the features, put together once."""

from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from napari_lymphoma.viewer.analyse.feature import Analyse
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.cases.feature import Cases
from napari_lymphoma.viewer.compare.feature import Compare
from napari_lymphoma.viewer.explore.gradcam import GradCamLayer
from napari_lymphoma.viewer.navigate.feature import Navigate
from napari_lymphoma.viewer.nuclei.feature import NucleiFeature
from napari_lymphoma.viewer.plugin.window_events import watch_window
from napari_lymphoma.viewer.report.reporting import Reporting
from napari_lymphoma.viewer.retrain.feature import Retrain
from napari_lymphoma.viewer.state.workspace import Workspace


class Plugin:
    def __init__(self, viewer: Any, project: Path | None = None) -> None:
        self.workspace = workspace = Workspace(project)
        self.canvas = canvas = Canvas(viewer, workspace)
        # The undo keys go to the first that has a use for them: Nuclei, Navigate, then Retrain.
        self.nuclei = NucleiFeature(workspace, canvas)
        self.navigate = Navigate(workspace, canvas)
        self.compare = Compare(workspace, canvas)
        self.reporting = Reporting(workspace, canvas)
        self.cases = Cases(workspace, canvas)
        self.analyse = Analyse(workspace, canvas)
        self.gradcam = GradCamLayer(workspace, canvas)
        self.retrain = Retrain(workspace, canvas)
        watch_window(viewer, workspace)
        # napari holds a partial strongly, so the plugin lives exactly as long as its viewer.
        viewer.layers.events.inserted.connect(partial(_hold, self))


def _hold(plugin: Plugin, event: object) -> None:
    """Does nothing."""


_PLUGINS: "WeakValueDictionary[int, Plugin]" = WeakValueDictionary()


def plugin_for(viewer: Any, project: Path | None = None) -> Plugin:
    """The window's plugin, whether a reader or a dock asks first. `project` is for a new one."""
    while hasattr(viewer, "__wrapped__"):  # napari hands a dock a proxy.
        viewer = viewer.__wrapped__
    if (plugin := _PLUGINS.get(id(viewer))) is None:
        plugin = _PLUGINS[id(viewer)] = Plugin(viewer, project)
    return plugin


def plugin_of_window(window: int | None) -> Plugin | None:
    """By the number that its layers carry."""
    return _PLUGINS.get(window or 0)
