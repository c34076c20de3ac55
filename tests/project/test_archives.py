import shutil

import pytest
from made_archives import made_up_archive

import napari_lymphoma as nl
from napari_lymphoma.project.archives import add_archive, match_archive


@pytest.fixture
def archive(drawn_archive, tmp_path):
    return shutil.copytree(drawn_archive, tmp_path / "archive")


def diagnoses(project):
    return {entry.case: entry.diagnosis for entry in project.slides()}


def edit(table, old, new):
    table.write_text(table.read_text().replace(old, new))


def test_her_correction_outlives_a_second_import_until_the_spreadsheet_changes(project, archive):
    project.add_archive(archive)
    project.describe(next(each for each in project.slides() if each.case == "H24-0002"), diagnosis="CLL")
    assert project.add_archive(archive)[-1] == "Added 0 new slides."
    assert diagnoses(project)["H24-0002"] == "CLL"
    edit(archive / "cases.csv", "H24-0002,FL", "H24-0002,MCL")
    project.add_archive(archive)
    assert diagnoses(project)["H24-0002"] == "MCL"


def test_a_doubt_changes_nothing_and_once_settled_stays_settled(project, archive):
    edit(archive / "cases.csv", "H24-0002,FL", "H24-0002,Follicular lymphoma")
    with pytest.raises(nl.LymphomaError, match="row 4"):
        project.add_archive(archive)
    assert project.slides() == []
    matching = match_archive(project, archive / "cases.csv", archive)
    add_archive(project, matching.corrected(matching.corrections.changed("spellings", matching.twins)))
    nl.open_project(project.folder).add_archive(archive)
    assert set(diagnoses(project).values()) == {"FL", "MCL"}


def test_one_scan_under_two_cases_is_given_neither(project, archive):
    shutil.copy(archive / "H24_0002 A1 HE.tif", archive / "H24_0005 A1 HE.tif")
    assert "One scan is filed under two cases" in project.add_archive(archive)[-1]
    assert not {"H24-0002", "H24-0005"} & set(diagnoses(project))


@pytest.mark.slow
def test_similar_cases_are_never_the_same_patients(project, archive):
    project.add_archive(archive)
    recipe = nl.make_recipe("quick", base="pooled", encoders=[{"kind": "handcrafted"}], folds=2)
    model = nl.train(nl.read_data(project), recipe)
    for name, hers in (("H24_0000 A2", {"H24-0000"}), ("H24_0001", {"H24-0001", "H24-0003"})):
        entry = next(each for each in project.slides() if each.name.startswith(name))
        with project.open(entry) as slide:
            found = project.similar_cases(slide, project.analyse(slide, model), count=9)
        cases = [each.entry.case for each in found]
        assert (len(set(cases)), hers & set(cases)) == (6, set())
        assert found[0].entry.diagnosis == entry.diagnosis
        assert sorted(found[0].boxes.tolist()) == [[0, 0, 224, 224], [224, 0, 224, 224]]


@pytest.mark.slow
def test_a_mislabelled_case_heads_the_disagreements(project, quick_choice, tmp_path):
    archive = made_up_archive(tmp_path / "archive", 40, 50, 16, seed=4)
    edit(archive / "cases.csv", "H04-0006,FL", "H04-0006,MCL")
    project.add_archive(archive)
    model = nl.train(nl.read_data(project), quick_choice.model_copy(update={"learner": "attention"}))
    first = project.disagreements(project.models.add(model))[0]
    assert (first.entry.case, first.taught, first.leaning) == ("H04-0006", "MCL", "FL")
