"""Tell a device's failure from a bug, and say it in words."""

from collections.abc import Iterator
from contextlib import contextmanager

from napari_lymphoma.base.errors import DeviceError, LymphomaError
from napari_lymphoma.features.devices import cannot_run, fault_of
from napari_lymphoma.features.placing import is_out_of_memory, occupying


@contextmanager
def running_on(device: str) -> Iterator[None]:
    """Around all work on a device. On MPS, other threads wait until the block ends."""
    try:
        with occupying(device):
            yield
    except RuntimeError as error:
        if is_out_of_memory(error) and device == "cpu":
            raise LymphomaError("There is too little memory for this model; close other programs.") from error
        if is_out_of_memory(error):
            raise DeviceError(
                f"The graphics card {device} has too little free memory for this model; close what else "
                "is using it, or choose the processor (--device cpu)."
            ) from error
        if fault_of(device, again=True):
            raise DeviceError(cannot_run(device)) from error
        raise
