import gc
import os
import sys
import time
from dataclasses import dataclass
from typing import Any

import pytest
from helpers import patchwork, write_tiff
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from napari_lymphoma.project.history import History
from napari_lymphoma.viewer.launch import PLUGIN, open_docks
from napari_lymphoma.viewer.state.session import session_for


@dataclass
class Window:
    """A real napari window with the three docks."""

    viewer: Any
    qtbot: Any

    def __post_init__(self):
        self.analyse, self.explore, self.retrain = open_docks(self.viewer)
        self.session = session_for(self.viewer)
        self.errors = []
        self.session.told.connect(lambda message, error: error and self.errors.append(message))
        self.viewer.window.resize(1366, 740)
        self.settle()

    def settle(self, quiet=0.05):
        deadline, until = time.monotonic() + 200, time.monotonic() + quiet
        while time.monotonic() < until:
            self.qtbot.wait(5)
            until = time.monotonic() + quiet if self.session.busy else until
            assert time.monotonic() < deadline, "the window never came to rest"

    def open(self, path, plugin=PLUGIN):
        self.viewer.open(str(path), plugin=plugin)
        self.settle()
        return self.session.active

    def press(self, button):
        assert button.isEnabled()
        button.click()
        self.settle()

    def analysed(self, path):
        document = self.open(path)
        self.press(self.analyse.start)
        return document

    def show(self, dock, tab):
        dock.parent().raise_()
        dock.tabs.setCurrentIndex(tab)
        self.settle()

    def close(self):
        self.viewer.close()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        self.settle()


@pytest.fixture
def new_window(qtbot):
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("needs a display: run under xvfb-run")
    import napari

    windows = []
    yield lambda: windows.append(Window(napari.Viewer(), qtbot)) or windows[-1]
    for window in windows:
        if hasattr(window.viewer.window, "_qt_window"):
            window.close()
    # A closed window that is collected while the next one draws takes the OpenGL context with it.
    windows.clear()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()


@pytest.fixture
def window(new_window, drawn_model):
    """With the model that knows Follicle and Paracortex in use."""
    history = History()
    history.choose(history.add(drawn_model))
    return new_window()


@pytest.fixture
def slide(tmp_path):
    return write_tiff(
        tmp_path / "slide.tif", patchwork("FFFPPP.", "FFFPPP.", "FFFPPP.", "SSSSSS.", "SSSSSS.", "......P")
    )
