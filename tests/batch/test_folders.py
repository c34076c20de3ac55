from napari_lymphoma.batch import folders
from napari_lymphoma.batch.cohort_table import short_paths
from napari_lymphoma.batch.folders import choose_folders


def test_each_folder_is_looked_at_once_however_many_slides_share_a_name(tmp_path, monkeypatch):
    looked_at = []
    monkeypatch.setattr(folders, "read_summary", lambda folder: looked_at.append(folder) or {})
    chosen = choose_folders([tmp_path / f"p{n}/HE.tif" for n in range(50)], tmp_path)
    assert [folder.name for folder in chosen] == ["HE.tif", *(f"HE.tif ({n})" for n in range(2, 51))]
    assert looked_at == chosen


def test_names_differ_in_more_than_case_and_avoid_reserved_names_and_inputs(tmp_path):
    (tmp_path / "dicom").mkdir()
    slides = [tmp_path / name for name in ("p1/a.tif", "p2/A.TIF", "p1/b.tif", "dicom")]
    chosen = choose_folders(slides, tmp_path, reserved=["B.tif"])
    assert [folder.name for folder in chosen] == ["a.tif", "A.TIF (2)", "b.tif (2)", "dicom (2)"]


def test_short_paths_never_name_the_home_folder(tmp_path, monkeypatch):
    home = tmp_path / "home/ann"
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    assert short_paths([home / "p1/HE.tif"]) == ["HE.tif"]
    assert short_paths([home / "p1/HE.tif", home / "p2/HE.tif"]) == ["p1/HE.tif", "p2/HE.tif"]
    assert short_paths([home / "p1/HE.tif", tmp_path / "disk/HE.tif"]) == ["~/p1/HE.tif", "disk/HE.tif"]
