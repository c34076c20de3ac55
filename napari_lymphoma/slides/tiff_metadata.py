"""What a TIFF's pages mean: which are scenes and levels, which are colours, and how large a pixel is."""

import math
import re
from functools import lru_cache
from typing import Any, TypeAlias

import tifffile
from defusedxml import ElementTree

from napari_lymphoma.slides.picture_source import GREY
from napari_lymphoma.slides.scale import MICRONS, believable, from_resolution

Series: TypeAlias = tifffile.TiffPageSeries
RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}
NOT_TISSUE = re.compile(r"^(label|macro|thumbnail|overview)\b", re.IGNORECASE | re.MULTILINE)
# Converters put the file's name first, as in "case.vsi - label" and "case.czi macro image".
NOT_TISSUE_NAME = re.compile(r"(label|macro|thumbnail|overview|preview)( image)?\W*$", re.IGNORECASE)
# A scanner's own layout holds one slide, and its other pages are labels and the like.
KINDS_WITH_SCENES = ("ome", "shaped", "generic")
Z_STACK = "is a z-stack; export the sharpest plane"
OME_COLOURS = {0xFF0000: "r", 0x00FF00: "g", 0x0000FF: "b"}


def size_of(series: Series) -> tuple[int, int]:
    return series.keyframe.imagewidth, series.keyframe.imagelength


def orientation(page: tifffile.TiffPage) -> int:
    return int(page.tags.valueof("Orientation", 1))


def has_focal_planes(tiff: tifffile.TiffFile) -> bool:
    """Aperio stores a z-stack as one whole pyramid after another."""
    if not tiff.is_svs:
        return False
    return sum(page.keyframe.is_tiled and page.shape == tiff.pages.first.shape for page in tiff.pages) > 1


def _is_tissue(tiff: tifffile.TiffFile, series: Series) -> bool:
    # OME's description is of the whole file, and says nothing of the page that it is on.
    description = "" if tiff.is_ome else series.keyframe.description
    return not (NOT_TISSUE.search(f"{series.name}\n{description}") or NOT_TISSUE_NAME.search(series.name))


def images(tiff: tifffile.TiffFile) -> list[list[Series]]:
    """The levels of each image that may be tissue. Images and levels are largest first."""
    # An OME-TIFF also lists the images of its companion files, which are slides of their own.
    own = [series for series in tiff.series if series.keyframe.parent is tiff] or tiff.series
    tissue = [series for series in own if _is_tissue(tiff, series)]
    levels = [level for series in tissue for level in series.levels if _is_tissue(tiff, level)]
    levels = sorted(levels or own[0].levels, key=lambda level: -math.prod(size_of(level)))
    found = [_pyramid(tiff, levels[0], levels[1:])]
    if levels[0].kind not in KINDS_WITH_SCENES:
        return found
    starts = {id(series) for series in tissue if not series.keyframe.is_reduced}
    taken = set(map(id, found[0]))
    for level in levels:
        if id(level) in starts and id(level) not in taken:
            found.append(_pyramid(tiff, level, level.levels[1:]))
    return found


def _pyramid(tiff: tifffile.TiffFile, base: Series, others: list[Series]) -> list[Series]:
    """The base, and those of the others that are its levels."""
    width, height = size_of(base)
    levels = [base]
    for level in others:
        page = level.keyframe
        level_width, level_height = size_of(level)
        belongs = any(level is member for member in base.levels) or not tiff.is_ome
        stored_as_level = page.is_tiled or page.is_subifd or not base.keyframe.is_tiled
        declared = page.is_tiled or page.is_subifd or page.is_reduced
        same_shape = abs(level_width * height - level_height * width) <= width + height
        smaller = level_width < size_of(levels[-1])[0]
        alike = level.dtype == base.dtype and level.axes == base.axes
        if belongs and stored_as_level and declared and same_shape and smaller and alike:
            levels.append(level)
    return levels


@lru_cache(1)  # Parsed once, not once for each scene.
def _all_ome_pixels(ome_xml: str) -> list[Any]:
    return list(ElementTree.fromstring(ome_xml).iterfind(".//{*}Pixels"))


def _ome_pixels(tiff: tifffile.TiffFile, base: Series) -> Any:
    if not tiff.is_ome:
        return None
    described = _all_ome_pixels(tiff.ome_metadata)
    if len(described) == len(tiff.series):
        # Scenes can share a size, so they are matched by their order where that is possible.
        for pixels, series in zip(described, tiff.series, strict=True):
            if series is base:
                return pixels
    return next((p for p in described if int(p.get("SizeX")) == size_of(base)[0]), None)


def aperio_number(base: Series, key: str) -> float | None:
    found = re.search(rf"\|\s*{key} = (\d+(?:[.,]\d+)?)", base.keyframe.description)
    return float(found[1].replace(",", ".")) if found else None


def scanner(base: Series) -> str:
    page = base.keyframe
    aperio = re.findall(r"\|\s*ScanScope ID = ([^|]*)", page.description)
    return " ".join(
        str(part) for part in (page.tags.valueof("Make"), page.tags.valueof("Model"), *aperio) if part
    )


def pixel_size(tiff: tifffile.TiffFile, base: Series) -> tuple[float, float] | None:
    if mpp := aperio_number(base, "MPP"):
        return believable(mpp, mpp)
    pixels = _ome_pixels(tiff, base)
    if pixels is not None and pixels.get("PhysicalSizeX"):
        x, y = (
            float(pixels.get(key)) * MICRONS.get(pixels.get(f"{key}Unit", "µm"), 0)
            for key in ("PhysicalSizeX", "PhysicalSizeY" if pixels.get("PhysicalSizeY") else "PhysicalSizeX")
        )
        return believable(x, y)
    unit = RESOLUTION_UNITS.get(base.keyframe.resolutionunit, "")
    unit = str((tiff.imagej_metadata or {}).get("unit", unit))
    across, down = base.keyframe.resolution
    return from_resolution(across, down, unit)


def _colour_order(tiff: tifffile.TiffFile, base: Series) -> list[int] | None:
    """Which of three channels are red, green and blue; None if they are fluorescence."""
    if tiff.is_qpi:  # It stores brightfield as RGB, and a page for each fluorophore.
        return None
    pixels = _ome_pixels(tiff, base)
    channels = [] if pixels is None else pixels.findall("{*}Channel")
    if any(channel.get("Fluor") or channel.get("EmissionWavelength") for channel in channels):
        return None
    by_name = [re.sub("^(r)ed$|^(g)reen$|^(b)lue$", r"\1\2\3", c.get("Name", "").lower()) for c in channels]
    by_colour = [OME_COLOURS.get(int(c.get("Color", -1)) >> 8 & 0xFFFFFF, "") for c in channels]
    for letters in (by_name, by_colour):
        if sorted(letters) == ["b", "g", "r"]:
            return [letters.index(letter) for letter in "rgb"]
    return [0, 1, 2]


def planes(tiff: tifffile.TiffFile, base: Series) -> tuple[list[int], str | None]:
    """The pages to show, and why they cannot be analysed if they cannot."""
    page = base.keyframe
    extra = {a: n for a, n in zip(base.axes, base.shape, strict=True) if a not in "YXS" and n > 1}
    if "Z" in extra or has_focal_planes(tiff):
        return [0], Z_STACK
    if "T" in extra:
        return [0], "is a time series; export one frame"
    if extra == {"C": 3} and len(base) == 3 and (order := _colour_order(tiff, base)):
        return order, None
    if "C" in extra and len(base) > 1:
        return [0], f"has {extra['C']} fluorescence channels, and the models need colour brightfield"
    if len(base) > 1:
        return [0], f"is a stack of {len(base)} images; export one"
    coloured = page.samplesperpixel >= 3 or page.photometric == tifffile.PHOTOMETRIC.PALETTE
    return [0], None if coloured else GREY
