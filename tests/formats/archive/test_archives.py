"""A folder with a spreadsheet, as DATA. Matching opens no slide, so the files are empty."""

import openpyxl
import pytest

import napari_lymphoma as nl
from napari_lymphoma.formats import workbook
from napari_lymphoma.formats.data_set import read_data_set

SLIDES = ("H24_0173 A1 HE.svs", "H24-01730.svs", "2023/H23-0009/B2.ndpi", "H24_0173 A1 CD20.svs")
TABLE = "Case,Diagnosis\nH24-0173,FL\nH23-0009,MCL\n"
CLEAN = {
    "H24_0173 A1 HE.svs": ("H24-0173", "FL", "H&E"),
    "H24_0173 A1 CD20.svs": ("H24-0173", "FL", "CD20"),
    "B2.ndpi": ("H23-0009", "MCL", None),
}


@pytest.fixture
def archive(tmp_path):
    def write(table=None, slides=SLIDES):
        for name in slides:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        if table:
            (tmp_path / "cases.csv").write_text(table, encoding="utf-8", newline="")
        return tmp_path

    return write


def read(folder):
    return {each.source.name: (each.case, each.label, each.stain) for each in nl.read_data(folder)}


def save(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        "\ufeffsep=;\r\nCase No.;Final diagnosis;Age\r\n H24-0173 ;FL;61\r\n;;\r\nH23-0009;MCL;70\r\n",
        "Lymphomas of 2024\n\nDx\tAccession number\nFL\tH24-0173\nDx\tAccession number\nMCL\tH23-0009",
        "Case,Clinical diagnosis,Histology\nH24-0173,MCL,FL\nH24-0173,,ditto\nH23-0009,FL,MCL\n"
        "H24-01730,FL,pending",
        "Case,Date of diagnosis,Diagnosis\nH24-0173,2024,FL\nH24-0173,2024,fl\nH23-0009,2023,MCL\n",
    ],
)
def test_a_spreadsheet_as_it_is_really_saved(archive, table):
    assert read(archive(table)) == CLEAN


def test_a_workbook_with_several_sheets_that_is_open_in_excel(archive):
    folder = archive()
    (folder / "~$cases.xlsx").touch()
    header = ["Case", "Diagnosis"]
    save(
        folder / "cases.xlsx",
        Notes=[["Ask", "the registry"]],
        New=[["2024"], header, ["H24-0173", "FL"]],
        Old=[header, ["H23-0009", "MCL"]],
    )
    assert read(folder) == CLEAN


def test_numbers_and_merged_cells_are_read_as_excel_shows_them(archive):
    folder = archive(slides=["0012.svs", "13.svs", "14.svs"])
    book = save(folder / "cases.xlsx", Cases=[["Case", "Diagnosis"], [12.0, "FL"], [13], [14, "MCL"]])
    book["Cases"]["B4"].font = openpyxl.styles.Font(strike=True)
    book["Cases"]["A2"].number_format = "0000"
    book["Cases"].merge_cells("B2:B3")
    book.save(folder / "cases.xlsx")
    assert read(folder) == {"0012.svs": ("0012", "FL", None), "13.svs": ("13", "FL", None)}


def test_a_workbook_that_is_damaged_or_too_large_is_refused(archive, monkeypatch):
    folder = archive()
    (folder / "cases.xlsx").write_bytes(b"\xd0\xcf\x11\xe0 as one with a password starts")
    with pytest.raises(nl.LymphomaError, match="cases.xlsx is damaged, has a password"):
        nl.read_data(folder)
    save(folder / "cases.xlsx", Cases=[["Case", "Diagnosis"], ["H24-0173", "FL"]])
    monkeypatch.setattr(workbook, "MAX_CELLS", 3)
    with pytest.raises(nl.LymphomaError, match="past the limit of 3 cells"):
        nl.read_data(folder)


def test_the_rest_on_both_sides_is_told(archive):
    notes = " ".join(read_data_set(archive(TABLE + "H22-0001,CLL\n,FL\n")).notes)
    assert "matched 2 cases to 3 slides" in notes
    assert "Cases with no slide (1): H22-0001 (row 4). Slides with no case in it (1): H24-01730.svs." in notes
    assert "Rows with no case (1): row 5." in notes


@pytest.mark.parametrize(
    ("table", "slide", "error"),
    [
        (TABLE + "H24-0173,CLL\n", "", "H24-0173 has more than one diagnosis: FL in row 2.*CLL in row 4"),
        (TABLE + "H24-01730,Follicular lymphoma\n", "", r"'FL' \(row 2\).*'Follicular lymphoma' \(row 4\)"),
        (TABLE, "H24-0173 H23-0009.svs", r"could be H24-0173 \(row 2\) or H23-0009 \(row 3\)"),
        ("Case,Diagnosis\n24-0173,FL\n", "", r"may be 24-0173 \(row 2\)"),
        ("Case,First diagnosis,Final diagnosis\nH24-0173,FL,CLL\n", "", "'First diagnosis' or 'Final"),
        ("Case,Diagnosis,Final diagnosis\nH24-0173,FL,CLL\n", "", "(?s)'Diagnosis' or 'Final.*label-column"),
        ("Case,Clinical diagnosis\nH24-0173,FL\n", "", "No column is known to hold the diagnosis"),
        ("Case,Diagnosis,Stain\nH23-0009,FL,HE\nH23-0009,FL,CD3\n", "", "B2.ndpi does not name its stain"),
        ("Case,Diagnosis\nH22-0001,FL\n", "", r"No case in cases.csv \(H22-0001\) is in the name of a slide"),
    ],
)
def test_ambiguity_is_an_error_that_names_the_rows(archive, table, slide, error):
    with pytest.raises(nl.LymphomaError, match=error):
        nl.read_data(archive(table, [*SLIDES, *[slide] * bool(slide)]))


@pytest.mark.parametrize(
    ("sites", "expected"), [(("Leeds", "York"), {"Leeds", "York"}), (("Left neck", "BM"), {None})]
)
def test_a_site_is_a_laboratory_and_not_a_part_of_the_body(archive, sites, expected):
    table = "Case,Diagnosis,Site\nH24-0173,FL,{}\nH23-0009,MCL,{}\n".format(*sites)
    assert {each.site for each in nl.read_data(archive(table))} == expected


def test_an_unknown_word_beside_the_cases_h_and_e_is_taken_for_a_stain(archive):
    found = read(archive(TABLE, [f"H24-0173 {end}.svs" for end in ("A1 HE", "A1 Foxp1", "A2 level 2", "B1")]))
    assert [stain for _, _, stain in found.values()] == ["FOXP1", "H&E", None, None]


def test_a_short_number_in_two_years_is_in_doubt(archive):
    with pytest.raises(nl.LymphomaError, match=r"2023/1.svs may be another year's 1 \(row 2\)"):
        nl.read_data(archive("Case,Diagnosis\n1,FL", ["2023/1.svs", "2024/1.svs"]))


def test_the_features_of_two_encoders_are_not_mixed(archive):
    with pytest.raises(nl.LymphomaError, match="several encoders, in features_conch and features_uni"):
        nl.read_data(archive(TABLE, ["features_uni/H24-0173.h5", "features_conch/H24-0173.h5"]))


def test_folders_of_classes_are_still_classes_beside_another_spreadsheet(archive):
    folder = archive("Stain,Lot\nH&E,12\n", ["FL/a.png", "MCL/b.png"])
    assert [each.label for each in nl.read_data(folder)] == ["FL", "MCL"]
