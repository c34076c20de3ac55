"""Libraries that only some users need, and that are installed as extras."""

from importlib import import_module
from typing import Any

from napari_lymphoma.base.errors import LymphomaError


def from_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or say which extra brings it. `purpose` begins that sentence."""
    try:
        return import_module(module)
    except ImportError as error:
        raise LymphomaError(
            f"{purpose} needs the `{extra}` extra of napari-lymphoma: "
            f'run `pip install ".[{extra}]"` in its folder.'
        ) from error
