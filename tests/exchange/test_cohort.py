import csv
import json
import os
import subprocess
import sys
import time

import pytest
from helpers import patchwork, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.base.errors import CancelledError
from napari_lymphoma.base.files import cache_folder
from napari_lymphoma.batch import cohort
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


def test_a_cohort_with_a_bad_slide_and_a_repeated_name(slides, drawn_model_file, bundled, tmp_path):
    (slides / "broken.svs").write_bytes(b"nothing")

    def statuses(model=drawn_model_file, **options):
        return [outcome.status for outcome in nl.predict([slides], tmp_path / "out", model, **options)]

    assert statuses() == ["analysed", "failed", "analysed", "analysed"]
    with (tmp_path / "out/cohort.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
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


def test_a_process_for_each_device(slides, drawn_model_file, tmp_path, monkeypatch):
    nl.predict([slides], tmp_path / "single", drawn_model_file)
    monkeypatch.setattr(cohort, "matching_devices", lambda name: ("cpu", "cpu"))
    nl.predict([slides], tmp_path / "several", drawn_model_file)
    assert tables(tmp_path / "several") == tables(tmp_path / "single")


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_that_loses_a_worker(slides, drawn_model_file, tmp_path, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    import distributed

    write_tiff(slides / "0 long.tif", patchwork(*["PF" * 4] * 6))
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=0, **local) as cluster, ThreadPoolExecutor(1) as pool:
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
