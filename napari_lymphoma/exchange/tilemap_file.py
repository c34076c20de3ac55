"""A whole result in one safetensors file, from which every layer can be restored."""

import json
from dataclasses import fields
from pathlib import Path

import safetensors
import safetensors.numpy

from napari_lymphoma.analysis.tilemap import Provenance, TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import check_version, replacing

FORMAT_VERSION = 1
SUFFIX = ".tilemap"
ARRAYS = [field.name for field in fields(TileMap) if field.name != "about"]


def save_tilemap(result: TileMap, path: Path) -> None:
    metadata = {"format_version": str(FORMAT_VERSION), "about": result.about.model_dump_json()}
    data = safetensors.numpy.save({name: getattr(result, name).copy() for name in ARRAYS}, metadata)
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def load_tilemap(path: Path) -> TileMap:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
            check_version(json.loads(metadata["format_version"]), FORMAT_VERSION, path.name)
            return TileMap(Provenance.model_validate_json(metadata["about"]), *map(file.get_tensor, ARRAYS))
    except (safetensors.SafetensorError, OSError, ValueError, LookupError, TypeError) as error:
        raise LymphomaError(
            f"{path.name} is damaged, or is not a result ({type(error).__name__})."
        ) from error
