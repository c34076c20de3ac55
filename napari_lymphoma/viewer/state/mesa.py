"""Keep torch from crashing a window that Mesa draws."""

import ctypes
import sys


def keep_triton_out() -> None:
    """Mesa's drivers put an LLVM into the process, and triton's own then segfaults as it loads.

    torch imports triton wherever it is installed, but needs it only for `torch.compile`.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
