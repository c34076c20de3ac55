"""Slide + Slide -> Alignment."""

import numpy as np
from numpy.typing import ArrayLike

from napari_lymphoma.analysis.alignment.affine import fit_affine
from napari_lymphoma.analysis.alignment.alignment import Alignment
from napari_lymphoma.analysis.alignment.reading import read_section
from napari_lymphoma.analysis.alignment.search import search
from napari_lymphoma.analysis.alignment.whole import settle
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.slides.slide import Slide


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
    given = np.asarray([] if pairs is None else pairs, float).reshape(-1, 2, 2)
    if len(given) >= 3:
        return Alignment(True, fit_affine(given[:, 0], given[:, 1]), pairs=given)
    one, other = read_section(fixed, progress), read_section(moving, progress)
    if one and other:
        guesses = search(one, other, list(other.size / one.size * 1.1 ** np.arange(-4, 5)), 6, progress)
        matrix, support = max((settle(one, other, guess) for guess in guesses), key=lambda found: found[1])
        if support > 8:
            return Alignment(True, matrix, pairs=given)
    return Alignment(False, reason="The tissue on the two slides does not match.", pairs=given)
