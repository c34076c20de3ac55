"""A tissue map's result in one file: a zip of JSON and plain arrays, which shrink well over glass."""

import json
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path

import safetensors

from napari_lymphoma.analysis.tissue_map.cells import FIRST_CLASS
from napari_lymphoma.analysis.tissue_map.patches import is_patch
from napari_lymphoma.analysis.tissue_map.result import TissueMap, TissueProvenance
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import check_version
from napari_lymphoma.models.container import pack, read_arrays, read_entry, write_archive

FORMAT_VERSION = 1
SUFFIX = ".tissuemap"
MAX_BYTES = 256 << 20
ABOUT, CELLS = "about.json", "cells.safetensors"
ARRAYS = [field.name for field in fields(TissueMap) if field.name != "about"]
DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, LookupError, TypeError,
    safetensors.SafetensorError,
)  # fmt: skip


def save_tissue_map(found: TissueMap, path: Path) -> None:
    about = {"format_version": FORMAT_VERSION, "about": found.about.model_dump(mode="json")}
    arrays = {name: getattr(found, name) for name in ARRAYS}
    write_archive(path, {ABOUT: json.dumps(about).encode(), CELLS: pack(arrays)})


def _check_parts(found: TissueMap) -> None:
    rasters, count = (found.found, found.clearance, found.runner_up, found.lead), len(found.classes)
    if (
        any(raster.shape != found.grid.shape or raster.dtype != "uint8" for raster in rasters)
        or found.found.max() >= FIRST_CLASS + count
        or found.runner_up.max() >= count
        or len(found.embedding) != is_patch(found.found).sum()
    ):
        raise ValueError("its parts do not fit together")


def load_tissue_map(path: Path) -> TissueMap:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise LymphomaError(f"{path.name} unpacks to more than the limit of {MAX_BYTES >> 20} MB.")
            stored = json.loads(read_entry(archive, ABOUT))
            check_version(stored["format_version"], FORMAT_VERSION, path.name)
            found = TissueMap(TissueProvenance.model_validate(stored["about"]), **read_arrays(archive, CELLS))
        _check_parts(found)
    except DAMAGE as error:
        raise LymphomaError(
            f"{path.name} is damaged, or is not a result ({type(error).__name__})."
        ) from error
    return found
