"""What the user's pairs say of an automatic alignment: that a piece has strayed, or that all is wrong."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_lymphoma.analysis.alignment.affine import fit_similarity, inverted, transformed, zoom_of
from napari_lymphoma.analysis.alignment.pairs import are_enough
from napari_lymphoma.analysis.alignment.pieces import FAINT_SUPPORT, Placing
from napari_lymphoma.analysis.alignment.section import Section
from napari_lymphoma.analysis.alignment.warp import Warp
from napari_lymphoma.analysis.alignment.whole import settle

# Misses, as shares of the section's size.
AGREES = 0.05
"""Within this, a pair only nudges the map."""
TOO_FAR_TO_BEND = 0.25
MOST_PIECE_ZOOM = 1.5


def misses(matrix: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """In FIXED's level-0 pixels."""
    return np.asarray(np.linalg.norm(transformed(inverted(matrix), pairs[:, 1]) - pairs[:, 0], axis=1))


def _owners(fixed: Section, pairs: np.ndarray) -> np.ndarray:
    """For each pair, the index of the piece that it is on or beside; -1 if it is out on the glass."""
    gaps = np.array(
        [
            np.linalg.norm(piece.tissue_points(32)[:, None] - pairs[:, 0], axis=-1).min(
                axis=0, initial=np.inf
            )
            for piece in fixed.pieces
        ]
    )
    return np.where(gaps.min(axis=0) <= AGREES * fixed.size, gaps.argmin(axis=0), -1)


def _anchor(fixed: Section, placings: Sequence[Placing]) -> Section:
    """The largest piece that was surely found, which is what the alignment rests on."""
    return next((each.piece for each in placings if each.is_sure), fixed.pieces[0])


def _matrix_of(piece: Section, placings: Sequence[Placing], matrix: np.ndarray) -> np.ndarray:
    return next((each.matrix for each in placings if each.piece is piece), matrix)


def is_contradicted(
    fixed: Section, matrix: np.ndarray, placings: Sequence[Placing], pairs: np.ndarray
) -> bool:
    """Whether the pairs are too far off to be met by bending it, or by moving stray pieces."""
    if not len(pairs):
        return False
    anchor, owners = _anchor(fixed, placings), _owners(fixed, pairs)
    is_on_anchor = owners == fixed.pieces.index(anchor)
    errors = misses(_matrix_of(anchor, placings, matrix), pairs) / fixed.size
    if (errors[is_on_anchor] > TOO_FAR_TO_BEND).any():
        return True
    is_far = errors[is_on_anchor | (owners < 0)] > (AGREES if are_enough(pairs) else TOO_FAR_TO_BEND)
    return bool(is_far.sum() > len(pairs) / 2)


def her_placings(
    fixed: Section, moving: Section, matrix: np.ndarray, placings: Sequence[Placing], pairs: np.ndarray
) -> list[Placing]:
    """For each piece that her pairs say has strayed, where it lies as a whole."""
    if not len(pairs):
        return []
    owners, hers = _owners(fixed, pairs), []
    anchor = _anchor(fixed, placings)
    for n, piece in enumerate(fixed.pieces):
        own, placed = pairs[owners == n], _matrix_of(piece, placings, matrix)
        if piece is anchor or not len(own) or misses(placed, own).max() <= AGREES * piece.size:
            continue
        targets = transformed(inverted(placed), own[:, 1])
        move = fit_similarity(own[:, 0], targets)
        if not 1 / MOST_PIECE_ZOOM < zoom_of(move) < MOST_PIECE_ZOOM:
            move = fit_similarity(own[:, 0].mean(axis=0)[None], targets.mean(axis=0)[None])
        fit = settle(piece, moving, placed @ move)
        agrees = fit.support >= FAINT_SUPPORT and misses(fit.matrix, own).max() <= AGREES * piece.size
        hers.append(Placing(piece, fit.matrix) if agrees else Placing(piece, placed @ move, is_sure=False))
    return hers


def spliced(automatic: Warp, corrected: Warp, others: Sequence[Placing], hers: Sequence[Placing]) -> Warp:
    """The corrected warp around her pieces, and the automatic one, unchanged, further from them."""
    if not others:
        return corrected
    to_others, to_hers = (
        automatic.distances(np.concatenate([each.piece.tissue_points(64) for each in group]))
        for group in (others, hers)
    )
    # Pieces that touch hers have to give a little.
    room = 3 * automatic.step
    share = np.clip((to_others + room) / (to_others + to_hers + room) * 2 - 0.6, 0, 1)
    share = share**2 * (3 - 2 * share)
    shifts = automatic.shifts + share[..., None] * (corrected.shifts - automatic.shifts)
    return replace(
        automatic, shifts=shifts, matched=np.where(share > 0.5, corrected.matched, automatic.matched)
    )
