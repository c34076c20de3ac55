"""What opening a slide shows. It is kept with the features, since finding it reads the whole slide."""

from dataclasses import dataclass

import cv2
import numpy as np
import safetensors.numpy

from napari_lymphoma.base.progress import silent
from napari_lymphoma.features.cache import FeatureCache
from napari_lymphoma.features.extractor import find_foreground, tile_positions
from napari_lymphoma.features.measures import optical_density
from napari_lymphoma.features.quality import Reference, slide_reference
from napari_lymphoma.models.container import pack
from napari_lymphoma.models.memory import hashed_number, source_number
from napari_lymphoma.slides.fingerprint import fingerprint
from napari_lymphoma.slides.grid import Tiling, plan_grid
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue, check_brightfield, extended, find_tissue
from napari_lymphoma.training.samples import Sample

LEAST_COVERED = 0.6
COLOUR_QUANTILES = (0.1, 0.5, 0.9)
WHOLE = (0, 0, 0)


@dataclass(frozen=True, eq=False)
class Found:
    """What opening one sample showed."""

    revision: str
    source: int
    fingerprint: np.ndarray
    reference: Reference
    tissue_tiles: int
    boxes: np.ndarray
    labels: list[str]
    colour: np.ndarray | None
    """None if there are no pixels."""


def _colour(slide: Slide, tissue: Tissue) -> np.ndarray:
    """How much of each colour the tissue absorbs, at a size where no cell can be seen."""
    pixels = slide.overview()
    is_tissue = (
        cv2.resize(tissue.mask.astype(np.uint8), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST) > 0
    )
    inside = pixels[is_tissue] if is_tissue.any() else pixels.reshape(-1, 3)
    return np.asarray(
        np.quantile(optical_density(inside[:: 1 + len(inside) // 50_000]), COLOUR_QUANTILES, axis=0).ravel()
    )


def _kept(slide: Slide, sample: Sample, what: object) -> FeatureCache:
    mask = sample.tissue and (hashed_number(sample.tissue.mask.tobytes()), sample.tissue.step)
    return FeatureCache(slide.revision, "found", slide.scale, mask, what, folder=sample.feature_folder)


def _look(slide: Slide, sample: Sample, tiling: Tiling) -> dict[str, np.ndarray]:
    if slide.description.problem:  # Said before its size or scale, which mending would not help.
        check_brightfield(slide)
    grid, _ = plan_grid(slide, tiling)
    check_brightfield(slide)
    painted = None if tiling.cells else sample.tissue
    foreground = extended(painted, slide) if painted else find_foreground(slide, grid, silent)
    whole = bool(tiling.parts) and slide.scale is None
    boxes = grid.boxes(grid.positions() if whole else tile_positions(grid, foreground))
    # A thin strip's window is mostly its neighbour over again.
    is_wide = boxes[:, 2:].prod(1) >= LEAST_COVERED * grid.tile_width * grid.tile_height
    return {
        "source": np.array([source_number(slide)]),
        "fingerprint": fingerprint(slide),
        "reference": np.hstack(slide_reference(slide, foreground)),
        "boxes": grid.windows(boxes[is_wide]),
        "colour": _colour(slide, foreground),
    }


def find_all_tiles(slide: Slide, sample: Sample, tiling: Tiling) -> Found:
    """Every tile of tissue, with no label yet."""
    with _kept(slide, sample, tiling) as store:
        if (stored := store.get_bytes(WHOLE)) is None:
            store.put_bytes(WHOLE, stored := pack(_look(slide, sample, tiling)))
    arrays = safetensors.numpy.load(stored)
    usual, boxes, source = arrays["reference"].tolist(), arrays["boxes"], int(arrays["source"][0])
    reference = Reference(glass=tuple(usual[:3]), dense=tuple(usual[3:6]), has_border=bool(usual[6]))
    return Found(
        slide.revision, source, arrays["fingerprint"], reference, len(boxes), boxes, [], arrays["colour"]
    )


def find_colour(slide: Slide, sample: Sample) -> np.ndarray | None:
    """For a slide whose tiles are those of its feature file."""
    if slide.description.problem:
        return None
    with _kept(slide, sample, "colour") as store:
        if (colour := store.get([WHOLE])[0]) is None:
            colour = _colour(slide, sample.tissue or find_tissue(slide))
            store.put([WHOLE], colour[None])
    return colour
