"""Reading a project's small JSON files, each of which carries its format version."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import shapely

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import check_version, read_text

MAX_BYTES = 512 << 20
Built = TypeVar("Built")


def read_json(path: Path, version: int, build: Callable[[dict[str, Any]], Built]) -> Built:
    """Whatever goes wrong in `build` is put down to the file."""
    try:
        stored = json.loads(read_text(path, MAX_BYTES))
        check_version(stored["format_version"], version, str(path))
        return build(stored)
    except (ValueError, LookupError, TypeError, AttributeError, shapely.errors.ShapelyError) as error:
        raise LymphomaError(f"{path} is damaged ({error!r}); it has been left as it is.") from error
