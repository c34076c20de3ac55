"""The index, cases, and where slides are."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import shapely

import napari_lymphoma as nl
from napari_lymphoma.base.errors import CancelledError
from napari_lymphoma.base.files import data_folder
from napari_lymphoma.project import recent, stored
from napari_lymphoma.project.opening import copy_project, is_project
from napari_lymphoma.project.thumbnails import thumbnail
from napari_lymphoma.project.training_data import add_folder, gather
from napari_lymphoma.slides import slide as slide_module
from napari_lymphoma.slides.opening import find_slides
from napari_lymphoma.slides.tissue import Tissue

LABEL = nl.Annotation(shapely.box(0, 0, 10, 10), "FL")
MASK = Tissue(np.eye(8, dtype=np.uint8), 8)


def opened_path(project, entry):
    with project.open(entry) as slide:
        return slide.path


def revision(project, entry):
    with project.open(entry) as slide:
        return slide.revision


def rewrite(project, change):
    contents = json.loads(project.index.path.read_text("utf-8"))
    change(contents)
    project.index.path.write_text(json.dumps(contents))


def test_a_project_needs_a_folder_of_its_own(make, tmp_path):
    slide = make("a.tif")
    for folder, create, cause in [
        (tmp_path / "new", False, "not a project"),
        (slide.parent, True, "already holds other files"),
        (slide, True, "is a file"),
        (slide / "inside", True, "Cannot make a project"),
    ]:
        with pytest.raises(nl.LymphomaError, match=cause):
            nl.open_project(folder, create=create)
    assert sorted(tmp_path.rglob("*")) == [slide.parent, slide]


def test_another_programs_project_json_is_not_ours(project, make):
    folder = make("scans/a.tif").parent
    (folder / "project.json").write_text('{"name": "scans"}')
    assert [is_project(path) for path in (folder, project.folder, project.index.path)] == [False, True, True]


def test_a_case_shares_its_diagnosis_and_site_but_not_its_stain(project, make):
    one, two, three = project.add([make(f"{n}.tif", n) for n in range(3)])
    project.describe(one, case="P1", diagnosis="FL", stain="H&E")
    project.describe(two, case=" p1 ")
    project.describe(two, site="Leeds")
    facts = [(entry.diagnosis, entry.site, entry.stain) for entry in project.slides()]
    assert facts == [("FL", "Leeds", "H&E"), ("FL", "Leeds", None), (None, None, None)]
    project.describe(two, diagnosis="MCL")
    assert [(case.name, len(case.slides), case.shared("diagnosis")) for case in project.cases()] == [
        ("P1", 2, "MCL"),
        (None, 1, None),
    ]
    with pytest.raises(nl.LymphomaError, match="2.tif: mpp"):
        project.describe(three, mpp=-1)


def test_a_cancelled_add_keeps_what_it_has_read(project, make):
    def cancel(step):
        if step.done == 2:
            raise CancelledError

    with pytest.raises(CancelledError):
        project.add([make(f"{n}.tif", n) for n in range(4)], progress=cancel)
    assert [entry.name for entry in project.slides()] == ["0.tif", "1.tif"]


def test_a_project_moves_alone(project, make, tmp_path):
    (entry,) = project.add([path := make("a.tif")])
    moved = nl.open_project(project.folder.rename(tmp_path / "elsewhere"))
    assert opened_path(moved, entry) == path


def test_a_project_moves_with_its_slides_and_prefers_those_beside_it(project, make, tmp_path):
    (entry,) = project.add([make("scans/a.tif")])
    shutil.copytree(tmp_path / "work", tmp_path / "disk")
    assert opened_path(nl.open_project(tmp_path / "disk/study"), entry) == tmp_path / "disk/scans/a.tif"


def test_a_damaged_copy_beside_the_project_does_not_hide_the_original(project, make, tmp_path):
    (entry,) = project.add([path := make("a.tif")])
    shutil.copytree(tmp_path / "work", tmp_path / "disk")
    (tmp_path / "disk/a.tif").write_bytes(bytes(path.stat().st_size))
    assert opened_path(nl.open_project(tmp_path / "disk/study"), entry) == path


def test_a_moved_slide_is_found_by_its_content(project, make, tmp_path):
    entry, _ = project.add([path := make("a.tif", 1), make("b.tif", 2)])
    project.labels.edit(entry.identity, [LABEL])
    make("archive/a.tif", 3), make("archive/copy-of-b.tif", 2)
    moved = path.rename(tmp_path / "work/archive/renamed.tif")
    with pytest.raises(nl.LymphomaError, match="a.tif is no longer at"):
        project.open(entry)
    assert [found.identity for found in project.find_moved(tmp_path)] == [entry.identity]
    assert [each.name for each in project.slides()] == ["renamed.tif", "b.tif"]
    assert (opened_path(project, entry), len(project.labels.read(entry.identity))) == (moved, 1)


def test_an_impostor_of_the_same_size_gets_nothing_of_the_slides(project, make, tmp_path):
    (entry,) = project.add([path := make("a.tif", 1)])
    project.describe(entry, diagnosis="FL")
    moved = path.rename(tmp_path / "moved.tif")
    assert make("a.tif", 2).stat().st_size == entry.size
    with pytest.raises(nl.LymphomaError, match="no longer at"):
        project.open(entry)
    assert gather(project).samples == []
    assert len(project.find_moved(tmp_path)) == 1
    assert opened_path(project, entry) == moved
    assert project.add([path])[0].diagnosis is None


def test_a_link_keeps_the_name_that_she_gave_it(project, make, tmp_path):
    (link := tmp_path / "work/case-1.tif").symlink_to(make("blobs/3f9a"))
    (entry,) = project.add([link])
    project.open(entry).close()
    assert project.entry(entry).name == "case-1.tif"


def test_a_large_slide_keeps_its_revision_when_copied_but_not_when_edited(project, make, monkeypatch):
    whole = slide_module.content_identity
    # As for a file too large to hash whole, or a slide of many files.
    monkeypatch.setattr("napari_lymphoma.slides.opening.content_identity", lambda p, _: whole(p, "a" * 32))
    (entry,) = project.add([path := make("a.tif")])
    first, copy = revision(project, entry), make("disk/a.tif")
    os.utime(copy, (1, 1))
    path.unlink()
    project.add([copy])
    project.describe(entry, diagnosis="FL")
    with project.open(entry) as slide:
        assert project.take(slide).revision == first
    assert (revision(project, entry), gather(project).samples[0].revision) == (first, first)
    os.utime(copy, (2, 2))
    assert gather(project).samples[0].revision == revision(project, entry) != first


def test_two_programs_lose_nothing(project, make):
    entries = project.add([make(f"{n}.tif", n) for n in range(20)])
    code = (
        "import sys, shapely, napari_lymphoma as nl\n"
        "project, fact = nl.open_project(sys.argv[1]), sys.argv[2]\n"
        "print(flush=True); input()\n"
        "for n, entry in enumerate(project.slides()):\n"
        "    project.describe(entry, **{fact: fact})\n"
        "    box = shapely.box(n, len(fact), n + 1, len(fact) + 1)\n"
        "    project.labels.edit(project.slides()[0].identity, [nl.Annotation(box, fact)])\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", code, project.folder, "note"], **pipes) as one,
        subprocess.Popen([sys.executable, "-c", code, project.folder, "stain"], **pipes) as other,
    ):
        for each in (one, other):
            each.stdout.readline()
        for each in (one, other):
            each.stdin.write(b"\n")
            each.stdin.flush()
    assert {(entry.note, entry.stain) for entry in project.slides()} == {("note", "stain")}
    assert len(project.labels.read(entries[0].identity)) == 40


def test_a_lock_that_is_never_freed_is_an_error_in_words(project, make, monkeypatch):
    monkeypatch.setattr(stored, "LOCK_SECONDS", 0)
    with project.index.locked(), pytest.raises(nl.LymphomaError, match="Another program"):
        project.add([make("a.tif")])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"format_version": 2, "new": 1}', "newer"),
        ('{"format_version": 1, "sli', "damaged"),
        ("", "damaged"),
        ("[]", "damaged"),
        pytest.param("[" * 100_000, "damaged", id="deep"),
        ('{"format_version": 1, "slides": {"a": {"identity": "b", "name": "x"}}}', "damaged.*listed as a"),
    ],
)
def test_an_index_that_cannot_be_read_is_left_alone(project, make, content, cause):
    project.index.path.write_text(content)
    for action in (
        lambda: nl.open_project(project.folder, create=True),
        lambda: project.add([make("a.tif")]),
    ):
        with pytest.raises(nl.LymphomaError, match=cause):
            action()
    assert project.index.path.read_text() == content


@pytest.mark.parametrize("hostile", ["..", "../../x", "/x", "..\\x", "C:x", "a\n", ""])
@pytest.mark.parametrize("field", ["identity", "model", "waiting_for", "answers"])
def test_no_identity_in_an_index_can_be_a_path(project, field, hostile):
    answers = {hostile: {"model_name": "m", "text": "FL", "revision": "r"}}
    entry = {"identity": "a", "name": "a.tif"} | {field: answers if field == "answers" else hostile}
    rewrite(project, lambda contents: contents.update(slides={entry["identity"]: entry}))
    with pytest.raises(nl.LymphomaError, match="damaged"):
        nl.open_project(project.folder)


def test_no_model_name_can_be_a_path(project, bundled):
    (outside := project.folder.parent / "mine.lymphoma").write_text("mine")
    (project.folder / "models").mkdir()
    (project.folder / "models/current.json").write_text(
        '{"format_version": 1, "model": "../../mine.lymphoma"}'
    )
    assert project.models.current == bundled.card.identity
    with pytest.raises(nl.LymphomaError, match="no longer in the project"):
        project.delete_model("../../mine")
    assert outside.read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8(make, tmp_path):
    odd = os.fsdecode(b"m\xfcller")
    project = nl.open_project(tmp_path / f"study-{odd}", create=True)
    (entry,) = project.add([path := make(f"{odd}/FL/{odd}.tif")])
    add_folder(project, path.parents[1])
    recent.note_opened(project.folder)
    again = nl.open_project(recent.recent_projects()[0])
    assert (again.entry(entry).name, opened_path(again, entry)) == ("m\ufffdller.tif", path)
    again.describe(entry, note="x")
    assert [sample.source for sample in gather(nl.open_project(project.folder)).samples] == [path]
    path.unlink()
    with pytest.raises(nl.LymphomaError, match="m\ufffdller.tif is no longer"):
        again.open(entry)


def test_removing_a_slide_deletes_its_work_and_not_its_file(project, make):
    entry, other = project.add([path := make("a.tif", 1), make("b.tif", 2)])
    for each in (entry, other):
        project.labels.edit(each.identity, [LABEL])
    project.labels.edit(entry.identity, erase=LABEL.geometry)
    project.save_mask(entry, MASK)
    project.remove(entry)
    project.labels.undo(entry.identity)
    assert (project.slides(), project.labels.labelled()) == ([other], [other.identity])
    assert (project.slide_folder(entry).exists(), path.exists()) == (False, True)


def test_a_damaged_thumbnail_is_made_again_and_none_is_taken_for_a_slide(project, make):
    (entry,) = project.add([path := make("a.tif")])
    first = thumbnail(project, entry)
    (project.slide_folder(entry) / "thumbnail.jpg").write_bytes(b"cut")
    assert np.array_equal(thumbnail(project, entry), first)
    project.save_mask(entry, MASK)
    project.save_mask(entry, MASK, cells=True)
    hers = make("study/slides/hers.tif")
    assert list(find_slides(path.parent)) == [path, hers]


def test_a_copy_has_everything_and_goes_its_own_way(make, tmp_path, drawn_model):
    project = nl.open_project()
    (entry,) = project.add([path := make("data/FL/a.tif")])
    project.describe(entry, case="1", mpp=0.3)
    project.labels.edit(entry.identity, [LABEL])
    project.save_mask(entry, MASK)
    project.models.choose(project.models.add(drawn_model))
    add_folder(project, path.parents[1])
    copy_project(project, tmp_path / "work/copy")
    # Moved together with the slides, so that only its relative paths can find them.
    copy = nl.open_project((tmp_path / "work").rename(tmp_path / "disk") / "copy")
    labelled, from_folder = gather(copy).samples
    assert labelled.source == from_folder.source == tmp_path / "disk/data/FL/a.tif"
    assert (labelled.case, labelled.mpp, labelled.label_store) == ("1", 0.3, project.labels.identity())
    assert np.array_equal(labelled.tissue.mask, MASK.mask)
    assert (copy.models.current, copy.labels.classes()) == (project.models.current, project.labels.classes())
    copy.remove(entry)
    assert len(project.labels.read(entry.identity)) == 1


def test_a_copy_that_fails_leaves_nothing_in_the_way(project, make, tmp_path, monkeypatch):
    (entry,) = project.add([make("a.tif")])
    project.labels.edit(entry.identity, [LABEL])
    for folder, cause in [(project.folder / "copy", "is inside"), (tmp_path / "work", "already holds")]:
        with pytest.raises(nl.LymphomaError, match=cause):
            copy_project(project, folder)
    copy_file = shutil.copyfile

    def fill_up(source, target, **options):
        if "labels.json" in str(target):
            raise OSError(28, "No space left on device")
        return copy_file(source, target, **options)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", fill_up)
        with pytest.raises(nl.LymphomaError, match="Cannot copy.*No space left"):
            copy_project(project, tmp_path / "copy")
    assert copy_project(project, tmp_path / "copy").labels.labelled() == [entry.identity]


def test_recent_projects(project, make, tmp_path):
    (entry,) = project.add([make("a.tif")])
    other = nl.open_project(tmp_path / "other", create=True)
    for folder in (project.folder, tmp_path / "unplugged", other.folder, project.folder):
        recent.note_opened(folder)
    assert recent.recent_projects() == [project.folder, other.folder]
    assert recent.recent_projects_with(entry.identity) == [project.folder]
    (data_folder() / "recent.json").write_text("{")
    assert recent.recent_projects() == []
