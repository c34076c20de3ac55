from threading import current_thread

import numpy as np
import pytest
import shapely
from helpers import patchwork, write_tiff
from hypothesis import given
from hypothesis import strategies as st
from napari.layers._layer_actions import _duplicate_layer
from PIL import ExifTags, Image
from superqt.utils._ensure_thread import CallCallable

import napari_lymphoma as nl
from napari_lymphoma.slides.field import Turn
from napari_lymphoma.slides.pyramid import levels
from napari_lymphoma.viewer.canvas import layers

MOVES = {
    "rotate": 30,
    "scale": (2, 3),
    "translate": (100, -50),
    "shear": [0.4],
    "affine": np.array([[0, 1, 10], [-1, 0, 5], [0, 0, 1]]),
}


def duplicate(desk, name):
    """As the layer list's menu does."""
    desk.viewer.layers.selection = [desk.viewer.layers[name]]
    _duplicate_layer(desk.viewer.layers)


@given(
    st.floats(0.1, 4),
    st.tuples(st.floats(0, 1e6), st.floats(0, 1e6)),
    st.builds(Turn, st.floats(0, 360), st.booleans()),
)
def test_pixels_survive_the_trip_through_the_world(mpp, point, turn):
    slide = nl.Slide.from_array(np.zeros((2, 2, 3), np.uint8)).with_mpp(mpp)
    assert layers.to_pixels(layers.to_world(point, slide, turn), slide, turn).tolist() == pytest.approx(
        point, abs=1e-6
    )


@pytest.mark.parametrize("victim", ["a.tif", "Labels", "Map"])
def test_no_move_of_a_layer_misplaces_a_label(desk, small, victim):
    state = desk.analysed(small[0])
    desk.plugin.retrain.labels.ensure()
    layer = desk.viewer.layers[victim]
    corners = [layer.data_to_world(point) for point in ((0, 0), (0, 9), (9, 0))]
    for n, (name, value) in enumerate(MOVES.items()):
        setattr(layer, name, value)
        assert np.allclose([layer.data_to_world(point) for point in ((0, 0), (0, 9), (9, 0))], corners)
        desk.draw("Follicle", box := (50 * n, 10, 50 * n + 40, 90))
        assert state.labels[-1].geometry.bounds == pytest.approx(box, abs=1e-3)
    layer.visible, layer.mode = True, "transform"
    desk.settle()
    assert layer.mode == "pan_zoom"


def test_each_slide_comes_back_as_she_left_it(desk, small):
    first, camera = desk.open(small[0]), desk.viewer.scene.camera
    camera.center, camera.zoom = (40, 70), 9
    desk.open(small[1])
    assert camera.zoom != 9
    desk.viewer.layers.selection.active = desk.viewer.layers["a.tif"]
    desk.settle()
    assert (desk.slides.active, camera.center[-2:], camera.zoom) == (first, (40, 70), pytest.approx(9))
    view = desk.canvas.camera.view
    desk.slides.describe(first, mpp=0.25)
    desk.slides.close(first)
    desk.open(small[0])
    assert desk.canvas.camera.view == view


def test_a_slide_that_is_opened_twice_is_one_slide(desk, small):
    state = desk.open(small[0])
    desk.open(small[1])
    assert desk.open(small[0]) is state
    duplicate(desk, "a.tif")
    desk.settle()
    assert (desk.names(), len(desk.slides.all)) == (["a.tif", "b.tif"], 2)


def test_arrays_are_slides_once_a_dock_is_open_and_stacks_never(desk, field):
    stack = desk.viewer.add_image(np.stack([field] * 2))
    desk.viewer.add_image(field)
    desk.settle()
    assert desk.slides.all == []
    desk.canvas.slides.take_foreign_layers()
    desk.settle()
    desk.plugin.analyse.analysing.analyse()
    desk.settle()
    assert (len(desk.slides.all), len(desk.slides.active.result), stack in desk.viewer.layers) == (1, 4, True)
    duplicate(desk, "Map")
    desk.settle()
    assert (len(desk.slides.all), desk.errors) == (1, [])
    desk.viewer.add_image(field[::-1])
    desk.settle()
    assert not desk.viewer.layers["Map copy"].visible


def test_outlines_keep_their_width_on_the_screen(desk, small):
    desk.open(small[0])
    desk.draw("Follicle", (0, 0, 100, 100))
    layer = desk.viewer.layers["Labels"]
    for zoom in (0.01, 30):
        desk.viewer.scene.camera.zoom = zoom
        desk.qtbot.waitUntil(
            lambda zoom=zoom: layer.edge_width[0] * layer.scale[0] * zoom == pytest.approx(2)
        )


@pytest.mark.slow
@pytest.mark.binding
def test_reading_a_slide_in_the_background_makes_no_qt_object_there(window, small, monkeypatch):
    made_on, make, slicer = [], CallCallable.__init__, window.viewer._layer_slicer
    monkeypatch.setattr(
        CallCallable, "__init__", lambda *given: made_on.append(current_thread()) or make(*given)
    )
    monkeypatch.setattr(slicer, "_force_sync", False)
    sliced_on = []
    slicer.events.ready.connect(lambda _: sliced_on.append(current_thread()))
    layer = window.canvas.slides.layer_of(window.open(small[0]))
    window.qtbot.waitUntil(lambda: bool(sliced_on) and layer.loaded)
    assert (current_thread() in sliced_on, made_on) == (False, [])


@pytest.mark.slow
@pytest.mark.binding
@pytest.mark.parametrize("reader", ["napari", "napari-lymphoma"])
def test_opening_the_file_before_the_dock_keeps_the_slide_whole(project, new_window, small, qtbot, reader):
    import napari

    (entry,) = project.add(small[:1])
    project.describe(entry, case="7", mpp=0.25)
    project.labels.edit(entry.identity, [nl.Annotation(shapely.box(0, 0, 50, 50), "Follicle")])
    viewer = napari.Viewer()
    viewer.open(str(small[0]), plugin=reader)
    qtbot.wait(100)
    window = new_window(viewer=viewer)
    (state,) = window.slides.all
    assert (window.analyse.mpp.value, window.retrain.label.case.value) == (0.25, "7")
    window.draw("Follicle", (100, 100, 200, 200))
    assert ([each.identity for each in project.slides()], len(state.labels)) == ([entry.identity], 2)
    assert project.labels.read(entry.identity)[1].geometry.bounds == pytest.approx((100, 100, 200, 200))


@pytest.mark.slow
def test_another_readers_layer_is_replaced_only_if_it_is_not_true(window, tmp_path):
    Image.fromarray(patchwork("FP")).save(tmp_path / "plain.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    Image.fromarray(patchwork("FP", seed=3)).save(tmp_path / "turned.png", exif=exif)
    for name in ("plain.png", "turned.png"):
        window.drop(tmp_path / name, plugin="napari")
        window.settle()
    plain, turned = map(window.canvas.slides.layer_of, window.slides.all)
    assert (plain.source.reader_plugin, plain.visible, window.errors) == ("napari", False, [])
    assert np.array_equal(turned.data, patchwork("FP", seed=3)[::-1, ::-1])


def test_a_single_level_gets_coarse_levels_without_being_read(tmp_path):
    pixels = np.tile(patchwork("FP", "S."), (1, 20, 1))
    with nl.open_slide(write_tiff(tmp_path / "a.tif", pixels, tile=None)) as slide:
        finest, *_, coarsest = levels(slide)
        assert np.array_equal(finest[5:50:2, 8000:8100, 1], pixels[5:50:2, 8000:8100, 1])
        assert (np.asarray(coarsest) == 255).all()
        slide.overview()
        assert np.asarray(coarsest).mean() == pytest.approx(pixels.mean(), abs=2)
