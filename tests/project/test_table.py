import json

import pytest
import shapely

import napari_lymphoma as nl
from napari_lymphoma.base.errors import CancelledError
from napari_lymphoma.project.index import Index


@pytest.fixture
def take(project):
    def add(*lines, progress=lambda step: None):
        path = project.folder.parent / "cases.csv"
        path.write_text("\n".join(lines), "utf-8-sig")
        return project.add_table(path, progress)

    return add


def column(project, fact):
    return [getattr(entry, fact) for entry in project.slides()]


def write_regions(project, *regions):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(*box).__geo_interface__,
            "properties": {"classification": {"name": name}} if name else {},
        }
        for name, box in regions
    ]
    text = json.dumps({"type": "FeatureCollection", "features": features})
    (project.folder.parent / "a.geojson").write_text(text)


def areas(project):
    (entry,) = project.slides()
    return sorted((label.label, label.geometry.area) for label in project.labels.read(entry.identity))


def test_a_table_as_a_spreadsheet_saves_it(project, make, take):
    make("scans/a.tif", 1), make("scans/b.tif", 2)
    notes = take(
        "Our archive;;;;;;",
        "File;Case;Stain;Label;Site;MPP;Note",
        'scans\\a.tif;007;H&E;FL;Leeds;0,25;"=1+1; see above"',
        "scans/b.tif;007;CD20;NA;#N/A;-;",
    )
    assert notes == ["cases.csv describes 2 slides, of which 2 are new to the project."]
    facts = [(e.case, e.stain, e.diagnosis, e.site, e.mpp, e.note) for e in project.slides()]
    assert facts == [
        ("007", "H&E", "FL", "Leeds", 0.25, "=1+1; see above"),
        ("007", "CD20", "FL", "Leeds", None, ""),
    ]


def test_an_empty_cell_leaves_the_stored_value_and_a_name_needs_no_file(project, make, take):
    (entry,) = project.add([path := make("scans/a.tif")])
    project.describe(entry, case="1", note="mine", mpp=0.3)
    path.unlink()
    take("file,case,note,mpp,diagnosis", "A.TIF,,NA,,MCL")
    entry = project.entry(entry)
    assert (entry.case, entry.note, entry.mpp, entry.diagnosis) == ("1", "mine", 0.3, "MCL")


def test_slides_of_one_case_keep_different_diagnoses(project, make, take):
    make("a.tif", 1), make("b.tif", 2), make("c.tif", 3)
    notes = take("file,case,diagnosis", "a.tif,1,FL", "b.tif,1,DLBCL", "c.tif,1,")
    assert column(project, "diagnosis") == ["FL", "DLBCL", None]
    assert notes[1:] == ["The slides of case 1 have different diagnoses: DLBCL, FL."]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("gone.tif,2,,", "does not exist, and the project has no such slide"),
        (",2,,", "names no file"),
        ("HE.tif,2,,", "2 slides of the project are called 'HE.tif'"),
        ("other.tif,2,,", "both a slide of the project and a different file"),
        ("empty.tif,2,,", "the file is empty"),
        ("b.tif,#REF!,,", "failed formula"),
        ("b.tif,2,0,", "positive number"),
        ("b.tif,2,1e999,", "positive number"),
        ("copy.tif,2,,", "same slide as 'a.tif' in row 2, which gives it another case"),
        ("b.tif,2,,gone.geojson", "'gone.geojson' does not exist"),
    ],
)
def test_a_faulty_row_is_named_and_nothing_changes(project, make, take, row, cause):
    project.add([make("p1/HE.tif", 1), make("p2/HE.tif", 2), make("p3/other.tif", 3)])
    make("a.tif", 4), make("copy.tif", 4), make("b.tif", 5), make("other.tif", 6)
    make("empty.tif").write_bytes(b"")
    write_regions(project, ("FL", (0, 0, 10, 10)))
    before = project.index.path.read_bytes()
    with pytest.raises(nl.LymphomaError, match=f"cases.csv, row 3: .*{cause}"):
        take("file,case,mpp,annotations", "a.tif,1,,a.geojson", row)
    assert project.index.path.read_bytes() == before
    assert (project.labels.labelled(), project.labels.classes()) == ([], {})


@pytest.mark.parametrize(
    ("name", "meant"), [("Patient ID", "case"), ("Dx", "diagnosis"), ("Staining", "stain"), ("Notes", "note")]
)
def test_a_column_that_was_probably_meant_is_asked_about(make, take, name, meant):
    make("a.tif")
    with pytest.raises(nl.LymphomaError, match=f"no '{meant}' column; if '{name.lower()}' is it"):
        take(f"file,{name}", "a.tif,x")


def test_the_same_table_can_be_taken_again_and_copies_are_one_slide(project, make, take):
    make("HE.tif", 1), make("p2/HE.tif", 2), make("p2/copy.tif", 1)
    lines = "file,case", "p2/copy.tif,1", "HE.tif,1", "p2/HE.tif,2"
    assert take(*lines)[1:] == ["p2/copy.tif and HE.tif have the same content, and are one slide."]
    before = project.slides()
    assert "of which 0 are new" in take(*lines)[0]
    assert project.slides() == before


def test_annotations_become_labels_but_never_replace_hers(project, make, take):
    (entry,) = project.add([make("scans/a.tif")])
    write_regions(project, ("Follicle", (0, 0, 20, 20)), (None, (30, 0, 40, 10)))
    lines = "file,diagnosis,annotations", "a.tif,FL,a.geojson"
    take(*lines)
    assert areas(project) == [("FL", 100), ("Follicle", 400)]
    project.labels.edit(entry.identity, [nl.Annotation(shapely.box(0, 0, 5, 20), "Mantle")])
    assert "keeps its labels of Mantle" in take(*lines)[1]
    assert areas(project) == [("FL", 100), ("Follicle", 300), ("Mantle", 100)]


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        (("FL", (900, 0, 950, 9)), "outside a.tif"),
        ((None, (0, 0, 9, 9)), "no classified region"),
    ],
)
def test_annotations_that_cannot_be_labels(project, make, take, region, cause):
    make("a.tif")
    write_regions(project, region)
    with pytest.raises(nl.LymphomaError, match=f"row 2: .*{cause}"):
        take("file,annotations", "a.tif,a.geojson")
    assert project.slides() == []


def test_the_index_is_written_once_and_not_at_all_if_cancelled(project, make, take, monkeypatch):
    lines = ["file,case", *(f"{make(f'{n}.tif', n).name},{n // 2}" for n in range(30))]
    writes, write = [], Index.write
    monkeypatch.setattr(Index, "write", lambda *arguments: writes.append(write(*arguments)))

    def cancel(step):
        if step.done == 29:
            raise CancelledError

    with pytest.raises(CancelledError):
        take(*lines, progress=cancel)
    assert not writes
    take(*lines)
    assert (len(writes), len(project.cases())) == (1, 15)


def test_a_manifest_carries_site_and_stain(make):
    folder = make("a.tif").parent
    (folder / "manifest.csv").write_text("file,label,site,stain\na.tif,FL,Leeds,H&E\na.tif,FL,,NA")
    assert [(each.site, each.stain) for each in nl.read_data(folder)] == [("Leeds", "H&E"), (None, None)]
    (folder / "manifest.csv").write_text("file,label,site\na.tif,FL,#REF!")
    with pytest.raises(nl.LymphomaError, match="row 2: its site is #REF!"):
        nl.read_data(folder)
