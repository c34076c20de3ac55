import shutil

import pytest
from helpers import patchwork, write_tiff
from made_archives import made_up_archive

import napari_lymphoma as nl
from napari_lymphoma.project.archives import add_archive, match_archive
from napari_lymphoma.project.listed_facts import corrected_since


@pytest.fixture
def archive(drawn_archive, tmp_path):
    return shutil.copytree(drawn_archive, tmp_path / "archive")


def diagnoses(project):
    return {entry.case: entry.diagnosis for entry in project.slides()}


def edit(table, old, new):
    table.write_text(table.read_text().replace(old, new))


def test_her_corrections_outlive_a_second_import_until_the_spreadsheet_changes(project, archive):
    def facts():
        return [(each.diagnosis, each.stain) for each in project.slides() if each.case == "H24-0002"]

    project.add_archive(archive)
    entry = next(each for each in project.slides() if each.case == "H24-0002")
    project.describe(entry, diagnosis="CLL", stain="Giemsa")
    write_tiff(archive / "H24_0002 A2 HE.tif", patchwork("F"))
    assert project.add_archive(archive)[-1] == "Added 1 new slide."
    assert facts() == [("CLL", "Giemsa"), ("CLL", "H&E")]
    matching = match_archive(project, archive / "cases.csv", archive)
    assert corrected_since(project.slides(), matching) == {"H24-0002": "CLL"}

    edit(archive / "cases.csv", "H24-0002,FL", "H24-0002,MCL")
    assert project.add_archive(archive)[-1] == "Diagnoses that were changed (1): H24-0002: CLL to MCL."
    assert facts() == [("MCL", "Giemsa"), ("MCL", "H&E")]


def test_two_hospitals_can_use_one_case_number(project, make):
    for seed, (site, diagnosis) in enumerate([("Leeds", "FL"), ("York", "MCL")] * 2):
        slide = make(f"{site}/H24-1001.tif", seed % 2)
        slide.with_name("cases.csv").write_text(f"Case,Diagnosis,Site\nH24-1001,{diagnosis},{site}")
        project.add([slide])
        assert "matched 1 case to 1 slide" in project.add_table(slide.with_name("cases.csv"))[0]
    assert diagnoses(project) == {"H24-1001": "FL", "H24-1001 (York)": "MCL"}


def test_a_doubt_changes_nothing_and_once_settled_stays_settled(project, archive):
    edit(archive / "cases.csv", "H24-0002,FL", "H24-0002,Follicular lymphoma")
    with pytest.raises(nl.LymphomaError, match="row 4"):
        project.add_archive(archive)
    assert project.slides() == []
    matching = match_archive(project, archive / "cases.csv", archive)
    add_archive(project, matching.corrected(matching.corrections.changed("spellings", matching.twins)))
    (archive / "cases.csv").rename(archive / "cases v2.csv")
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
