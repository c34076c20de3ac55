"""What 0.1.0 stored opens whole as the default project. `released_store` says what it holds."""

import shutil

import pytest
import shapely
from helpers import FIXTURES, released_store

import napari_lymphoma as nl
from napari_lymphoma.project.index import Index
from napari_lymphoma.project.training_data import gather

MODEL, OLD_BUNDLED = "b8b44bf4683546929a4653580ccbfc6a", "7878fe25fac54cceb4bfb72197b8542b"


@pytest.fixture
def store(home):
    return released_store(home)


def identity(path):
    with nl.open_slide(path) as slide:
        return slide.identity


def areas(project, slide):
    found = {}
    for label in project.labels.read(slide):
        found[label.label] = found.get(label.label, 0) + label.geometry.area
    return found


def check_whole(project, store):
    assert {entry.name: (entry.case, entry.mpp, entry.problem) for entry in project.slides()} == {
        "labelled.jpg": ("patient-1", 0.4, ""),
        "analysed.jpg": (None, None, ""),
        "case-only.jpg": ("patient-2", None, ""),
        "unticked.jpg": (None, None, ""),
    }
    assert list(project.labels.classes().items())[-1] == ("Necrosis", "#123456")
    assert (project.models.current, project.models.load().card.name) == (MODEL, "fixture")
    with project.open(identity(store.labelled)) as slide:
        expected = {"Paracortex": 34_500, "Necrosis": 11_400, None: 5_400, "Sinus": 25_600}
        assert areas(project, slide.identity) == expected
        assert project.mask(slide).mask.shape == (40, 80)
        assert len(project.result(slide)) == 28
        assert project.entry(slide).answer(MODEL)
    with project.open(project.add([store.analysed])[0]) as slide:
        assert len(project.result(slide, project.entry(slide).model)) == 2
        assert project.entry(slide).answer(OLD_BUNDLED)
    data = gather(project, unless_unticked=())
    assert sorted(sample.name for sample in data.samples) == [
        "1.jpg",
        "1.jpg",
        "2.jpg",
        "2.jpg",
        "labelled.jpg",
    ]


def test_the_store_opens_whole(store):
    check_whole(nl.open_project(), store)


def test_a_backup_of_the_store_opens_as_a_project(store, tmp_path):
    check_whole(nl.open_project(shutil.move(store.data, tmp_path / "backup")), store)


def test_an_interrupted_migration_starts_again(store, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Index, "write", stop)
        with pytest.raises(KeyboardInterrupt):
            nl.open_project()
    check_whole(nl.open_project(), store)


def test_old_labels_can_be_edited_and_the_case_stays(store):
    project, slide = nl.open_project(), identity(store.labelled)
    tiles = [label for label in project.labels.read(slide) if label.on_grid]
    assert len(tiles) == 3
    project.labels.edit(slide, remove=[tiles[1].key])
    assert areas(project, slide)["Sinus"] == 25_600 - tiles[1].geometry.area
    project.labels.undo(slide)
    check_whole(nl.open_project(), store)


@pytest.mark.parametrize("file", ["labels.json", "result.tilemap"])
def test_one_damaged_file_is_left_and_costs_nothing_else(store, file):
    slide = identity(store.labelled)
    (damaged := store.data / "slides" / slide / file).write_text("{")
    (store.data / "slides/notes (conflicted copy)").mkdir()
    (store.data / "slides/notes (conflicted copy)/labels.json").write_text("{")
    project = nl.open_project()
    entry = project.entry(slide)
    assert (len(project.slides()), entry.name, damaged.read_text()) == (4, "labelled.jpg", "{")
    assert f"{file} is damaged" in entry.problem
    assert (list(entry.answers), entry.case) == (
        ([MODEL], None) if file == "labels.json" else ([], "patient-1")
    )
    assert len(gather(project).samples) == (4 if file == "labels.json" else 5)


def test_work_on_an_image_that_had_no_file(home):
    shutil.copytree(FIXTURES / "work-v1", home / "data")
    project = nl.open_project()
    with project.open(project.add([FIXTURES / "field.png"])[0]) as slide:
        entry = project.entry(slide)
        assert (entry.case, entry.mpp) == ("case 1", 0.5)
        assert areas(project, slide.identity) == {"FL": 96, "reactive": 4096}
        assert project.mask(slide).mask.sum() == 128
    assert project.labels.classes() == {"FL": "#e69f00", "reactive": "#56b4e9"}
    assert entry.model


def test_a_project_that_lost_its_index_still_has_its_labels(project, make):
    (entry,) = project.add([path := make("a.tif")])
    project.labels.edit(entry.identity, [nl.Annotation(shapely.box(0, 0, 10, 10), "FL")])
    project.index.path.unlink()
    again = nl.open_project(project.folder)
    assert [(each.name, each.problem) for each in again.add([path])] == [("a.tif", "")]
    assert areas(again, entry.identity) == {"FL": 100}
