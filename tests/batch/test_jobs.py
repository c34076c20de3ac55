import json
import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers import patchwork, write_tiff

from napari_lymphoma.base.files import cache_folder
from napari_lymphoma.batch.jobs import Job, run_job
from napari_lymphoma.batch.runners import run_jobs
from napari_lymphoma.slides.tissue import Tissue


@pytest.fixture
def job(drawn_model, drawn_model_file, tmp_path):
    slide = write_tiff(tmp_path / "a.tif", patchwork("PPP"))
    return Job(slide, tmp_path / "out", str(drawn_model_file), drawn_model.card.identity, device="cpu")


def mask_of(*tiles):
    return partial(Tissue, np.array([tiles], np.uint8), 224)


def test_each_job_has_its_own_pixel_size_mask_and_feature_folder(job, tmp_path):
    jobs = [
        replace(job, folder=tmp_path / "scaled", mpp=0.52, feature_folder=tmp_path / "one"),
        replace(job, load_tissue=mask_of(1, 0, 0), feature_folder=tmp_path / "two"),
    ]
    scaled, masked = (outcome.summary for outcome in run_jobs(pickle.loads(pickle.dumps(jobs))))
    assert (scaled["mpp"], masked["mpp"]) == (0.52, 0.5)
    assert sum(masked["tiles"].values()) == 1
    assert sorted(path.parent.name for path in tmp_path.glob("*/*.sqlite")) == ["one", "two"]
    assert not list(cache_folder().glob("features/*"))


def test_a_slide_is_analysed_again_when_its_mask_changes(job):
    masks = [mask_of(1, 0, 0), mask_of(1, 0, 0), mask_of(1, 1, 0), None]
    statuses = [run_job(replace(job, load_tissue=mask)).status for mask in masks]
    assert statuses == ["analysed", "skipped", "analysed", "analysed"]


def test_a_result_that_0_1_0_finished_is_skipped(job):
    summary = run_job(job).summary
    del summary["files"], summary["job"]["tissue"]
    (job.folder / "summary.json").write_text(json.dumps(summary))
    assert run_job(job).status == "skipped"
