import json

import numpy as np
import pytest
import shapely
from helpers import patchwork, write_scn
from hypothesis import given
from hypothesis import strategies as st

import napari_lymphoma as nl
from napari_lymphoma.formats.geojson import annotation_features, write_geojson
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.viewer.canvas.layers import area_of, vertices
from napari_lymphoma.viewer.retrain.brushes import tiles_along

POINTS = st.tuples(st.floats(0, 999), st.floats(0, 799)).map(np.array)


def labelled(state):
    return sorted((label.label, round(label.geometry.area / 224**2, 1)) for label in state.labels)


def qupath_file(path, *annotations):
    write_geojson(path, annotation_features(annotations, (0, 0)))
    return path


@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=6))
def test_holes_survive_the_trip_through_a_shapes_layer(holes):
    area = shapely.box(0, 0, 53, 51) - shapely.union_all(
        [shapely.box(10 * x + 2, 10 * y + 2, 10 * x + 9, 10 * y + 8) for x, y in holes] or [shapely.Polygon()]
    )
    assert area_of(vertices(area), "polygon").symmetric_difference(area).area < 1e-6


@given(POINTS, POINTS)
def test_a_quick_stroke_leaves_no_gap_and_paints_only_under_itself(start, end):
    grid = Grid(0, 0, 100, 100, 8, 10)
    tiles = tiles_along(grid, start, end, 1)
    squares = [shapely.box(100 * c, 100 * r, 100 * c + 100, 100 * r + 100) for r, c in tiles]
    stroke = shapely.MultiPoint([start, end]).convex_hull
    assert {grid.position_at(*start), grid.position_at(*end)} <= tiles
    assert all(square.distance(stroke) < 1e-6 for square in squares)
    assert shapely.union_all(shapely.buffer(squares, 1)).geom_type == "Polygon"


@pytest.mark.slow
@pytest.mark.binding
def test_the_brush_the_lasso_the_eraser_and_undo(window, slide, answer):
    state, panel = window.open(slide), window.retrain.label.classes
    window.show("Retrain", 0)
    window.press(panel.tools.buttons["paint"])
    view = window.canvas.camera.view
    window.drag((100, 100), (600, 100))
    window.drag((100, 300))
    assert (labelled(state), window.canvas.camera.view) == ([("Follicle", 4)], view)
    window.press(panel.tools.buttons["erase"])
    window.drag((300, 100))
    assert labelled(state) == [("Follicle", 1), ("Follicle", 2)]

    answer("ask_name", "<b>Sinus")
    window.press(panel.add)
    window.press(panel.tools.buttons["draw"])
    window.drag((700, 700), (1100, 700), (1100, 1000), (900, 1000), (700, 1000), (700, 720))
    outline = state.labels[-1]
    assert outline.label == "<b>Sinus"
    # A pixel of the screen, for each of the two roundings on the way there and back.
    assert outline.geometry.bounds == pytest.approx(
        (700, 700, 1100, 1000), abs=2 * view.width / window.gl.width()
    )

    window.press(panel.tools.buttons["select"])
    window.drag((900, 850))
    window.workspace.labelling.choose_class("Paracortex")
    window.press(panel.label_selection)
    assert (state.labels[-1].label, len(state.labels)) == ("Paracortex", 3)
    window.drag((900, 850))
    window.drag((900, 850), (950, 850), (1000, 850), (1100, 850))
    assert (state.labels[-1].geometry.bounds[0] > 800, state.labels[-1].label) == (True, "Paracortex")

    for count in (3, 3, 2, 1, 1, 0):
        window.press(panel.undo)
        assert len(state.labels) == len(window.viewer.layers["Labels"].data) == count
    window.press(panel.redo)
    assert (labelled(state), panel.undo.isEnabled(), window.errors) == ([("Follicle", 3)], True, [])

    window.show("Analyse")
    assert window.plugin.retrain.tools.tool == "move"
    asked = answer("confirm", True)
    window.workspace.labelling.choose_class("Follicle")
    window.press(panel.remove)
    assert (asked, state.labels) == (["Remove Follicle, and its labels on every slide?"], ())


def test_a_class_that_is_refused_leaves_the_one_in_hand(desk):
    labelling = desk.workspace.labelling
    labelling.choose_class("Paracortex")
    labelling.add_class("Uncertain")
    desk.settle()
    assert (labelling.current, len(desk.errors)) == ("Paracortex", 1)


def test_undo_is_for_the_slide_in_view(desk, small):
    states = []
    for path in small[:2]:
        states.append(desk.open(path))
        desk.draw("Follicle", (0, 0, 224, 224))
    desk.slides.activate(states[0])
    for _ in range(2):
        desk.workspace.labelling.undo()
    desk.settle()
    assert [len(state.labels) for state in states] == [0, 1]


def test_deleting_the_layer_deletes_no_label_and_deleting_a_shape_does(desk, small):
    state = desk.open(small[0])
    desk.draw("Follicle", (0, 0, 224, 224))
    desk.viewer.layers.remove("Labels")
    desk.draw("Paracortex", (224, 0, 448, 448))
    assert labelled(state) == [("Follicle", 1), ("Paracortex", 2)]
    desk.viewer.layers["Labels"].remove([0])
    desk.settle()
    assert labelled(state) == [("Paracortex", 2)]


def test_label_selection_means_the_latest_selection(desk, slide):
    state = desk.analysed(slide)
    desk.draw("Follicle", (0, 0, 448, 448))
    desk.viewer.layers["Labels"].selected_data = {0}
    desk.slides.select({state: np.array([3, 4, 5])})
    desk.workspace.labelling.choose_class("Paracortex")
    desk.plugin.retrain.tools.label_selection()
    desk.settle()
    assert labelled(state) == [("Follicle", 4), ("Paracortex", 3)]


@pytest.mark.parametrize("file_first", [False, True])
def test_a_dropped_file_is_only_shown_until_she_takes_it(desk, tmp_path, file_first):
    slide, imports = (
        write_scn(tmp_path / "a.scn", patchwork("FP", "PP"), (300, 700)),
        desk.plugin.retrain.imports,
    )
    ring = shapely.box(0, 0, 224, 224) - shapely.box(50, 50, 80, 80)
    file = qupath_file(tmp_path / "qupath.geojson", nl.Annotation(ring, "FL: grade 3"))
    for path in (file, slide)[:: 1 if file_first else -1]:
        state = desk.open(path)
    assert state.labels == ()
    desk.draw("Follicle", (300, 700, 400, 740))
    own, preview = state.labels, desk.viewer.layers["qupath.geojson"]
    assert preview.data_to_world((0, 0)) == pytest.approx(
        desk.viewer.layers["Labels"].data_to_world((700, 300))
    )

    asked = []
    imports.adopt(lambda classes: asked.append(classes))
    desk.settle()
    assert (asked, state.labels) == ([["Follicle"]], own)
    imports.adopt(lambda classes: True)
    desk.settle()
    (label,) = state.labels
    assert (label.label, label.geometry.bounds, label.geometry.area) == (
        "FL: grade 3",
        (300, 700, 524, 924),
        ring.area,
    )
    desk.workspace.labelling.undo()
    desk.settle()
    assert (state.labels, imports.waiting, desk.errors) == (own, None, [])


def test_annotations_of_another_slide_are_not_taken_as_labels(desk, small, tmp_path):
    state = desk.open(small[0])
    desk.open(qupath_file(tmp_path / "far.geojson", nl.Annotation(shapely.box(900, 0, 950, 50), "FL")))
    desk.plugin.retrain.imports.adopt(lambda classes: True)
    desk.settle()
    assert (state.labels, desk.errors) == (
        (),
        ["far.geojson reaches outside a.tif, so it was not taken as labels."],
    )


@pytest.mark.slow
def test_save_layers_on_a_slide_with_bounds(window, tmp_path):
    import tifffile

    state = window.analysed(write_scn(tmp_path / "a.scn", patchwork("FP", "PP"), (300, 700)))
    window.draw("Follicle", (300, 700, 400, 800))
    for name in ("out.geojson", "out.csv", "out.ome.tif", "out.png", "out.html"):
        assert window.viewer.layers.save(str(tmp_path / name), plugin="napari-lymphoma") == [
            str(tmp_path / name)
        ]
    saved = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert shapely.geometry.shape(saved[-1]["geometry"]).bounds == pytest.approx((0, 0, 100, 100))
    for name in ("out.csv", "out.ome.tif"):
        window.open(tmp_path / name)
        assert np.allclose(window.viewer.layers[-1].translate, window.viewer.layers["Map"].translate)
    labels = state.labels
    window.open(tmp_path / "out.geojson")
    window.press(window.retrain.label.classes.adopt)
    assert ([a.geometry.area for a in state.labels], window.errors) == ([a.geometry.area for a in labels], [])

    values = np.arange(12, dtype=np.uint8).reshape(3, 4)
    window.viewer.add_image(values).save(str(tmp_path / "theirs.tif"))
    assert np.array_equal(tifffile.imread(tmp_path / "theirs.tif"), values)
