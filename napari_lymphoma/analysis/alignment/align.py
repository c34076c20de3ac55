"""Slide + Slide -> Alignment."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from napari_lymphoma.analysis.alignment.affine import fit_affine, inverted, transformed
from napari_lymphoma.analysis.alignment.alignment import Alignment
from napari_lymphoma.analysis.alignment.correcting import her_placings, is_contradicted, spliced
from napari_lymphoma.analysis.alignment.local import refine
from napari_lymphoma.analysis.alignment.pairs import are_enough, checked_pairs, matrix_through, pinned
from napari_lymphoma.analysis.alignment.pieces import place_pieces, with_pieces
from napari_lymphoma.analysis.alignment.reading import read_section
from napari_lymphoma.analysis.alignment.section import Section
from napari_lymphoma.analysis.alignment.warp import Warp
from napari_lymphoma.analysis.alignment.whole import Fit, fit_whole, settle
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.slides.slide import Slide

NO_TISSUE = "There is too little tissue on one of the slides to match them."
NO_MATCH = "The tissue on the two slides does not match well enough to be sure that it is the same."
MORE_PAIRS = "at least three pairs of points that are not in a line are needed"
TOO_FEW = f"The sections did not align by themselves, so {MORE_PAIRS}."
OVERRULED = f"The points disagree with the automatic alignment, so {MORE_PAIRS}."
PAIR_REACH = 0.25
"""How far a pair bends an automatic alignment, as a share of the section's size."""


def align(
    fixed: Slide, moving: Slide, pairs: ArrayLike | None = None, progress: Progress = silent
) -> Alignment:
    """Find where each place on one section lies on its neighbour, in any stain, turn, flip or pixel size.

    Parameters
    ----------
    fixed, moving : Slide
        Neighbouring sections of one block.
    pairs : array_like, optional
        N x 2 x 2 level-0 points, x first: ``[i, 0]`` on `fixed` and the same place, ``[i, 1]``, on `moving`.
        The result passes through them. One or two correct an alignment that was found without them;
        three that are not in a line are enough by themselves.
    progress : callable, optional
        Is given each step, and may raise to cancel.

    Returns
    -------
    Alignment
        With `aligned` false and a `reason`, if the sections could not be matched.

    Raises
    ------
    LymphomaError
        If the pairs contradict each other.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("two.tif") as slide:
    ...     mirrored = nl.Slide.from_array(np.fliplr(slide.overview()))
    ...     alignment = nl.align(slide, mirrored)
    >>> alignment.aligned, round(alignment.matrix[0, 0])
    (True, -1)
    """
    given = checked_pairs(pairs)
    one, other = read_section(fixed, progress), read_section(moving, progress)
    reason = TOO_FEW if len(given) else NO_MATCH if one and other else NO_TISSUE
    if one and other:
        for fit in _supported_fits(one, other, _stated_zoom(fixed, moving), given, progress):
            if found := _matched(one, other, fit, given, progress):
                return found
            reason = OVERRULED
    if are_enough(given):
        return _from_pairs(one, given)
    return Alignment(False, reason=reason, pairs=given)


def _stated_zoom(fixed: Slide, moving: Slide) -> float | None:
    if fixed.scale and moving.scale:
        return math.sqrt(fixed.scale.x * fixed.scale.y / (moving.scale.x * moving.scale.y))
    return None


def _supported_fits(
    fixed: Section, moving: Section, stated_zoom: float | None, pairs: np.ndarray, progress: Progress
) -> Iterator[Fit]:
    """What the search finds, and then what is found by starting from her pairs."""
    if (fit := fit_whole(fixed, moving, stated_zoom, progress)).is_convincing:
        yield fit
    if are_enough(pairs) and (fit := settle(fixed, moving, matrix_through(pairs))).is_supported:
        yield fit


def _matched(
    fixed: Section, moving: Section, fit: Fit, pairs: np.ndarray, progress: Progress
) -> Alignment | None:
    """The local step from this fit; None if her pairs say that the fit is wrong."""
    fixed, moving = replace(fixed, by_edges=fit.by_edges), replace(moving, by_edges=fit.by_edges)
    matrix = fit.matrix
    placings = place_pieces(fixed, moving, matrix, progress)
    if is_contradicted(fixed, matrix, placings, pairs):
        return None
    at_rest = Warp.at_rest(np.r_[fixed.corners, pairs[:, 0]])
    rough = with_pieces(at_rest, matrix, placings, fixed.size, progress)
    warp = refine(fixed, moving, matrix, rough, placings, progress)
    if hers := her_placings(fixed, moving, matrix, placings, pairs):
        others = [each for each in placings if all(each.piece is not her.piece for her in hers)]
        moved = with_pieces(at_rest, matrix, hers + others, fixed.size, progress)
        refined = refine(fixed, moving, matrix, moved, hers + others, progress)
        # Where the tissue does not bear her pairs out, matching it would only pull the piece away from them.
        both = spliced(warp, refined if any(her.is_sure for her in hers) else moved, others, hers)
        warp = refined if both.folds else both
    matrix, warp = _with_best_matrix(fixed, matrix, warp)
    if len(pairs):
        warp = pinned(warp, matrix, pairs, PAIR_REACH * fixed.size, fixed.size)
    return Alignment(True, matrix, pairs=pairs, warp=warp)


def _with_best_matrix(fixed: Section, matrix: np.ndarray, warp: Warp) -> tuple[np.ndarray, Warp]:
    """The same map, with as much of it as can be in the matrix, for those who use nothing else."""
    points = fixed.tissue_points(32)
    # Stray pieces would skew it for all the rest.
    is_usual = np.linalg.norm(warp.apply(points) - points, axis=1) < 0.05 * fixed.size
    points = points[warp.is_matched(points) & is_usual]
    if len(points) < 3:
        return matrix, warp
    change = fit_affine(points, warp.apply(points), stiffness=0.002)
    rest = replace(warp, shifts=transformed(inverted(change), warp.nodes + warp.shifts) - warp.nodes)
    return (matrix, warp) if rest.folds else (matrix @ change, rest)


def _from_pairs(fixed: Section | None, pairs: np.ndarray) -> Alignment:
    matrix, span = matrix_through(pairs), float(np.ptp(pairs[:, 0], axis=0).max())
    warp = Warp.at_rest(np.r_[fixed.corners, pairs[:, 0]] if fixed else pairs[:, 0])
    warp = pinned(warp, matrix, pairs, 2 * span, fixed.size if fixed else span)
    return Alignment(True, matrix, pairs=pairs, warp=warp)
