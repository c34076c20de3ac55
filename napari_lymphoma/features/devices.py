"""Which processors there are, and which of them work. torch is imported only where a GPU is likely."""

import ctypes.util
import logging
import platform
import shutil
import threading
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from napari_lymphoma.base.errors import DeviceError, LymphomaError
from napari_lymphoma.base.text import counted
from napari_lymphoma.base.threads import core_count

CPU_BUILD = (
    "The NVIDIA card cannot be used, since this PyTorch was built without CUDA; pytorch.org has one with it."
)
Result = TypeVar("Result")
log = logging.getLogger(__name__)
_TRYING = threading.RLock()
_faults: dict[str, str] = {}
"""Why each GPU that has been tried cannot run. Empty for one that can."""
_noted: set[str] = set()
_untold: list[str] = []


def gpu_is_likely() -> bool:
    apple = platform.system() == "Darwin" and platform.machine() == "arm64"
    return apple or bool(shutil.which("nvidia-smi") or ctypes.util.find_library("cuda"))


@cache
def gpus() -> tuple[str, ...]:
    """Those that torch lists, which includes cards and drivers that are too old for it."""
    if not gpu_is_likely():
        return ()
    import torch

    if shutil.which("nvidia-smi") and not torch.backends.cuda.is_built():
        _note(CPU_BUILD)
    cuda = tuple(f"cuda:{index}" for index in range(torch.cuda.device_count()))
    return cuda or (("mps",) if torch.backends.mps.is_available() else ())


def _trial(gpu: str) -> str:
    import torch

    from napari_lymphoma.features.placing import occupying

    try:
        with occupying(gpu):
            # One kernel from each of the libraries that a network needs.
            ones = torch.ones(2, 2, 4, 4, device=gpu)
            total = (torch.nn.functional.conv2d(ones, ones).flatten(1) @ ones[0, :, 0]).sum().item()
    except Exception as error:  # noqa: BLE001  torch raises several kinds when a driver does not start.
        return _first_sentence(error)
    return "" if total == 512 else "it got a simple sum wrong"


def _first_sentence(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__


def fault_of(device: str, again: bool = False) -> str:
    """Why a device cannot run, or nothing. It is tried once, and `again` after an error."""
    if device == "cpu":
        return ""
    with _TRYING:
        if device not in _faults or (again and not _faults[device]):
            _faults[device] = _trial(device)
        return _faults[device]


def device_name(device: str) -> str:
    if not device.startswith("cuda"):
        return "Apple GPU" if device == "mps" else counted(core_count(), "core")
    import torch

    return torch.cuda.get_device_name(device)


def cannot_run(gpu: str) -> str:
    return f"The graphics card {gpu} cannot run ({_faults[gpu]})."


def matching_devices(name: str = "auto") -> tuple[str, ...]:
    """Every device that `auto`, `cpu`, `cuda`, `cuda:1` or `mps` stands for here, untried."""
    if name == "cpu":
        return ("cpu",)
    if name == "auto":
        return gpus() or ("cpu",)
    if found := tuple(gpu for gpu in gpus() if name in (gpu, gpu.split(":")[0])):
        return found
    raise LymphomaError(f"There is no device '{name}' here; choose from {', '.join(('cpu', *gpus()))}.")


def choose_device(name: str = "auto") -> str:
    """The first of them that works. Only `auto` falls back to the CPU."""
    passed_over: list[str] = []
    for device in (*matching_devices(name), *["cpu"] * (name == "auto")):
        if not fault_of(device):
            if passed_over:
                instead = "The processor" if device == "cpu" else f"The card {device}"
                _note(f"{' '.join(passed_over)} {instead} is used instead.")
            return device
        passed_over.append(cannot_run(device))
    raise DeviceError(f"{' '.join(passed_over)} Choose the processor (--device cpu).")


def falling_back(work: Callable[[str], Result], name: str) -> Result:
    """Do some work on the named device; under `auto`, again on the CPU if the GPU gives out meanwhile."""
    try:
        return work(name)
    except DeviceError as error:
        if name != "auto":
            raise
        _note(f"{error} The processor is used instead.")
    return work("cpu")


def _note(sentence: str) -> None:
    """Once in a process, and not for each of five hundred slides."""
    if sentence not in _noted:
        _noted.add(sentence)
        _untold.append(sentence)
        log.warning("%s", sentence)


def take_notes() -> str:
    """For a window, whose user sees no log: what has been said of the devices since the last call."""
    return " ".join(_untold.pop(0) for _ in range(len(_untold)))
