import json

import numpy as np
import pytest
from helpers import TWO_STROKES, write_tiff
from made_nuclei import ki67
from qtpy.QtCore import Qt

from napari_lymphoma.analysis.nuclei import picture
from napari_lymphoma.analysis.nuclei.correcting import ADD, FLIP, REMOVE
from napari_lymphoma.analysis.tiles.overlay import rgb
from napari_lymphoma.slides.marks import OUTLINE
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.plugin.writers import write_layers
from napari_lymphoma.viewer.state.purpose import MAP_TISSUE

LEFT_HALF = (0, 0), (128, 0), (128, 256), (0, 256)


@pytest.fixture
def stained(tmp_path):
    return write_tiff(tmp_path / "ki67.tif", ki67().pixels)


def figures(desk):
    return {
        region.name: (nuclei.count, nuclei.positive)
        for region, nuclei in desk.plugin.nuclei.counting.active.counts.counts
    }


def count_whole(desk):
    desk.plugin.nuclei.counting.count_whole()
    desk.settle()


def pixels_of(desk, colour):
    desk.settle(0.1)
    return (desk.canvas.overlays.get(layers.NUCLEI).data == (*rgb(colour), 255)).all(-1).sum()


@pytest.mark.binding
def test_a_ki67_count_with_the_mouse_and_keys(window, stained, answer, tmp_path):
    window.open(stained)
    window.show("Nuclei")
    panel = window.docks["Nuclei"].panel
    window.press(panel.start)
    assert panel.result.headline.text().startswith("Whole slide: 25% positive: 16 of 64 nuclei")
    assert "not tumour nuclei alone" in panel.result.details.text()
    assert 2 * pixels_of(window, picture.POSITIVE) < pixels_of(window, picture.NEGATIVE)

    for tool, place in ((FLIP, (48, 16)), (REMOVE, (80, 48)), (ADD, (64, 64))):
        window.press(panel.result.tools.buttons[tool])
        window.drag(place)
    assert figures(window) == {"Whole slide": (64, 17)}
    window.key(window.gl, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert figures(window) == {"Whole slide": (63, 17)}

    panel.result.threshold.setValue(150)
    assert "1 of 63" in panel.result.headline.text()  # At once, with nothing read.
    assert 0 < 10 * pixels_of(window, picture.POSITIVE) < pixels_of(window, picture.NEGATIVE)

    window.show("Nuclei", 1)
    panel.gallery.gallery.setCurrentRow(3)
    nucleus = window.plugin.nuclei.counting.active.shown.nuclei.tally.largest[3]
    assert window.canvas.camera.field.centre == pytest.approx((nucleus["x"], nucleus["y"]), abs=1)

    answer("ask_path", tmp_path / "out")
    window.press(panel.regions.export)
    assert json.loads((tmp_path / "out/ki67.tif/nuclei.json").read_text("utf-8"))["positive"] == 1
    window.show("Cases")
    assert "Whole slide: 1.6% of 63 nuclei positive" in window.cases.list.item(0).text() and not window.errors


def test_counts_and_corrections_are_there_the_next_day(desk, new_desk, stained):
    desk.open(stained)
    desk.sketch(OUTLINE, *LEFT_HALF)
    desk.plugin.nuclei.counting.count_outlines()
    desk.settle()
    for _ in range(3):  # Quicker than they are saved.
        desk.workspace.stage.sketched.emit(desk.workspace.stage.main, FLIP, np.array([[48.0, 16.0]]))
    desk.plugin.nuclei.counting.set_threshold(threshold=0.3)
    desk.close()
    again = new_desk()
    again.open(stained)
    assert (
        figures(again) == {"Outline 1": (32, 9)}
        and again.plugin.nuclei.counting.active.counts.scoring.threshold == 0.3
    )


def test_a_count_follows_its_outline_and_the_pixel_size(desk, stained):
    state, counting = desk.open(stained), desk.plugin.nuclei.counting
    desk.sketch(OUTLINE, *LEFT_HALF)
    counting.count_outlines()
    desk.settle()
    counting.rename(counting.active.shown.region, "Hot")
    desk.settle()
    assert list(figures(desk)) == [state.marks[0].name] == ["Hot"]
    desk.workspace.marking.undo()
    desk.workspace.marking.edit(state, remove=state.marks)
    desk.settle()
    assert (figures(desk), state.entry.nuclei_text, desk.workspace.stage.nuclei) == ({}, "", {})
    desk.workspace.marking.undo()
    desk.settle()
    assert figures(desk) == {"Outline 1": (32, 8)}
    desk.slides.describe(state, mpp=0.45)
    assert not desk.workspace.stage.nuclei  # At once: they would be drawn at the wrong size.
    desk.settle()
    assert (figures(desk), state.entry.nuclei_text) == ({}, "Nuclei out of date")
    counting.count_waiting()
    desk.settle()
    assert figures(desk) == {"Outline 1": (32, 8)} and not desk.errors
    assert len(list(desk.project.folder.glob("slides/*/nuclei/*.sqlite"))) == 1


def test_nuclei_take_turns_with_the_diagnosis_and_stay_on_their_slide(desk, two, stained, tmp_path):
    first, overlays, stage = desk.analysed(two), desk.canvas.overlays, desk.workspace.stage
    count_whole(desk)
    assert overlays.get(layers.NUCLEI).data.any() and not overlays.is_visible(layers.MAP)
    write_layers(str(tmp_path / "n.csv"), [overlays.get(layers.NUCLEI).as_layer_data_tuple()])
    assert (tmp_path / "n.csv").read_text().startswith("x,y,area_um2")
    overlays.toggle()
    stage.show_nuclei(False)
    assert not overlays.is_visible(layers.MAP)
    overlays.toggle()
    assert overlays.is_visible(layers.MAP) and not overlays.get(layers.NUCLEI).data.any()
    stage.show_nuclei(True)
    desk.plugin.analyse.map.reveal()
    assert overlays.is_visible(layers.MAP) and not stage.shows_nuclei
    stage.show_nuclei(True)
    desk.open(stained)
    assert not overlays.get(layers.NUCLEI).data.any()
    pane = desk.beside(two)
    assert pane.state is first and stage.overlays_beside(pane) == (stage.nuclei_on(pane),)


def test_each_class_of_a_tissue_map_is_a_region(desk, two):
    state = desk.open(two)
    maps = desk.project.tissue_maps
    maps.choose(identity := maps.create("Map"))
    maps[identity].strokes.edit(state.identity, TWO_STROKES)
    desk.workspace.catalogue.refresh()
    desk.settle()
    desk.plugin.nuclei.counting.count_classes(["Follicle", "Paracortex"])
    desk.settle()
    counts = desk.plugin.nuclei.counting.active.counts
    assert [(region.name, round(nuclei.area_mm2, 1)) for region, nuclei in counts.counts] == [
        ("Follicle", 0.1),
        ("Paracortex", 0.1),
    ]
    assert counts.together.count == sum(nuclei.count for _, nuclei in counts.counts) > 0

    desk.workspace.purpose.choose(MAP_TISSUE)
    desk.settle()
    desk.draw("Paracortex", (760, 30, 860, 60))
    desk.settle(0.4)
    assert not figures(desk) and len(desk.plugin.nuclei.counting.active.counts.waiting) == 2
    desk.plugin.nuclei.counting.count_waiting()
    desk.settle()
    assert list(figures(desk)) == ["Follicle", "Paracortex"] and not desk.errors


def test_with_no_pixel_size_it_asks(desk, tmp_path):
    state = desk.open(write_tiff(tmp_path / "photo.tif", ki67().pixels, mpp=None))
    count_whole(desk)
    assert "does not say how large its pixels are" in desk.errors[0] and not figures(desk)
    desk.slides.describe(state, mpp=0.5)
    count_whole(desk)
    assert figures(desk) == {"Whole slide": (64, 16)}
