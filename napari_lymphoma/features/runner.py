"""Run a network on a device, for several reader threads at once."""

import threading

import numpy as np
import torch

GPU_BATCH = 256
CPU_BATCH = 16


def _out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


class Runner:
    def __init__(self, network: torch.nn.Module, device: str, half: bool | None = None) -> None:
        self._device = torch.device(device)
        self._cuda = self._device.type == "cuda"
        self._half = device != "cpu" if half is None else half
        self._network = network.eval().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._lock = threading.Lock()
        self.batch_size = CPU_BATCH if device == "cpu" else GPU_BATCH

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        parts: list[np.ndarray] = []
        done = 0
        while done < len(tiles):
            batch = tiles[done : done + self.batch_size]
            try:
                vectors = self._run(batch, self._half)
                if self._half and not np.isfinite(vectors).all():
                    self._half = False  # This network overflows in half precision.
                    continue
            except RuntimeError as error:
                if not _out_of_memory(error) or len(batch) == 1:
                    raise
                self.batch_size = len(batch) // 2
                torch.cuda.empty_cache()
                continue
            parts.append(vectors)
            done += len(batch)
        return np.concatenate(parts)

    @torch.inference_mode()
    def _run(self, tiles: np.ndarray, half: bool) -> np.ndarray:
        batch = torch.from_numpy(np.ascontiguousarray(tiles))
        if self._cuda:
            # On a stream of its own, this copy overlaps the batch that another thread is running.
            stream = torch.cuda.Stream(self._device)
            with torch.cuda.stream(stream):
                batch = batch.pin_memory().to(self._device, non_blocking=True)
            stream.synchronize()
        with self._lock, torch.autocast(self._device.type, torch.float16, enabled=half):
            return np.asarray(self._network(batch.to(self._device)).float().cpu().numpy())
