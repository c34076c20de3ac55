import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from helpers import patchwork, write_tiff
from qtpy.QtCore import Qt

import napari_lymphoma as nl
from napari_lymphoma.features.extractor import Preparation
from napari_lymphoma.project.recent import recent_projects
from napari_lymphoma.slides.tissue import Tissue
from napari_lymphoma.viewer.cases import browsing


def listed(desk, fact=lambda row: row.entry.name):
    return [fact(row) for row in desk.plugin.cases.listing.rows]


def add(desk, paths):
    desk.plugin.cases.managing.add(paths)
    desk.settle()
    return desk.project.slides()


@pytest.mark.slow
@pytest.mark.binding
def test_going_down_the_list(window, small, tmp_path, answer):
    panel = window.cases
    answer("ask_path", tmp_path / "Study & co", tmp_path / "slides")
    panel.menus.new_project()
    window.settle()
    panel.menus.add_folder()
    window.show("Cases")
    window.settle(0.3)
    assert (panel.title.text(), window.message) == ("Study & co", "Added 3 slides to Cases.")
    assert len(list(window.project.folder.glob("slides/*/thumbnail.jpg"))) == 3

    window.key(window.gl, Qt.Key.Key_PageDown)
    window.key(panel.facts["note"], Qt.Key.Key_X)
    window.key(panel.facts["note"], Qt.Key.Key_PageDown)  # Without pressing Return.
    assert ([entry.note for entry in window.project.slides()], panel.facts["note"].value) == (
        ["x", "", ""],
        "",
    )
    window.qtbot.keyClicks(panel.facts["case"].native, "<i>12\r")
    window.qtbot.keyClicks(panel.facts["diagnosis"].native, "FL\r")
    window.press(panel.reviewed)
    assert panel.list.currentItem().text().splitlines() == ["<i>12 · FL", "Reviewed: b.tif", ""]

    window.choose(panel.only, "Not reviewed")
    assert (listed(window), panel.summary.text()) == (["a.tif", "c.tif"], "2 of 3 slides.")
    window.press(panel.next)
    assert window.slides.active.slide.name == "a.tif"
    panel.list.setCurrentRow(1)
    window.settle()
    asked = answer("confirm", True)
    panel.menus.remove()
    window.settle()
    assert (asked[0].startswith("Remove c.tif"), listed(window), small[2].exists()) == (True, ["a.tif"], True)
    assert (nl.open_project().slides(), recent_projects(), window.errors) == ([], [window.project.folder], [])


@pytest.mark.slow
def test_dropping_a_project_opens_it_and_dropping_a_folder_adds_its_slides(window, small, tmp_path):
    project = nl.open_project(tmp_path / "study", create=True)
    for path in (project.folder, small[0].parent):
        window.open(path)
    assert (window.project.folder, len(project.slides()), window.names()) == (project.folder, 3, [])


def test_sorting_and_filtering(desk, small):
    a, b, c = add(desk, small)
    for entry, case, stain in ((a, "case 10", "Ki-67"), (b, "Case 9", None), (c, None, "CD20")):
        desk.plugin.cases.managing.describe(entry.identity, case=case, stain=stain)
    desk.settle()
    assert listed(desk) == ["b.tif", "a.tif", "c.tif"]
    desk.plugin.cases.listing.arrange("Stain", "", "All slides")
    assert listed(desk) == ["c.tif", "a.tif", "b.tif"]
    desk.plugin.cases.listing.arrange("Case", "KI case", "All slides")
    assert listed(desk) == ["a.tif"]
    desk.plugin.cases.listing.arrange("Case", "-ki-67 -CD", "All slides")
    assert listed(desk) == ["b.tif"]


def test_slides_that_have_changed_places_are_noticed_and_found(desk, small):
    first, second, _ = add(desk, small)
    assert first.size == second.size
    contents = [path.read_bytes() for path in small[:2]]
    for path, content in zip(small, contents[::-1], strict=False):
        path.write_bytes(content)
    desk.plugin.cases.browsing.open(first.identity)
    desk.settle()
    assert (listed(desk, lambda row: row.status)[0], "another slide" in desk.errors[0]) == (
        "File not found",
        True,
    )
    desk.plugin.cases.managing.find_moved(small[0].parent)
    desk.settle()
    assert [desk.project.entry(entry).name for entry in (first, second)] == ["b.tif", "a.tif"]
    assert listed(desk, lambda row: row.status) == ["Not analysed"] * 3


def test_browsing_keeps_few_slides_open_and_never_closes_one_that_she_dropped(desk, small, monkeypatch):
    monkeypatch.setattr(browsing, "MOST_KEPT_OPEN", 1)
    add(desk, small)
    desk.open(small[0])
    for _ in range(2):
        desk.plugin.cases.browsing.next()
        desk.settle()
    assert desk.names() == ["a.tif", "c.tif"]


def test_a_moved_slide_is_not_stood_in_for_and_can_be_found(desk, small, tmp_path):
    _, moved, _ = add(desk, small)
    desk.open(small[0])
    (tmp_path / "elsewhere").mkdir()
    small[1].rename(tmp_path / "elsewhere/renamed.tif")
    desk.plugin.cases.browsing.open(moved.identity)
    assert desk.slides.active is None
    desk.settle()
    assert (desk.slides.active, any(layer.visible for layer in desk.viewer.layers)) == (None, False)
    assert ("b.tif is no longer at" in desk.errors[0], listed(desk, lambda row: row.status)[1]) == (
        True,
        "File not found",
    )
    desk.plugin.cases.managing.find_moved(tmp_path)
    desk.settle()
    assert listed(desk, lambda row: (row.entry.name, row.status))[2] == ("renamed.tif", "Not analysed")


def test_analyse_all_uses_her_settings_and_survives_a_restart(desk, new_desk, small, tmp_path, monkeypatch):
    large = write_tiff(tmp_path / "d.tif", patchwork("PPPP", "PPPP"))
    _, masked, _, scaled = add(desk, [*small, large])
    desk.project.save_mask(masked, Tissue(np.array([[1, 0], [0, 0]], np.uint8), 224))
    desk.project.describe(scaled, mpp=0.25)
    reached, go_on, read = threading.Event(), threading.Event(), Preparation.read

    def read_slowly(self, slide, *given):
        if slide.name == "b.tif" and not go_on.is_set():
            reached.set()
            go_on.wait(30)
        return read(self, slide, *given)

    monkeypatch.setattr(Preparation, "read", read_slowly)
    desk.plugin.cases.background.analyse_listed(desk.models.chosen)
    statuses = ["Analysed", "Analysing", "Waiting", "Waiting"]
    desk.qtbot.waitUntil(
        lambda: reached.is_set() and listed(desk, lambda row: row.status) == statuses, timeout=60_000
    )
    desk.workspace.jobs.abandon_all()
    go_on.set()
    desk.settle()
    assert [bool(entry.waiting_for) for entry in desk.project.slides()] == [False, True, True, True]

    again = new_desk()
    assert listed(again, lambda row: row.status) == ["Analysed"] * 4
    assert listed(again, lambda row: row.answer)[0].endswith("Follicle")
    assert [len(again.open(path).result) for path in (small[1], large)] == [1, 2]
    assert desk.errors + again.errors == []


def test_its_results_appear_on_the_slide_that_she_is_reading(desk, small):
    add(desk, small[:2])
    state = desk.analysed(small[0])
    desk.project.save_mask(state.slide, Tissue(np.array([[1, 1], [0, 0]], np.uint8), 224))
    other = desk.open(small[1])
    desk.plugin.cases.background.analyse_listed(desk.models.chosen)
    desk.settle()
    assert len(other.result) == 4
    desk.slides.activate(state)
    desk.settle()
    assert len(state.result) == 2


def test_analyse_all_gives_way_to_her_own_work_and_can_be_started_again(desk, small):
    add(desk, small)
    background, go_on = desk.plugin.cases.background, threading.Event()
    hers = desk.workspace.jobs.task(urgent=True)
    hers.start(lambda run: go_on.wait(30))
    background.analyse_listed(desk.models.chosen)
    desk.qtbot.waitUntil(lambda: background.task.step.stage.startswith("Paused"), timeout=30_000)
    assert not any(entry.answers for entry in desk.project.slides())
    background.cancel()
    background.analyse_listed(desk.models.chosen)
    go_on.set()
    desk.settle()
    assert (listed(desk, lambda row: row.status), desk.errors) == (["Analysed"] * 3, [])


def test_projects_keep_their_work_apart(desk, small, tmp_path):
    told, managing = [], desk.plugin.cases.managing
    desk.workspace.messages.told.connect(lambda message: told.append(message))
    desk.open(small[0])
    desk.draw("Follicle", (0, 0, 100, 100))
    managing.save_as(tmp_path / "copy")
    desk.settle()
    assert (desk.names(), len(desk.open(small[0]).labels)) == ([], 1)
    managing.open(tmp_path / "new", create=True)
    assert desk.open(small[0]).labels == ()
    assert told[-1] == "a.tif is new to new. For your earlier work on it, open copy in Cases."

    shutil.copy(small[0], tmp_path / "new/project.json")
    managing.open(tmp_path / "copy")
    managing.open(tmp_path / "new")
    desk.settle()
    assert (desk.project.name, "project.json" in desk.errors[-1]) == ("copy", True)


def test_an_answer_keeps_its_caution_when_its_model_has_gone(window, small, bundled):
    card = bundled.card.model_copy(update={"identity": "a" * 32, "name": "Gone"})
    with window.project.open(window.project.add(small[:1])[0]) as slide:
        window.project.save_result(nl.analyse(slide, replace(bundled, card=card)))
    window.workspace.catalogue.refresh()
    window.settle()
    assert f"Gone: {card.caution}" in window.cases.summary.text()


def test_a_note_that_is_being_typed_is_saved_before_a_dropped_project_opens(window, small, tmp_path):
    first, identity = window.project, window.open(small[0]).identity
    window.show("Cases")
    window.key(window.cases.facts["note"], "x")
    window.open(nl.open_project(tmp_path / "second", create=True).folder)
    assert (window.project.name, first.entry(identity).note, window.errors) == ("second", "x", [])
