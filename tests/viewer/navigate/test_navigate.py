import json
import threading

import numpy as np
import pytest
import shapely
from helpers import TILE, patchwork, write_scn, write_tiff
from napari.layers._layer_actions import _duplicate_layer
from qtpy.QtCore import QPoint, Qt
from shapely.geometry import shape

from napari_lymphoma.slides.field import Turn
from napari_lymphoma.slides.marks import OUTLINE, RULER
from napari_lymphoma.slides.pyramid import Level
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.navigate import trace

CTRL = Qt.KeyboardModifier.ControlModifier


def sizes(state):
    return [(mark.name, mark.size(state.identity, state.slide.scale)) for mark in state.marks]


@pytest.mark.binding
def test_objectives_overview_ruler_and_notes_with_real_keys(window, slide):
    state, panel, overview = window.open(slide), window.microscope.measure, window.plugin.navigate.overview
    window.show("Microscope")
    assert (overview.isVisible(), overview.whole) == (True, None)  # It would only hide tissue.
    window.key(window.gl, Qt.Key.Key_4, CTRL)
    assert (overview.readout, window.viewer.scene.camera.zoom) == ("20x", pytest.approx(2))
    window.key(window.gl, Qt.Key.Key_Period, CTRL)
    at = overview.whole.to_picture((700, 600))
    window.qtbot.mouseClick(
        overview, Qt.MouseButton.LeftButton, pos=QPoint(*np.rint(at).astype(int).tolist())
    )
    field = window.canvas.camera.field
    assert (overview.readout, field.centre) == (
        "20x, 15°",
        pytest.approx((700, 600), abs=overview.whole.step),
    )

    window.key(window.gl, Qt.Key.Key_M)
    window.drag((600, 500), (700, 500), (720, 660))
    assert shapely.get_coordinates(state.marks[0].geometry) == pytest.approx(
        np.array([(600, 500), (720, 660)]), abs=1.5
    )
    assert (window.canvas.camera.field.is_near(field), window.workspace.stage.tool) == (True, "")
    window.qtbot.keyClicks(panel.note, "<b>deposit")
    window.key(window.gl, Qt.Key.Key_B, CTRL)  # She leaves the note without pressing Enter.
    assert [mark.note for mark in window.project.marks.read(state.identity)] == ["<b>deposit", ""]

    window.key(window.gl, Qt.Key.Key_0, CTRL)
    window.plugin.navigate.objectives.straighten()
    panel.list.itemClicked.emit(panel.list.topLevelItem(1), 0)
    window.settle()
    assert window.canvas.camera.field.is_near(field)
    window.key(panel.note, Qt.Key.Key_Return)
    assert panel.list.hasFocus()
    window.key(panel.list, Qt.Key.Key_Delete)
    assert len(state.marks) == 1
    window.key(window.gl, Qt.Key.Key_Z, CTRL)
    assert [mark.name for mark in window.project.marks.read(state.identity)] == ["Ruler 1", "Field 1"]
    assert (window.message, window.names()) == ("Undone: Field 1 is back.", ["slide.tif"])

    window.plugin.retrain.tools.use("draw")
    window.key(window.gl, Qt.Key.Key_2)
    assert (window.workspace.labelling.current, window.plugin.retrain.tools.tool) == ("Paracortex", "draw")


def test_panning_waits_for_no_read_and_shows_tissue_meanwhile(window, slide, monkeypatch):
    """The window is plain napari's, with its asynchronous setting off."""
    window.open(slide)
    navigate, camera = window.plugin.navigate, window.canvas.camera
    navigate.objectives.choose(40)
    camera.show(camera.field.centred_on((300, 300)))
    window.settle(0.2)
    threads, read, may_read = [], Level._read, threading.Event()

    def slowly(*given):
        threads.append(threading.current_thread())
        may_read.wait(0 if threads[-1] is threading.main_thread() else 60)
        return read(*given)

    monkeypatch.setattr(Level, "_read", slowly)
    camera.show(camera.field.centred_on((900, 900)))
    try:
        window.qtbot.waitUntil(lambda: bool(threads) and navigate.backdrop.isVisible())
        assert shapely.contains_xy(navigate.backdrop.missing, [300, 900], [300, 900]).tolist() == [
            False,
            True,
        ]
        layer = window.viewer.layers["slide.tif"]
        layer.refresh()
        window.viewer._layer_slicer._layers_to_task.popitem()[1].cancel()  # As napari may, at any time.
    finally:
        may_read.set()
    window.settle()
    assert (threading.main_thread() in threads, navigate.backdrop.isVisible()) == (False, False)
    # Her own script still gets true pixels at once.
    assert np.array_equal(layer.data[0][:9, :9], window.slides.active.slide.read(Box(0, 0, 9, 9)).pixels)


def test_every_layer_turns_together(desk, small):
    state, objectives = desk.analysed(small[0]), desk.plugin.navigate.objectives
    hers = desk.viewer.add_points([(0, 50, 100)], translate=(0, 5, 5))
    on_slide = desk.canvas.camera.to_pixels(hers.data_to_world(hers.data[0]))
    centre = desk.canvas.camera.field.centre
    objectives.turn_by(40)
    objectives.flip()
    assert (desk.canvas.camera.turn, desk.canvas.camera.field.centre) == (
        Turn(320, True),
        pytest.approx(centre),
    )
    desk.viewer.layers.selection = [hers]
    _duplicate_layer(desk.viewer.layers)
    later = desk.viewer.add_points([(0, 55, 105)])
    for layer in (hers, desk.viewer.layers[-2], later):
        assert layer.data_to_world(layer.data[0])[1:] == pytest.approx(desk.to_world(*on_slide))
    shown = desk.viewer.layers["Map"]
    assert shown.data_to_world(np.subtract(shown.data.shape[:2], 0.5)) == pytest.approx(
        desk.to_world(448, 448)
    )
    assert desk.canvas.regions.in_view().equals(desk.canvas.camera.field.footprint)

    desk.open(small[1])
    assert (desk.canvas.camera.turn, hers.affine.affine_matrix) == (Turn(), pytest.approx(np.eye(4)))
    desk.slides.activate(state)
    assert (desk.canvas.camera.turn, desk.errors) == (Turn(320, True), [])


def test_measurements_stay_with_their_slide_and_follow_its_pixel_size(desk, new_desk, small):
    state = desk.open(small[0])
    desk.sketch(RULER, (0, 0), (5780, 0))
    desk.sketch(OUTLINE, (0, 0), (60, 0), (60, 80), (0, 80))
    desk.sketch(RULER, (5, 5), (5, 5))
    assert sizes(state) == [("Ruler 1", "2.89 mm"), ("Outline 1", "1200 µm², 50 µm across")]
    assert (desk.open(small[1]).marks, desk.workspace.marking.can_undo(), state.labels) == ((), False, ())
    desk.slides.describe(state, mpp=1)
    desk.close()
    assert sizes(new_desk().open(small[0]))[0] == ("Ruler 1", "5.78 mm")


def test_measurements_go_to_qupath_from_the_corner_of_the_scan(desk, tmp_path):
    desk.open(write_scn(tmp_path / "a.scn", patchwork("FF"), (100, 50)))
    measuring = desk.plugin.navigate.measuring
    desk.sketch(RULER, (110, 60), (200, 60))
    measuring.set_note(measuring.listed()[0], "deposit")
    measuring.bookmark()
    measuring.export(tmp_path / "a.geojson")
    desk.settle()
    ruler, field = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert (ruler["properties"]["name"], ruler["geometry"]["coordinates"]) == (
        "Ruler 1: deposit",
        [[10, 10], [100, 10]],
    )
    assert shape(field["geometry"]).centroid.coords[0] == pytest.approx((TILE, TILE / 2), abs=0.1)


def test_with_no_pixel_size_there_are_no_microns(desk, tmp_path):
    state = desk.open(write_tiff(tmp_path / "photo.tif", patchwork("FF"), mpp=None))
    field = desk.canvas.camera.field
    desk.plugin.navigate.objectives.choose(40)
    desk.sketch(RULER, (0, 0), (100, 0))
    assert (sizes(state), desk.canvas.camera.field) == ([("Ruler 1", "100 px")], field)


def test_undo_takes_back_whichever_came_last_and_labels_are_listed(desk, small):
    state, marking, measuring = desk.open(small[0]), desk.workspace.marking, desk.plugin.navigate.measuring
    desk.sketch(RULER, (0, 0), (100, 0))
    desk.draw("Follicle", (0, 0, 100, 100))
    assert not marking.can_undo()
    measuring.set_note(measuring.listed()[1], "large")
    desk.sketch(RULER, (0, 0), (200, 0))
    marking.undo()
    desk.settle()
    assert [(item.mark.name, item.mark.note) for item in measuring.listed()] == [
        ("Ruler 1", ""),
        ("Label: Follicle", "large"),
    ]
    marking.redo()
    desk.settle()
    assert (len(desk.project.marks.read(state.identity)), len(state.labels)) == (2, 1)


def test_the_trace_has_only_what_stayed_in_view_at_high_power(desk, slide):
    state, navigate, camera = desk.open(slide), desk.plugin.navigate, desk.canvas.camera
    navigate.objectives.choose(4)
    desk.settle(2.5 * trace.DWELL_MS / 1000)
    assert navigate.trace.seen[state].is_empty
    navigate.objectives.choose(40)
    camera.show(camera.field.centred_on((TILE, TILE)))  # It only flies past.
    camera.show(camera.field.centred_on((5 * TILE, 4 * TILE)))
    desk.qtbot.waitUntil(
        lambda: navigate.trace.seen[state].covers(camera.field.zoomed(1.1).footprint), timeout=60_000
    )
    assert desk.project.marks.seen(state.identity).area == pytest.approx(
        camera.field.footprint.area, rel=0.01
    )
    navigate.trace.clear()
    desk.settle()
    assert desk.project.marks.seen(state.identity).is_empty
