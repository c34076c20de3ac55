import threading

import cv2
import numpy as np
import pytest
from helpers import patchwork, write_scn, write_tiff
from mosaic import write_mosaic
from PIL import Image

import napari_lymphoma as nl
from napari_lymphoma.features.extractor import Preparation
from napari_lymphoma.viewer.canvas import layers

pytestmark = pytest.mark.slow


def colour_on_screen(window, x, y):
    """Of level-0 pixel (x, y), at a zoom where a pixel is large."""
    camera = window.viewer.scene.camera
    camera.center, camera.zoom = window.canvas.slides.layer_of(window.slides.active).data_to_world((y, x)), 40
    window.settle()
    shot = window.viewer.screenshot(flash=False)
    return shot[shot.shape[0] // 2, shot.shape[1] // 2, :3].astype(int)


def is_coloured(window, x, y):
    shown = colour_on_screen(window, x, y)
    window.canvas.overlays.toggle()
    plain = colour_on_screen(window, x, y)
    window.canvas.overlays.toggle()
    return (shown != plain).any()


@pytest.mark.binding
def test_from_drop_to_map_and_export(window, slide, tmp_path, monkeypatch):
    state, panel = window.open(slide), window.analyse
    assert (window.names(), window.viewer.canvas.overlays.scale_bar.visible) == (["slide.tif"], True)
    assert panel.mpp_source.text() == "0.5 µm/px (from the file)"
    assert "12 unseen cases" in panel.accuracy.text()
    window.press(panel.start)
    assert (len(state.result), window.names()) == (31, ["slide.tif", "Map"])
    window.viewer.cursor.position = (400, 50)
    assert "Unfamiliar" in panel.result.readout.text()
    window.canvas.overlays.toggle()
    assert panel.result.readout.text() == ""

    window.choose(panel.result.shown, "Paracortex")
    shown, colour = window.viewer.layers["Map"], layers.rgb(window.models.colours()["Paracortex"])
    share = state.result.probabilities[3, 1]
    expected = (1 - share) * np.array(layers.NO_PROBABILITY) + share * np.array(colour)
    assert shown.data[0, 3, :3].tolist() == pytest.approx(expected, abs=0.51)
    assert (shown.visible, shown.data[3, 0, 3]) == (True, 0)

    monkeypatch.setattr(
        "napari_lymphoma.viewer.analyse.result_panel.ask_export", lambda *_: {"into": tmp_path}
    )
    window.draw("Follicle", (0, 0, 224, 224))
    window.press(panel.result.export)
    exported = tmp_path / "slide.tif results/annotations.geojson"
    assert [label.label for label in nl.read_annotations(exported)] == ["Follicle"]
    window.press(window.retrain.label.classes.undo)
    window.press(panel.result.export)
    assert (exported.exists(), window.errors) == (False, [])


def test_the_map_ends_on_the_very_pixel(window, tmp_path):
    """On the screen: at the corners of a slide with bounds, and at the end of a strip."""
    window.analysed(write_scn(tmp_path / "a.scn", patchwork("PP", "PP"), (3000, 2000)))
    points = [(3447, 2447), (3448, 2447), (3447, 2448), (3000, 2000), (2999, 2000)]
    assert [is_coloured(window, *point) for point in points] == [True, False, False, True, False]
    state = window.analysed(write_tiff(tmp_path / "a.tif", patchwork("PP", "PP")[:400, :300]))
    points = [(299, 399), (301, 399), (299, 401)]
    assert [is_coloured(window, *point) for point in points] == [True, False, False]
    window.slides.select({state: np.array([3])})
    window.settle()
    outline = window.viewer.layers["Selected tiles"]
    end = window.canvas.camera.to_pixels(outline.data_to_world(np.subtract(outline.data.shape[:2], 0.5)))
    assert end.tolist() == pytest.approx([300, 400], abs=outline.scale[0])


def test_what_it_cannot_judge_stays_in_plain_view_unless_she_asks(window, tmp_path):
    pixels = patchwork("SSP", "SSP")
    pixels[224:, 448:] = cv2.GaussianBlur(pixels[224:, 448:], (0, 0), 8)
    path = write_tiff(tmp_path / "a.tif", pixels)
    state, panel, label = window.analysed(path), window.analyse.result, window.viewer.canvas.overlays.text
    points = [(100, 100), (560, 100), (560, 340)]
    assert [is_coloured(window, *point) for point in points] == [False, True, False]
    assert panel.verdict.text().startswith("Most of this tissue (67%) is unfamiliar")
    assert ("Excluded" in window.names(), label.visible) == (False, False)

    window.press(panel.guesses)
    assert [is_coloured(window, *point) for point in points] == [True, True, False]
    assert (label.visible, label.text.startswith("Guesses on unfamiliar tissue")) == (True, True)
    window.press(panel.outline)
    edges = window.viewer.layers["Excluded"].data
    assert {tuple(corner) for corner in edges[:, 0]} == {(224, 448), (224, 672), (448, 672), (448, 448)}
    assert not is_coloured(window, 560, 340)
    window.press(panel.overrule)

    window.show("Explore", 1)
    window.canvas.camera.fly_to(state, 0)
    window.choose(window.explore.tile.scope, "Selected tiles")
    assert ("Grad-CAM" in window.names(), window.explore.tile.no_heat.isVisible()) == (False, True)
    window.press(window.analyse.close_slide)
    assert window.names() == []
    again = window.open(path).result
    assert (again.about.guesses, again.overruled.all(), label.visible, window.errors) == (
        False,
        True,
        False,
        [],
    )


def test_scopes_and_the_painted_mask(window, slide):
    state, panel = window.open(slide), window.analyse
    window.press(panel.mask)
    window.press(panel.mask_tools.buttons["erase"])
    mask = window.viewer.layers["Tissue mask"]
    mask.brush_size = 60
    mask.paint((154, 182), 0)
    window.press(panel.start)
    whole = state.result
    assert (whole.row_at(1450, 1230), "Tissue mask" in window.names()) == (None, False)

    window.canvas.camera.fly_to(state, 0)
    window.choose(panel.scope, "Current view")
    window.press(panel.start)
    # The tile fills a third of the canvas's height, so the view ends within the second or third tile.
    assert state.result.positions.max(0).tolist() == [1, 2]

    window.choose(panel.scope, "Drawn regions")
    window.press(panel.start)
    assert window.errors == ["Draw a region on the slide first."]
    window.viewer.layers["Regions"].add_rectangles([[(20, 700), (200, 1100)]])
    window.press(panel.start)
    assert state.result.boxes[:, :2].tolist() == [[672, 0], [896, 0]]
    window.press(panel.result.whole)
    assert np.array_equal(state.result.boxes, whole.boxes)

    window.choose(panel.scope, "Whole slide")
    window.press(panel.start)
    window.press(panel.mask)
    window.viewer.layers["Tissue mask"].paint((10, 10), 0)
    window.settle()
    assert "mask has changed" in panel.result.details.text()


def test_going_to_the_region_that_disagrees(window, tmp_path):
    window.analysed(write_tiff(tmp_path / "a.tif", patchwork(*["PPPFF"] * 4)))
    assert window.analyse.result.verdict.text().startswith("Mixed")
    window.press(window.analyse.result.go_to_region)
    assert window.canvas.camera.to_pixels(window.viewer.scene.camera.center).tolist() == pytest.approx(
        [896, 448]
    )


def test_a_slide_without_a_scale_asks_and_remembers(window, tmp_path):
    Image.fromarray(patchwork(*["PPPP"] * 4)).save(tmp_path / "field.png")
    path = write_mosaic(tmp_path / "a.tif", [tmp_path / "field.png"], np.zeros((1, 1), int), mpp=352.8)
    state = window.analysed(path)
    assert "does not say how large its pixels are" in window.message
    assert not window.viewer.canvas.overlays.scale_bar.visible
    window.analyse.mpp.value = 0.25
    window.press(window.analyse.start)
    assert (state.result.grid.tile_width, state.result.about.scale.source) == (448, "user")
    window.viewer.layers.clear()
    assert window.open(path).result.about.scale.x == 0.25


@pytest.mark.parametrize("interruption", ["cancel", "remove the layer", "close the window"])
def test_interrupting_a_run(window, slide, monkeypatch, interruption):
    state, read = window.open(slide), Preparation.read
    started, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(
        Preparation, "read", lambda *given: started.set() or (go_on.wait(30) and read(*given))
    )
    window.analyse.start.click()
    window.qtbot.waitUntil(started.is_set, timeout=30_000)
    {
        "cancel": window.analyse.progress.cancel.click,
        "remove the layer": lambda: window.viewer.layers.remove("slide.tif"),
        "close the window": window.viewer.close,
    }[interruption]()
    window.qtbot.waitUntil(lambda: not state.is_busy or not window.workspace.jobs.urgent)
    go_on.set()
    window.settle()
    is_coloured = "Map" in window.names() and window.viewer.layers["Map"].data.any()
    assert (state.result, is_coloured, window.errors) == (None, False, [])
    assert window.project.entry(state.slide).answers == {}


def test_a_bad_file_and_a_folder_of_slides(window, small, tmp_path, answer):
    (tmp_path / "slides/bad.svs").touch()
    answer("ask_path", tmp_path / "slides/bad.svs", tmp_path / "slides", tmp_path / "out")
    window.press(window.analyse.open)
    assert window.errors == ["Cannot open bad.svs: the file is empty."]
    window.press(window.analyse.advanced.folder)
    assert window.message.startswith("3 of 4 slides done")


def test_real_tissue(new_window, real, tmp_path):
    window, fields = new_window(), sorted(real.glob("nia/*/*.jpg"))
    assert len(window.analysed(fields[0]).result) == 16
    assert "unseen cases that leaned to" in window.analyse.result.details.text()
    assert "no better than chance" in window.viewer.canvas.overlays.text.text
    assert "no better than chance" in window.cases.summary.text()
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
