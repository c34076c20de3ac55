"""Nothing reaches the network unasked. strace watches, since Python cannot see native code.

Each program starts without the variable that stops telemetry, so it runs in a network namespace
of its own, from which nothing can leave even if a test fails.
"""

import os
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from helpers import patchwork, write_cases, write_tiff

from napari_lymphoma.base.progress import silent
from napari_lymphoma.batch.jobs import Job, run_job
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.specs import TimmSpec

# Only these, because libraries also keep quiet when they see that they are under test or in CI.
INHERITED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LANG", "DISPLAY")
STRACE = ("strace", "--follow-forks", "--seccomp-bpf", "--trace=socket,connect,bind,sendto,sendmsg")

TRAIN_QUICK_CLASSIFIERS = """
import sys
from dataclasses import replace

import napari_lymphoma as nl
from napari_lymphoma.models.recipe import ClassifierSpec

# Each is exported to ONNX by a different library.
classifiers = ClassifierSpec(kind="svm"), ClassifierSpec(kind="xgboost", params={"n_estimators": 2})
bundled = nl.load_model()
start = replace(bundled, recipe=bundled.recipe.model_copy(update={"classifiers": classifiers, "folds": 2}))
nl.save_model(nl.train(nl.read_data(sys.argv[1]), start, keep_old_data=False), "a.lymphoma")
"""

VIEW_AND_ANALYSE = """
import sys
from pathlib import Path

import napari
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication, QPushButton

from napari_lymphoma.cli.main import main

def wait_until(condition):
    while not condition():
        pause = QEventLoop()
        QTimer.singleShot(50, pause.quit)
        pause.exec()

def analyse_button():
    buttons = [each for each in QApplication.allWidgets() if isinstance(each, QPushButton)]
    return next((each for each in buttons if each.text() == "Analyse" and each.isEnabled()), None)

def act_as_the_user():
    wait_until(analyse_button)
    analyse_button().click()
    wait_until(lambda: any(Path.home().rglob("*.tilemap")))
    napari.current_viewer().close()

napari.run = act_as_the_user
sys.exit(main(["view", sys.argv[1]]))
"""


@dataclass
class Watched:
    output: str
    network_calls: list[str]
    device_ids: list[Path]

    @property
    def traces(self):
        return [*self.network_calls, *self.device_ids]


@pytest.fixture(scope="module")
def sealed():
    """The start of a command line that is traced, and has no network."""
    if not (shutil.which("unshare") and shutil.which("strace")):
        pytest.skip("needs unshare and strace, on Linux")
    for unshare in (("unshare", "-n"), ("unshare", "-n", "--map-root-user")):
        if subprocess.run([*unshare, *STRACE, "true"], capture_output=True).returncode == 0:
            return (*unshare, *STRACE)
    pytest.skip("needs permission for `unshare -n` and strace")


@pytest.fixture
def watch(sealed, tmp_path):
    def run(*arguments, **variables):
        home, log = tmp_path / "user", tmp_path / "strace.log"
        home.mkdir()
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        environment["XAUTHORITY"] = os.environ.get("XAUTHORITY", str(Path.home() / ".Xauthority"))
        environment["OMP_NUM_THREADS"] = "1"  # torch's threads spin on a machine that is busy.
        done = subprocess.run(
            [*sealed, "--output", log, sys.executable, *arguments],
            env=environment | {"HOME": str(home)} | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        calls = [line for line in log.read_text().splitlines() if "AF_INET" in line]
        ids = [path for path in home.rglob("*") if re.search("microsoft|device.?id", path.name, re.I)]
        return Watched(done.stdout + done.stderr, calls, ids)

    return run


@pytest.fixture
def slide(tmp_path):
    return write_tiff(tmp_path / "slide.tif", patchwork("FP.", "FP."))


def test_the_watch_sees_native_code_in_a_thread(watch):
    program = (
        "import ctypes, socket, threading\n"
        "native = ctypes.CDLL(None).socket\n"
        "threading.Thread(target=native, args=(socket.AF_INET, socket.SOCK_DGRAM, 0)).start()"
    )
    assert len(watch("-c", program).network_calls) == 1


@pytest.mark.slow
def test_analysis_with_gradcam(watch, slide, tmp_path):
    assert watch("-m", "napari_lymphoma", "predict", slide, "--out", "out", "--gradcam").traces == []
    assert any(tmp_path.glob("out/*/gradcam.ome.tif"))


@pytest.mark.slow
def test_counting_nuclei(watch, slide, tmp_path):
    assert watch("-m", "napari_lymphoma", "nuclei", slide, "--out", "out", "--outlines").traces == []
    assert any(tmp_path.glob("out/*/nuclei.geojson"))


@pytest.mark.slow
def test_training_from_the_bundled_model(watch, tmp_path):
    data = write_cases(tmp_path / "cases", count=2, size=224)
    assert watch("-c", TRAIN_QUICK_CLASSIFIERS, data).traces == []
    assert (tmp_path / "a.lymphoma").exists()


@pytest.mark.skipif(not os.environ.get("DISPLAY"), reason="needs a display: install Xvfb")
@pytest.mark.slow
def test_the_viewer(watch, slide, tmp_path):
    assert watch("-c", VIEW_AND_ANALYSE, slide).traces == []
    assert any(tmp_path.rglob("*.tilemap"))


def test_a_worker_that_is_only_sent_a_job(watch, slide, bundled, tmp_path):
    """As Dask's workers are: they inherit nothing from the program that uses them."""
    job = Job(slide, tmp_path / "out", "default", bundled.card.identity, None, False, "cpu", False, False)
    (tmp_path / "job").write_bytes(pickle.dumps((run_job, job)))
    assert watch("-c", "import pickle; run, job = pickle.load(open('job', 'rb')); run(job)").traces == []
    assert (tmp_path / "out/summary.json").exists()


def test_a_host_that_imported_onnx_runtime_first_is_told(watch):
    assert "set ORT_DISABLE_TELEMETRY=1" in watch("-c", "import onnxruntime, napari_lymphoma").output


def test_a_host_that_had_turned_telemetry_off_is_not(watch):
    watched = watch("-c", "import onnxruntime, napari_lymphoma", ORT_DISABLE_TELEMETRY="1")
    assert (watched.output, watched.traces) == ("", [])


@pytest.mark.download
def test_downloaded_weights_load_without_asking_the_hub(monkeypatch):
    import timm
    import torch

    from_hub = timm.create_model("resnet18.a1_in1k", pretrained=True)
    monkeypatch.setattr("timm.models._hub.hf_hub_download", lambda *_, **__: pytest.fail("it asked the hub"))
    network = Encoder.pretrained(TimmSpec(name="resnet18.a1_in1k"), 224, silent).network()
    assert torch.equal(network.backbone.conv1.weight, from_hub.conv1.weight)


def test_a_download_sends_no_telemetry_and_leaves_the_hosts_setting(monkeypatch, tmp_path):
    import huggingface_hub
    from huggingface_hub.utils import build_hf_headers

    from napari_lymphoma.features.foundation import fetch

    def download(name, **options):
        sent.append(build_hf_headers(token=False)["user-agent"])
        for file_name in ("config.json", "model.safetensors"):
            (tmp_path / file_name).touch()
        return tmp_path

    sent = []
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    fetch("facebook/dinov2-small")
    assert ["torch" in agent for agent in sent] == [False]
    assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY is False
