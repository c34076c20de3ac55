import numpy as np
import pytest
from helpers import patchwork, write_tiff
from matplotlib.backend_bases import MouseEvent
from qtpy.QtCore import QPoint, Qt

from napari_lymphoma.base.progress import silent
from napari_lymphoma.viewer.explore.cloud import make_cloud

pytestmark = pytest.mark.slow


def mouse(panel, kind, point, button=None):
    x, y = panel.canvas.axes.transData.transform(point)
    panel.canvas.callbacks.process(kind, MouseEvent(kind, panel.canvas, x, y, button))


def drag(panel, points):
    mouse(panel, "button_press_event", points[0], 1)
    for point in points[1:]:
        mouse(panel, "motion_notify_event", point, 1)
    mouse(panel, "button_release_event", points[-1], 1)


def test_the_plot_is_linked_to_the_slide_both_ways(window, slide, tmp_path, answer):
    state, panel = window.analysed(slide), window.explore.cloud
    window.show("Explore", 0)
    window.press(panel.plot)
    points = panel.cloud.points
    assert (panel.cloud.method, len(points)) == ("t-SNE", 31)

    mouse(panel, "motion_notify_event", points[20])
    window.settle()
    assert ("Unfamiliar" in panel.caption.text(), panel.thumbnail.pixmap().width()) == (True, 96)
    drag(panel, [points[4]])
    assert state.selection.tolist() == [4]
    assert window.canvas.camera.to_pixels(window.viewer.scene.camera.center).tolist() == pytest.approx(
        [1008, 112]
    )

    canvas = window.viewer.window._qt_viewer.canvas.native
    below = canvas.rect().center() + QPoint(0, min(canvas.width(), canvas.height()) // 3)
    window.qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=below)
    window.settle()
    assert (state.selection.tolist(), panel.marks.get_xydata().tolist()) == ([10], points[[10]].tolist())

    sinus = points[18:30]
    (left, top), (right, bottom) = sinus.min(0) - 0.1, sinus.max(0) + 0.1
    drag(panel, [(left, top), (right, top), (right, bottom), (left, bottom)])
    window.settle()
    assert state.selection.tolist() == list(range(18, 30))
    corner = window.canvas.camera.to_pixels(
        window.viewer.layers["Selected tiles"].data_to_world((-0.5, -0.5))
    )
    assert corner.tolist() == pytest.approx([0, 672])

    for colouring, expected in [
        ("slide", "slide.tif"),
        ("your label", "no label"),
        ("confidence", "90-100%"),
    ]:
        panel.colouring.value = colouring
        window.settle()
        assert expected in [text.get_text() for text in panel.canvas.figure.legends[0].get_texts()]
    for name, start in (("a.svg", b"<?xml"), ("a.png", b"\x89PNG")):
        answer("ask_path", tmp_path / name)
        window.press(panel.save)
        assert (tmp_path / name).read_bytes().startswith(start)
    window.viewer.layers.remove("slide.tif")
    window.settle()
    assert (panel.cloud, window.errors) == (None, [])


def test_few_tiles_get_pca_or_the_training_tiles_for_company(window, tmp_path):
    window.analysed(write_tiff(tmp_path / "a.tif", patchwork("FP", "PF")))
    panel = window.explore.cloud
    window.press(panel.plot)
    assert (panel.cloud.method, "too few for t-SNE" in window.message) == ("PCA", True)
    panel.with_training.value = True
    window.press(panel.plot)
    assert (panel.cloud.method, [len(series.points) for series in panel.cloud.training]) == (
        "t-SNE",
        [24, 24],
    )


def test_inspector_gradcam_and_similar_tiles(window, slide, tmp_path):
    other = window.analysed(write_tiff(tmp_path / "a.tif", patchwork("FP", seed=2)))
    state, panel = window.analysed(slide), window.explore.tile
    window.show("Explore", 1)
    window.canvas.camera.fly_to(state, 8)
    panel.scope.value = "Current view"
    window.settle(0.4)
    assert panel.plain.pixmap().toImage() != panel.heat.pixmap().toImage()
    assert [panel.votes.item(n, 0).text() for n in range(2)] == ["all together", "logistic"]
    heat = window.viewer.layers["Grad-CAM"]

    def mean_heat(x):
        column = round(heat.world_to_data(window.canvas.slides.layer_of(state).data_to_world((336, x)))[1])
        return heat.data[20:40, column - 7 : column + 7].mean()

    assert mean_heat(560) > mean_heat(784)  # The heat is for Follicle, which the first tile is.
    before = heat.data.shape
    window.canvas.camera.fly_to(state, 30)
    window.settle(0.4)
    assert (heat.data.shape != before, panel.label.current_choice) == (True, "Paracortex")
    panel.scope.value = "Selected tiles"
    window.canvas.camera.fly_to(state, 0)
    window.settle(0.4)
    assert heat.data.shape == (20, 20)

    window.press(panel.similar)
    assert set(np.flatnonzero(state.result.boxes[:18, 0] < 672)) <= set(state.selection)
    assert (0 in other.selection, window.errors) == (True, [])


@pytest.mark.binding
def test_keys_step_through_the_gallery_and_label(window, slide):
    state, gallery = window.analysed(slide), window.explore.review.gallery
    window.show("Explore", 2)
    tiles = [gallery.item(n).data(Qt.ItemDataRole.UserRole) for n in range(gallery.count())]
    assert set(state.result.leading[tiles]) == {0}
    gallery.setCurrentRow(0)
    window.qtbot.keyClick(gallery, Qt.Key.Key_Right)
    assert state.selection.tolist() == [tiles[1]]
    window.qtbot.keyClick(gallery, Qt.Key.Key_2)
    window.settle()
    (label,) = state.labels
    assert (label.label, list(label.geometry.bounds[:2])) == (
        "Paracortex",
        state.result.boxes[tiles[1], :2].tolist(),
    )
    assert state.selection.tolist() == [tiles[2]]


def test_two_slides_of_one_name_have_a_colour_each(desk, tmp_path):
    for folder, rows in (("a", ("FF", "FF")), ("b", ("PP", "PP"))):
        (tmp_path / folder).mkdir()
        desk.analysed(write_tiff(tmp_path / folder / "HE.tif", patchwork(*rows)))
    series = make_cloud(desk.slides.comparable_tiles(), "PCA", None, {}, silent).series("slide", {})
    assert ([each.text for each in series], len({each.colour for each in series})) == (
        ["HE.tif", "HE.tif (2)"],
        2,
    )
