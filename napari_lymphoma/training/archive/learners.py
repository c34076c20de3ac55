"""The three ways to learn from bags. Each is given the rows that it may see, and nothing else."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from napari_lymphoma.base.progress import Progress
from napari_lymphoma.models.bag_model import BagModel, with_absent_classes
from napari_lymphoma.models.calibration import rows_by_unit
from napari_lymphoma.models.classifiers import thinned
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.models.pooling import tile_shares
from napari_lymphoma.models.projection import Projection
from napari_lymphoma.models.recipe import Learner
from napari_lymphoma.training.archive.bags import Bags
from napari_lymphoma.training.splits import Folds, assign_folds
from napari_lymphoma.training.stacking import Stacker
from napari_lymphoma.training.tiles import spread_evenly

COMPONENTS = 128
TILES_FOR_PCA = 8000
ROWS_AT_ONCE = 8192
# The linear head's C, from the strongest penalty, which a tie goes to.
PENALTIES = (0.01, 0.1, 1.0, 10.0)
PENALTY_FOLDS = 3


def projected(projection: Projection, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """In parts, since a copy of the rows would be as large as the archive."""
    result = np.empty((len(rows), projection.matrix.shape[1]), np.float32)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        result[part] = (vectors[rows[part]] - projection.mean) @ projection.matrix
    return result


def _linear_head(means: np.ndarray, labels: np.ndarray, penalty: float) -> np.ndarray:
    """(inputs + 1) x classes."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=penalty, class_weight="balanced", max_iter=5000).fit(
        means.astype(float), labels
    )
    layer = np.vstack([fitted.coef_.T, fitted.intercept_])
    return layer if layer.shape[1] > 1 else np.hstack([-layer, layer]) / 2


def _best_penalty(means: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> float:
    """By the balanced accuracy on training patients that are held out in turn."""
    folds, weights = assign_folds(labels, patients, PENALTY_FOLDS), 1 / np.bincount(labels)[labels]
    right = np.zeros(len(PENALTIES))
    for test in rows_by_unit(folds):
        training = folds != folds[test[0]]
        known = np.unique(labels[training])
        for n, penalty in enumerate(PENALTIES if len(known) > 1 else ()):
            layer = _linear_head(means[training], labels[training], penalty)
            right[n] += weights[test] @ (
                known[(means[test] @ layer[:-1] + layer[-1]).argmax(1)] == labels[test]
            )
    return PENALTIES[int(right.round(9).argmax())]


class Lesson:
    """Some rows to learn from, of two classes or more."""

    def __init__(self, bags: Bags, rows: np.ndarray, progress: Progress) -> None:
        self._bags, self._rows, self._progress = bags, rows, progress
        self._members = rows_by_unit(bags.bag[rows])
        self._cases = bags.rows.take(rows[[own[0] for own in self._members]])
        self._known, self._labels = np.unique(self._cases.label, return_inverse=True)

    def _even_sample(self, limit: int) -> np.ndarray:
        return np.asarray(self._rows[spread_evenly(self._bags.rows.source[self._rows], limit)])

    @cached_property
    def _projection(self) -> Projection:
        """z-score and PCA, scaled so that the mean variance is 1 whatever the encoder."""
        bags, sample = self._bags, self._bags.vectors[self._even_sample(TILES_FOR_PCA)]
        specs = tuple(spec.model_copy(update={"components": COMPONENTS}) for spec in bags.recipe.encoders)
        plain = Projection.fit(sample, bags.widths, specs)
        return replace(plain, matrix=plain.matrix / max(float(plain(sample).std()), 1e-6))

    @cached_property
    def _tiles(self) -> np.ndarray:
        return projected(self._projection, self._bags.vectors, self._rows)

    def _model(self, layers: tuple[np.ndarray, ...], gate: tuple[np.ndarray, ...] = ()) -> BagModel:
        last = with_absent_classes(layers[-1], self._known, len(self._bags.classes))
        return BagModel(self._projection, (*layers[:-1], last), gate)

    def _pooled(self) -> BagModel:
        areas = self._bags.areas[self._rows]
        means = np.array([tile_shares(areas[own], None) @ self._tiles[own] for own in self._members])
        return self._model(
            (_linear_head(means, self._labels, _best_penalty(means, self._labels, self._cases.group)),)
        )

    def _attention(self) -> BagModel:
        from napari_lymphoma.models.attention_network import fit_attention

        spec = self._bags.recipe.attention
        model = self._model(*fit_attention(self._tiles, self._members, self._labels, spec, self._progress))
        # A softmax is blind to a shift, so the scale is free to put 0 where a bag's attention usually lies.
        each = (model.score(self._tiles[own]).attention for own in self._members)
        usual = np.median([tile_shares(np.ones(len(a)), a) @ a for a in each if a is not None])
        model.gate[-1][-1] -= usual
        return model

    def _ensemble(self, most_tiles: int, is_only_scored: bool) -> Ensemble:
        bags, chosen = self._bags, self._even_sample(most_tiles)
        rows = bags.rows.take(chosen)
        folds = Folds.of(assign_folds(rows.label, rows.group, bags.recipe.folds), by_case=True)
        specs = tuple(thinned(spec) if is_only_scored else spec for spec in bags.recipe.classifiers)
        recipe = bags.recipe.model_copy(update={"classifiers": specs})
        stacker = Stacker(recipe, rows, folds, bags.vectors[chosen], bags.widths, len(bags.classes))
        return stacker.fit(frozenset(), self._progress)

    def fit(self, learner: Learner, most_tiles: int, is_only_scored: bool) -> Ensemble | BagModel:
        if learner == "tiles":
            return self._ensemble(most_tiles, is_only_scored)
        return self._pooled() if learner == "pooled" else self._attention()
