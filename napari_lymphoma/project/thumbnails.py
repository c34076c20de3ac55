"""A small picture of each slide, kept so that the list of cases need not open them."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from napari_lymphoma.base.files import replacing
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.project import Project
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box

SIDE = 128


def _picture(slide: Slide, progress: Progress) -> Image.Image:
    x, y, width, height = (value // slide.overview_step for value in slide.bounds)
    scanned = Box(x, y, max(width, 1), max(height, 1))
    picture = Image.fromarray(slide.overview(progress)[scanned.slices()])
    picture.thumbnail((SIDE, SIDE))
    return picture


def _read(path: Path) -> np.ndarray:
    with Image.open(path, formats=["JPEG"]) as stored:
        return np.array(stored.convert("RGB"))


def thumbnail(project: Project, entry: Entry, progress: Progress = silent) -> np.ndarray:
    """Of the tissue, and never of the label, which may name the patient."""
    path = project.slide_folder(entry) / "thumbnail.jpg"
    with suppress(OSError):  # One that is missing or damaged is made afresh.
        return _read(path)
    with project.open(entry) as slide:
        picture = _picture(slide, progress)
    project.entry(entry)  # It may have been removed meanwhile.
    with replacing(path) as scratch:
        picture.save(scratch, "JPEG", quality=85)
    return _read(path)
