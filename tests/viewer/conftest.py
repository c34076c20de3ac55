import gc
import os
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import patchwork, write_tiff
from made_sections import restained, section
from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtWidgets import QApplication

import napari_lymphoma as nl
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.compare import aligning
from napari_lymphoma.viewer.plugin.assembly import plugin_for
from napari_lymphoma.viewer.plugin.launch import open_docks
from napari_lymphoma.viewer.plugin.reader import read_layers
from napari_lymphoma.viewer.state.purpose import DIAGNOSE
from napari_lymphoma.viewer.widgets import dialogs


class Desk:
    """The plugin on a viewer that has no window, which is all that its controllers need."""

    def __init__(self, viewer, qtbot, project=None):
        self.viewer, self.qtbot, self.errors = viewer, qtbot, []
        self.plugin = plugin_for(viewer, project)
        self.workspace, self.canvas = self.plugin.workspace, self.plugin.canvas
        self.slides, self.models = self.workspace.slides, self.workspace.models
        self.workspace.messages.told.connect(lambda message, error: error and self.errors.append(message))

    @property
    def project(self):
        return self.workspace.catalogue.project

    def names(self):
        return [layer.name for layer in self.viewer.layers]

    def settle(self, quiet=0.02):
        deadline, until = time.monotonic() + 200, time.monotonic() + quiet
        while time.monotonic() < until:
            self.qtbot.wait(2)
            is_reading = any(layer.visible and not layer.loaded for layer in self.viewer.layers)
            until = time.monotonic() + quiet if self.workspace.jobs.busy or is_reading else until
            assert time.monotonic() < deadline, "the window never came to rest"

    def to_world(self, x, y):
        return layers.to_world((x, y), self.slides.active.slide, self.canvas.camera.turn)

    def sketch(self, tool, *points, pane=None):
        """As a drag through these points of the slide does."""
        stage = self.workspace.stage
        stage.use(tool)
        stage.sketched.emit(pane or stage.main, tool, np.array(points, float))
        self.settle()

    def beside(self, path):
        """Put a slide beside the active one, as from the list of the project's slides."""
        (entry,) = self.project.add([path])
        self.plugin.compare.arranging.add(entry.identity)
        self.settle()
        return self.workspace.stage.panes[-1]

    def drop(self, path):
        for data, options, kind in read_layers(path):
            getattr(self.viewer, f"add_{kind}")(data, **options)

    def open(self, path):
        self.drop(path)
        self.settle()
        return self.slides.active

    def analysed(self, path):
        state = self.open(path)
        self.plugin.analyse.analysing.analyse()
        self.settle()
        return state

    def draw(self, name, box, settle=True):
        """A rectangle, where (left, top, right, bottom) of the slide is seen to be."""
        self.workspace.labelling.choose_class(name)
        self.plugin.retrain.tools.use("draw")
        slide, labels = self.canvas.slides.layer_of(self.slides.active), self.plugin.retrain.labels.layer
        left, top, right, bottom = np.subtract(box, 0.5)
        corners = [(top, left), (top, right), (bottom, right), (bottom, left)]
        labels.add_polygons([np.array([labels.world_to_data(slide.data_to_world(c)) for c in corners])])
        if settle:
            self.settle()

    def close(self):
        self.viewer.layers.clear()
        self.workspace.jobs.abandon_all()
        self.settle()


class Window(Desk):
    """A real napari window with the docks."""

    def __init__(self, viewer, qtbot, project=None):
        super().__init__(viewer, qtbot, project)
        self.docks = open_docks(viewer)
        panels = (self.docks[name].panel for name in ("Cases", "Analyse", "Explore", "Retrain"))
        self.cases, self.analyse, self.explore, self.retrain = panels
        self.microscope = self.docks["Microscope"]
        self.gl = viewer.window._qt_viewer.canvas.native
        viewer.window.resize(1366, 740)
        self.settle()

    @property
    def message(self):
        return self.docks["Analyse"].message.text()

    def drop(self, path, plugin=layers.PLUGIN):
        self.viewer.open(str(path), plugin=plugin)

    def press(self, button):
        button = getattr(button, "native", button)
        assert button.isEnabled()
        button.click()
        self.settle()

    def choose(self, choice, value):
        choice.value = value
        self.settle()

    def show(self, dock, tab=None):
        self.docks[dock].parent().raise_()
        if dock == "Retrain" and tab is not None:
            self.retrain.purposes.buttons[DIAGNOSE].click()
        if tab is not None:
            self.docks[dock].panel.tabs.setCurrentIndex(tab)
        self.settle()

    def key(self, widget, key, modifier=Qt.KeyboardModifier.NoModifier):
        widget = getattr(widget, "native", widget)
        self.viewer.window._qt_window.activateWindow()
        widget.setFocus()
        self.qtbot.waitUntil(widget.hasFocus)
        self.qtbot.keyClick(widget, key, modifier)
        self.settle()

    def on_screen(self, x, y):
        camera = self.viewer.scene.camera
        down, across = (self.to_world(x, y) - camera.center[-2:]) * camera.zoom
        return self.gl.rect().center() + QPoint(round(across), round(down))

    def drag(self, *points):
        """Through points of the slide, with the left button."""
        places = [self.on_screen(*point) for point in points]
        self.qtbot.mousePress(self.gl, Qt.MouseButton.LeftButton, pos=places[0])
        for place in places[1:]:
            self.qtbot.mouseMove(self.gl, place)
            self.qtbot.wait(20)  # napari thins out moves that come faster.
        self.qtbot.mouseRelease(self.gl, Qt.MouseButton.LeftButton, pos=places[-1])
        self.settle()

    def close(self):
        with suppress(RuntimeError):  # A test has closed it as a user does, and Qt has deleted it.
            self.viewer.close()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        self.settle()


@pytest.fixture
def _display():
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("needs a display: install Xvfb")


@pytest.fixture
def new_window(_display, qtbot):
    import napari

    windows = []

    def new(project=None, viewer=None):
        windows.append(Window(viewer or napari.Viewer(), qtbot, project))
        return windows[-1]

    yield new
    while windows:
        windows.pop().close()
    # A closed window that is collected while the next one draws takes the OpenGL context with it.
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()


@pytest.fixture
def new_desk(_display, qtbot):
    desks = []

    def new(project=None):
        desks.append(Desk(ViewerModel(), qtbot, project))
        desks[-1].settle()
        return desks[-1]

    yield new
    for desk in desks:
        desk.close()


@pytest.fixture
def project(drawn_model):
    """The default project, with the model that knows Follicle and Paracortex in use."""
    project = nl.open_project()
    project.models.choose(project.models.add(drawn_model))
    return project


@pytest.fixture
def window(project, new_window):
    return new_window()


@pytest.fixture
def desk(project, new_desk):
    return new_desk()


@pytest.fixture
def answer(monkeypatch):
    """Answer the next dialogs of one kind. Returns the list of what they asked."""

    def give(kind, *answers):
        asked, left = [], iter(answers)
        monkeypatch.setattr(dialogs, kind, lambda parent, *given, **_: asked.append(given[0]) or next(left))
        return asked

    return give


@pytest.fixture(scope="session")
def slide_pixels():
    return patchwork("FFFPPP.", "FFFPPP.", "FFFPPP.", "SSSSSS.", "SSSSSS.", "......P")


@pytest.fixture
def slide(tmp_path, slide_pixels):
    return write_tiff(tmp_path / "slide.tif", slide_pixels)


@pytest.fixture(scope="session")
def sections(tmp_path_factory):
    """An H&E, its neighbour (turned, flipped, in larger pixels), an unrelated one, and the true matrix."""
    folder = tmp_path_factory.mktemp("sections")
    other, matrix = restained(section(), degrees=70, flipped=True, zoom=0.8)
    return SimpleNamespace(
        he=write_tiff(folder / "H24-0173 HE.tif", section(), mpp=4),
        stained=write_tiff(folder / "H24-0173 CD20.tif", other, mpp=5),
        unrelated=write_tiff(folder / "H24-0999 CD3.tif", restained(section(5))[0], mpp=4),
        true=lambda *point: (matrix @ (*point, 1))[:2],
    )


@pytest.fixture
def in_place(monkeypatch):
    """Every slide is aligned as it lies, for tests that are not of the alignment."""
    monkeypatch.setattr(aligning, "align", lambda *_: nl.Alignment(True))


@pytest.fixture
def small(tmp_path):
    """Three different slides of four tiles."""
    (tmp_path / "slides").mkdir()
    patterns = {"a": ("FF", "FF"), "b": ("PP", "PP"), "c": ("FP", "FP")}
    return [write_tiff(tmp_path / "slides" / f"{n}.tif", patchwork(*rows)) for n, rows in patterns.items()]
