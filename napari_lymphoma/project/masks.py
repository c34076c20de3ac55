"""A tissue mask that the user has painted, as a PNG file."""

import hashlib
import json
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import check_version, replacing
from napari_lymphoma.slides.tissue import Tissue

FORMAT_VERSION = 1


def mask_name(cells: bool) -> str:
    """A model of white cells masks the cells, and any other model the tissue."""
    return "cells.png" if cells else "tissue.png"


def masks_digest(folder: Path) -> str:
    """Of both of a slide's masks, so that a change to either is noticed."""
    files = (folder / mask_name(cells) for cells in (False, True))
    return hashlib.sha256(
        b"|".join(path.read_bytes() if path.exists() else b"" for path in files)
    ).hexdigest()[:16]


def save_mask(tissue: Tissue, path: Path) -> None:
    notes = PngImagePlugin.PngInfo()
    notes.add_text("napari-lymphoma", json.dumps({"format_version": FORMAT_VERSION, "step": tissue.step}))
    with replacing(path) as scratch:
        Image.fromarray(tissue.mask > 0).save(scratch, "PNG", pnginfo=notes)


def load_mask(path: Path) -> Tissue | None:
    if not path.exists():
        return None
    try:
        with PngImagePlugin.PngImageFile(path) as image:
            notes = json.loads(image.info["napari-lymphoma"])
            check_version(notes["format_version"], FORMAT_VERSION, path.name)
            return Tissue(np.array(image, np.uint8), notes["step"])
    except (OSError, SyntaxError, ValueError, LookupError) as error:
        raise LymphomaError(f"The painted mask {path} is damaged; delete it to use a fresh one.") from error
