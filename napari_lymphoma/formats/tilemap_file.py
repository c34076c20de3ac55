"""A whole result in one safetensors file, from which every layer can be restored."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from napari_lymphoma.analysis.tiles.tilemap import Provenance, TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import check_version, replacing
from napari_lymphoma.models import migration
from napari_lymphoma.models.calibration import UNCERTAIN

FORMAT_VERSION = 2
SUFFIX = ".tilemap"
ARRAYS = [field.name for field in fields(TileMap) if field.name != "about"]


def save_tilemap(result: TileMap, path: Path) -> None:
    metadata = {"format_version": str(FORMAT_VERSION), "about": result.about.model_dump_json()}
    arrays = {name: getattr(result, name) for name in ARRAYS}
    data = safetensors.numpy.save({name: a.copy() for name, a in arrays.items() if a is not None}, metadata)
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def _from_version_1(about: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Its named tiles become leanings, as its model's now are."""
    about["card"] = migration.upgrade_card(about["card"])
    about["calibration"] = migration.upgrade_calibration(about["calibration"])
    arrays["model_calls"] = np.minimum(arrays["model_calls"], UNCERTAIN)
    for flag in ("is_fat", "is_inherited", "is_edge"):
        arrays[flag] = np.zeros(len(arrays["positions"]), bool)


def load_tilemap(path: Path) -> TileMap:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
            version, about = json.loads(metadata["format_version"]), json.loads(metadata["about"])
            check_version(version, FORMAT_VERSION, path.name)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if version == 1:
            _from_version_1(about, arrays)
        return TileMap(Provenance.model_validate(about), **arrays)
    except (safetensors.SafetensorError, OSError, ValueError, LookupError, TypeError) as error:
        raise LymphomaError(
            f"{path.name} is damaged, or is not a result ({type(error).__name__})."
        ) from error
