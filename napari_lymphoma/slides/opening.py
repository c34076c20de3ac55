"""Choose the reader for a file, or say why there is none."""

import struct
from collections.abc import Iterator
from pathlib import Path

import openslide
from PIL import ImageCms

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import is_clutter, natural_order
from napari_lymphoma.slides.openslide_source import OpenSlideSource
from napari_lymphoma.slides.picture_source import DECODERS, open_picture
from napari_lymphoma.slides.slide import Slide, content_identity
from napari_lymphoma.slides.source import Source
from napari_lymphoma.slides.tiff_source import is_jpeg, open_tiff

FOREIGN_FORMATS = {
    ".czi": "Zeiss CZI", ".vsi": "Olympus VSI", ".isyntax": "Philips iSyntax", ".lif": "Leica LIF",
    ".nd2": "Nikon ND2", ".kfb": "KFBio KFB", ".sdpc": "Sqray SDPC",
}  # fmt: skip
SUFFIXES = (
    ".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".dcm", ".vms", ".vmu", ".svslide", ".tif", ".tiff",
    ".btf", ".tf8", ".png", ".jpg", ".jpeg", ".bmp", *FOREIGN_FORMATS,
)  # fmt: skip
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# What the decoders raise for a file that is not what it claims to be.
READ_ERRORS = (
    OSError, ValueError, SyntaxError, RuntimeError, LookupError, ArithmeticError, TypeError,
    struct.error, openslide.OpenSlideError, ImageCms.PyCMSError,
)  # fmt: skip


def _source(path: Path) -> Source:
    with path.open("rb") as file:
        head = file.read(8)
    suffix = path.suffix.lower()
    if not head:
        raise LymphomaError("the file is empty")
    if suffix == ".mrxs" and not (path.with_suffix("") / "Slidedat.ini").is_file():
        raise LymphomaError(f"an MRXS slide needs its folder '{path.stem}' beside it")
    vendor = openslide.OpenSlide.detect_format(path)
    if suffix in FOREIGN_FORMATS:
        try:
            return OpenSlideSource(path)
        except openslide.OpenSlideError as error:
            raise LymphomaError(
                f"OpenSlide cannot read this {FOREIGN_FORMATS[suffix]} file; "
                "convert it to OME-TIFF with QuPath or bfconvert"
            ) from error
    # tifffile decodes Aperio's JPEG about twice as fast as OpenSlide does.
    if vendor not in (None, "generic-tiff") and not (vendor == "aperio" and is_jpeg(path)):
        return OpenSlideSource(path)
    if head.startswith(TIFF_SIGNATURES):
        return open_tiff(path)
    for signature in DECODERS:
        if head.startswith(signature):
            return open_picture(path, signature)
    raise LymphomaError("it is not a slide, TIFF, PNG, JPEG or BMP image")


def dicom_series(folder: Path) -> list[Path]:
    """One file of each slide: a DICOM slide is a file for each level."""
    first: dict[str, Path] = {}
    for file in sorted(p for p in folder.iterdir() if p.suffix.lower() == ".dcm" and not is_clutter(p)):
        try:
            with openslide.OpenSlide(file) as slide:
                first.setdefault(slide.properties["openslide.quickhash-1"], file)
        except openslide.OpenSlideError:
            first[str(file)] = file  # Kept, so that it is reported when its turn comes.
    return list(first.values())


def open_slide(path: str | Path, mpp: float | None = None) -> Slide:
    """Open a slide or image lazily. `mpp` overrides the pixel size in the file."""
    path = Path(path)
    try:
        if not path.exists():
            raise LymphomaError("there is no such file")
        files = dicom_series(path) if path.is_dir() else [path]
        if len(files) != 1:
            raise LymphomaError("it is a folder, and does not hold exactly one DICOM slide")
        source = _source(files[0])
        identity, revision = content_identity(files[0], source.description.identity)
    except LymphomaError as error:
        raise LymphomaError(f"Cannot open {path.name}: {error}.") from error
    except READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise LymphomaError(f"Cannot open {path.name}: {cause}.") from error
    return Slide(source, path.name, identity, revision, path).with_mpp(mpp)


def find_slides(folder: Path) -> Iterator[Path]:
    """Every slide under a folder, once each, leaving out this product's own results."""
    if (folder / "Slidedat.ini").exists() or (folder / "tiles.csv").exists():
        return
    yield from dicom_series(folder)
    for path in sorted(folder.iterdir(), key=natural_order):
        if is_clutter(path):
            continue
        if path.is_dir():
            yield from find_slides(path)
        elif path.suffix.lower() in SUFFIXES and path.suffix.lower() != ".dcm":
            yield path
