"""Run a network on a device, for several reader threads at once."""

import threading

import numpy as np
import torch

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.features.device_errors import running_on
from napari_lymphoma.features.placing import Batching, sent
from napari_lymphoma.features.specs import NOT_NUMBERS

GPU_BATCH = 256
CPU_BATCH = 16


class Runner:
    def __init__(self, network: torch.nn.Module, device: str, half: bool | None = None) -> None:
        self._device, self._kind = device, torch.device(device).type
        self._half = self._kind in ("cuda", "mps") if half is None else half
        self._lock = threading.Lock()
        self.batching = Batching(CPU_BATCH if device == "cpu" else GPU_BATCH)
        with running_on(device):
            self._network = network.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            # On a stream of its own, a copy overlaps the batch that another thread is running.
            self._copying = torch.cuda.Stream(device) if self._kind == "cuda" else None

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        with running_on(self._device):
            return np.concatenate(self.batching.map(self._in_range, tiles))

    def _in_range(self, tiles: np.ndarray) -> np.ndarray:
        half = self._half  # Read once, since another thread may change it meanwhile.
        vectors = self._run(tiles, half)
        if np.isfinite(vectors).all():
            return vectors
        if not half:
            raise LymphomaError(NOT_NUMBERS)
        self._half = False  # This network overflows in half precision.
        return self._in_range(tiles)

    def _sent(self, tiles: np.ndarray) -> torch.Tensor:
        if self._copying is None:
            return sent(tiles, self._device)
        with torch.cuda.stream(self._copying):
            batch = sent(tiles, self._device)
        self._copying.synchronize()
        return batch

    @torch.inference_mode()
    def _run(self, tiles: np.ndarray, half: bool) -> np.ndarray:
        batch = self._sent(tiles)
        with self._lock, torch.autocast(self._kind, torch.float16, enabled=half):
            return np.asarray(self._network(batch).float().cpu().numpy())
