"""Fit the ensemble with some folds held out."""

from dataclasses import replace

import numpy as np

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.models.classifiers import Examples, fit_classifier, thinned
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.projection import Projection
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.splits import Folds
from napari_lymphoma.training.tiles import spread_evenly

MOST_COMBINER_ROWS = 4000


def tile_weights(rows: Rows) -> np.ndarray:
    """Classes weigh the same. Within one, the newest labels have at least half the weight,
    so that corrections are not drowned, and a large case counts for less than its size."""
    _, cell, sizes = np.unique(np.c_[rows.label, rows.group], axis=0, return_inverse=True, return_counts=True)
    weights = 1 / np.sqrt(sizes[cell.ravel()])
    newest = rows.is_newest
    for label in np.unique(rows.label):
        new, old = (rows.label == label) & newest, (rows.label == label) & ~newest
        if new.any() and old.any():
            weights[new] *= max(1, weights[old].sum() / weights[new].sum())
        weights[new | old] /= weights[new | old].sum()
    return np.asarray(weights / weights.mean())


class Stacker:
    """Base classifiers fitted without folds i and j serve both folds' meta-classifiers,
    so nested cross-validation takes 16 fits and not 31."""

    def __init__(
        self,
        recipe: Recipe,
        rows: Rows,
        folds: Folds,
        vectors: np.ndarray,
        widths: list[int],
        class_count: int,
    ) -> None:
        self._recipe, self._rows, self._folds = recipe, rows, folds
        self._vectors, self._widths, self._class_count = vectors, widths, class_count
        self._votes: dict[tuple[frozenset[int], int], np.ndarray] = {}

    def _examples(self, inputs: np.ndarray, chosen: np.ndarray) -> Examples:
        rows = self._rows.take(chosen)
        return Examples(inputs, rows.label, tile_weights(rows), rows.group)

    def _base(self, held_out: frozenset[int], progress: Progress) -> Ensemble:
        training, specs = self._folds.training(held_out), self._recipe.classifiers
        projection = Projection.fit(self._vectors[training], self._widths, self._recipe.encoders)
        examples, members = self._examples(projection(self._vectors[training]), training), []
        for spec in specs:
            progress(Step(""))
            own = examples._replace(inputs=examples.inputs[:, projection.columns(spec.encoder)])
            is_only_scored = held_out and not self._recipe.combiner
            members.append(
                fit_classifier(thinned(spec) if is_only_scored else spec, own, self._class_count, progress)
            )
        ensemble = Ensemble(projection, specs, tuple(members))
        for fold in held_out if self._recipe.combiner else ():
            self._votes[held_out, fold] = ensemble.votes(projection(self._vectors[self._folds.members(fold)]))
        return ensemble

    def fit(self, held_out: frozenset[int], progress: Progress) -> Ensemble:
        ensemble = self._base(held_out, progress)
        training = self._folds.training(held_out)
        classes = len(np.unique(self._rows.label[training]))
        inner = {fold: held_out | {fold} for fold in self._folds if fold not in held_out}
        # A meta-classifier needs held-out votes for every class; with too few cases, average.
        complete = all(
            len(np.unique(self._rows.label[self._folds.training(h)])) == classes for h in inner.values()
        )
        if self._recipe.combiner is None or not complete:
            return ensemble
        votes = np.zeros((len(self._rows), len(ensemble.members), self._class_count), np.float32)
        for fold, without in inner.items():
            if (without, fold) not in self._votes:
                self._base(without, progress)
            votes[self._folds.members(fold)] = self._votes[without, fold]
        chosen = training[spread_evenly(self._rows.label[training], MOST_COMBINER_ROWS)]
        examples = self._examples(votes[chosen].reshape(len(chosen), -1), chosen)
        return replace(
            ensemble, combiner=fit_classifier(self._recipe.combiner, examples, self._class_count, progress)
        )
