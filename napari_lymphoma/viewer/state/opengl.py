"""Two crashes in OpenGL that this plugin would otherwise set off."""

import ctypes
import sys
from typing import Any


def keep_triton_out() -> None:
    """Mesa's drivers put an LLVM into the process, and triton's own then segfaults as it loads.

    torch imports triton wherever it is installed, but needs it only for `torch.compile`.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]


def make_context_current(viewer: Any) -> None:
    """Call before a layer is removed. napari then sends its pending commands to whichever context is
    current, and a layer that was added but not yet drawn crashes the next frame."""
    if qt_viewer := getattr(getattr(viewer, "window", None), "_qt_viewer", None):
        qt_viewer.canvas.native.makeCurrent()
