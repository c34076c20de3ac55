"""What the plugin needs of napari's Qt window, which has no public way to it. A viewer may have none."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.state.process import garbage_guard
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


def is_in_napari_panel(viewer: Any) -> bool:
    """Whether the keys are with the layer list or the layer controls."""
    focused = main_window(viewer).focusWidget()
    return bool(focused) and any(panel.isAncestorOf(focused) for panel in napari_panels(viewer))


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


def read_in_background(viewer: Any, layer: Any) -> None:
    """Have napari's slicing thread read this layer as the view moves.

    napari has a setting for that, but it is for every layer, and would be saved for all of napari.
    """
    slicer, refresh = viewer._layer_slicer, layer.refresh
    latest: Future[Any] | None = None

    def finish(reading: Future[Any]) -> None:
        garbage_guard().release()
        if reading.cancelled() and reading is latest:  # napari drops it whenever the layers' extent changes.
            layer.refresh(extent=False)

    def refresh_later(event: Any = None, *, data_displayed: bool = True, **options: bool) -> None:
        nonlocal latest
        is_open = layer in viewer.layers and slicer.events.ready.callbacks
        if not (data_displayed and layer.visible and is_open):
            refresh(event, data_displayed=data_displayed, **options)
            return
        if options.get("extent", True):
            layer._refresh_sync(extent=True)
        was_waiting, slicer._force_sync = slicer._force_sync, False
        try:
            latest = slicer.submit(layers=[layer], dims=viewer.dims, force=True)
        finally:
            slicer._force_sync = was_waiting
        garbage_guard().hold()
        latest.add_done_callback(partial(post, finish))

    layer.refresh = refresh_later


def drawn_part(layer: Any) -> Box:
    """What a multiscale layer has read of its slide, in level-0 pixels."""
    to_data, shape = layer._transforms["tile2data"], layer._slice.image.raw.shape[:2]
    (top, left), (height, width) = to_data.translate, to_data.scale * shape
    return Box(round(left), round(top), round(width), round(height))


def canvas_area(viewer: Any) -> tuple[Any, Any]:
    """The widget that holds the canvas, and the layout that it is in."""
    return viewer.window._qt_viewer, main_window(viewer).centralWidget().layout()


def make_context_current(viewer: Any) -> None:
    """Call before a layer is removed. napari then sends its pending commands to whichever OpenGL context
    is current, and a layer that was added but not yet drawn crashes the next frame."""
    if canvas := gl_canvas(viewer):
        canvas.makeCurrent()


def prepare_letters(viewer: Any, text: str) -> None:
    """Have the canvas's font drawn a letter at a time. A sentence at once stops the window for 0.2 s."""
    if main_window(viewer) is None or not text:
        return
    about, letters = viewer.window._qt_viewer.canvas.font_info(), set(text)
    font, timer = about.font_manager.get_font(about.face), QTimer(main_window(viewer), interval=1)
    timer.timeout.connect(lambda: font[letters.pop()] if letters else (timer.stop(), timer.deleteLater()))
    timer.start()


@contextmanager
def keeping_selection(viewer: Any) -> Iterator[None]:
    """For inserting a layer. Selecting it and going back takes as long as making it."""
    viewer.layers._activate_on_insert = False
    try:
        yield
    finally:
        viewer.layers._activate_on_insert = True
