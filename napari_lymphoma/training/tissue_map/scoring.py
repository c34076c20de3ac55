"""How often a tissue map is right on strokes that it was not taught."""

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.models.tissue_map.card import Split, TissueScore
from napari_lymphoma.models.tissue_map.head import TissueHead, familiar_within
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import TissueRecipe
from napari_lymphoma.models.tissue_map.taught import TaughtCells

ONE_PLACE_UM = 100
"""Strokes of a class that come this close are of one structure, and are held out together."""
MOST_FOLDS = 15
NOT_TESTED, UNPAINTED = -2, -1


def _places(cells: TaughtCells) -> np.ndarray:
    """A number that the strokes of one class on one structure share."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    apart = np.c_[cells.place, 2 * ONE_PLACE_UM * cells.class_on_slide()]
    one, other = cells.stroke[KDTree(apart).query_pairs(ONE_PLACE_UM, output_type="ndarray")].T
    links = coo_array((np.ones(len(one), bool), (one, other)), shape=(cells.stroke.max() + 1,) * 2)
    return np.asarray(connected_components(links, directed=False)[1][cells.stroke])


def _answers(head: TissueHead, taught: TaughtCells, tested: TaughtCells, labels: np.ndarray) -> np.ndarray:
    """`labels` has the number that each of the head's classes is to be given."""
    reading = head.read(tested.smoothed)
    is_strange = reading.distance > familiar_within(np.isin(tested.slide, taught.slide))
    return np.where(is_strange, UNPAINTED, labels[reading.leading])


def _score(cells: TaughtCells, answers: np.ndarray, groups: np.ndarray, split: Split) -> TissueScore | None:
    tested = answers != NOT_TESTED
    if not tested.any():
        return None
    cells_tested, answers = cells.take(tested), answers[tested]
    weights, labels = cells_tested.weights(), cells_tested.label
    right = {
        cells.classes[n]: float(np.average(answers[labels == n] == n, weights=weights[labels == n]))
        for n in np.unique(labels)
    }
    return TissueScore(
        split=split,
        groups=len(np.unique(groups[tested])),
        right=right,
        unpainted=float(np.average(answers == UNPAINTED, weights=weights)),
        untested=tuple(name for name in cells.classes if name not in right),
    )


def _cross_validated(
    cells: TaughtCells, groups: np.ndarray, split: Split, recipe: TissueRecipe, progress: Progress
) -> TissueScore | None:
    # Dealt in order of class, so that no fold takes all the strokes of one.
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    folds = np.argsort(np.argsort(cells.label[first], kind="stable"))[groups] % MOST_FOLDS
    answers = np.full(len(cells), NOT_TESTED)
    for fold in range(folds.max() + 1):
        progress(Step(f"Scoring on held-out {split}", fold, folds.max() + 1))
        known = np.unique(cells.label[folds != fold])
        test = (folds == fold) & np.isin(cells.label, known)
        if len(known) > 1 and test.any():
            rest = cells.take(folds != fold).compact()
            answers[test] = _answers(TissueHead.fit(rest, recipe), rest, cells.take(test), known)
    return _score(cells, answers, groups, split)


def held_out_scores(model: TissueModel, progress: Progress = silent) -> tuple[TissueScore, ...]:
    """By case or by slide if there are several, and then by stroke."""
    cells = model.taught
    cases, slides = (len(np.unique(column)) for column in (cells.case, cells.slide))
    splits: list[tuple[np.ndarray, Split]] = [(_places(cells), "strokes")]
    if slides > 1:
        splits.insert(0, (cells.case, "cases") if 1 < cases < slides else (cells.slide, "slides"))
    scores = (_cross_validated(cells, groups, split, model.recipe, progress) for groups, split in splits)
    return tuple(score for score in scores if score)


def score_on(model: TissueModel, regions: TaughtCells) -> TissueScore:
    """Regions that touch its own strokes are left out. A class that it does not have counts as wrong."""
    cells = TaughtCells.joined([model.taught, regions])
    places, is_new = _places(cells), np.arange(len(cells)) >= len(model.taught)
    test = is_new & ~np.isin(places, places[~is_new])
    answers = np.full(len(cells), NOT_TESTED)
    if test.any():
        answers[test] = _answers(model.head, model.taught, cells.take(test), np.arange(len(model.classes)))
    is_met = np.isin(cells.slide[test], model.taught.slide).any()
    score = _score(cells, answers, *((places, "regions") if is_met else (cells.slide, "slides")))
    if score is None:
        raise LymphomaError(
            f"{model.card.name} was taught on all of these regions, so they are no test of it."
        )
    return score
