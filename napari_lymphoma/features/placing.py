"""What every use of a device needs: taking turns on it, sending it data, and running out of memory."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np
import torch

Result = TypeVar("Result")
# torch shares one command queue among all threads, and Metal aborts the process if two use it at once.
_METAL = threading.RLock()
OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED", "can't allocate memory", "not enough memory")


def occupying(device: str) -> AbstractContextManager[Any]:
    """For the calling thread. Without it, pinning memory would start up the first card, whichever is used."""
    kind = torch.device(device).type
    return torch.cuda.device(device) if kind == "cuda" else _METAL if kind == "mps" else nullcontext()


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or any(text in str(error) for text in OUT_OF_MEMORY)


def sent(array: np.ndarray, device: str) -> torch.Tensor:
    """The array on the device. From pinned memory the copy does not wait for what the card is doing."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class Batching:
    """Batches that are halved, for good, each time that one does not fit in memory."""

    def __init__(self, size: int) -> None:
        self.size = size

    def shrink(self, error: RuntimeError, failed: int) -> None:
        """After a batch of `failed` rows raised `error`, which is raised again if fewer would not help."""
        if not is_out_of_memory(error) or failed == 1:
            raise error
        self.size = min(self.size, failed // 2)

    def map(self, run: Callable[[np.ndarray], Result], rows: np.ndarray) -> list[Result]:
        results, done = [], 0
        while done < len(rows):
            batch = rows[done : done + self.size]
            try:
                results.append(run(batch))
                done += len(batch)
            except RuntimeError as error:
                self.shrink(error, len(batch))
        return results
