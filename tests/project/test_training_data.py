import pytest
import shapely

import napari_lymphoma as nl
from napari_lymphoma.project.training_data import DIAGNOSES, gather, tick


@pytest.fixture
def entries(project, make):
    """a has labels and a diagnosis, b and c only a diagnosis, and d is an immunostain."""
    added = project.add([make(f"{name}.tif", n) for n, name in enumerate("abcd")])
    for entry, stain in zip(added, ["H&E", "Haematoxylin and eosin", None, "CD20"], strict=True):
        project.describe(entry, case=entry.name, diagnosis="FL", stain=stain, site="Leeds")
    project.labels.edit(added[0].identity, [nl.Annotation(shapely.box(0, 0, 9, 9), "Follicle")])
    return added


def taught(samples):
    return {each.name: each.label or each.annotations[0].label for each in samples}


def test_labels_come_before_diagnoses_and_other_stains_are_left_out(project, entries, caplog):
    samples = nl.read_data(project.folder)
    assert taught(samples) == {"a.tif": "Follicle", "b.tif": "FL", "c.tif": "FL"}
    assert (samples[0].case, samples[0].site, samples[0].stain) == ("a.tif", "Leeds", "H&E")
    assert caplog.messages == ["Diagnoses are learned from the commonest stain, so not from CD20."]


def test_diagnoses_only(project, entries):
    tick(project, {DIAGNOSES: False})
    samples = nl.read_data(project, "Diagnosis")
    assert taught(samples) == dict.fromkeys(["a.tif", "b.tif", "c.tif"], "FL")
    assert not any(each.annotations for each in samples)
    with pytest.raises(nl.LymphomaError, match="not 'grade'"):
        nl.read_data(project, "grade")


def test_what_is_unticked_is_left_out_and_named(project, entries, caplog):
    assert [source.ticked for source in gather(project, unless_unticked=[DIAGNOSES]).sources] == [False, True]
    tick(project, {entries[0].identity: False})
    assert list(taught(nl.read_data(project))) == ["b.tif", "c.tif"]
    assert "unticked in Retrain: a.tif" in caplog.text
    tick(project, {DIAGNOSES: False})
    with pytest.raises(nl.LymphomaError, match="no slide with labels or a diagnosis.*unticked"):
        nl.read_data(project)


@pytest.mark.parametrize("file", ["labels.json", "tissue.png"])
def test_a_moved_slide_or_a_damaged_file_does_not_block_the_rest(project, entries, file, caplog):
    (project.slide_folder(entries[0]) / file).write_text("{")
    project.locate(entries[1]).unlink()
    assert taught(nl.read_data(project)) == {"c.tif": "FL"}
    assert "a.tif is left out" in caplog.text
    assert "file has moved: b.tif" in caplog.text
