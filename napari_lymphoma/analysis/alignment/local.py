"""The local step: blocks are matched ever more finely, and each pass bends the map a little."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from napari_lymphoma.analysis.alignment.affine import transformed, zoom_of
from napari_lymphoma.analysis.alignment.blocks import SIDE, STRIDE, Matches, match_blocks
from napari_lymphoma.analysis.alignment.pieces import Placing
from napari_lymphoma.analysis.alignment.section import Section
from napari_lymphoma.analysis.alignment.warp import Warp
from napari_lymphoma.analysis.alignment.whole import CLEAR_LEAD, finest_pixel, shared_size
from napari_lymphoma.base.progress import Progress, Step

SIZES = (72, 100, 140, 200, 280, 400, 560)
"""The smaller section's size in each pass, in pixels."""
MOST_PIXELS = 2_000_000
TOLERANCE = 2.5
"""In those pixels."""
NEIGHBOURHOOD = 3.2
"""In strides, as is SMOOTHING."""
SMOOTHING = 1.2
LEAST_AGREEMENT = 0.3
LEAST_CONFIRMED = 0.1
"""When a smaller share of blocks match, the sections have no finer detail in common."""
OUTLINE_PASSES = 2
"""These match any piece of about the same shape, so they count only on one that was surely found."""
LEAST_MEAN_LEAD = 0.05


def refine(
    fixed: Section,
    moving: Section,
    matrix: np.ndarray,
    warp: Warp,
    placings: Sequence[Placing],
    progress: Progress,
) -> Warp:
    finest = max(0.8 * finest_pixel(fixed, moving, matrix), np.sqrt(fixed.extent.prod() / MOST_PIXELS))
    for done, size in enumerate(SIZES):
        progress(Step("Matching the tissue", done, len(SIZES)))
        pixel = max(shared_size(fixed, moving, matrix) / size, finest)
        places = fixed.places(pixel)
        mapped = transformed(matrix, places + _shifts_at(warp, places))
        tried = match_blocks(fixed, moving.sample(mapped, pixel * zoom_of(matrix)), places, pixel)
        confirmed = _confirmed(tried, pixel)
        bent = warp.after(_smoothed(confirmed, warp, pixel))
        warp = warp if bent.folds else bent
        if done < OUTLINE_PASSES:
            confirmed = _on_sure_pieces(confirmed, placings)
        warp = replace(warp, matched=warp.matched | _well_matched(tried, confirmed, warp, pixel))
        if done >= OUTLINE_PASSES and (pixel == finest or len(confirmed) < LEAST_CONFIRMED * len(tried)):
            break
    return warp


def _on_sure_pieces(matches: Matches, placings: Sequence[Placing]) -> Matches:
    is_on = np.zeros(len(matches), bool)
    for each in placings:
        is_on |= each.is_sure & each.piece.is_tissue(matches.points)
    return matches[is_on]


def _confirmed(matches: Matches, pixel: float) -> Matches:
    """The blocks whose shift is borne out by neighbours further off than those that overlap them."""
    from scipy.spatial import KDTree

    one, two = KDTree(matches.points).query_pairs(NEIGHBOURHOOD * STRIDE * pixel, output_type="ndarray").T
    is_apart = np.abs(matches.points[one] - matches.points[two]).max(axis=1) > 1.5 * STRIDE * pixel
    one, two = np.r_[one[is_apart], two[is_apart]], np.r_[two[is_apart], one[is_apart]]
    is_alike = np.linalg.norm(matches.shifts[one] - matches.shifts[two], axis=1) < TOLERANCE * pixel
    votes = np.bincount(one[is_alike & (matches.leads[two] > 0)], minlength=len(matches))
    voters = np.bincount(one, minlength=len(matches))
    return matches[(matches.leads > 0) & (votes >= np.maximum(LEAST_AGREEMENT * voters, 3))]


def _shifts_at(warp: Warp, places: np.ndarray) -> np.ndarray:
    """What `Warp.apply` adds, less exactly and fast enough for every pixel of a picture."""
    where = ((places - warp.origin) / warp.step).astype(np.float32)
    shifts = warp.shifts.astype(np.float32)
    return np.asarray(cv2.remap(shifts, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def _sums(warp: Warp, points: np.ndarray, sigma: float, *values: np.ndarray | float) -> list[np.ndarray]:
    """At each node, the values at the points, summed under a Gaussian."""
    across = np.exp(-0.5 * ((warp.nodes[0, :, :1] - points[:, 0]) / sigma) ** 2)
    down = np.exp(-0.5 * ((warp.nodes[:, 0, 1:] - points[:, 1]) / sigma) ** 2)
    return [(down * value) @ across.T for value in values]


def _smoothed(matches: Matches, warp: Warp, pixel: float) -> np.ndarray:
    """A shift for each node: the weighted mean of the matches near it, which fades where there are none."""
    weights = np.sqrt(matches.leads)
    x, y, total = _sums(
        warp, matches.points, SMOOTHING * STRIDE * pixel, *weights * matches.shifts.T, weights
    )
    return np.asarray(np.stack([x, y], axis=-1) / (total + 0.1)[..., None])


def _well_matched(tried: Matches, confirmed: Matches, warp: Warp, pixel: float) -> np.ndarray:
    """For each node, whether the blocks around it matched clearly, on the whole. A few do by chance."""
    sigma = SIDE * pixel
    (leads,), (count,) = (
        _sums(warp, confirmed.points, sigma, np.minimum(confirmed.leads, CLEAR_LEAD)),
        _sums(warp, tried.points, sigma, 1),
    )
    is_near = warp.distances(confirmed.points) <= max(1.5 * STRIDE * pixel, warp.step)
    return np.asarray(is_near & (leads >= LEAST_MEAN_LEAD * np.maximum(count, 6)))
