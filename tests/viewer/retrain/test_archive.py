import shutil

import numpy as np
import pytest
from helpers import QUICK_ATTENTION
from made_archives import is_carrier, made_up_bag, write_features
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox

import napari_lymphoma as nl
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.retrain.archive import learning
from napari_lymphoma.viewer.widgets.archive.review import ArchiveReview

pytestmark = pytest.mark.slow


def click(window, view, rectangle):
    window.qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=rectangle.center())
    window.settle()


def correct(window, review, sheet, start, column, text):
    """Click a cell in the row that starts so, and type."""
    review.tabs.setCurrentWidget(sheet)
    row = next(n for n, line in enumerate(sheet.lines) if line.cells[0].startswith(start))
    click(window, sheet, sheet.visualItemRect(sheet.item(row, column)))
    box = sheet.findChild(QComboBox)
    box.setEditText(text)
    window.qtbot.keyClick(box, Qt.Key.Key_Return)
    window.settle()


def test_from_a_folder_and_a_spreadsheet_to_similar_cases(
    window, drawn_archive, tmp_path, answer, monkeypatch
):
    recipe = nl.make_recipe("quick", base="attention", **QUICK_ATTENTION)
    monkeypatch.setattr(learning, "load_diagnosis_recipe", lambda name: recipe)
    folder, panel = shutil.copytree(drawn_archive, tmp_path / "archive"), window.retrain.archive
    (folder / "H24_0007 A1 HE.tif").rename(folder / "scan.tif")
    table = (folder / "cases.csv").read_text().replace("0002,FL", "0002,Follicular lymphoma")
    (folder / "cases.csv").write_text(table + "\nH24-0004,MCL,p4")
    window.show("Retrain", 4)
    answer("ask_path", folder)
    window.press(panel.add)

    review = panel.window().findChild(ArchiveReview)
    assert (window.project.slides(), review.add.isEnabled()) == ([], False)
    assert "H24-0004 has more than one diagnosis" in review.doubts.text()
    assert [line.cells[::2] for line in review.diagnoses.lines if line.is_marked] == [
        ["Follicular lymphoma", "FL"]
    ]
    assert [sheet.lines[0].cells[0] for sheet in (review.lone_slides, review.lone_cases)] == [
        "scan.tif",
        "H24-0007",
    ]
    correct(window, review, review.lone_slides, "scan", 1, "h24/7")
    correct(window, review, review.matched, "H24_0004", 3, "MCL")  # Wrongly: it is drawn as FL is.
    window.press(review.add)
    window.settle()
    assert window.plugin.retrain.learning.checked.counts == (("FL", 3, 4), ("MCL", 4, 5))
    assert "tain colour" in panel.others.text() + panel.warnings.text()

    window.press(panel.learn)
    doubted = panel.outcome.doubted
    assert doubted.item(0).text().startswith("H24-0004: MCL")
    click(window, doubted, doubted.visualItemRect(doubted.item(0)))
    assert window.slides.active.entry.case == "H24-0004"

    window.plugin.analyse.analysing.analyse()
    window.show("Explore", 3)
    similar = window.explore.similar.cases
    names = [similar.item(n).text() for n in range(similar.count())]
    assert (len(names), names[0][:2], any("0004" in name for name in names)) == (5, "FL", False)
    click(window, similar, similar.visualItemRect(similar.item(0)))
    assert (window.slides.active.entry.diagnosis, similar.count()) == ("FL", 5)
    window.press(window.explore.similar.back)
    assert (window.slides.active.entry.case, similar.count(), window.errors) == ("H24-0004", 5, [])


def test_a_feature_file_shows_its_attention_and_follows_its_site(desk, mosaic_model, tmp_path):
    desk.project.models.choose(desk.project.models.add(mosaic_model))
    desk.workspace.catalogue.refresh()
    path = write_features(tmp_path / "a.h5", made_up_bag(np.random.default_rng(0), 0, 50, 16), across=10)
    state = desk.analysed(path)
    assert (state.result.call, "No site is given" in state.result.headline) == ("uncertain", True)
    desk.workspace.catalogue.change(lambda project: project.describe(state.identity, site="Site 0"))
    desk.settle()
    assert state.result.call == "FL"

    desk.plugin.analyse.map.show_class(layers.ATTENTION)
    desk.settle()
    shown = np.asarray(desk.viewer.layers["Map"].data, float).reshape(50, -1).sum(1)
    assert is_carrier(50)[shown.argmax()]
    assert desk.errors == []
