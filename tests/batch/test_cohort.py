import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import local_cluster, patchwork, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.base.errors import CancelledError
from napari_lymphoma.base.files import cache_folder
from napari_lymphoma.batch import runners
from napari_lymphoma.cli.main import main
from napari_lymphoma.features.extractor import Preparation


@pytest.fixture
def slides(tmp_path):
    for n, (name, rows) in enumerate([("one/a.tif", "FF"), ("two/a.tif", "PP"), ("=b [1].TIF", "PF")]):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        write_tiff(tmp_path / "in" / name, patchwork(rows, seed=n))
    return tmp_path / "in"


def tables(out):
    return {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*.csv")}


def rows_of(out):
    with (out / "cohort.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text("utf-8"))


@pytest.mark.slow
def test_a_cohort_with_a_bad_slide_and_a_repeated_name(slides, drawn_model_file, bundled, tmp_path):
    (slides / "broken.svs").write_bytes(b"nothing")

    def statuses(model=drawn_model_file, **options):
        return [outcome.status for outcome in nl.predict([slides], tmp_path / "out", model, **options)]

    assert statuses() == ["analysed", "failed", "analysed", "analysed"]
    rows = rows_of(tmp_path / "out")
    assert [row["folder"] for row in rows] == ["'=b [1].TIF", "broken.svs", "a.tif", "a.tif (2)"]
    assert [float(row["prob_Follicle"]) > 0.5 for row in rows[2:]] == [True, False]
    assert rows[1]["error"].startswith("Cannot open broken.svs")

    write_tiff(slides / "one/a.tif", patchwork("PPP"))
    assert statuses() == ["skipped", "failed", "analysed", "skipped"]
    assert "skipped" not in statuses(mpp=0.52) + statuses("default", mpp=0.52)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8_gets_a_result_and_a_row(drawn_model_file, tmp_path):
    write_tiff(tmp_path / os.fsdecode(b"M\xfcller.tif"), patchwork("PP"))
    assert (
        main(["predict", str(tmp_path), "--out", str(tmp_path / "out"), "--model", str(drawn_model_file)])
        == 0
    )
    with (tmp_path / "out/cohort.csv").open(encoding="utf-8") as file:
        assert [(row["file"], row["status"]) for row in csv.DictReader(file)] == [("M\ufffdller.tif", "done")]


@pytest.mark.slow
def test_a_result_of_an_older_version_or_of_other_options_is_made_again(slides, drawn_model_file, tmp_path):
    def status(**options):
        return nl.predict([slides / "one/a.tif"], tmp_path / "out", drawn_model_file, **options)[0].status

    assert [status(), status(), status(guesses=True), status()] == [
        "analysed",
        "skipped",
        "analysed",
        "analysed",
    ]
    summary = tmp_path / "out/a.tif/summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text("utf-8")) | {"format_version": 1}))
    assert status() == "analysed"


def test_a_later_run_does_not_overwrite_another_slide_of_the_same_name(slides, drawn_model_file, tmp_path):
    (slides / "list.txt").write_text('"two\\a.tif"\n\n')
    inputs = (slides / "one/a.tif", slides / "list.txt", slides / "two/a.tif")
    outcomes = [nl.predict([each], tmp_path / "out", drawn_model_file)[0] for each in inputs]
    assert [(o.job.folder.name, o.status) for o in outcomes] == [
        ("a.tif", "analysed"), ("a.tif (2)", "analysed"), ("a.tif (2)", "skipped"),
    ]  # fmt: skip


def test_the_last_column_tells_slides_of_one_name_apart(slides, drawn_model_file, tmp_path):
    nl.predict([slides / "one/a.tif", slides / "two/a.tif"], tmp_path / "out", drawn_model_file)
    rows = rows_of(tmp_path / "out")
    assert list(rows[0])[-6:] == ["mpp", "mpp_source", "error", "fat_mm2", "message", "path"]
    assert [(row["file"], row["path"]) for row in rows] == [("a.tif", "one/a.tif"), ("a.tif", "two/a.tif")]


def test_moved_slides_find_their_results_in_any_order(slides, drawn_model_file, tmp_path):
    nl.predict([slides / "one", slides / "two"], tmp_path / "out", drawn_model_file)
    moved = slides.rename(tmp_path / "moved")
    outcomes = nl.predict([moved / "two", moved / "one"], tmp_path / "out", drawn_model_file)
    assert [(o.job.folder.name, o.status) for o in outcomes] == [
        ("a.tif (2)", "skipped"),
        ("a.tif", "skipped"),
    ]


@pytest.mark.parametrize("fault", ["damaged slide", "full disk"])
def test_a_failed_rerun_keeps_the_finished_result(slides, drawn_model_file, tmp_path, monkeypatch, fault):
    slide, out = slides / "one/a.tif", tmp_path / "out"
    nl.predict([slide], out, drawn_model_file)
    before = contents(out / "a.tif")

    def full(*given):
        raise OSError(28, "No space left on device")

    if fault == "damaged slide":
        slide.write_bytes(b"nothing")
    else:
        monkeypatch.setattr("napari_lymphoma.formats.maps.write_class_map", full)
    (outcome,) = nl.predict([slide], out, drawn_model_file, mpp=0.52)
    assert outcome.status == "failed"
    assert contents(out / "a.tif") == before
    (row,) = rows_of(out)
    assert (row["status"], row["call"], row["error"]) == ("failed", "", outcome.error)


def test_two_runs_at_once_with_different_slides_of_one_name(slides, drawn_model_file, tmp_path):
    out, both_have_started = tmp_path / "out", threading.Barrier(2, timeout=60)

    def meet(step):
        if step.stage.endswith("opening"):
            both_have_started.wait()

    def run(patient):
        return nl.predict([slides / patient / "a.tif"], out, drawn_model_file, progress=meet)[0]

    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(run, ["one", "two"]))
    assert {outcome.job.folder.name for outcome in outcomes} == {"a.tif", "a.tif (2)"}
    for outcome, is_follicle in zip(outcomes, [True, False], strict=True):
        assert summary_in(outcome.job.folder)["slide_identity"] == outcome.summary["slide_identity"]
        with (outcome.job.folder / "tiles.csv").open(encoding="utf-8") as file:
            assert {float(tile["prob_Follicle"]) > 0.5 for tile in csv.DictReader(file)} == {is_follicle}
    (row,) = rows_of(out)
    assert row["message"] == summary_in(out / row["folder"])["message"]
    assert not list(out.rglob(".*"))


def test_a_second_run_of_one_slide_waits_so_that_the_table_stays_true(slides, drawn_model_file, tmp_path):
    slide, out, has_started = slides / "one/a.tif", tmp_path / "out", threading.Event()
    second, stages = [], []

    def note(step):
        stages.append(step.stage)
        has_started.set()

    with ThreadPoolExecutor(1) as pool:

        def start_second_run(outcome):
            second.append(pool.submit(nl.predict, [slide], out, drawn_model_file, mpp=0.52, progress=note))
            assert has_started.wait(60)
            if not stages[0].startswith("Waiting"):  # Then let it overtake the first run's table.
                second[0].result(60)

        nl.predict([slide], out, drawn_model_file, on_outcome=start_second_run)
        (outcome,) = second[0].result(60)
    assert (outcome.status, outcome.job.folder.name) == ("analysed", "a.tif")
    assert float(rows_of(out)[0]["mpp"]) == summary_in(out / "a.tif")["mpp"] == 0.52


def test_a_result_exported_during_a_run_is_not_overwritten(slides, drawn_model_file, tmp_path):
    (other,) = nl.predict([slides / "two/a.tif"], tmp_path / "elsewhere", drawn_model_file)

    def export(step):
        if step.stage.endswith("opening"):
            shutil.copytree(other.job.folder, tmp_path / "out/a.tif")

    (outcome,) = nl.predict([slides / "one/a.tif"], tmp_path / "out", drawn_model_file, progress=export)
    assert "holds another slide's result" in outcome.error
    assert contents(tmp_path / "out/a.tif") == contents(other.job.folder)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_the_next_run_cleans_up_after_one_killed_while_swapping(slides, drawn_model_file, tmp_path):
    one, two, out = slides / "one/a.tif", slides / "two/a.tif", tmp_path / "out"
    nl.predict([one], out, drawn_model_file)
    before = contents(out / "a.tif")
    code = """
import os, signal, sys, napari_lymphoma as nl
slide, out, model = sys.argv[1:]
def kill(event, given):
    if event == "os.rename" and str(given[1]) == os.path.join(out, "a.tif", "overview.png"):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill)
nl.predict([slide], out, model, mpp=0.52)
"""
    assert subprocess.call([sys.executable, "-c", code, one, out, drawn_model_file]) == -signal.SIGKILL
    assert not (out / "a.tif/summary.json").exists()
    outcomes = nl.predict([two, one], out, drawn_model_file)
    assert [(o.job.folder.name, o.status) for o in outcomes] == [
        ("a.tif (2)", "analysed"),
        ("a.tif", "skipped"),
    ]
    assert not list(out.rglob(".*"))
    assert contents(out / "a.tif") == before


def test_an_interrupted_slide_goes_on_where_it_stopped(drawn_model_file, tmp_path, monkeypatch):
    path, read, decoded = write_tiff(tmp_path / "a.tif", patchwork(*["P" * 8] * 4)), Preparation.read, []
    monkeypatch.setattr(Preparation, "read", lambda *given: decoded.append(len(given[2])) or read(*given))

    def stop(step):
        if "analysing" in step.stage:
            raise CancelledError

    with pytest.raises(CancelledError):
        nl.predict([path], tmp_path / "out", drawn_model_file, progress=stop)
    assert decoded
    assert not (tmp_path / "out/a.tif/summary.json").exists()
    assert nl.predict([path], tmp_path / "out", drawn_model_file)[0].status == "analysed"
    assert sum(decoded) == 32


@pytest.mark.slow
def test_a_process_for_each_device(slides, drawn_model_file, tmp_path, monkeypatch):
    nl.predict([slides], tmp_path / "single", drawn_model_file)
    monkeypatch.setattr(runners, "matching_devices", lambda name: ("cpu", "cpu"))
    nl.predict([slides], tmp_path / "several", drawn_model_file)
    assert tables(tmp_path / "several") == tables(tmp_path / "single")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_that_loses_a_worker(slides, drawn_model_file, tmp_path, monkeypatch):
    write_tiff(slides / "0 long.tif", patchwork(*["PF" * 4] * 6))
    with local_cluster(n_workers=0) as cluster, ThreadPoolExecutor(1) as pool:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1"]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen(command)]
        try:
            run = pool.submit(nl.predict, [slides], tmp_path / "cluster", drawn_model_file, scheduler=address)
            while not run.done() and not list(cache_folder().glob("features/*")):
                time.sleep(0.01)
            workers[0].kill()
            assert len(list((tmp_path / "cluster").glob("*/summary.json"))) < 4
            workers.append(subprocess.Popen(command))
            assert [outcome.error for outcome in run.result(200)] == [""] * 4
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    monkeypatch.setenv("NAPARI_LYMPHOMA_HOME", str(tmp_path / "no cache"))
    nl.predict([slides], tmp_path / "single", drawn_model_file)
    assert tables(tmp_path / "cluster") == tables(tmp_path / "single")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_losing_the_scheduler(slides, drawn_model_file, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        with local_cluster(n_workers=0) as cluster:
            address = cluster.scheduler_address
            run = pool.submit(nl.predict, [slides], tmp_path / "out", drawn_model_file, scheduler=address)
            while not run.done() and len(cluster.scheduler.tasks) < 3:
                time.sleep(0.01)
        with pytest.raises(nl.LymphomaError, match="scheduler at .* was lost after 0 of"):
            run.result(100)
