"""Choose the reader for a file, or say why there is none."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import openslide
import tifffile
from PIL import ImageCms

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import is_clutter, natural_order, readable
from napari_lymphoma.slides import tiff_metadata
from napari_lymphoma.slides.feature_file import is_feature_file, read_feature_file
from napari_lymphoma.slides.footprint_source import FootprintSource
from napari_lymphoma.slides.openslide_source import OpenSlideSource
from napari_lymphoma.slides.picture_source import DECODERS, open_picture
from napari_lymphoma.slides.slide import Slide, content_identity
from napari_lymphoma.slides.source import Source
from napari_lymphoma.slides.tiff_scenes import open_tiff
from napari_lymphoma.slides.tiff_source import JPEG
from napari_lymphoma.slides.turned_source import is_turned

FOREIGN_FORMATS = {
    ".czi": "Zeiss CZI", ".vsi": "Olympus VSI", ".isyntax": "Philips iSyntax", ".lif": "Leica LIF",
    ".nd2": "Nikon ND2", ".kfb": "KFBio KFB", ".sdpc": "Sqray SDPC",
}  # fmt: skip
SUFFIXES = (
    ".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".dcm", ".vms", ".vmu", ".svslide", ".tif", ".tiff",
    ".btf", ".qptiff", ".tf8", ".png", ".jpg", ".jpeg", ".bmp", *FOREIGN_FORMATS,
)  # fmt: skip
RESULT_IMAGES = {
    "overview.png",
    "probabilities.ome.tif",
    "classes.ome.tif",
    "gradcam.ome.tif",
    "attention.ome.tif",
}
PROJECT_IMAGES = {"thumbnail.jpg", "tissue.png", "cells.png"}
TILE_TABLE_START = b"minx,miny,"
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# What the decoders raise for a file that is not what it claims to be.
READ_ERRORS = (
    OSError, ValueError, SyntaxError, RuntimeError, LookupError, ArithmeticError, TypeError,
    struct.error, openslide.OpenSlideError, ImageCms.PyCMSError,
)  # fmt: skip


def _needs_openslide(path: Path) -> bool:
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor != "aperio":
        return vendor not in (None, "generic-tiff")
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        # tifffile decodes Aperio's JPEG about twice as fast, and OpenSlide sees no planes or turns.
        turned = is_turned(tiff_metadata.orientation(page))
        return not (page.compression in JPEG or turned or tiff_metadata.has_focal_planes(tiff))


def _foreign_source(path: Path, format_name: str) -> Source:
    # Never as a plain TIFF: a VSI file is one, but holds only a preview.
    if _needs_openslide(path):
        with suppress(openslide.OpenSlideError):
            return OpenSlideSource(path)
    raise LymphomaError(
        f"OpenSlide cannot read this {format_name} file; convert it to OME-TIFF with QuPath or bfconvert"
    )


def _source(path: Path) -> Source:
    with path.open("rb") as file:
        head = file.read(8)
    suffix = path.suffix.lower()
    if not head:
        raise LymphomaError("the file is empty")
    if suffix == ".mrxs" and not (path.with_suffix("") / "Slidedat.ini").is_file():
        raise LymphomaError(f"an MRXS slide needs its folder '{path.stem}' beside it")
    if suffix in FOREIGN_FORMATS:
        return _foreign_source(path, FOREIGN_FORMATS[suffix])
    if _needs_openslide(path):
        return OpenSlideSource(path)
    if head.startswith(TIFF_SIGNATURES):
        return open_tiff(path)
    for signature in DECODERS:
        if head.startswith(signature):
            return open_picture(path, signature)
    raise LymphomaError("it is not a slide, TIFF, PNG, JPEG or BMP image")


def _series_of(file: Path) -> str:
    """From the file's own header. OpenSlide would read every file in the folder to say."""
    import pydicom  # Slow to import, and few users have DICOM.

    try:
        header = pydicom.dcmread(file, stop_before_pixels=True)
        return f"{header.SOPClassUID} {header.SeriesInstanceUID}"
    except (*READ_ERRORS, EOFError, AttributeError, pydicom.errors.InvalidDicomError):
        return str(file)  # Kept apart, so that it is reported when its turn comes.


def dicom_series(folder: Path) -> list[Path]:
    """One file of each slide: a DICOM slide is a file for each level."""
    first: dict[str, Path] = {}
    for file in sorted(p for p in folder.iterdir() if p.suffix.lower() == ".dcm" and not is_clutter(p)):
        first.setdefault(_series_of(file), file)
    return list(first.values())


def open_slide(path: str | Path, mpp: float | None = None) -> Slide:
    """Open a slide or image. Its pixels are read only when they are asked for.

    Parameters
    ----------
    path : str or Path
        A slide that OpenSlide reads, a TIFF, PNG, JPEG or BMP image, or the folder of one DICOM slide.
        An ``.h5`` file of features opens as a slide with a grey square for each tile.
    mpp : float, optional
        The pixel size in µm, in place of the one in the file.

    Returns
    -------
    Slide
        Close it, or use it in a ``with`` block.

    Raises
    ------
    LymphomaError
        If the file is missing, damaged or in a format that cannot be read.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("slide.tif") as slide:
    ...     print(slide.size, slide.scale.x)
    (672, 448) 0.5
    """
    path = Path(path)
    name = readable(path.name)
    features = read_feature_file(path) if is_feature_file(path) else None
    try:
        if not path.exists():
            raise LymphomaError("there is no such file")
        files = dicom_series(path) if path.is_dir() else [path]
        if len(files) != 1:
            raise LymphomaError("it is a folder, and does not hold exactly one DICOM slide")
        source = FootprintSource(features) if features else _source(files[0])
        identity, revision = content_identity(files[0], source.description.identity)
    except LymphomaError as error:
        raise LymphomaError(f"Cannot open {name}: {readable(str(error))}.") from error
    except READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise LymphomaError(f"Cannot open {name}: {readable(cause)}.") from error
    if source.description.reading:
        revision += f"-{source.description.reading}"
    return Slide(source, name, identity, revision, path, features=path if features else None).with_mpp(mpp)


def _holds_a_result(folder: Path) -> bool:
    """The tile table, or the tissue map, is written first, so this holds for an unfinished result too."""
    with suppress(OSError), (folder / "tiles.csv").open("rb") as table:
        if table.read(len(TILE_TABLE_START)) == TILE_TABLE_START:
            return True
    return (folder / "result.tilemap").exists() or (folder / "result.tissuemap").exists()


def find_slides(folder: Path) -> Iterator[Path]:
    """Every slide under a folder, once each, leaving out this product's own results, thumbnails and masks."""
    if (folder / "Slidedat.ini").exists():
        return
    ours = RESULT_IMAGES if _holds_a_result(folder) else set()
    if folder.parent.name == "slides" and (folder.parent.parent / "project.json").exists():
        ours = ours | PROJECT_IMAGES
    yield from dicom_series(folder)
    for path in sorted(folder.iterdir(), key=natural_order):
        if is_clutter(path) or path.name in ours:
            continue
        if path.is_dir():
            yield from find_slides(path)
        elif path.suffix.lower() in SUFFIXES and path.suffix.lower() != ".dcm":
            yield path
