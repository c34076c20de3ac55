"""`info --check`, and what is said when an extra is missing."""

import sys

import numpy as np
import pytest

import napari_lymphoma as nl
from napari_lymphoma.batch import device_check
from napari_lymphoma.batch.device_check import Check, Outcome
from napari_lymphoma.cli import checking
from napari_lymphoma.cli.main import main
from napari_lymphoma.features.handcrafted import handcrafted
from napari_lymphoma.training.recipes import check_classifiers


@pytest.mark.slow
def test_the_real_checks(capsys, monkeypatch):
    monkeypatch.setitem(device_check.REPEATS_FOR_SPEED, "cpu", 1)
    assert main(["info", "--check"]) == 0
    printed = capsys.readouterr().out
    assert all(f"  {name}: " in printed for name in ("Analysis", "Grad-CAM", "Training"))


@pytest.mark.parametrize(
    ("of_gpu", "said"),
    [
        (0.501, "agrees with the CPU"),
        (0.6, "MISMATCH"),
        (np.nan, "MISMATCH"),
        (None, "FAILED. Unexpected TypeError"),
    ],
)
def test_a_gpu_is_held_to_the_cpu(of_gpu, said, capsys, monkeypatch):
    check = Check(
        "Sum", lambda pixels, device: Outcome(np.ones(2) * (0.5 if device == "cpu" else of_gpu), 9), "x", 0.02
    )
    for name, value in {
        "CHECKS": [check],
        "matching_devices": lambda name: ["mps"],
        "fault_of": lambda device: "",
    }.items():
        monkeypatch.setattr(checking, name, value)
    assert main(["info", "--check"]) == (of_gpu != 0.501)
    assert said in capsys.readouterr().out


def test_a_missing_extra_is_named(monkeypatch, field):
    for module in ("xgboost", "pywt"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(nl.LymphomaError, match=r'pip install "\.\[xgboost\]"'):
        check_classifiers(nl.load_recipe("blood-cells"))
    with pytest.raises(nl.LymphomaError, match="needs the `fusion` extra"):
        handcrafted(field)
