import numpy as np
import pytest
from helpers import patchwork, write_tiff
from matplotlib.backend_bases import MouseEvent
from qtpy.QtCore import QPoint, Qt


def mouse(panel, kind, point, button=None):
    x, y = panel.canvas.axes.transData.transform(point)
    panel.canvas.callbacks.process(kind, MouseEvent(kind, panel.canvas, x, y, button))


def drag(panel, points):
    mouse(panel, "button_press_event", points[0], 1)
    for point in points[1:]:
        mouse(panel, "motion_notify_event", point, 1)
    mouse(panel, "button_release_event", points[-1], 1)


def test_the_map_is_linked_to_the_slide_both_ways(window, slide, tmp_path, monkeypatch):
    document, panel = window.analysed(slide), window.explore.map
    window.show(window.explore, 0)
    window.press(panel.plot)
    points = panel.cloud.points
    assert (panel.cloud.method, len(points)) == ("t-SNE", 31)

    mouse(panel, "motion_notify_event", points[20])
    window.settle()
    assert ("Unfamiliar" in panel.caption.text(), panel.thumbnail.pixmap().width()) == (True, 96)
    drag(panel, [points[4]])
    assert document.selection.tolist() == [4]
    assert document.to_pixels(window.viewer.scene.camera.center).tolist() == pytest.approx([1008, 112])

    canvas = window.viewer.window._qt_viewer.canvas.native
    below = canvas.rect().center() + QPoint(0, min(canvas.width(), canvas.height()) // 3)
    window.qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=below)
    window.settle()
    assert (document.selection.tolist(), panel.marks.get_xydata().tolist()) == ([10], points[[10]].tolist())

    sinus = points[18:30]
    (left, top), (right, bottom) = sinus.min(0) - 0.1, sinus.max(0) + 0.1
    drag(panel, [(left, top), (right, top), (right, bottom), (left, bottom)])
    window.settle()
    assert document.selection.tolist() == list(range(18, 30))
    assert window.viewer.layers["Selected tiles"].extent.world[0].tolist() == pytest.approx([336, 0], abs=2)

    for colouring, expected in [("slide", "slide.tif"), ("label", "no label"), ("confidence", "90-100%")]:
        panel.colouring.setCurrentText(colouring)
        window.settle()
        assert expected in [text.get_text() for text in panel.canvas.figure.legends[0].get_texts()]
    for name, start in (("a.svg", b"<?xml"), ("a.png", b"\x89PNG")):
        monkeypatch.setattr(
            "napari_lymphoma.viewer.widgets.map_panel.ask_path", lambda *_, n=name: tmp_path / n
        )
        window.press(panel.save)
        assert (tmp_path / name).read_bytes().startswith(start)
    window.viewer.layers.remove(document.layer)
    window.settle()
    assert (panel.cloud, window.errors) == (None, [])


def test_few_tiles_get_pca_or_the_training_tiles_for_company(window, tmp_path):
    window.analysed(write_tiff(tmp_path / "a.tif", patchwork("FP", "PF")))
    panel = window.explore.map
    window.press(panel.plot)
    assert (panel.cloud.method, "too few for t-SNE" in window.explore.message.text()) == ("PCA", True)
    panel.with_training.setChecked(True)
    window.press(panel.plot)
    assert (panel.cloud.method, [len(series.points) for series in panel.cloud.training]) == (
        "t-SNE",
        [24, 24],
    )


def test_inspector_gradcam_and_similar_tiles(window, slide, tmp_path):
    other = window.analysed(write_tiff(tmp_path / "a.tif", patchwork("FP", seed=2)))
    document, panel = window.analysed(slide), window.explore.tile
    window.show(window.explore, 1)
    window.session.fly_to(document, 8)
    panel.scope.setCurrentText("Current view")
    window.settle(0.4)
    assert panel.plain.pixmap().toImage() != panel.heat.pixmap().toImage()
    assert [panel.votes.item(n, 0).text() for n in range(2)] == ["ensemble, calibrated", "logistic"]
    heat = window.viewer.layers["Grad-CAM"]

    def mean_heat(x):
        column = round(heat.world_to_data(document.layer.data_to_world((336, x)))[1])
        return heat.data[20:40, column - 7 : column + 7].mean()

    assert mean_heat(560) > 5 * mean_heat(784)
    before = heat.data.shape
    window.session.fly_to(document, 30)
    window.settle(0.4)
    assert (heat.data.shape != before, panel.label.currentText()) == (True, "Paracortex")
    panel.scope.setCurrentText("Selected tiles")
    window.session.fly_to(document, 0)
    window.settle(0.4)
    assert heat.data.shape == (20, 20)

    window.press(panel.similar)
    assert set(np.flatnonzero(document.result.boxes[:18, 0] < 672)) <= set(document.selection)
    assert (0 in other.selection, window.errors) == (True, [])


def test_keys_step_through_the_gallery_and_label(window, slide):
    document, gallery = window.analysed(slide), window.explore.review.gallery
    window.show(window.explore, 2)
    tiles = [gallery.item(n).data(Qt.ItemDataRole.UserRole) for n in range(gallery.count())]
    assert set(document.result.leading[tiles]) == {0}
    gallery.setCurrentRow(0)
    window.qtbot.keyClick(gallery, Qt.Key.Key_Right)
    assert document.selection.tolist() == [tiles[1]]
    window.qtbot.keyClick(gallery, Qt.Key.Key_2)
    window.settle()
    (label,) = document.record.annotations
    assert (label.label, list(label.geometry.bounds[:2])) == (
        "Paracortex",
        document.result.boxes[tiles[1], :2].tolist(),
    )
    assert document.selection.tolist() == [tiles[2]]
