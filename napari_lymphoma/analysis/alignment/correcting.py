"""What the user's pairs say of an automatic alignment: that a piece has strayed, or that all is wrong."""

from collections.abc import Sequence

import numpy as np

from napari_lymphoma.analysis.alignment.affine import fit_similarity, inverted, transformed, zoom_of
from napari_lymphoma.analysis.alignment.pairs import are_enough
from napari_lymphoma.analysis.alignment.pieces import Placing
from napari_lymphoma.analysis.alignment.section import Section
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
    """Whether most pairs are far off, leaving aside those that a stray piece explains."""
    if not len(pairs):
        return False
    owners, errors = _owners(fixed, pairs), misses(matrix, pairs)
    found = [
        n
        for n, piece in enumerate(fixed.pieces)
        if piece is _anchor(fixed, placings) or any(each.piece is piece and each.is_sure for each in placings)
    ]
    for n in found:
        errors[owners == n] = misses(_matrix_of(fixed.pieces[n], placings, matrix), pairs[owners == n])
    is_far = errors > (AGREES if are_enough(pairs) else TOO_FAR_TO_BEND) * fixed.size
    suspects = set(owners[is_far].tolist())
    if len(suspects) == 1 and suspects.isdisjoint({-1, found[0]}):
        return False
    counts = np.isin(owners, [-1, *found])
    return bool(2 * is_far[counts].sum() > counts.sum())


def corrected(
    fixed: Section, moving: Section, matrix: np.ndarray, placings: Sequence[Placing], pairs: np.ndarray
) -> list[Placing]:
    """The placings, with each stray piece moved as a whole to where her pairs on it say. Hers come first."""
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
        agrees = fit.is_supported and misses(fit.matrix, own).max() <= AGREES * piece.size
        hers.append(Placing(piece, fit.matrix if agrees else placed @ move))
    return hers + [each for each in placings if all(each.piece is not her.piece for her in hers)]
