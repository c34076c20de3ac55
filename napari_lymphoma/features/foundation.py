"""Published foundation models, each as its publisher documents it.

Their licences mostly forbid passing the weights on, so a model file only names them.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import data_folder, write_text
from napari_lymphoma.features.hub import downloading

Triple = tuple[float, float, float]
OF_FILES = b"files:"
"""Begins a checksum of the weights' files. Version 0.1.0 took one of the loaded parameters."""


@dataclass(frozen=True)
class Foundation:
    licence: str
    loader: Literal["transformers", "registers", "timm", "timm-swiglu"]
    with_patch_mean: bool = False
    """The vector is the class token, followed by the mean patch token if this is set."""
    mean: Triple = (0.485, 0.456, 0.406)
    std: Triple = (0.229, 0.224, 0.225)
    tile_size: int = 224
    mpp: float = 0.5


_HIBOU = Foundation("Apache-2.0, gated", "registers", False, (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816))
FOUNDATIONS = {
    "owkin/phikon": Foundation("Owkin non-commercial licence", "transformers"),
    "owkin/phikon-v2": Foundation("Owkin non-commercial licence", "transformers"),
    "MahmoodLab/UNI": Foundation("CC BY-NC-ND 4.0, gated", "timm", tile_size=256),
    "paige-ai/Virchow": Foundation("Apache-2.0, gated", "timm-swiglu", True),
    "paige-ai/Virchow2": Foundation("CC BY-NC-ND 4.0, gated", "timm-swiglu", True),
    "bioptimus/H-optimus-0": Foundation(
        "Apache-2.0, gated", "timm", False, (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
    ),
    "kaiko-ai/midnight": Foundation("MIT", "transformers", True, (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    "histai/hibou-b": _HIBOU,
    "histai/hibou-L": _HIBOU,
    "facebook/dinov2-small": Foundation("Apache-2.0", "transformers"),
}


def describe_foundation(name: str) -> Foundation:
    if name not in FOUNDATIONS:
        raise LymphomaError(f"'{name}' is not one of the foundation models: {', '.join(FOUNDATIONS)}.")
    return FOUNDATIONS[name]


def licence_notice(name: str) -> str:
    return f"{name} is licensed as: {describe_foundation(name).licence} (huggingface.co/{name})."


def _known_folders() -> dict[str, str]:
    registry = data_folder() / "encoders.json"
    return json.loads(registry.read_text("utf-8"))["folders"] if registry.exists() else {}


def fetch(name: str, folder: str | Path | None = None) -> Path:
    """Download the weights, or take them from `folder`, and remember where they are."""
    describe_foundation(name)
    if folder is None:
        import huggingface_hub

        with downloading(name, "give a local folder"):
            files = huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
            if not any(Path(files).glob("*.safetensors")):
                huggingface_hub.snapshot_download(name, allow_patterns=["pytorch_model.bin"])
        folder = files
    folder = Path(folder).resolve()
    if not (folder / "config.json").is_file():
        raise LymphomaError(f"{folder} has no config.json, so it does not hold {name}.")
    folders = _known_folders() | {name: str(folder)}
    write_text(data_folder() / "encoders.json", json.dumps({"format_version": 1, "folders": folders}))
    return folder


def local_folder(name: str) -> Path | None:
    folder = _known_folders().get(name)
    return Path(folder) if folder and Path(folder).is_dir() else None


def required_folder(name: str) -> Path:
    if (folder := local_folder(name)) is None:
        raise LymphomaError(f"This model needs the {name} encoder: run `napari-lymphoma fetch {name}`.")
    return folder


@lru_cache(16)
def _file_digest(path: Path, size: int, modified: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def files_checksum(name: str) -> bytes:
    """Of the files, since the names and order of the loaded parameters change with the library."""
    folder = required_folder(name)
    paths = sorted(folder.glob("*.safetensors")) or sorted(folder.glob("*.bin"))
    digests = [_file_digest(path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return OF_FILES + hashlib.sha256(b"".join(digests)).digest()
