"""Which processors there are. torch is imported only where a GPU is likely."""

import ctypes.util
import platform
import shutil
from functools import cache

from napari_lymphoma.base.errors import LymphomaError


def gpu_is_likely() -> bool:
    apple = platform.system() == "Darwin" and platform.machine() == "arm64"
    return apple or bool(shutil.which("nvidia-smi") or ctypes.util.find_library("cuda"))


@cache
def gpus() -> tuple[str, ...]:
    if not gpu_is_likely():
        return ()
    import torch

    cuda = tuple(f"cuda:{index}" for index in range(torch.cuda.device_count()))
    return cuda or (("mps",) if torch.backends.mps.is_available() else ())


def matching_devices(name: str = "auto") -> tuple[str, ...]:
    """Every device that `auto`, `cpu`, `cuda`, `cuda:1` or `mps` stands for here."""
    if name == "cpu":
        return ("cpu",)
    if name == "auto":
        return gpus() or ("cpu",)
    if found := tuple(gpu for gpu in gpus() if name in (gpu, gpu.split(":")[0])):
        return found
    raise LymphomaError(f"There is no device '{name}' here; choose from {', '.join(('cpu', *gpus()))}.")


def choose_device(name: str = "auto") -> str:
    return matching_devices(name)[0]
