import base64
import html
import io
import re

import numpy as np
import pypdfium2
import pytest
import shapely
from helpers import TWO_STROKES, patchwork, write_tiff
from matplotlib.figure import Figure
from PIL import Image

import napari_lymphoma as nl
from napari_lymphoma.cli.main import main
from napari_lymphoma.models.migration import upgrade_card
from napari_lymphoma.project import tissue_work
from napari_lymphoma.project.index import Entry
from napari_lymphoma.reports.anonymity import Anonymity
from napari_lymphoma.reports.document import Document, Drawing, Table, Text
from napari_lymphoma.reports.pdf import write_pdf
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.marks import FIELD, RULER, Mark

NOTE = "Like h24_173 and H23-0555; <b>not</b> $x$ **Müller**"


def pdf_text(path):
    with pypdfium2.PdfDocument(path) as pdf:
        text = " ".join(
            [*(page.get_textpage().get_text_bounded() for page in pdf), *pdf.get_metadata_dict().values()]
        )
    return " ".join(text.split())


def page_text(path):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", path.read_text("utf-8"))).split())


def pictures(path, description):
    found = re.findall(rf'base64,([^"]*)" alt="{description}"', path.read_text("utf-8"))
    return [np.array(Image.open(io.BytesIO(base64.b64decode(each)))) for each in found]


@pytest.fixture(scope="module")
def study(tmp_path_factory, drawn_model, two):
    """A case of an analysed and mapped H&E and an immunostain; and another patient's slide."""
    folder = tmp_path_factory.mktemp("reported")
    project = nl.open_project(folder / "study", create=True)
    paths = [
        write_tiff(folder / f"{n}.tif", patchwork(rows)) for n, rows in (("Müller CD20", "SS"), ("x", "PP"))
    ]
    stained, he, other = project.add([paths[0], two, paths[1]])
    project.describe(stained, case="H24-0173 Müller", stain="CD20", note="weak")
    project.describe(he, case="H24-0173 Müller", stain="H&E", diagnosis="FL")
    project.describe(other, case="H23-0555", stain="Giemsa")
    project.models.choose(project.models.add(drawn_model))
    project.rename_model(drawn_model.card.identity, "after H23-0555")
    with project.open(he) as slide:
        project.analyse(slide)
    field = FieldOfView.at((224, 112), np.eye(2), (300, 200))
    fields = dict.fromkeys((he.identity, stained.identity, other.identity), field)
    project.marks.edit(he.identity, [Mark(FIELD, "Field 1", shapely.Polygon(), NOTE, fields=fields)])
    project.marks.edit(
        he.identity, [Mark(RULER, "Ruler 1", shapely.LineString([(0, 0), (1200, 0)]), "deposit")]
    )
    project.tissue_maps.choose(project.tissue_maps.create())
    stored = project.tissue_maps[project.tissue_maps.current]
    stored.strokes.edit(he.identity, TWO_STROKES)
    model = tissue_work.teach(project, stored)
    with project.open(he) as slide:
        tissue_work.keep(project, stored, project.entry(he), nl.analyse(slide, model))
    return project


@pytest.fixture(scope="module")
def named(study):
    assert (
        main(["report", str(study.folder), "h24-0173 müller", "--out", str(study.folder / "H24.0173")]) == 0
    )
    return study.folder / "H24.0173.pdf", study.folder / "H24.0173.html"


def test_both_files_have_the_case_her_work_and_the_evidence(named):
    wanted = (
        "Case H24-0173 Müller", "Müller CD20.tif", "Slide 1, H&E", "Slide 2, CD20", "weak", NOTE, "600 µm",
        "deposit", "The model, on Slide 1, H&E", "Most typical tiles", "on 12 unseen cases",
        "48 tiles that it was given, and no others", "Tissue map: Slide 1", "held-out strokes",
        "research use only",
    )  # fmt: skip
    for text in (pdf_text(named[0]), page_text(named[1])):
        assert [words for words in wanted if words not in text] == []
        assert ("NIA" in text, "x.tif" in text, "Giemsa" in text) == (False, False, False)


def test_a_field_is_shown_plain_and_under_each_overlay(named):
    plain, drawn = pictures(named[1], "Field 1")  # Two panels each, and none of the other patient.
    width, rows = plain.shape[1], slice(100, 300)
    he, tissue = plain[rows, 50 : width // 2 - 50].mean((0, 1)), patchwork("FF").mean((0, 1))
    assert he == pytest.approx(tissue, abs=8)
    for half in np.hsplit(drawn[rows, : width // 2 * 2], 2):
        assert np.abs(half[:, 50:-50].mean((0, 1)) - he).max() > 20


def test_an_anonymous_report_names_no_one(study, tmp_path):
    nl.write_case_report(study, "two.tif", tmp_path / "report", anonymous=True)
    for text in (pdf_text(tmp_path / "report.pdf"), page_text(tmp_path / "report.html")):
        assert re.findall(r"(?i)h2[34]|173\b|0555|ller|\.tif", re.sub(r"\(\w{8}, ", "", text)) == []
        assert ("Like [left out] and [left out];" in text, "600 µm" in text) == (True, True)


def test_names_are_left_out_of_pictures_too():
    names = Anonymity(project=[Entry(identity="a", name="a.tif", case="H24-0173")])
    figure = Figure((1, 1))
    title = figure.suptitle("class H24-0173")
    Document.of("", [Drawing(figure, "")], names.anywhere)
    assert title.get_text() == "class [left out]"


@pytest.mark.parametrize(
    ("facts", "typed", "left"),
    [
        ({"case": "H24-0173"}, "H240173, h24/173A and H24-01730", "#, #A and #"),
        ({"case": "12"}, "12 mm in case 12, not case 12.5", "12 mm in case #, not case 12.5"),
        ({"case": "Li", "patient": "889900"}, "Mrs Li (889900) is like this", "Mrs # (#) is like this"),
        ({"name": "Jones B2.svs"}, "see jones_b2 and Jones B2.svs", "see # and #"),
        ({"name": "CD20.svs"}, "CD20 is on CD20.svs", "CD20 is on #"),
        ({"name": "FL.svs", "diagnosis": "FL"}, "FL", "FL"),
        ({"case": "H24-01735"}, "24-01735, 01735, case 1735; 1735 µm, 17350", "#, #, case #; 1735 µm, 17350"),
        ({"name": "S23-9981_Okafor_HE.svs"}, "as okafor 9981, on the HE", "as # #, on the HE"),
        (
            {},
            "A1_CK.tif in /mnt/smith/x or C:\\Smith, 3/4, AE1/AE3 and CD20/3",
            "# in # or # 3/4, AE1/AE3 and CD20/3",
        ),
        ({"case": "(*)"}, "any case at all", "any case at all"),
    ],
)
def test_what_counts_as_a_name(facts, typed, left):
    entry = Entry(identity="a", **{"name": "a.tif"} | facts)
    assert Anonymity([entry], [entry]).typed(typed) == left.replace("#", "[left out]")


def test_a_file_named_like_a_word_does_not_garble_the_report():
    entry = Entry(identity="a", name="tissue.tif")
    assert Anonymity([entry], [entry]).anywhere("This tissue, tissue.tif") == "This tissue, [left out]"


def test_a_missing_slide_and_an_answer_that_is_out_of_date_are_said(tmp_path, drawn_model):
    project = nl.open_project(tmp_path / "study", create=True)
    gone, kept = project.add([write_tiff(tmp_path / f"{n}.tif", patchwork(n)) for n in ("FF", "PP")])
    with project.open(kept) as slide:
        project.models.choose(project.analyse(slide, drawn_model).model_identity)
    project.describe(kept, case="1", mpp=0.6)
    project.describe(gone, case="1")
    (tmp_path / "FF.tif").unlink()
    _, note = nl.write_case_report(project, "1", tmp_path / "a.html")
    text = page_text(tmp_path / "a.html")
    assert ("FF.tif" in note, "could not be opened" in text, "has changed since" in text) == (True,) * 3
    assert "Paracortex" not in text
    with pytest.raises(nl.LymphomaError, match="no case or slide called 2. Its cases are: 1"):
        nl.write_case_report(project, "2", tmp_path / "b.html")


def test_the_pdf_takes_a_long_note_and_says_what_it_cannot_print(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    long = Table([["Ruler 1", "word " * 3000 + "end"]], ["Measured", "Note"])
    (note,) = write_pdf(Document("A", [long, Text("Ωж \U00012031")]), tmp_path / "a.pdf")
    text = pdf_text(tmp_path / "a.pdf")
    assert (text.count("word"), "end" in text, "Ωж" in text, "\U00012031" in note) == (3000, True, True, True)


def test_a_model_says_what_it_was_trained_on(linear_start, cases):
    kept = nl.train(nl.read_data(cases)[::3], linear_start).facts()
    assert ("kept from NIA" in kept["Trained on"], "Orlov" in kept["Data"]) == (True, True)


@pytest.mark.parametrize("has_kept_them", [True, False])
def test_a_released_model_cites_nia_only_if_it_kept_those_tiles(bundled, has_kept_them):
    score = {"accuracy": 0.5, "groups": 10}
    card = dict.fromkeys(("score", "before", "after"), score) | {
        "classes": ["CLL", "FL", "MCL"], "parent": "default", "notes": [],
        "credit": f"Mine. {bundled.card.credit}", "inherited_score": score if has_kept_them else None,
    }  # fmt: skip
    credit = upgrade_card(card)["credit"]
    assert ("NIA" in credit, credit.startswith("Mine."), "resnet18" in credit) == (has_kept_them, True, True)
