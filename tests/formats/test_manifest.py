"""Manifests as spreadsheets save them: cells that stand for nothing, and columns that are nearly ours."""

import unicodedata

import pytest

import napari_lymphoma as nl

CLEAN = "file,label,case,mpp\nFL/a.png,FL,1,0.5\nFL/b.png,FL,2,0.25\n"


@pytest.fixture
def read(tmp_path):
    for name in ("a.png", "b.png"):
        (tmp_path / name).touch()

    def read(*lines, **options):
        (tmp_path / "manifest.csv").write_text("\n".join(lines), encoding="utf-8")
        return nl.read_data(tmp_path, **options)

    return read


@pytest.fixture
def data(tmp_path):
    (tmp_path / "FL").mkdir()
    for name in "ab":
        (tmp_path / f"FL/{name}.png").touch()
    return tmp_path


def read_saved(folder, text):
    (folder / "manifest.csv").write_text(text, encoding="utf-8", newline="")
    return nl.read_data(folder)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("0.", "0,"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("file,label", " File , LABEL ").replace(",FL,", ", FL ,"),
        "My cases, 2026,,\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("/", "\\"),
    ],
)
def test_manifests_as_spreadsheets_save_them(data, text):
    assert read_saved(data, text) == [
        nl.Sample(data / "FL/a.png", "FL", "1", 0.5),
        nl.Sample(data / "FL/b.png", "FL", "2", 0.25),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("b.png", "c.png"), "row 3: the file 'FL/c.png' does not exist"),
        (CLEAN.replace("FL,2", ",2"), "row 3: it has no label"),
        (CLEAN.replace(",2,", ",,"), "row 3: it has no case"),
        (CLEAN.replace("0.25", "0,25"), "row 3: it has more cells"),
        (CLEAN.replace("0.25", "fine"), "row 3: mpp is 'fine'"),
        (CLEAN.replace("case", "Patient ID"), "no 'case' column"),
        (CLEAN.replace("file", "picture").replace("case", "who"), "no header row"),
    ],
)
def test_manifest_faults_name_the_row(data, text, message):
    with pytest.raises(nl.LymphomaError, match=message):
        read_saved(data, text)


def test_class_folders_with_clutter(data):
    for name in (".DS_Store", "FL/._a.png", "FL/Thumbs.db", "__MACOSX/FL/a.png"):
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_bytes(b"clutter")
    assert [(sample.name, sample.label) for sample in nl.read_data(data)] == [
        ("a.png", "FL"),
        ("b.png", "FL"),
    ]


@pytest.mark.parametrize("missing", ["NA", "#N/A", "n/a", "NaN", "<NA>", "NULL", "#NV", ".", "\\N"])
def test_missing_is_an_empty_cell(read, tmp_path, missing):
    samples = read("file,label,case,mpp,annotations", f"a.png,FL,{missing},{missing},{missing}")
    assert samples == [nl.Sample(tmp_path / "a.png", "FL")]
    with pytest.raises(nl.LymphomaError, match="row 3: it has no label .* is an empty cell"):
        read("file,label", "a.png,FL", f"b.png,{missing}")
    with pytest.raises(nl.LymphomaError, match="row 3: it has no case .* is an empty cell"):
        read("file,label,case", "a.png,FL,1", f"b.png,FL,{missing}")


@pytest.mark.parametrize("word", ["None", "-", "unknown"])
def test_some_words_can_be_a_class_but_not_a_patient(read, word):
    (sample,) = read("file,grade,case", f"a.png,{word},{word}", label_column="Grade")
    assert (sample.label, sample.case) == (word, None)


def test_cases_are_text(read):
    assert [sample.case for sample in read("file,label,case", "a.png,FL,007", "b.png,FL,7")] == ["007", "7"]


def test_a_failed_formula_is_refused_only_where_it_is_used(read):
    assert len(read("file,label,age", "a.png,FL,#REF!")) == 1
    with pytest.raises(nl.LymphomaError, match="row 2: its case is #REF!"):
        read("file,label,case", "a.png,FL,#REF!")


@pytest.mark.parametrize(
    ("column", "names"),
    [
        ("mpp", ["mpp_um", "Pixel size (µm)", "µm/px", "microns_per_pixel", "slide.mpp.x", "resolution"]),
        ("annotations", ["annotation", "Annotation file", "anotations", "geojson", "xml_path"]),
        ("case", ["case_id", "Patient", "subject", "PID"]),
    ],
)
def test_a_near_miss_is_asked_about_until_the_column_is_there(read, column, names):
    for name in names:
        with pytest.raises(nl.LymphomaError, match=f"no '{column}' column; if '.*' is it, rename"):
            read(f"file,label,{name}", "a.png,FL,1")
        assert len(read(f"file,label,{name},{column}", "a.png,FL,1,")) == 1


def test_a_missing_label_column_is_named(read):
    with pytest.raises(nl.LymphomaError, match="no 'label' column; if 'labels' is it"):
        read("file,labels,annotations", "a.png,FL,a.geojson")
    with pytest.raises(nl.LymphomaError, match="only file, diagnosis; .* --label-column"):
        read("file,diagnosis", "a.png,FL")
    assert read("file,patient_group", "a.png,FL", label_column="patient_group")[0].label == "FL"


def test_other_columns_are_left_alone(read):
    others = "magnification,annotator,annotation_date,region,site,stain,cause,pathologist"
    assert len(read(f"file,label,{others}", "a.png,FL" + ",x" * 8)) == 1


@pytest.mark.parametrize(("on_disk", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_match_between_systems(read, tmp_path, on_disk, typed):
    path = tmp_path / unicodedata.normalize(on_disk, "Müller.png")
    path.touch()
    (sample,) = read("file,label", unicodedata.normalize(typed, "Müller.png,FL"))
    assert sample.source.samefile(path)
