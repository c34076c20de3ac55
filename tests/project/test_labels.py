import random
import subprocess
import sys

import pytest
import shapely

import napari_lymphoma as nl
from napari_lymphoma.project import labels as labels_module
from napari_lymphoma.project.label_edits import replaced_area
from napari_lymphoma.project.labels import Labels

ONE, TWO = "one", "two"


@pytest.fixture
def store(tmp_path):
    return Labels(tmp_path)


def square(x, label, y=0, side=10, **options):
    return nl.Annotation(shapely.box(x, y, x + side, y + side), label, **options)


def areas(store, slide=ONE):
    found = {}
    for annotation in store.read(slide):
        found[annotation.label] = found.get(annotation.label, 0) + annotation.geometry.area
    return found


def cells_of(box):
    x0, y0, x1, y1 = map(int, box.bounds)
    return [(x, y) for x in range(x0, x1) for y in range(y0, y1)]


def picture(store, slide):
    """The class of each unit square."""
    found = {}
    for label in store.read(slide):
        for x, y in cells_of(label.geometry):
            if shapely.contains_xy(label.geometry, x + 0.5, y + 0.5):
                assert found.setdefault((x, y), label.label) == label.label
    return found


@pytest.mark.parametrize("seed", range(6))
def test_each_slide_shows_what_was_drawn_on_it_through_any_undo_and_redo(store, seed):
    rng = random.Random(seed)
    # For each slide: the pictures up to the present one, and those that were undone.
    past, future = {ONE: [{}], TWO: [{}]}, {ONE: [], TWO: []}
    for _ in range(60):
        slide = rng.choice([ONE, TWO])
        action = rng.choice(["draw", "paint", "paint", "erase", "undo", "undo", "redo"])
        new = square(rng.randrange(6), rng.choice("AB"), rng.randrange(6), 3, on_grid=action == "paint")
        if action == "undo":
            store.undo(slide)
            if len(past[slide]) > 1:
                future[slide].append(past[slide].pop())
        elif action == "redo":
            store.redo(slide)
            if future[slide]:
                past[slide].append(future[slide].pop())
        else:
            before, expected = set(store.read(slide)), dict(past[slide][-1])
            if action == "erase":
                store.edit(slide, erase=new.geometry)
                expected = {cell: c for cell, c in expected.items() if cell not in cells_of(new.geometry)}
            else:
                store.edit(slide, [new])
                expected |= dict.fromkeys(cells_of(new.geometry), new.label)
            if set(store.read(slide)) != before or expected != past[slide][-1]:
                past[slide].append(expected)
                future[slide] = []
        for each in (ONE, TWO):
            assert picture(store, each) == past[each][-1]
            assert (store.can_undo(each), store.can_redo(each)) == (len(past[each]) > 1, bool(future[each]))


@pytest.mark.parametrize("seed", range(6))
def test_with_class_changes_every_label_is_listed_and_all_can_be_undone(store, seed):
    rng = random.Random(seed)

    def attempt(step, slide):
        try:
            step(slide)
        except nl.LymphomaError as error:
            assert "Take that slide to the same step" in str(error)

    for _ in range(60):
        slide, action = (
            rng.choice([ONE, TWO]),
            rng.choice(["draw", "erase", "rename", "undo", "undo", "redo"]),
        )
        if action == "draw":
            store.edit(slide, [square(rng.randrange(20), rng.choice("ABC"))])
        elif action == "erase":
            store.edit(slide, erase=shapely.box(0, 0, 30, 10))
        elif action == "rename":
            store.rename_class(rng.choice("ABC"), rng.choice([*"ABC", None]))
        else:
            attempt(getattr(store, action), slide)
        assert {*areas(store, ONE), *areas(store, TWO)} <= store.classes().keys()
    for slide in (ONE, TWO) * 60:
        attempt(store.undo, slide)
    assert store.labelled() == []


def test_renaming_merging_and_removing_classes(store):
    store.edit(ONE, [square(0, "FL"), square(20, "fl"), square(40, "a/b"), square(60, "C")])
    store.rename_class("a/b", "fL")
    store.rename_class("C", None)
    assert (areas(store), list(store.classes())) == ({"FL": 300}, ["FL"])
    store.recolour_class("FL", "#123456")
    store.undo(ONE)
    store.undo(TWO)
    assert (areas(store), list(store.classes())) == ({"FL": 200, "a/b": 100, "C": 100}, ["FL", "a/b", "C"])
    assert store.classes()["FL"] == "#123456"
    store.rename_class("FL", "Fl")
    assert (areas(store)["Fl"], list(store.classes())) == (200, ["Fl", "a/b", "C"])


@pytest.mark.parametrize("is_erased", [False, True])
def test_undo_does_not_pass_a_renaming_that_another_slide_has_built_on(store, is_erased):
    store.edit(ONE, [square(0, "A")])
    if is_erased:
        store.edit(ONE, erase=shapely.box(0, 0, 10, 10))
    store.rename_class("A", "B")
    store.edit(TWO, [square(0, "B")])
    with pytest.raises(nl.LymphomaError, match="another slide has been edited"):
        store.undo(ONE)
    store.undo(TWO)
    store.undo(ONE)
    assert list(store.classes()) == ["A"]
    store.redo(TWO)
    store.redo(TWO)
    assert (areas(store, TWO), list(store.classes())) == ({"B": 100}, ["B"])


def test_a_renaming_does_not_hold_up_a_slide_that_never_had_the_class(store):
    store.edit(ONE, [square(0, "C")])
    store.edit(TWO, [square(0, "A")])
    store.rename_class("A", "B")
    store.edit(TWO, [square(20, "B")])
    store.undo(ONE)
    assert (areas(store), areas(store, TWO)) == ({}, {"B": 200})


def test_a_renaming_that_is_cut_short_leaves_no_label_unlisted(store, monkeypatch):
    for slide in (ONE, TWO):
        store.edit(slide, [square(0, "A")])
    write = labels_module.write_text

    def stop_at_the_second(path, text):
        if path.parent.name == TWO:
            raise KeyboardInterrupt
        write(path, text)

    monkeypatch.setattr(labels_module, "write_text", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        store.rename_class("A", "B")
    assert (areas(store), areas(store, TWO), set(store.classes())) == ({"B": 100}, {"A": 100}, {"A", "B"})


def test_undo_leaves_another_windows_labels_and_their_class(store, tmp_path):
    store.edit(ONE, [square(0, "A")])
    store.rename_class("A", "B")
    Labels(tmp_path).edit(ONE, [square(20, "B")])
    store.undo(ONE)
    assert (areas(store), set(store.classes())) == ({"A": 100, "B": 100}, {"A", "B"})


def test_painted_tiles_join_their_neighbours_and_the_eraser_splits_them(store):
    for x, y in [(0, 0), (20, 0), (10, 0), (30, 10)]:  # The last touches only at a corner.
        store.edit(ONE, [square(x, "A", y, on_grid=True)])
    assert sorted(label.geometry.bounds for label in store.read(ONE)) == [(0, 0, 30, 10), (30, 10, 40, 20)]
    store.edit(ONE, [square(10, "A", on_grid=True)])  # Painted already, so not a step.
    store.undo(ONE)
    store.edit(ONE, erase=shapely.box(10, 0, 20, 10))
    assert [(label.geometry.area, label.on_grid) for label in store.read(ONE)] == [(100, True)] * 2


def test_nested_outlines_that_arrive_together_both_stay(store):
    nested = [square(2, "B", 2, 2), square(0, "A")]
    store.edit(ONE, nested)
    store.edit(ONE, nested)
    assert areas(store) == {"A": 96, "B": 4}
    assert replaced_area(store.read(ONE), [square(0, "A")]) == {"B": 4}


def test_a_label_that_is_given_again_after_it_was_moved_is_another_label(store):
    label = square(0, "A")
    store.edit(ONE, [label])
    store.edit(ONE, [square(20, "A", key=label.key)], remove=[label.key])
    store.edit(ONE, [label])
    assert areas(store) == {"A": 200}
    store.undo(ONE)
    assert [each.geometry.bounds[0] for each in store.read(ONE)] == [20]


def test_a_models_region_never_becomes_a_label(store):
    store.edit(ONE, [square(0, "A"), square(20, "B", predicted=True)])
    assert areas(store) == {"A": 100}


def test_being_killed_while_saving_keeps_what_was_saved(store, tmp_path):
    store.edit(ONE, [square(0, "FL")])
    code = (
        "import os, pathlib, sys, shapely, napari_lymphoma as nl;"
        "from napari_lymphoma.project.labels import Labels;"
        "os.fsync = lambda descriptor: (os.ftruncate(descriptor, 9), os._exit(9));"
        "Labels(pathlib.Path(sys.argv[1])).edit('one', [nl.Annotation(shapely.box(50, 0, 60, 10), 'FL')])"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == 9
    store.edit(ONE, [square(20, "FL")])
    assert areas(store) == {"FL": 200}


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("slides/one/labels.json", '{"format_version": 3}', "newer"),
        ("slides/one/labels.json", '{"format_ver', "damaged"),
        ("classes.json", '{"format_version": 1, "classes": {"FL": "red"}}', "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_not_overwritten(store, tmp_path, file, content, cause):
    store.edit(ONE, [square(0, "FL")])
    (tmp_path / file).write_text(content)
    for action in (lambda: store.edit(ONE, [square(20, "FL")]), lambda: store.rename_class("FL", "B")):
        with pytest.raises(nl.LymphomaError, match=cause):
            action()
    assert (tmp_path / file).read_text() == content
