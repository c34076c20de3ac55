"""Keep the libraries from reporting to their makers. The network is only for what the user asks for."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

ONNX_SWITCH = "ORT_DISABLE_TELEMETRY"

log = logging.getLogger(__name__)


def stop_onnx_telemetry() -> None:
    """Must run before ONNX Runtime is imported, which writes a device id and starts an uploader.

    The variable is the only switch that acts so early. Child processes inherit it.
    """
    loaded = sys.modules.get("onnxruntime")
    if loaded is not None and not os.environ.get(ONNX_SWITCH):
        loaded.disable_telemetry_events()
        log.warning(
            "ONNX Runtime was imported before napari-lymphoma, so its telemetry has already started. "
            "Further events are now off, but it may still contact Microsoft. To prevent that, "
            "set %s=1 before starting, or import napari_lymphoma first.",
            ONNX_SWITCH,
        )
    os.environ[ONNX_SWITCH] = "1"


@contextmanager
def without_hub_telemetry() -> Iterator[None]:
    """For a download from Hugging Face. The host program's own setting comes back afterwards."""
    # Its environment variable is read once, at an import that may have happened already.
    from huggingface_hub import constants

    before = constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before
