import json
import threading

import numpy as np
import pytest
import shapely
from helpers import patchwork, write_scn
from hypothesis import given
from hypothesis import strategies as st
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QInputDialog

import napari_lymphoma as nl
from napari_lymphoma.formats.geojson import annotation_features, write_geojson
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.viewer.layers import area_of, vertices
from napari_lymphoma.viewer.state.teaching import Start


def labelled(document):
    return sorted((a.label, round(a.geometry.area / 224**2, 1)) for a in document.record.annotations)


def draw(window, name, *corners):
    window.session.labelling.choose_class(name)
    window.press(window.retrain.label.draw)
    window.viewer.layers["Labels (draw)"].add_rectangles([np.array(corners)])
    window.settle()


@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=6))
def test_holes_survive_the_trip_through_a_shapes_layer(holes):
    area = shapely.box(0, 0, 53, 51) - shapely.union_all(
        [shapely.box(10 * x + 2, 10 * y + 2, 10 * x + 9, 10 * y + 8) for x, y in holes] or [shapely.Polygon()]
    )
    assert area_of(vertices(area), "polygon").symmetric_difference(area).area < 1e-6


def test_the_whole_loop(window, new_window, slide, tmp_path, monkeypatch):
    document, panel = window.analysed(slide), window.retrain.label
    before = window.viewer.layers["Subtype"].data.copy()
    window.show(window.retrain, 0)
    window.qtbot.keyClicks(panel.case, "case 7\r")
    monkeypatch.setattr(QInputDialog, "getText", lambda *given: ("<b>Sinus", True))
    window.press(panel.add)
    window.press(panel.paint)
    brush = window.viewer.layers["Labels (paint)"]
    with brush.block_history():
        for column in range(6):
            brush.paint((3, column), brush.selected_label)
    window.settle()
    draw(window, "<b>Sinus", (896, 0), (1120, 896))
    assert labelled(document) == [("<b>Sinus", 4), ("<b>Sinus", 6)]
    assert window.session.teaching.inventory.counts == (("<b>Sinus", 10, 1),)

    seen = []
    window.session.models.changed.connect(lambda: seen.append(window.session.models.model.is_preview))
    window.press(window.retrain.train.retrain)
    assert (seen, window.errors) == ([True, False], [])
    assert document.result.leading[[0, 3, 29]].tolist() == [0, 1, 2]
    after = window.viewer.layers["Subtype"].data.copy()
    assert not np.array_equal(after, before)
    assert "held-out regions" in window.retrain.train.outcome.text()
    assert "0% before, 100% after" in window.retrain.train.outcome.text()

    monkeypatch.setattr(
        "napari_lymphoma.viewer.analyse_dock.request_values", lambda **asked: {"into": tmp_path}
    )
    window.press(window.analyse.export)
    exported = tmp_path / "slide.tif results"
    assert {a.label for a in nl.read_annotations(exported / "annotations.geojson")} == {"<b>Sinus"}
    window.close()

    again = new_window()
    reopened = again.open(slide.rename(tmp_path / "moved.tif"))
    assert (labelled(reopened), again.retrain.label.case.text()) == (labelled(document), "case 7")
    assert np.array_equal(again.viewer.layers["Subtype"].data, after)
    assert (again.viewer.layers["Labels (paint)"].data == 3).sum() == 10

    history = again.retrain.history.list
    history.itemClicked.emit(history.item(1))
    again.settle()
    assert np.array_equal(again.viewer.layers["Subtype"].data, before)
    again.viewer.layers.clear()
    again.open(exported)
    assert (again.viewer.layers["Subtype"].data.shape, again.errors) == (after.shape, [])


def test_deleted_labels_do_not_live_on_in_the_next_model(window, slide, cases):
    document, panel = window.open(slide), window.retrain.train
    window.session.labelling.add_class("Sinus")
    draw(window, "Sinus", (672, 0), (1120, 1344))
    window.press(panel.retrain)
    assert window.session.models.model.card.tiles == (24, 24, 12)

    outlines = window.viewer.layers["Labels (draw)"]
    outlines.selected_data = {0}
    outlines.remove_selected()
    window.session.teaching.add_folder(cases)
    window.settle()
    panel.start.setCurrentIndex(2)
    assert (labelled(document), panel.start.currentData().source) == ([], window.session.models.source)
    window.press(panel.retrain)
    model = window.session.models.model
    assert (model.classes, len(model.memory.vectors), window.errors) == (("Follicle", "Paracortex"), 48, [])


def test_painting_with_the_mouse_editing_outlines_and_undo(window, slide):
    document, panel = window.open(slide), window.retrain.label
    window.press(panel.paint)
    window.viewer.scene.camera.center = document.layer.data_to_world((336, 336))
    canvas = window.viewer.window._qt_viewer.canvas.native
    window.qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=canvas.rect().center() + QPoint(1, 1))
    window.settle()
    assert document.record.annotations[0].geometry.bounds == (224, 224, 448, 448)

    draw(window, "Paracortex", (0, 0), (448, 448))
    assert labelled(document) == [("Paracortex", 4)]
    outlines = window.viewer.layers["Labels (draw)"]
    outlines.selected_data = {0}
    window.session.labelling.choose_class("Follicle")
    window.press(panel.label_selection)
    assert labelled(document) == [("Follicle", 4)]
    outlines.selected_data = {0}
    outlines.remove_selected()
    window.settle()
    assert labelled(document) == []
    for expected in ([("Follicle", 4)], [("Paracortex", 4)], [("Follicle", 1)], []):
        window.press(panel.undo)
        assert labelled(document) == expected
        assert (window.viewer.layers["Labels (paint)"].data > 0).sum() == sum(n for _, n in expected)
    assert (len(outlines.data), window.errors) == (0, [])


def test_label_selection_means_the_latest_selection(window, slide):
    document = window.analysed(slide)
    draw(window, "Follicle", (0, 0), (448, 448))
    window.viewer.layers["Labels (draw)"].selected_data = {0}
    window.session.select({document: np.array([3, 4, 5])})
    window.session.labelling.choose_class("Paracortex")
    window.press(window.retrain.label.label_selection)
    assert labelled(document) == [("Follicle", 4), ("Paracortex", 3)]


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_run_that_does_not_finish_leaves_the_model_as_it_was(window, slide, monkeypatch, ending):
    document, models, go_on = window.analysed(slide), window.session.models, threading.Event()
    model, overlay = models.model, window.viewer.layers["Subtype"].data.copy()
    draw(window, "Follicle", (672, 0), (1120, 1344))

    def full_disk(ensemble):
        go_on.wait(30)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Ensemble, "frozen", full_disk)
    window.retrain.train.retrain.click()
    window.qtbot.waitUntil(lambda: models.model.is_preview and document.result is not None, timeout=60_000)
    if ending == "cancelled":
        window.retrain.train.progress.cancel.click()
    go_on.set()
    window.settle()
    assert (models.model, len(models.history.cards())) == (model, 2)
    assert np.array_equal(window.viewer.layers["Subtype"].data, overlay)
    assert window.errors == ["No space left on device."] * (ending == "failed")


def test_a_folder_an_encoder_a_report_and_sharing(window, cases, tmp_path, monkeypatch):
    (tmp_path / "tiny.toml").write_text(
        'folds = 2\ntiling = { size = 32, parts = [2, 2] }\nclassifiers = [{ kind = "logistic" }]\n'
        'encoders = [{ kind = "autoencoder", components = 4, schedule = { epochs = 2 } }]'
    )
    answers = iter(
        [cases, tmp_path / "tiny.toml", tmp_path, tmp_path / "shared.lymphoma", tmp_path / "shared.lymphoma"]
    )
    for module in ("train_panel", "history_panel"):
        monkeypatch.setattr(f"napari_lymphoma.viewer.widgets.{module}.ask_path", lambda *given: next(answers))
    panel = window.retrain.train
    window.show(window.retrain, 1)
    window.press(panel.retrain)
    assert window.errors == ["Label some tiles, or add a data folder, first."]
    window.press(panel.add_folder)
    assert window.session.teaching.inventory.counts == (("Follicle", 24, 6), ("Paracortex", 24, 6))
    panel.start.setCurrentIndex(panel.start.count() - 1)
    panel.start.activated.emit(0)
    assert panel.start.currentData() == Start(str(tmp_path / "tiny.toml"), is_model=False)
    window.press(panel.retrain)
    assert (
        panel.losses.isVisible(),
        "12 unseen cases" in panel.outcome.text(),
        panel.confusion.rowCount(),
    ) == (True, True, 2)
    window.press(panel.evaluate)
    assert "Cross-validated by case" in panel.report.toPlainText()

    trained = window.session.models.model.card
    window.press(window.retrain.history.save)
    window.session.models.choose("default")
    window.settle()
    window.press(window.retrain.history.load)
    assert (window.session.models.model.card, len(window.errors)) == (trained, 1)


def test_import_and_save_layers_on_a_slide_with_bounds(window, tmp_path):
    document = window.analysed(write_scn(tmp_path / "a.scn", patchwork("FP", "PP"), (300, 700)))
    ring = shapely.box(0, 0, 224, 224) - shapely.box(50, 50, 80, 80)
    write_geojson(
        tmp_path / "qupath.geojson", annotation_features([nl.Annotation(ring, "FL: grade 3")], (0, 0))
    )
    window.open(tmp_path / "qupath.geojson")
    (label,) = document.record.annotations
    assert (label.label, label.geometry.bounds, label.geometry.area) == (
        "FL: grade 3",
        (300, 700, 524, 924),
        ring.area,
    )

    for name in ("out.geojson", "out.csv", "out.ome.tif", "out.png", "out.html"):
        assert window.viewer.layers.save(str(tmp_path / name), plugin="napari-lymphoma") == [
            str(tmp_path / name)
        ]
    saved = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert shapely.geometry.shape(saved[-1]["geometry"]).equals(ring)
    overlay = window.viewer.layers["Subtype"]
    for name in ("out.csv", "out.ome.tif"):
        window.open(tmp_path / name)
        assert np.allclose(window.viewer.layers[-1].translate, overlay.translate)
    window.open(tmp_path / "out.geojson")
    assert (document.record.annotations, window.errors) == ((label,), [])


def test_saving_other_layers_is_left_to_napari(window, tmp_path):
    import tifffile

    values = np.arange(12, dtype=np.uint8).reshape(3, 4)
    window.viewer.add_image(values).save(str(tmp_path / "theirs.tif"))
    assert np.array_equal(tifffile.imread(tmp_path / "theirs.tif"), values)


def test_annotations_of_another_slide_are_not_taken_as_labels(window, slide, real):
    document = window.open(slide)
    window.open(real / "annotations/asap.xml")
    assert (document.record.annotations, len(window.viewer.layers["asap.xml"].data) >= 50) == ((), True)
    assert "reaches outside slide.tif" in window.errors[0]
