"""Repeatable training that leaves the host program's random numbers as they were."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Two jobs that overlapped would each put back the other's seeded state.
_SEEDED = threading.RLock()


@contextmanager
def seeded_torch(device: str = "cpu") -> Iterator[None]:
    """Seed torch's generators for the CPU and `device`, and restore them afterwards.

    For layers and backbones that cannot be given a generator of their own.
    """
    place = torch.device(device)
    gpus = [place.index or 0] if place.type in ("cuda", "mps") else []
    with _SEEDED, torch.random.fork_rng(gpus, device_type="mps" if place.type == "mps" else "cuda"):
        # Not `torch.manual_seed`, which also seeds every GPU that is not restored here.
        torch.default_generator.manual_seed(0)
        if place.type == "cuda":
            torch.cuda.default_generators[gpus[0]].manual_seed(0)
        elif place.type == "mps":
            torch.mps.manual_seed(0)
        yield


@contextmanager
def restoring_torch_random() -> Iterator[None]:
    """For building a network, whose layers draw random weights even if stored ones will replace them."""
    if not _SEEDED.acquire(blocking=False):
        yield  # An encoder is being trained. That may take an hour, and restores the state when it ends.
        return
    try:
        with torch.random.fork_rng([], device_type="cuda"):
            yield
    finally:
        _SEEDED.release()
