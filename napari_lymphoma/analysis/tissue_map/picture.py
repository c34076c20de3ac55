"""A tissue map as a picture of any part of the slide, the same in the viewer and in every export."""

from collections.abc import Iterable

import cv2
import numpy as np

from napari_lymphoma.analysis.tiles.overlay import Colours, class_colours, rgb
from napari_lymphoma.analysis.tissue_map.cells import FIRST_CLASS, GLASS, signed
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.slides.source import Box

# Bright, and far from the purple and pink of H&E. The first five differ in lightness as well as hue.
PALETTE = (
    "#ffe600", "#00d0ff", "#00b050", "#ff6a00", "#b8a060", "#2050ff", "#b0ff40", "#ff2020", "#008080",
    "#ffffff", "#804000", "#000000",
)  # fmt: skip
FILL = 0.25
"""The opacity inside an outline, which leaves nuclei readable."""


def tissue_colours(classes: Iterable[str], chosen: Colours | None = None) -> dict[str, str]:
    return class_colours(classes, chosen, PALETTE)


def colours_of(found: TissueMap, chosen: Colours | None = None) -> dict[str, str]:
    return tissue_colours(found.classes, found.about.card.colours | dict(chosen or {}))


def fitted(box: Box, side: int) -> tuple[int, int]:
    """The size of a picture of a box, whose longer side is given."""
    width, height = (max(1, round(side * each / max(box[2:]))) for each in box[2:])
    return width, height


def label_picture(found: TissueMap, box: Box, size: tuple[int, int]) -> np.ndarray:
    """The `labels` in a box, at any (width, height), with borders that run between the cells' middles."""
    grid, corner = found.grid, np.array([box.x - found.grid.x, box.y - found.grid.y])
    first = np.maximum(corner // grid.step - 1, 0)
    part = Box(*first.tolist(), *(np.array(box[2:]) // grid.step + 4).tolist()).slices()
    labels, clearance = found.labels[part], found.clearance[part]
    picture = np.full(size[::-1], GLASS, np.uint8)
    if not labels.size:
        return picture
    pixel = np.divide(box[2:], size)
    across, down = pixel / grid.step
    left, top = (corner + pixel / 2) / grid.step - 0.5 - first
    to_cells, flags = np.array([[across, 0, left], [0, down, top]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    best = np.full(picture.shape, -np.inf, np.float32)
    for label in np.flatnonzero(np.bincount(labels.ravel())):
        field = signed(labels == label, clearance).astype(np.float32)
        field = cv2.warpAffine(field, to_cells, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        np.copyto(picture, np.uint8(label), where=field > best)
        np.maximum(best, field, out=best)
    edges = np.rint((np.array([(grid.x, grid.y), grid.end]) - box[:2]) / pixel)
    (left, top), (right, bottom) = np.maximum(edges, 0).astype(int)
    picture[:top] = picture[bottom:] = picture[:, :left] = picture[:, right:] = GLASS
    return picture


def overlay_picture(
    found: TissueMap, box: Box, size: tuple[int, int], colours: Colours | None = None, fill: float = FILL
) -> np.ndarray:
    """RGBA: each region lightly filled, inside a line of its colour. Unfamiliar tissue is left clear."""
    labels = label_picture(found, box, size)
    is_border = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    table = np.zeros((FIRST_CLASS + len(found.classes), 4), np.uint8)
    table[FIRST_CLASS:] = [
        (*rgb(colour), round(255 * fill)) for colour in colours_of(found, colours).values()
    ]
    picture = np.take(table, labels, axis=0)
    picture[is_border & (labels >= FIRST_CLASS), 3] = 255
    return picture
