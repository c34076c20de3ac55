"""Inside someone else's napari or notebook, a job leaves the settings of the process as they were."""

import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

from napari_lymphoma.base.errors import CancelledError
from napari_lymphoma.base.progress import silent
from napari_lymphoma.features.seeding import restoring_torch_random, seeded_torch
from napari_lymphoma.models.mlp import Mlp, MlpSettings

HOST = """
import json, logging, os, random, sys, warnings
from dataclasses import replace

# The one variable that the package sets; see tests/test_privacy.py.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# What a library does when it is first imported is not ours to prevent.
import cv2, matplotlib, numpy, onnxmltools, onnxruntime, openTSNE, PIL.Image, pytorch_grad_cam
import scipy.stats, skimage.feature, skl2onnx, sklearn, threadpoolctl, timm, torch, torch._dynamo, xgboost

def settings():
    return {
        "environment": dict(os.environ),
        "Python's random numbers": random.getstate(),
        "numpy's random numbers": str(numpy.random.get_state()[2:]) + str(numpy.random.get_state()[1]),
        "torch's random numbers": torch.get_rng_state().tolist(),
        "torch": (torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()),
        "OpenCV's threads": cv2.getNumThreads(),
        "BLAS threads": {pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "numpy's errors": numpy.geterr(),
        "scikit-learn": sklearn.get_config(),
        "matplotlib": str(dict.items(matplotlib.rcParams)),
        "Pillow's limit": PIL.Image.MAX_IMAGE_PIXELS,
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers), logging.getLogger("tifffile").level),
        "blocked imports": {name for name, module in sys.modules.items() if module is None},
        "working folder": os.getcwd(),
    }

torch.manual_seed(123)
before = settings()

import napari_lymphoma as nl

samples = [replace(sample, mpp=0.5) for sample in nl.read_data(sys.argv[1])[3:9]]
recipe = nl.make_recipe(
    "small",
    tiling={"size": 32, "mpp": 3.5},
    encoders=[
        {"kind": "autoencoder", "components": 4, "schedule": {"epochs": 1, "max_steps": 2}},
        {"kind": "handcrafted"},
    ],
    classifiers=[
        {"kind": "svm"},
        {"kind": "mlp", "params": {"epochs": 1}},
        {"kind": "xgboost", "params": {"n_estimators": 2}},
    ],
    folds=2,
)
nl.save_model(nl.train(samples, recipe), "small.lymphoma")
for model in (nl.load_model("small.lymphoma"), nl.load_model()):
    with nl.open_slide(samples[0].source, mpp=0.5) as slide:
        result = nl.analyse(slide, model)
        nl.tile_heatmaps(slide, model, result.boxes[:1])
nl.write_evaluation(nl.evaluate_model(samples, model), "report")

print(json.dumps([name for name, value in settings().items() if value != before[name]]))
"""


@pytest.mark.slow
def test_training_analysing_and_reporting_change_no_setting(cases, tmp_path):
    done = subprocess.run([sys.executable, "-c", HOST, cases], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == []


def test_seeded_work_repeats_and_restores_the_state_though_it_is_cancelled():
    before, drawn = torch.get_rng_state(), []
    for _ in range(2):
        with pytest.raises(CancelledError), seeded_torch():
            drawn.append(torch.rand(3).tolist())
            raise CancelledError
        assert torch.equal(torch.get_rng_state(), before)
        torch.rand(1)
        before = torch.get_rng_state()
    assert drawn[0] == drawn[1]


def test_building_a_network_does_not_wait_for_an_encoder_that_is_being_trained():
    def build():
        with restoring_torch_random():
            torch.rand(1)

    before, builder = torch.get_rng_state(), threading.Thread(target=build)
    with seeded_torch():
        builder.start()
        builder.join(timeout=30)
        assert not builder.is_alive()
    assert torch.equal(torch.get_rng_state(), before)


def test_an_mlp_is_the_same_though_the_host_draws_random_numbers_meanwhile():
    inputs = np.random.default_rng(0).normal(size=(20, 3))
    rows = np.arange(20)

    def fitted(progress):
        settings = MlpSettings(hidden=(8,), epochs=2)
        return Mlp.fit(inputs, np.eye(2)[rows % 2], np.ones(20), (rows, rows), settings, progress).layers

    for alone, disturbed in zip(fitted(silent), fitted(lambda step: torch.rand(1)), strict=True):
        assert np.array_equal(alone, disturbed)


def test_blas_is_limited_whichever_thread_had_the_last_job():
    code = """
import numpy, threadpoolctl
from concurrent.futures import ThreadPoolExecutor
from napari_lymphoma.base.threads import one_blas_thread
threads = lambda: threadpoolctl.threadpool_info()[0]["num_threads"]
before, pools = threads(), [ThreadPoolExecutor(1) for _ in range(2)]
print([pool.submit(one_blas_thread()(threads)).result() for pool in pools], threads() == before)
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "[1, 1] True\n"
    )
