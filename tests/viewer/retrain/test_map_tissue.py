import json
import threading

import numpy as np
import pytest
import shapely
from helpers import TILE, TWO, TWO_STROKES, patchwork, stroke, write_strokes, write_tiff
from qtpy.QtCore import Qt

import napari_lymphoma as nl
from napari_lymphoma.analysis.tiles.overlay import rgb
from napari_lymphoma.analysis.tissue_map import mapping
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.state.purpose import DIAGNOSE, MAP_TISSUE


def start(desk, path, strokes=TWO_STROKES):
    state = desk.open(path)
    desk.workspace.purpose.choose(MAP_TISSUE)
    desk.settle()
    desk.workspace.labelling.edit(state, strokes)
    desk.settle()
    return state


def seen_at(desk, x, y):
    """The class whose colour the layer has at a point of the slide."""
    desk.settle(0.15)
    layer = desk.viewer.layers[layers.TISSUE_MAP]
    row, column = np.rint(layer.world_to_data(desk.to_world(x, y))).astype(int)
    if not (layer.visible and layer.data.any() and layer.data[row, column, 3]):
        return None
    colour = tuple(layer.data[row, column, :3])
    return next(name for name, own in desk.workspace.catalogue.map_classes.items() if rgb(own) == colour)


@pytest.mark.binding
def test_the_map_follows_the_brush_with_no_button(window, two, answer):
    state, panel = window.open(two), window.retrain.draw
    window.show("Retrain")
    assert not (panel.isVisible() or window.retrain.label.isVisible())
    window.press(window.retrain.purposes.buttons[MAP_TISSUE])
    assert panel.classes.list.count() == 0
    window.press(panel.node_classes)
    window.press(panel.classes.tools.buttons["paint"])
    window.drag((100, 100), (400, 300), (700, 100))
    assert panel.status.text().startswith("Only Germinal centre has strokes")
    window.key(window.gl, Qt.Key.Key_3)
    window.drag((1100, 100), (1600, 300))
    assert (seen_at(window, 600, 400), seen_at(window, 1700, 60)) == ("Germinal centre", "Paracortex")
    lines = [panel.classes.list.item(n).text() for n in range(2)]
    assert ("mm²" in lines[0], lines[1].endswith("no strokes yet"), state.labels) == (True, True, ())

    window.press(panel.classes.tools.buttons["erase"])
    window.drag((200, 300), (300, 100))
    assert len(state.strokes) == 3
    window.press(panel.classes.undo)
    window.key(window.gl, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert (len(state.strokes), seen_at(window, 600, 400), window.errors) == (1, None, [])


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_stroke_keeps_its_corners_when_moves_come_faster_than_they_are_drawn(window, two, is_transposed):
    state = window.open(two)
    window.show("Retrain")
    window.press(window.retrain.purposes.buttons[MAP_TISSUE])
    window.press(window.retrain.draw.node_classes)
    if is_transposed:
        window.viewer.dims.transpose()
        window.canvas.camera.look_at(state.slide.bounds, 0.9)
    window.press(window.retrain.draw.classes.tools.buttons["paint"])
    corners = (100, 100), (100, 400), (700, 400), (700, 100)
    middle = window.gl.rect().center()
    places = [window.on_screen(*corner) - middle for corner in corners]
    if is_transposed:
        centre = window.canvas.camera.to_pixels(window.viewer.scene.camera.center[-2:][::-1])
        offsets = np.rint((corners - centre) / window.canvas.camera.screen_pixel).astype(int).tolist()
        places = [type(middle)(down, across) for across, down in offsets]
    window.qtbot.mousePress(window.gl, Qt.MouseButton.LeftButton, pos=middle + places[0])
    for place in places[1:3]:
        window.qtbot.mouseMove(window.gl, middle + place)
    window.qtbot.mouseRelease(window.gl, Qt.MouseButton.LeftButton, pos=middle + places[3])
    window.settle()
    (drawn,) = state.strokes
    assert shapely.contains_xy(drawn.geometry, *np.transpose([*corners, (400, 400)])).all()
    assert not shapely.contains_xy(drawn.geometry, 400, 250)


def test_the_map_stays_while_the_next_is_made_and_never_lies_on_another_slide(
    desk, two, tmp_path, monkeypatch
):
    state = start(desk, two)
    release, real = threading.Event(), mapping.tissue_cover
    monkeypatch.setattr(mapping, "tissue_cover", lambda *given: release.wait(30) and real(*given))
    layer = desk.viewer.layers[layers.TISSUE_MAP]
    desk.workspace.labelling.edit(state, [stroke("Follicle", 1, 1)])
    desk.qtbot.waitUntil(lambda: len(state.strokes) == 5)
    assert layer.data.any()
    desk.drop(write_tiff(tmp_path / "other.tif", patchwork("PPFF", "PPFF", seed=3)))
    desk.qtbot.waitUntil(lambda: desk.slides.active is not state)
    desk.qtbot.wait(150)
    assert not layer.data.any()
    release.set()
    assert (seen_at(desk, 100, 100), desk.errors) == ("Paracortex", [])


def test_the_two_questions_keep_their_labels_and_overlays_apart(desk, two):
    state = desk.analysed(two)
    desk.draw("Follicle", (0, 0, 448, 448))
    start(desk, two, [stroke("Dark", 5, 0), stroke("Pale", 1, 0)])
    shapes, diagnosis = desk.viewer.layers[layers.LABELS], desk.viewer.layers[layers.MAP]
    assert (list(desk.workspace.labelling.classes), len(shapes.data)) == (["Dark", "Pale"], 2)
    assert (seen_at(desk, 700, 300), diagnosis.data.any(), desk.viewer.canvas.overlays.text.text) == (
        "Pale",
        False,
        "",
    )
    desk.workspace.purpose.choose(DIAGNOSE)
    assert (seen_at(desk, 700, 300), diagnosis.data.any(), len(shapes.data)) == (None, True, 1)
    assert ([each.label for each in state.labels], "Dark" in desk.project.labels.classes()) == (
        ["Follicle"],
        False,
    )


def test_it_comes_back_after_a_restart_without_mapping_again(desk, new_desk, two, monkeypatch):
    areas = start(desk, two).mapped.found.areas()
    desk.close()
    monkeypatch.setattr(mapping, "SlideFeatures", None)
    again = new_desk()
    state = start(again, two, ())
    assert (state.mapped.found.areas(), len(state.strokes), again.errors) == (areas, 4, [])
    assert "held-out strokes" in state.mapped.found.about.card.headline


def test_a_slide_with_no_pixel_size_says_so_until_it_is_given_one(desk, two, tmp_path):
    start(desk, two)
    state = desk.open(write_tiff(tmp_path / "a.svs", patchwork("F" * 40), mpp=None))
    assert (state.mapped, "does not say how large" in desk.plugin.retrain.tissue.mapping.problem) == (
        None,
        True,
    )
    desk.slides.describe(state, mpp=0.5)
    assert (seen_at(desk, 100, 100), desk.plugin.retrain.tissue.mapping.problem) == ("Follicle", "")


def test_a_dropped_file_becomes_strokes(desk, two, tmp_path):
    state = start(desk, two, ())
    desk.open(write_strokes(tmp_path / "drawn.geojson", TWO_STROKES))
    desk.plugin.retrain.imports.adopt(lambda classes: True)
    assert (seen_at(desk, 600, 400), state.labels) == ("Follicle", ())


@pytest.mark.slow
def test_areas_regions_advice_and_export(window, two, tmp_path, answer):
    start(window, two)
    pixels = patchwork("PPPPPPSS", "PFPFFPSS", "PPPFFPSS", "PPPPPPSS", seed=2)
    pixels[:, 6 * TILE :] //= 2
    state, panel = window.open(write_tiff(tmp_path / "islands.tif", pixels)), window.retrain.areas
    window.show("Retrain")
    assert [panel.table.item(0, column).text() for column in (0, 3)] == ["Follicle", "2"]
    panel.regions.setCurrentRow(1)
    assert window.canvas.camera.to_pixels(window.viewer.scene.camera.center) == pytest.approx(
        (336, 336), abs=32
    )
    panel.table.item(1, 0).setCheckState(Qt.CheckState.Checked)
    window.settle()
    areas = state.mapped.found.areas()
    share = areas["Follicle"] / (areas["Follicle"] + areas["Paracortex"])
    assert (panel.regions.count(), f"in 1 region: Follicle {share:.0%}" in panel.sizes.text()) == (1, True)
    window.choose(panel.smallest, 180)
    assert (panel.table.item(0, 3).text(), seen_at(window, 336, 336)) == ("1", "Paracortex")
    window.press(window.retrain.draw.advise)
    assert window.canvas.camera.to_pixels(window.viewer.scene.camera.center)[0] > 6 * TILE

    answer("ask_path", tmp_path)
    window.press(panel.export)
    folder = tmp_path / "islands.tif tissue map"
    summary = json.loads((folder / "summary.json").read_text("utf-8"))
    assert (summary["area_mm2"], summary["smallest_um"]) == (state.mapped.found.areas(), 180)
    for suffix in ("geojson", "csv", "png", "html", "tif"):
        window.viewer.layers[layers.TISSUE_MAP].save(str(tmp_path / f"saved.{suffix}"), plugin=layers.PLUGIN)
    assert (tmp_path / "saved.csv").read_bytes() == (folder / "regions.csv").read_bytes()
    for dropped in (folder, folder / "classes.ome.tif"):
        window.open(dropped)
    assert (window.names()[-2:], len(window.slides.all)) == (["Tissue map of islands.tif", "Classes"], 2)
    assert window.errors == []


@pytest.mark.slow
def test_a_map_is_run_on_the_project_saved_loaded_and_deleted(window, two, tmp_path, answer):
    window.project.add([write_tiff(tmp_path / "other.tif", patchwork(*TWO, seed=3)[..., ::-1])])
    state, panel = start(window, two), window.retrain.maps
    window.show("Retrain")
    window.retrain.map_tabs.setCurrentIndex(2)

    def listed():
        window.settle()
        return [panel.slides.item(n).text().split("\n")[1][:11] for n in range(2)]

    assert listed()[0] == "Not mapped."
    window.press(panel.map_all)
    assert (listed()[0], window.message) == ("unfamiliar ", "2 of 2 slides mapped.")
    window.workspace.labelling.edit(state, [stroke("Follicle", 1, 1)])
    assert listed()[0] == "Out of date"
    window.slides.close(state)
    window.press(panel.map_all)
    assert listed()[0] == "unfamiliar "
    state = window.open(two)

    answer("ask_path", tmp_path / "m.lymphoma", tmp_path / "all", tmp_path / "m.lymphoma")
    window.press(panel.save), window.press(panel.export_all), window.press(panel.load)
    assert len(list(tmp_path.glob("all/*/regions.geojson"))) == 2
    assert (panel.chosen.current_choice, state.strokes, seen_at(window, 600, 400)) == (
        "Tissue map 2",
        (),
        "Follicle",
    )
    answer("confirm", True, True)
    window.press(panel.delete)
    assert (panel.chosen.current_choice, len(state.strokes)) == ("Tissue map", 5)
    window.press(panel.delete)
    assert (window.workspace.labelling.classes, seen_at(window, 600, 400), window.errors) == ({}, None, [])
    window.plugin.retrain.shelf.load(tmp_path / "m.lymphoma")
    window.settle()
    assert "is a tissue map; load it under Map tissue" in window.errors[0]


@pytest.mark.slow
def test_the_plot_its_lasso_and_gradcam(window, two, qtbot):
    state, panel = start(window, two), window.explore.cloud
    window.show("Explore", 0)
    window.choose(panel.with_training, True)
    window.press(panel.plot)
    cloud, is_left = panel.cloud, state.tiles.boxes[:, 0] < 3.5 * TILE
    for colouring in panel.colouring.choices:
        series = cloud.series(colouring, window.workspace.colours())
        assert sum(len(each.points) for each in series if each.marker == ".") == len(state.tiles)
    centre = np.median(cloud.points[is_left], axis=0)
    reach = np.median(abs(cloud.points[is_left] - centre), axis=0)
    panel._on_lasso([tuple(centre + reach * corner) for corner in ((-1, -1), (1, -1), (1, 1), (-1, 1))])
    assert set(state.tiles.leading[state.selection]) == {0}
    window.workspace.labelling.label_selection("Follicle")
    window.settle()
    assert (len(state.strokes) > 4, state.labels, panel.cloud) == (True, (), cloud)

    window.show("Explore", 1)
    window.choose(window.explore.tile.scope, "Current view")
    window.settle(0.4)
    heat = window.viewer.layers[layers.GRADCAM].data
    assert (heat[:, :26].min() > 0, heat[:, 30:].max(), seen_at(window, 600, 400)) == (True, 0, None)
    assert (
        window.explore.tile.caption.text().endswith("Follicle"),
        window.explore.tile.heat.pixmap().isNull(),
    ) == (True, False)
    window.show("Explore", 2)
    assert (window.explore.review.gallery.item(0).text(), window.errors) == ("Follicle", [])

    window.show("Retrain")
    window.press(window.retrain.draw.classes.tools.buttons["paint"])
    assert (seen_at(window, 600, 400), window.explore.tile.scope.value) == ("Follicle", "Off")
    assert layers.GRADCAM not in window.names()


def test_a_diagnosis_is_kept_to_the_ticked_classes(window, two):
    state, panel = start(window, two), window.analyse
    window.choose(panel.scope, "Tissue-map classes")
    window.press(panel.start)
    assert window.errors == ["Tick the classes to diagnose."]
    panel.within.item(1).setCheckState(Qt.CheckState.Checked)
    window.press(panel.start)
    assert (state.result.positions[:, 1].min(), len(state.result), state.is_mapping) == (4, 8, False)
    assert panel.result.verdict.text().startswith("Within Paracortex only.")
    assert nl.open_project().entry(state.identity).answers == {}

    for strokes, is_warned in (([], False), ([stroke("Follicle", 1, 1)], True)):
        window.workspace.purpose.choose(MAP_TISSUE)
        window.workspace.labelling.edit(state, strokes)
        window.workspace.purpose.choose(DIAGNOSE)
        window.settle()
        assert ("tissue map has changed" in panel.result.details.text()) == is_warned
    window.press(panel.start)
    assert "has changed" not in panel.result.details.text()


@pytest.mark.binding
@pytest.mark.parametrize("tool", ["paint", "draw"])
def test_space_moves_the_slide_while_the_dock_has_the_keys(window, two, tool):
    state, panel = start(window, two), window.retrain.draw.classes
    window.show("Retrain")
    window.press(panel.tools.buttons[tool])
    window.key(panel.list, Qt.Key.Key_1)
    before = window.viewer.scene.camera.center
    window.qtbot.keyPress(panel.list, Qt.Key.Key_Space)
    window.drag((100, 100), (400, 300), (700, 100))
    window.qtbot.keyRelease(window.gl, Qt.Key.Key_Space)
    assert (len(state.strokes), window.viewer.scene.camera.center != before) == (4, True)
    window.key(panel.list, Qt.Key.Key_0, Qt.KeyboardModifier.ControlModifier)
    assert window.viewer.scene.camera.center == pytest.approx(before, abs=1)
    assert (window.plugin.retrain.tools.tool, window.viewer.layers[layers.LABELS].mouse_pan) == (tool, False)


def test_a_name_that_is_taken_merges_two_classes_only_if_she_agrees(window, two, answer):
    start(window, two)
    window.show("Retrain")
    answer("ask_name", " paracortex", " paracortex")
    answer("confirm", False, True)
    for classes in (["Follicle", "Paracortex"], ["Paracortex"]):
        window.press(window.retrain.draw.classes.rename)
        assert list(window.workspace.labelling.classes) == classes
