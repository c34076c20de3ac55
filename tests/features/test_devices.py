"""Devices that are missing, broken, full, or only pretended."""

import threading
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import patchwork, write_tiff
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import napari_lymphoma as nl
from napari_lymphoma.base.errors import DeviceError
from napari_lymphoma.base.progress import silent
from napari_lymphoma.batch import jobs, runners
from napari_lymphoma.features import devices, placing, workers
from napari_lymphoma.features.cache import FeatureCache
from napari_lymphoma.features.dense.network import DenseNetwork
from napari_lymphoma.features.device_errors import running_on
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.learning import run_epochs, train_network
from napari_lymphoma.features.networks import ConvolutionalEncoder
from napari_lymphoma.features.runner import Runner
from napari_lymphoma.features.specs import Schedule
from napari_lymphoma.models.gradcam import GradCam

TILES = np.random.default_rng(0).integers(0, 256, (4, 224, 224, 3), np.uint8)
OLD_DRIVER = "The NVIDIA driver on your system is too old"


@pytest.fixture
def cards(monkeypatch):
    """Fill it with each pretended card's fault."""
    faults = {}
    for name, fresh in {"_faults": {}, "_noted": set(), "_untold": []}.items():
        monkeypatch.setattr(devices, name, fresh)
    monkeypatch.setattr(devices, "gpus", lambda: tuple(faults))
    monkeypatch.setattr(devices, "_trial", faults.get)
    return faults


def test_auto_passes_over_a_card_that_cannot_run_and_says_so_once(cards, drawn_model, caplog):
    cards["cuda:0"] = OLD_DRIVER
    for _ in range(2):
        assert nl.analyse(nl.Slide.from_array(patchwork("FP")), drawn_model).leading.tolist() == [0, 1]
    said = f"The graphics card cuda:0 cannot run ({OLD_DRIVER}). The processor is used instead."
    assert (caplog.messages, devices.take_notes(), devices.take_notes()) == ([said], said, "")
    with pytest.raises(nl.LymphomaError, match="too old.*--device cpu"):
        devices.choose_device("cuda")
    cards["cuda:1"] = ""
    assert devices.choose_device("auto") == devices.choose_device("cuda") == "cuda:1"


def test_an_analysis_moves_to_the_cpu_if_its_card_gives_out(cards, drawn_model, monkeypatch):
    def runner(encoder, device, tiles):
        if device != "cpu":
            raise DeviceError("It is full.")
        return on_cpu(encoder, device)

    cards["cuda:0"], on_cpu, slide = "", Encoder.runner, nl.Slide.from_array(patchwork("FP"))
    monkeypatch.setattr(Encoder, "runner", runner)
    with pytest.raises(DeviceError):
        nl.analyse(slide, drawn_model, device="cuda")
    assert nl.analyse(slide, drawn_model).leading.tolist() == [0, 1]
    assert devices.take_notes() == "It is full. The processor is used instead."


def test_a_torch_without_cuda_beside_an_nvidia_driver_is_mentioned(monkeypatch, caplog):
    monkeypatch.setattr(devices, "_noted", set())
    monkeypatch.setattr(devices, "_untold", [])
    monkeypatch.setattr(devices.shutil, "which", str)
    monkeypatch.setattr(torch.backends.cuda, "is_built", bool)
    devices.gpus.__wrapped__()
    assert caplog.messages == [devices.CPU_BUILD]


def test_the_trial_of_a_real_device():
    assert devices._trial("cpu") == ""
    assert devices._trial("cuda:99")


def test_a_card_that_breaks_is_told_from_a_bug(cards):
    cards["meta"] = ""
    with pytest.raises(RuntimeError, match="a bug"), running_on("meta"):
        raise RuntimeError("a bug")
    cards["meta"] = "uncorrectable ECC error"
    with pytest.raises(DeviceError, match="ECC"), running_on("meta"):
        raise RuntimeError("CUDA error")
    assert devices.choose_device("auto") == "cpu"


def test_a_slide_whose_card_fails_is_done_on_the_cpu(cards, drawn_model_file, tmp_path, monkeypatch):
    def analyse(*given, device, **options):
        if device != "cpu":
            raise DeviceError("It has too little free memory.")
        return nl.analyse(*given, device=device, **options)

    monkeypatch.setattr(jobs, "analyse", analyse)
    monkeypatch.setattr(runners, "matching_devices", lambda name: ("cuda:0", "cuda:1"))
    monkeypatch.setattr(runners, "choose_device", str)
    slides = [write_tiff(tmp_path / f"{kind}.tif", patchwork(kind)) for kind in "FP"]
    assert [each.status for each in nl.predict(slides[:1], tmp_path / "one", drawn_model_file)] == [
        "analysed"
    ]
    monkeypatch.setattr(
        runners, "on_devices", lambda _, tasks, *rest: [(t, DeviceError("No.")) for t in tasks]
    )
    assert [each.error for each in nl.predict(slides, tmp_path / "two", drawn_model_file)] == ["", ""]
    asked_for = nl.predict(slides, tmp_path / "three", drawn_model_file, device="cuda")
    assert [each.error for each in asked_for] == ["No.", "No."]


def shared_out(monkeypatch, tasks, names):
    """With threads, which start at once, in place of processes."""

    def work(task, device):
        if device == "faulty":
            raise DeviceError("It cannot run.")
        if device == "crashing" or task == "poison":
            raise BrokenExecutor
        return device

    monkeypatch.setattr(workers, "ProcessPoolExecutor", lambda *settings: ThreadPoolExecutor(1))
    found = list(workers.on_devices(work, tasks, names, "", silent))
    assert sorted(task for task, _ in found) == sorted(tasks)
    return {task: result if isinstance(result, str) else type(result) for task, result in found}


@pytest.mark.parametrize("bad", ["faulty", "crashing"])
def test_one_bad_card_fails_no_slide(monkeypatch, bad):
    for tasks in ("abcdefgh", "ab", "a"):
        assert set(shared_out(monkeypatch, list(tasks), [bad, "good"]).values()) == {"good"}


def test_a_slide_that_kills_its_process_fails_alone(monkeypatch):
    found = shared_out(monkeypatch, ["poison", *"abcd"], ["one", "two", "three"])
    assert found.pop("poison") is BrokenExecutor
    assert set(found.values()) <= {"one", "two", "three"}
    assert set(shared_out(monkeypatch, list("abc"), ["faulty"] * 2).values()) == {DeviceError}


def test_half_precision_overflows_in_two_threads_at_once():
    both_are_in_half = threading.Barrier(2, timeout=20)
    runner = Runner(torch.nn.Identity(), "cpu", half=True)

    def run(tiles, half):
        if half:
            is_first = both_are_in_half.wait() == 0
            while not is_first and runner._half:  # The other thread gives up half precision meanwhile.
                time.sleep(0.001)
        return np.full((len(tiles), 1), np.inf if half else 1)

    runner._run, found = run, []
    threads = [threading.Thread(target=lambda: found.append(runner(TILES[:1]).item())) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert found == [1, 1]


def test_features_that_are_not_numbers_are_neither_kept_nor_trusted(drawn_model, monkeypatch):
    slide = nl.Slide.from_array(patchwork("F"))
    with monkeypatch.context() as patch, pytest.raises(nl.LymphomaError, match="not numbers"):
        patch.setattr(Encoder, "runner", lambda *given: lambda tiles: np.full((len(tiles), 128), np.nan))
        nl.analyse(slide, drawn_model)
    with drawn_model.extractor.cache(slide.revision, 224, 224) as cache:
        assert cache.count() == 0
        cache.put([(0, 0, 0)], np.full((1, 143), np.nan))
    assert np.isfinite(nl.analyse(slide, drawn_model).probabilities).all()
    with FeatureCache("nothing") as empty:
        assert empty.get_table([(0, 0, 0)])[1].tolist() == [False]


def fitting(most):
    def hook(module, inputs):
        if len(inputs[0]) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")

    return hook


def test_gradcam_in_little_memory(bundled):
    def heat(most):
        cam = GradCam(bundled.extractor.encoders, bundled.head.ensemble.projection, bundled.explainer, "cpu")
        cam._cam.model.visible[0].register_forward_pre_hook(fitting(most))
        return cam(TILES)

    assert heat(1) == pytest.approx(heat(8), abs=1e-3)
    with pytest.raises(nl.LymphomaError, match="too little memory"):
        heat(0)


def test_training_in_little_memory_takes_the_same_steps():
    inputs, rows = torch.linspace(-1, 1, 60).view(20, 3), np.arange(20)

    def losses(most):
        layer = torch.nn.Linear(3, 1)
        for parameter in layer.parameters():
            torch.nn.init.ones_(parameter)
        layer.register_forward_pre_hook(fitting(most))
        schedule = Schedule(epochs=3, batch_size=10, learning_rate=0.1)
        return run_epochs(
            layer, lambda some: layer(inputs[some]).square().mean(), rows, rows, schedule, silent, ""
        )

    assert np.array(losses(3)) == pytest.approx(np.array(losses(100)), rel=1e-4)


def test_threads_take_turns_on_mps():
    def is_free():
        if is_taken := placing._METAL.acquire(blocking=False):
            placing._METAL.release()
        seen.append(is_taken)

    seen = []
    for device in ("mps", "cpu"):
        with running_on(device):
            (other := threading.Thread(target=is_free)).start()
            other.join()
    assert seen == [False, True]


class OnOneDevice(TorchDispatchMode):
    """Lets `meta` stand in for a GPU: it refuses to mix devices, and makes up the values that are read."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options, aten = options or {}, torch.ops.aten
        tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        is_read = tensors and tensors[0].is_meta
        if is_read and operation is aten._local_scalar_dense.default:
            return 1.0
        is_copy = operation in (aten._to_copy.default, aten.to.dtype_layout)
        if is_read and is_copy and str(options.get("device")) == "cpu":
            return torch.rand(tensors[0].shape).to(options.get("dtype") or tensors[0].dtype)
        if operation is not aten.copy_.default:
            assert len({each.device for each in tensors if each.ndim}) < 2, f"{operation} mixes devices"
        return operation(*arguments, **options)


@pytest.fixture
def pretended_gpu(monkeypatch):
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda kind, *rest, **options: autocast("cpu", *rest, **options))
    with OnOneDevice():
        yield "meta"


def test_no_tensor_is_left_on_the_wrong_device(bundled, pretended_gpu):
    (encoder,) = encoders = bundled.extractor.encoders
    assert Runner(encoder.network(), pretended_gpu)(TILES).shape == (4, 128)
    assert Runner(DenseNetwork(encoder.network(), 7, 16), pretended_gpu)(TILES).shape == (4, 7, 7, 16)
    cam = GradCam(encoders, bundled.head.ensemble.projection, bundled.explainer, pretended_gpu)
    assert cam(TILES).shape == (4, 3, 20, 20)
    rows, labels = np.arange(4), np.array([0, 0, 1, 1])
    for network in (encoder.network(), ConvolutionalEncoder(32, 2)):
        losses = train_network(network, TILES, rows, labels, rows, Schedule(epochs=1), pretended_gpu, silent)
        assert len(losses) == 1


def test_the_pretended_gpu_does_catch_one(pretended_gpu):
    class Careless(torch.nn.Module):
        def forward(self, tiles):
            return tiles.float() @ torch.ones(3)

    with pytest.raises(AssertionError, match="mixes devices"):
        Runner(Careless(), pretended_gpu)(TILES)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a cuda device")
def test_a_real_card_with_little_memory(bundled):
    (encoder,), many = bundled.extractor.encoders, TILES.repeat(64, 0)
    runner = Runner(encoder.network(), "cuda:0")
    whole = runner(many)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((200 << 20) / torch.cuda.mem_get_info()[1])
    try:
        assert np.linalg.norm(runner(many) - whole) < 0.01 * np.linalg.norm(whole)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert runner.batching.size < len(many)
