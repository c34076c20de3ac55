import subprocess
import sys
import threading

import cv2
import numpy as np
import pytest
from helpers import patchwork, write_scn, write_tiff
from mosaic import write_mosaic
from napari.components import ViewerModel
from PIL import ExifTags, Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QScrollArea

import napari_lymphoma as nl
from napari_lymphoma.features.extractor import Preparation
from napari_lymphoma.project.history import History
from napari_lymphoma.viewer.pyramid import levels
from napari_lymphoma.viewer.state.session import session_for


def names(window):
    return [layer.name for layer in window.viewer.layers]


def colour_on_screen(window, x, y):
    """Of level-0 pixel (x, y), at a zoom where a pixel is large."""
    camera = window.viewer.scene.camera
    camera.center, camera.zoom = window.session.active.layer.data_to_world((y, x)), 40
    window.settle()
    shot = window.viewer.screenshot(flash=False)
    return shot[shot.shape[0] // 2, shot.shape[1] // 2, :3].astype(int)


def test_from_drop_to_overlay(window, slide):
    document = window.open(slide)
    assert [layer.name for layer in window.viewer.layers if layer.visible] == ["slide.tif"]
    assert window.viewer.canvas.overlays.scale_bar.visible
    assert window.analyse.mpp_source.text() == "0.5 µm/px (from the file)"
    assert "12 unseen cases" in window.analyse.accuracy.text()
    window.press(window.analyse.start)
    assert (len(document.result), window.errors) == (31, [])
    assert {"Subtype", "P(Follicle)", "P(Paracortex)", "Tissue"} < set(names(window))
    window.viewer.cursor.position = (400, 50)
    assert "Unfamiliar" in window.analyse.readout.text()

    canvas = window.viewer.window._qt_viewer.canvas.native
    for expected in (False, True):
        window.qtbot.keyClick(canvas, Qt.Key.Key_H)
        assert (window.viewer.layers["Subtype"].visible, window.viewer.layers["Tissue"].visible) == (
            expected,
            False,
        )


def test_the_overlay_ends_on_the_very_pixel(window, tmp_path):
    """At the far corner of a slide with bounds, on the screen."""
    window.analysed(write_scn(tmp_path / "a.scn", patchwork("PP", "PP"), (3000, 2000)))
    for x, y, inside in [
        (3447, 2447, True),
        (3448, 2447, False),
        (3447, 2448, False),
        (3000, 2000, True),
        (2999, 2000, False),
    ]:
        shown = colour_on_screen(window, x, y)
        window.session.overlays.toggle()
        assert (abs(shown - colour_on_screen(window, x, y)).max() > 10) == inside
        window.session.overlays.toggle()


def is_coloured(window, x, y):
    shown = colour_on_screen(window, x, y)
    window.session.overlays.toggle()
    plain = colour_on_screen(window, x, y)
    window.session.overlays.toggle()
    return abs(shown - plain).max() > 5


def test_the_overlay_ends_with_a_strip(window, tmp_path):
    window.analysed(write_tiff(tmp_path / "a.tif", patchwork("PP", "PP")[:400, :300]))
    assert [is_coloured(window, *point) for point in [(299, 399), (301, 399), (299, 401)]] == [
        True,
        False,
        False,
    ]


def test_what_it_cannot_judge_stays_in_plain_view_unless_she_asks(window, tmp_path):
    pixels = patchwork("SSP", "SSP")
    pixels[224:, 448:] = cv2.GaussianBlur(pixels[224:, 448:], (0, 0), 8)
    path = write_tiff(tmp_path / "a.tif", pixels)
    document, dock, label = window.analysed(path), window.analyse, window.viewer.canvas.overlays.text
    points = [(100, 100), (560, 100), (560, 340)]
    assert [is_coloured(window, *point) for point in points] == [False, True, False]
    assert dock.verdict.text().startswith("Most of this tissue (67%) is unfamiliar")
    assert ("Excluded" in names(window), label.visible) == (False, False)

    window.press(dock.guesses)
    assert [is_coloured(window, *point) for point in points] == [True, True, False]
    assert (label.visible, label.text.startswith("Guesses on unfamiliar tissue")) == (True, True)
    window.press(dock.outline)
    edges = window.viewer.layers["Excluded"].data
    assert {tuple(corner) for corner in edges[:, 0]} == {(224, 448), (224, 672), (448, 672), (448, 448)}
    assert not is_coloured(window, 560, 340)

    window.show(window.explore, 1)
    window.session.fly_to(document, 0)
    window.explore.tile.scope.setCurrentText("Selected tiles")
    window.settle(0.4)
    assert ("Grad-CAM" in names(window), window.explore.tile.no_heat.isVisible()) == (False, True)
    window.viewer.layers.clear()
    assert (window.open(path).result.about.guesses, label.visible, window.errors) == (False, False, [])


def test_going_to_the_region_that_disagrees(window, tmp_path):
    document = window.analysed(write_tiff(tmp_path / "a.tif", patchwork(*["PPPFF"] * 4)))
    assert window.analyse.verdict.text().startswith("Mixed")
    window.press(window.analyse.go_to_region)
    assert document.to_pixels(window.viewer.scene.camera.center).tolist() == pytest.approx([896, 448])


def test_scopes_and_the_painted_mask(window, slide):
    document = window.open(slide)
    window.viewer.layers["Tissue"].brush_size = 60
    window.viewer.layers["Tissue"].paint((154, 182), 0)
    window.press(window.analyse.start)
    assert document.result.row_at(1450, 1230) is None

    window.session.fly_to(document, 0)
    window.analyse.scope.setCurrentText("Current view")
    window.press(window.analyse.start)
    assert 4 <= len(document.result) <= 9

    window.analyse.scope.setCurrentText("Drawn regions")
    window.press(window.analyse.start)
    assert window.errors == ["Draw a region on the slide first."]
    window.viewer.layers["Regions"].add_rectangles([[(20, 700), (200, 1100)]])
    window.press(window.analyse.start)
    assert document.result.boxes[:, :2].tolist() == [[672, 0], [896, 0]]


def test_a_slide_without_a_scale_asks_and_remembers(window, tmp_path):
    Image.fromarray(patchwork(*["PPPP"] * 4)).save(tmp_path / "field.png")
    path = write_mosaic(tmp_path / "a.tif", [tmp_path / "field.png"], np.zeros((1, 1), int), mpp=352.8)
    document = window.analysed(path)
    assert "does not say how large its pixels are" in window.analyse.message.text()
    assert not window.viewer.canvas.overlays.scale_bar.visible
    window.analyse.mpp.setValue(0.25)
    window.settle()
    window.press(window.analyse.start)
    assert (document.result.grid.tile_width, document.result.about.scale.source) == (448, "user")
    window.viewer.layers.clear()
    assert window.open(path).result.about.scale.x == 0.25


def test_several_slides_and_other_readers_layers(window, slide, tmp_path):
    first = window.analysed(slide)
    Image.fromarray(patchwork("FP")).save(tmp_path / "plain.png")
    second = window.open(tmp_path / "plain.png", plugin="napari")
    assert ("Subtype" in names(window), first.layer.visible) == (False, False)
    window.press(window.analyse.start)
    assert (second.result.leading.tolist(), second.layer.source.reader_plugin) == ([0, 1], "napari")
    window.viewer.layers.selection.active = first.layer
    window.settle()
    assert window.viewer.layers["Subtype"].data.shape == (6, 7, 4)

    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    Image.fromarray(patchwork("FP", seed=3)).save(tmp_path / "turned.png", exif=exif)
    third = window.open(tmp_path / "turned.png", plugin="napari")
    assert np.array_equal(third.layer.data, patchwork("FP", seed=3)[::-1, ::-1])
    window.viewer.add_image(patchwork("PF", seed=4))
    window.settle()
    window.press(window.analyse.start)
    assert (window.session.active.result.leading.tolist(), window.errors) == ([1, 0], [])


@pytest.mark.parametrize("interruption", ["cancel", "remove the layer", "close the dock", "close the window"])
def test_interrupting_a_run(window, slide, monkeypatch, interruption):
    document, started, go_on, read = (
        window.open(slide),
        threading.Event(),
        threading.Event(),
        Preparation.read,
    )
    monkeypatch.setattr(
        Preparation, "read", lambda *given: started.set() or (go_on.wait(30) and read(*given))
    )
    window.analyse.start.click()
    window.qtbot.waitUntil(started.is_set, timeout=30_000)
    {
        "cancel": window.analyse.progress.cancel.click,
        "remove the layer": lambda: window.viewer.layers.remove(document.layer),
        "close the dock": lambda: window.analyse.parent().destroyOnClose(),
        "close the window": window.viewer.close,
    }[interruption]()
    window.qtbot.wait(200)
    go_on.set()
    window.settle()
    assert (document.result, "Subtype" in names(window), window.errors) == (None, False, [])


def test_a_replaced_slide_shows_no_stale_result(window, slide):
    window.analysed(slide)
    window.viewer.layers.clear()
    window.settle()
    assert window.open(write_tiff(slide, patchwork("PP"))).result is None


def test_a_bad_file_and_a_folder_of_slides(window, slide, tmp_path, monkeypatch):
    (tmp_path / "bad.svs").touch()
    answers = iter([tmp_path / "bad.svs", tmp_path, tmp_path / "out"])
    monkeypatch.setattr("napari_lymphoma.viewer.analyse_dock.ask_path", lambda *given: next(answers))
    window.press(window.analyse.open)
    assert window.errors == ["Cannot open bad.svs: the file is empty."]
    window.press(window.analyse.folder)
    assert window.analyse.message.text().startswith("1 of 2 slides done")


def test_the_sample_opens_and_the_docks_fit_a_laptop(window):
    window.viewer.open_sample("napari-lymphoma", "synthetic-node")
    window.settle()
    assert window.session.active.record.annotations == ()
    window.press(window.retrain.label.adopt)
    assert {a.label for a in window.session.active.record.annotations} == {"Follicle", "Paracortex", "Sinus"}
    for dock in (window.explore, window.retrain):
        for tab in range(dock.tabs.count()):
            window.show(dock, tab)
            assert dock.tabs.currentWidget().horizontalScrollBar().maximum() == 0
    assert window.analyse.findChild(QScrollArea).horizontalScrollBar().maximum() == 0
    assert window.viewer.window.geometry()[2:] <= (1366, 768)


def test_real_tissue(new_window, real, tmp_path):
    window, fields = new_window(), sorted(real.glob("nia/*/*.jpg"))
    assert len(window.analysed(fields[0]).result) == 16
    assert "unseen cases that leaned to" in window.analyse.details.text()
    assert "no better than chance" in window.viewer.canvas.overlays.text.text
    assert "assumed" in window.analyse.mpp_source.text()
    assert window.analysed(real / "slides/CMU-1-Small-Region.svs").result.call == "unfamiliar"
    layout = np.full((27, 27), -1)
    folders = [field.parent.name for field in fields]
    layout[0, 0], layout[13, 20], layout[26, 26] = map(folders.index, ("CLL", "FL", "MCL"))
    large = window.analysed(write_mosaic(tmp_path / "large.tif", fields, layout))
    rows = [large.result.row_at(x * 768 + 384, y * 768 + 384) for y, x in np.argwhere(layout >= 0)]
    alone = [nl.analyse(nl.open_slide(fields[n]), nl.load_model()) for n in layout[layout >= 0]]
    # Each island is told by the field that it resembles: this model is too near a tie to go by its leaning.
    shown = large.result.probabilities[rows]
    nearest = [np.argmin([abs(each.probabilities.mean(0) - tile).sum() for each in alone]) for tile in shown]
    assert (nearest, large.result.call, window.errors) == ([0, 1, 2], "uncertain", [])


def test_a_single_level_gets_coarse_levels_without_being_read(tmp_path):
    pixels = np.tile(patchwork("FP", "S."), (1, 20, 1))
    with nl.open_slide(write_tiff(tmp_path / "a.tif", pixels, tile=None)) as slide:
        finest, *_, coarsest = levels(slide)
        assert np.array_equal(finest[5:50:2, 8000:8100, 1], pixels[5:50:2, 8000:8100, 1])
        assert (np.asarray(coarsest) == 255).all()
        slide.overview()
        assert np.asarray(coarsest).mean() == pytest.approx(pixels.mean(), abs=2)


def test_opening_a_slide_does_not_import_torch(slide):
    code = (
        "import sys; from napari_lymphoma.viewer.reader import get_reader as r; r(sys.argv[1])(sys.argv[1]);"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code + "print('torch' in sys.modules)", slide]).strip()
        == b"False"
    )


def test_gradcam_in_a_fresh_window_does_not_crash_under_mesa(new_window, slide, drawn_model):
    """torch is imported after OpenGL is up, as it is for a user."""
    History().choose(History().add(drawn_model))
    code = """if True:
    import sys, napari
    from qtpy.QtCore import QTimer
    from napari_lymphoma.cli.main import main
    from napari_lymphoma.viewer.state.session import session_for
    def poll():
        session = session_for(napari.current_viewer())
        if session.explaining.heatmap and session.explaining.heatmap.values.any():
            print("explained")
            napari.current_viewer().close()
            return
        if session.active and not session.busy and not session.active.result:
            session.analysing.analyse()
            session.explaining.configure("Current view", 0)
        QTimer.singleShot(300, poll)
    run = napari.run
    napari.run = lambda: (poll(), run())
    sys.exit(main(["view", sys.argv[1]]))
    """
    assert b"explained" in subprocess.check_output([sys.executable, "-c", code, slide], timeout=200)


def test_the_controllers_need_no_window_and_leave_stacks_alone(qtbot, field):
    viewer = ViewerModel()
    stack = viewer.add_image(np.stack([field] * 2))
    viewer.add_image(field)
    session = session_for(viewer)
    session.take_foreign_layers()
    qtbot.waitUntil(lambda: session.active is not None and not session.busy, timeout=60_000)
    session.analysing.analyse()
    qtbot.waitUntil(lambda: "Subtype" in viewer.layers and not session.busy, timeout=60_000)
    assert (len(session.documents), len(session.active.result), stack in viewer.layers) == (1, 4, True)
