"""Turn what the user names (slides, folders and lists) into slides."""

import os
from collections.abc import Iterable
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import read_text
from napari_lymphoma.slides.opening import dicom_series, find_slides
from napari_lymphoma.slides.pairing import find_slides_and_features

MAX_LIST_BYTES = 16 << 20


def find_inputs(inputs: Iterable[str | Path], with_features: bool = False) -> list[Path]:
    """Find the slides among files, folders and lists. No slide is opened.

    Parameters
    ----------
    inputs : iterable of str or Path
        Slides, folders to search at any depth, and `.txt` files with a slide on each line.
    with_features : bool
        Search the folders for `.h5` files of features too.

    Returns
    -------
    list of Path
        Absolute paths, in the order given, each slide once. A missing file is kept, so that it
        can be reported without stopping the others.

    Raises
    ------
    LymphomaError
        If a folder holds no slide, or a list cannot be read.
    """
    slides: dict[Path, Path] = {}
    for given in inputs:
        for slide in _expand(Path(given), with_features):
            # Links are followed only to spot repeats: a slide keeps the name that the user gave it.
            slides[slide.resolve()] = Path(os.path.abspath(slide))  # noqa: PTH100
    return list(slides.values())


def _expand(path: Path, with_features: bool) -> list[Path]:
    if path.suffix.lower() == ".txt":
        return _listed_in(path)
    if not path.is_dir():
        return [path]
    found = find_slides_and_features(path) if with_features else list(find_slides(path))
    if not found:
        only = " It has feature files, which this model cannot read." * bool(find_slides_and_features(path))
        raise LymphomaError(f"There is no slide or image in {path}.{only}")
    is_one_dicom_slide = len(found) == 1 and found == dicom_series(path)
    return [path] if is_one_dicom_slide else found


def _listed_in(path: Path) -> list[Path]:
    # Windows' "Copy as path" adds quotes and backslashes.
    lines = (line.strip().strip('"') for line in read_text(path, MAX_LIST_BYTES).splitlines())
    return [path.parent / line.replace("\\", "/") for line in lines if line]
