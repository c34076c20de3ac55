"""What else comes back when the viewer is reopened: painted tissue masks, and the choice of training data."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from napari_lymphoma.base.files import check_version, read_text, replacing, write_text
from napari_lymphoma.slides.tissue import Tissue

FORMAT_VERSION = 1
TISSUE_MASK, CELL_MASK = "tissue.png", "cells.png"


def save_tissue(tissue: Tissue, path: Path) -> None:
    notes = PngImagePlugin.PngInfo()
    notes.add_text("napari-lymphoma", json.dumps({"format_version": FORMAT_VERSION, "step": tissue.step}))
    with replacing(path) as scratch:
        Image.fromarray(tissue.mask > 0).save(scratch, "PNG", pnginfo=notes)


def load_tissue(path: Path) -> Tissue | None:
    if not path.exists():
        return None
    with PngImagePlugin.PngImageFile(path) as image:
        notes = json.loads(image.info["napari-lymphoma"])
        check_version(notes["format_version"], FORMAT_VERSION, path.name)
        return Tissue(np.array(image, np.uint8), notes["step"])


def load_choices(path: Path) -> dict[str, bool]:
    """For each added data folder, and each slide that was ticked or unticked, whether to train on it."""
    if not path.exists():
        return {}
    stored = json.loads(read_text(path, 16 << 20))
    check_version(stored["format_version"], FORMAT_VERSION, path.name)
    return dict(stored["use"])


def save_choices(choices: dict[str, bool], path: Path) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, "use": choices}))
