import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from napari_lymphoma.project.saved_work import load_tissue

import napari_lymphoma as nl
from napari_lymphoma.formats.tilemap_file import load_tilemap
from napari_lymphoma.project.labels import LabelStore

FIXTURES = Path(__file__).parents[1] / "fixtures"
SLIDE = nl.open_slide(FIXTURES / "field.png")


def square(x, label, side=10):
    return nl.Annotation(shapely.box(x, 0, x + side, side), label)


def areas(store, slide=SLIDE):
    found = {}
    for annotation in store.record(slide).annotations:
        found[annotation.label] = found.get(annotation.label, 0) + annotation.geometry.area
    return found


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 25), st.sampled_from("AB")), min_size=1, max_size=5))
def test_classes_never_overlap_and_every_edit_can_be_undone(tmp_path_factory, edits):
    store, states = LabelStore(tmp_path_factory.mktemp("store")), []
    for x, label in edits:
        before = set(store.record(SLIDE).annotations)
        store.edit(SLIDE, [square(x, label)])
        now = store.record(SLIDE).annotations
        states += [before] if set(now) != before else []
        assert not any(
            a.label != b.label and a.geometry.intersection(b.geometry).area for a in now for b in now
        )
    for state in reversed(states):
        store.undo()
        assert set(store.record(SLIDE).annotations) == state
    assert (store.can_undo, store.classes()) == (False, {})


def test_renaming_merging_and_removing_classes():
    store = LabelStore()
    store.edit(SLIDE, [square(0, "FL"), square(20, "fl"), square(40, "a/b"), square(60, "C")])
    store.rename_class("a/b", "fL")
    store.rename_class("C", None)
    assert (areas(store), list(store.classes())) == ({"FL": 300}, ["FL"])
    store.undo()
    store.undo()
    assert (areas(store), list(store.classes())) == ({"FL": 200, "a/b": 100, "C": 100}, ["FL", "a/b", "C"])


def test_nested_outlines_that_arrive_together_both_stay():
    inner = nl.Annotation(shapely.box(2, 2, 4, 4), "B")
    LabelStore().edit(SLIDE, [inner, square(0, "A")])
    assert areas(LabelStore()) == {"A": 96, "B": 4}


def test_labels_follow_the_content_and_not_the_name(tmp_path, cases):
    LabelStore().edit(
        nl.open_slide(shutil.copy(FIXTURES / "field.png", tmp_path / "a.png")), [square(0, "FL")]
    )
    moved = nl.open_slide((tmp_path / "a.png").rename(tmp_path / "b.png"))
    impostor = nl.open_slide(shutil.copy(cases / "Follicle/secret-0.png", tmp_path / "a.png"))
    assert (areas(LabelStore(), moved), areas(LabelStore(), impostor)) == ({"FL": 100}, {})


def test_two_windows_lose_nothing():
    stores = LabelStore(), LabelStore()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda n: stores[n % 2].edit(SLIDE, [square(20 * n, "AB"[n % 2])]), range(12)))
    stores[0].undo()
    assert areas(stores[1]) == {"A": 500, "B": 600}


def test_being_killed_while_saving_keeps_what_was_saved():
    store = LabelStore()
    store.edit(SLIDE, [square(0, "FL")])
    code = (
        "import os, sys, shapely, napari_lymphoma as nl;"
        "from napari_lymphoma.project.labels import LabelStore;"
        "os.fsync = lambda descriptor: (os.ftruncate(descriptor, 9), os._exit(9));"
        "LabelStore().edit(nl.open_slide(sys.argv[1]), [nl.Annotation(shapely.box(50, 0, 60, 10), 'FL')])"
    )
    assert subprocess.run([sys.executable, "-c", code, FIXTURES / "field.png"]).returncode == 9
    store.edit(SLIDE, [square(20, "FL")])
    assert areas(store) == {"FL": 200}


@pytest.mark.parametrize(
    ("content", "cause"), [('{"format_version": 2}', "newer"), ('{"format_ver', "damaged")]
)
def test_a_file_that_cannot_be_read_is_not_overwritten(content, cause):
    store = LabelStore()
    store.edit(SLIDE, [square(0, "FL")])
    path = store.folder(SLIDE.identity) / "labels.json"
    path.write_text(content)
    with pytest.raises(nl.LymphomaError, match=cause):
        store.edit(SLIDE, [square(20, "FL")])
    assert path.read_text() == content


def test_format_1_opens_whole():
    store = LabelStore(FIXTURES / "work-v1")
    record, folder = store.record(SLIDE), store.folder(SLIDE.identity)
    assert (record.case, record.mpp, areas(store)) == ("case 1", 0.5, {"FL": 96, "reactive": 4096})
    assert store.classes() == {"FL": "#e69f00", "reactive": "#56b4e9"}
    assert load_tissue(folder / "tissue.png").mask.sum() == 128
    assert load_tilemap(folder / "result.tilemap").leading.tolist() == [0, 1]
