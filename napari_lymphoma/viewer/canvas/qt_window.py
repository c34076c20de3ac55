"""What the plugin needs of napari's Qt window, which has no public way to it. A viewer may have none."""

from typing import Any

from qtpy.QtWidgets import QWidget

from napari_lymphoma.viewer.state.workers import post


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


def take_slices_safely(viewer: Any) -> None:
    """Have napari's slicing thread hand its pixels over without touching Qt.

    napari makes and disconnects a Qt object on that thread for every slice. Under PySide that holds one
    of Qt's locks while it waits for Python's, and the window freezes if it is doing the opposite.
    """
    if main_window(viewer) is None:
        return
    ready, show = viewer._layer_slicer.events.ready, viewer.window._qt_viewer._on_slice_ready

    def show_if_open(event: Any) -> None:
        if ready.callbacks:  # napari disconnects them all as the window closes.
            show(event)

    ready.disconnect(show)
    ready.connect(lambda event: post(show_if_open, event))


def make_context_current(viewer: Any) -> None:
    """Call before a layer is removed. napari then sends its pending commands to whichever OpenGL context
    is current, and a layer that was added but not yet drawn crashes the next frame."""
    if canvas := gl_canvas(viewer):
        canvas.makeCurrent()
