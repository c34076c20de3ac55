import csv
import json
import pickle
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import patchwork, released_store, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.base.files import cache_folder, data_folder
from napari_lymphoma.batch.jobs import run_job
from napari_lymphoma.cli import commands
from napari_lymphoma.cli.main import main
from napari_lymphoma.slides.tissue import Tissue


@pytest.fixture(autouse=True)
def _in_a_folder_with_slides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans").mkdir()
    for name, tiles in {"a": "FF", "b": "PP"}.items():
        write_tiff(tmp_path / f"scans/{name}.tif", patchwork(tiles))


@pytest.fixture
def run(capsys):
    """Returns the exit status, what was printed, and the errors."""
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())


@pytest.fixture
def project(drawn_model):
    """a.tif has a pixel size of its own, and b.tif a mask of one tile."""
    made = nl.open_project("study", create=True)
    scaled, masked = made.add(["scans/a.tif", "scans/b.tif"])
    made.describe(scaled, mpp=0.52)
    made.save_mask(masked, Tissue(np.array([[1, 0]], np.uint8), 224))
    made.models.choose(made.models.add(drawn_model))
    return made


def row(printed, slide):
    return next(cells for line in printed.splitlines() if slide in (cells := re.split(r"  +", line)))


def stored(project, model=None):
    results = []
    for entry in project.slides():
        with project.open(entry) as slide:
            results.append(project.result(slide, model))
    return results


def test_a_folder_that_does_not_exist_becomes_a_project(run):
    assert run("project", "new") == (0, "new: 0 slides, 0 cases.\n", "")
    assert run("predict", "new")[::2] == (1, "new has no slides; add some with `project --add`.\n")
    assert "no slide with labels or a diagnosis" in run("train", "new", "--out", "m.lymphoma")[2]
    assert "already holds other files" in run("project", "scans")[2]


def test_slides_and_a_table_in_one_command(run, tmp_path):
    (tmp_path / "cases.csv").write_text(
        "file,case,stain,diagnosis,site\na.tif,P1,H&E,FL,Leeds\nb.tif,P1,CD20,,"
    )
    status, printed, _ = run("project", "study", "--add", "scans", "--table", "cases.csv")
    assert (status, row(printed, "b.tif")) == (0, ["P1", "b.tif", "CD20", "FL", "Leeds", "-"])
    assert printed.endswith("study: 2 slides, 1 case.\n")
    (tmp_path / "cases.csv").write_text("file,case\na.tif,P2\nc.tif,P3")
    status, printed, errors = run("project", "study", "--table", "cases.csv")
    assert (status, row(printed, "a.tif")[0]) == (1, "P1")
    assert "cases.csv, row 3" in errors


def test_bad_inputs_are_reported_and_the_rest_added(run, tmp_path):
    (tmp_path / "scans/0.svs").touch()
    (tmp_path / "empty").mkdir()
    status, printed, errors = run("project", "study", "--add", "empty", "gone.tif", "gone.txt", "scans")
    assert (status, "Added 2 new slides." in printed) == (1, True)
    assert all(cause in errors for cause in ("0.svs: the file is empty", "in empty", "gone.tif", "gone.txt"))


def test_a_moved_slide_is_relinked_and_a_copy_is_the_same_slide(run, project, tmp_path):
    (tmp_path / "scans/a.tif").rename("moved.tif")
    printed = run("project", "study")[1]
    assert row(printed, "a.tif")[-1] == f"File not found: {tmp_path / 'scans/a.tif'}"
    shutil.copy("scans/b.tif", "copy.tif")
    status, printed, _ = run("project", "study", "--add", "moved.tif", "copy.tif")
    assert f"a.tif has moved, and is now at {tmp_path / 'moved.tif'}." in printed
    assert f"b.tif and {tmp_path / 'copy.tif'} have the same content. They are one slide" in printed
    assert (status, [(e.name, e.mpp) for e in project.slides()]) == (
        0,
        [("moved.tif", 0.52), ("copy.tif", None)],
    )
    # The search passes through the project, whose masks are not slides.
    assert "Added 0 new slides." in run("project", "study", "--add", ".")[1]


def test_users_text_cannot_command_the_terminal(run, project, tmp_path):
    hostile = "\x1b[2J\x9b\u202e\r\nx"
    project.describe(
        project.slides()[0], case=f"1{hostile}", name=hostile, last_seen=f"/{hostile}", path=None
    )
    project.rename_model(project.models.current, hostile)
    commands_run = ("predict", "study"), ("project", "study"), ("info", "study"), ("info", f"{hostile}.tif")
    for arguments in commands_run:
        shown = "".join(run(*arguments)[1:])
        assert "\\x1b[2J\\x9b\\u202e" in shown
        assert not re.search("[\x1b\x9b\u202e\r]", shown)


def test_predict_keeps_results_in_the_project_and_the_list_has_their_caution(run, project, bundled, tmp_path):
    status, printed, _ = run("predict", "study")
    assert (status, printed.splitlines()[-1]) == (0, "2 of 2 done; the project has the results.")
    scaled, masked = stored(project)
    assert (scaled.about.scale.x, len(masked), masked.about.card.name) == (0.52, 1, "drawn")
    assert run("predict", "study")[1].count("Finished earlier") == 2
    assert "Follicle" in row(run("project", "study")[1], "a.tif")[5]
    assert run("predict", "study", "--model", "default")[0] == 0
    assert bundled.card.headline in run("project", "study")[1]
    assert project.models.load().card.name == "drawn"
    project.describe(project.slides()[0], mpp=0.5)
    assert row(run("project", "study")[1], "a.tif")[5:] == ["-", "Out of date"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scans", "study"]


def test_predict_writes_result_folders_and_keeps_the_results_too(run, project, tmp_path):
    assert run("predict", "study", "--out", "out", "--model", "Drawn")[0] == 0
    scaled, masked = (json.loads((tmp_path / f"out/{n}.tif/summary.json").read_text("utf-8")) for n in "ab")
    assert (scaled["mpp"], sum(masked["tiles"].values())) == (0.52, 1)
    assert all(entry.answer(project.models.current) for entry in project.slides())
    header = (tmp_path / "out/cohort.csv").read_text("utf-8-sig").splitlines()[0]
    assert header.endswith(",path,case,stain,diagnosis,site")
    assert len(list(project.folder.glob("features/*/*.sqlite"))) == 2
    assert not list(cache_folder().glob("features/*"))

    hers = stored(project)[1]
    project.save_result(replace(hers, overruled=~hers.overruled))
    assert [each.status for each in nl.predict([project], "out")] == ["skipped"] * 2
    assert stored(project)[1].overruled.all()


@pytest.mark.parametrize("out", [None, "out"])
def test_a_slide_whose_place_another_has_taken_fails_alone(project, out, tmp_path):
    project.add([write_tiff(tmp_path / "scans/a.tif", patchwork("SS"))])
    outcomes = nl.predict(["study"], out)
    assert [each.status for each in outcomes] == ["failed", "analysed", "analysed"]
    assert [bool(entry.answers) for entry in project.slides()] == [False, True, True]
    assert "a.tif is no longer at" in outcomes[0].error == project.slides()[0].problem
    if out:
        with (tmp_path / "out/cohort.csv").open(encoding="utf-8-sig") as table:
            rows = [(each["file"], each["folder"], each["status"]) for each in csv.DictReader(table)]
        assert rows == [("a.tif", "", "failed"), ("b.tif", "b.tif", "done"), ("a.tif", "a.tif", "done")]


def test_a_projects_job_can_be_sent_to_a_worker_that_sees_the_project(project):
    job = pickle.loads(pickle.dumps(nl.predict([project], "out")[1].job))
    assert run_job(job).status == "skipped"
    project.folder.rename("unmounted")
    assert "cannot see the project" in run_job(job).error


def test_a_model_file_is_added_to_the_project(run, drawn_model_file, drawn_model):
    run("project", "study", "--add", "scans/a.tif")
    assert run("predict", "study", "--model", drawn_model_file)[0] == 0
    printed = run("info", "study")[1]
    assert f"\nModel: drawn ({drawn_model.card.identity[:8]})" in printed
    assert "Holds: 1 slide" in printed
    assert nl.open_project("study").slides()[0].model == drawn_model.card.identity


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["scans/a.tif"], "must be the only input"),
        (["--mpp", "0.5"], "leave out --mpp"),
        (["--gradcam"], "need --out"),
        (["--model", "other"], "neither a model file nor"),
        (["--device", "tpu"], "no device 'tpu'"),
    ],
)
def test_what_a_project_cannot_take(run, project, arguments, cause):
    before = project.slides()
    status, _, errors = run("predict", "study", *arguments)
    assert (status, project.slides()) == (1, before)
    assert cause in errors


def test_only_a_project_can_do_without_out(run):
    with pytest.raises(SystemExit, match="2"):
        run("predict", "scans")
    with pytest.raises(nl.LymphomaError, match="--out"):
        nl.predict(["scans"])


def test_an_answer_of_a_model_that_has_gone_keeps_its_caution(run, home):
    store = released_store(home)
    printed = run("project", store.data, "--add", store.analysed)[1]
    with (project := nl.open_project()).open(project.add([store.analysed])[0]) as slide:
        card = project.result(slide, project.entry(slide).model).about.card
    assert card.identity not in project.models
    assert card.headline in printed


@pytest.mark.slow
def test_train_and_evaluate_on_diagnoses(run, cases, drawn_model, tmp_path):
    run("project", "study", "--table", shutil.copytree(cases, tmp_path / "cases") / "manifest.csv")
    project = nl.open_project("study")
    project.models.add(drawn_model)
    project.labels.edit(project.slides()[1].identity, [nl.Annotation(shapely.box(0, 0, 448, 448), "Other")])
    (tmp_path / "cases/Follicle/secret-0.png").unlink()
    options = "--label-column", "diagnosis"
    status, printed, errors = run(
        "train", "study", "--from", "drawn", "--forget", "--out", "new.bin", *options
    )
    assert (status, errors.count("file has moved: secret-0.png")) == (0, 1)
    assert "on 11 unseen cases" in printed
    trained = nl.load_model("new.bin")
    assert trained.classes == ("Follicle", "Paracortex")
    assert trained.card.identity in project.models.cards().keys() - {project.models.current}
    assert len({path.parent for path in project.folder.glob("features/*/*.sqlite")}) == 11
    assert run("evaluate", "study", "--model", "new", "--out", "report", *options)[0] == 0
    assert (tmp_path / "report/metrics.json").exists()
    assert not list(cache_folder().glob("features/*"))


@pytest.mark.slow
def test_retraining_forgets_labels_that_were_deleted(run, drawn_model_file, tmp_path):
    project = nl.open_project("study", create=True)
    (entry,) = project.add([write_tiff(tmp_path / "c.tif", patchwork("SS", "SS"))])
    (other,) = project.add(["scans/a.tif"])
    project.labels.edit(entry.identity, [nl.Annotation(shapely.box(0, 0, 448, 448), "Sinus")])
    project.labels.edit(other.identity, [nl.Annotation(shapely.box(0, 0, 448, 224), "Follicle")])
    assert run("train", "study", "--from", drawn_model_file, "--out", "first.lymphoma")[0] == 0
    project.labels.undo(entry.identity)
    assert run("train", "study", "--from", "first", "--out", "second.lymphoma")[0] == 0
    assert "Sinus" in nl.load_model("first.lymphoma").classes
    assert nl.load_model("second.lymphoma").classes == ("Follicle", "Paracortex")


def test_the_demo_keeps_to_a_project_of_its_own(run, tmp_path, monkeypatch):
    slides, opened = [tmp_path / "scans/a.tif"], []
    monkeypatch.setattr(commands.samples, "nia_fields", lambda: slides)
    monkeypatch.setattr(commands, "_has_display", lambda: True)
    monkeypatch.setattr(commands, "view", lambda paths, **options: opened.append((paths, options)))
    assert [run("demo", "--out", "out")[0] for _ in range(2)] == [0, 0]
    shown = [tmp_path / "out/project", *slides, commands.samples.synthetic_slide()[0]]
    assert opened == [(shown, {"remember": False, "tissue_map": True})] * 2
    project = nl.open_project("out/project")
    assert (len(stored(project)[0]), len(project.tissue_maps.listed())) == (2, 1)
    assert (tmp_path / "out/a.tif/gradcam.ome.tif").exists()
    assert not data_folder().exists()
