import threading

import numpy as np
import pytest
import shapely

import napari_lymphoma as nl
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.viewer.retrain.train_panel import FROM_FILE

pytestmark = pytest.mark.slow
SINUS = (0, 672, 1344, 1120)


def test_the_whole_loop(window, new_window, slide, small, tmp_path, answer):
    other = window.analysed(small[0])
    state, untouched, panel = window.analysed(slide), other.result, window.retrain.train
    before = window.viewer.layers["Map"].data.copy()
    window.qtbot.keyClicks(window.retrain.label.case.native, "case 7\r")
    window.workspace.labelling.add_class("<b>Sinus")
    window.draw("<b>Sinus", SINUS)
    window.show("Retrain", 1)
    assert window.plugin.retrain.teaching.inventory.counts == (("<b>Sinus", 12, 1),)

    seen = []
    window.models.changed.connect(lambda: window.models.model and seen.append(window.models.model.is_preview))
    panel.name.value = "Mine"
    window.press(panel.retrain)
    assert (seen[0], seen[-1], window.errors, other.result) == (True, False, [], untouched)
    assert (state.result.about.card.name, state.result.leading[[0, 3, 29]].tolist()) == ("Mine", [0, 1, 2])
    after = window.viewer.layers["Map"].data.copy()
    assert "held-out regions" in panel.outcome.text()
    assert "did not know <b>Sinus" in panel.outcome.text()
    window.close()

    again = new_window()
    reopened, shelf = again.open(slide.rename(tmp_path / "moved.tif")), again.retrain.models
    assert (reopened.labels, again.retrain.label.case.value) == (state.labels, "case 7")
    assert np.array_equal(again.viewer.layers["Map"].data, after)
    shelf.list.setCurrentRow(1)
    again.settle()
    assert np.array_equal(again.viewer.layers["Map"].data, before)

    shelf.list.setCurrentRow(0)
    answer("ask_name", "Sinus & more")
    again.settle()
    again.press(shelf.rename)
    assert (again.analyse.model.current_choice, reopened.result.about.card.name) == ("Sinus & more",) * 2
    asked = answer("confirm", True)
    again.press(shelf.delete)
    assert asked == ["Delete Sinus & more, and its map of 1 slide? This cannot be undone. Your labels stay."]
    assert (shelf.list.count(), reopened.labels, again.errors) == (2, state.labels, [])


def test_deleted_labels_do_not_live_on_in_the_next_model(desk, slide, cases):
    state, teaching = desk.open(slide), desk.plugin.retrain.teaching
    desk.workspace.labelling.add_class("Sinus")
    desk.draw("Sinus", SINUS)
    teaching.retrain(desk.models.chosen)
    desk.settle()
    assert desk.models.model.card.tiles == (24, 24, 12)

    desk.viewer.layers["Labels"].remove([0])
    teaching.add_folder(cases)
    teaching.retrain(desk.models.chosen)
    desk.settle()
    model = desk.models.model
    assert (model.classes, len(model.memory.vectors)) == (("Follicle", "Paracortex"), 48)
    assert (state.labels, desk.errors) == ((), [])


def test_only_slides_in_hand_are_ticked_and_a_moved_one_blocks_nothing(desk, new_desk, small):
    def ticked(desk):
        desk.plugin.retrain.teaching.count()
        desk.settle()
        return [source.ticked for source in desk.plugin.retrain.teaching.inventory.sources]

    entries, teaching, told = desk.project.add(small), desk.plugin.retrain.teaching, []
    for entry in entries:
        desk.project.labels.edit(entry.identity, [nl.Annotation(shapely.box(0, 0, 224, 448), "Follicle")])
    desk.open(small[0])
    assert ticked(desk) == [True, False, False]
    teaching.tick({entries[1].identity: True})
    small[1].unlink()
    desk.workspace.messages.told.connect(lambda message: told.append(message))
    teaching.retrain(desk.models.chosen, name="Mine")
    desk.settle()
    assert told[-1] == "Mine is ready. Left out, because the file has moved: b.tif."
    assert (desk.models.model.card.tiles, desk.errors) == ((26, 24), [])
    assert ticked(new_desk()) == [True, True, False]


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_run_that_does_not_finish_leaves_the_model_as_it_was(desk, slide, monkeypatch, ending):
    state, teaching, go_on = desk.analysed(slide), desk.plugin.retrain.teaching, threading.Event()
    model, overlay = desk.models.model, desk.viewer.layers["Map"].data.copy()
    desk.draw("Follicle", SINUS)

    def full_disk(ensemble):
        go_on.wait(30)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Ensemble, "as_onnx", full_disk)
    teaching.retrain(desk.models.chosen)
    desk.qtbot.waitUntil(lambda: bool(state.preview and state.result and not state.is_busy), timeout=60_000)
    assert not np.array_equal(state.result.is_judged, overlay[..., 3][state.result.raster >= 0] > 0)
    if ending == "cancelled":
        teaching.task.cancel()
    go_on.set()
    desk.settle()
    assert (desk.models.model, len(desk.project.models.cards()), len(state.entry.answers)) == (model, 2, 1)
    assert np.array_equal(desk.viewer.layers["Map"].data, overlay)
    assert desk.errors == ["No space left on device."] * (ending == "failed")


@pytest.mark.binding
def test_closing_during_training_asks_first(window, small, monkeypatch, answer):
    go_on, main = threading.Event(), window.viewer.window._qt_window
    monkeypatch.setattr(nl, "train", lambda *given, progress, **_: go_on.wait(30) and progress(None))
    window.open(small[0])
    window.draw("Follicle", (0, 0, 448, 448))
    window.retrain.train.retrain.click()
    asked = answer("confirm", False, True)
    main.close()
    assert (main.isVisible(), window.plugin.retrain.teaching.task.running) == (True, True)
    main.close()
    window.qtbot.waitUntil(lambda: not window.plugin.retrain.teaching.task.running)
    go_on.set()
    assert asked == ["Training will be stopped, and lost. Your labels are saved."] * 2


def test_a_folder_an_encoder_a_report_and_sharing(window, cases, tmp_path, answer):
    (tmp_path / "tiny.toml").write_text(
        'folds = 2\ntiling = { size = 32, parts = [2, 2] }\nclassifiers = [{ kind = "logistic" }]\n'
        'encoders = [{ kind = "autoencoder", components = 4, schedule = { epochs = 2 } }]'
    )
    answer("ask_path", cases, tmp_path / "tiny.toml", tmp_path, *[tmp_path / "shared.lymphoma"] * 2)
    answer("confirm", True)
    panel, shelf = window.retrain.train, window.retrain.models
    window.show("Retrain", 1)
    window.press(panel.retrain)
    assert window.errors == ["Label some tiles, or tick something to train on, first."]
    window.press(panel.add_folder)
    assert window.plugin.retrain.teaching.inventory.counts == (("Follicle", 24, 6), ("Paracortex", 24, 6))
    window.choose(panel.recipe, FROM_FILE)
    assert (panel.recipe.current_choice, panel.start.enabled) == ("tiny.toml", False)
    window.press(panel.retrain)
    assert (panel.losses.isVisible(), panel.confusion.rowCount()) == (True, 2)
    assert "12 unseen cases" in panel.outcome.text()
    window.press(panel.evaluate)
    assert "Cross-validated by case" in panel.report.toPlainText()

    trained = window.models.model.card
    window.press(shelf.save)
    window.press(shelf.delete)
    assert window.models.model.card != trained
    window.press(shelf.load)
    assert (window.models.model.card, len(window.errors)) == (trained, 1)
