"""What the plugin needs of napari's Qt window, which has no public way to it. A viewer may have none."""

from typing import Any

from qtpy.QtWidgets import QWidget


def main_window(viewer: Any) -> Any:
    return getattr(getattr(viewer, "window", None), "_qt_window", None)


def drop_areas(viewer: Any) -> list[Any]:
    """The canvas, and the welcome screen that covers it while it is empty."""
    qt_viewer = viewer.window._qt_viewer
    return [qt_viewer, *(child for child in qt_viewer.findChildren(QWidget) if child.acceptDrops())]


def gl_canvas(viewer: Any) -> Any:
    return viewer.window._qt_viewer.canvas.native if main_window(viewer) else None


def napari_panels(viewer: Any) -> list[Any]:
    """The docks with the layer list and the layer controls."""
    qt_viewer = viewer.window._qt_viewer
    return [qt_viewer.dockLayerControls, qt_viewer.dockLayerList]


def make_context_current(viewer: Any) -> None:
    """Call before a layer is removed. napari then sends its pending commands to whichever OpenGL context
    is current, and a layer that was added but not yet drawn crashes the next frame."""
    if canvas := gl_canvas(viewer):
        canvas.makeCurrent()
