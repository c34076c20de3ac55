"""Learners fitted with some folds held out, and what each made of those folds.

A fit without folds i and j serves the choice for both, so nested cross-validation takes 15 fits and not 25.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_lymphoma.base.progress import Progress
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.models.bag_model import BagModel
from napari_lymphoma.models.calibration import rows_by_unit
from napari_lymphoma.models.ensemble import Ensemble, Scores
from napari_lymphoma.models.pooling import Pool
from napari_lymphoma.models.recipe import Learner
from napari_lymphoma.training.archive.bags import Bags
from napari_lymphoma.training.archive.learners import Lesson, projected
from napari_lymphoma.training.fitting_threads import side_by_side

NO_FOLD = -1
"""Of rows that could be anyone's, or any site's. Only a fit that holds nothing out may see them."""
# The ensemble is slow. In the fits that only inform a choice it is given this many tiles at most,
LIGHT_TILES = 2500
# and it judges a draw of the held-out tiles: this many from the whole archive, or in those fits a quarter.
JUDGED_BY_ENSEMBLE = 2**16


class Plan(NamedTuple):
    """One fit."""

    learner: Learner
    held: frozenset[int]
    share: float = 1.0
    """Of the training cases that it is given, for a learning curve."""


@dataclass(frozen=True, eq=False)
class Trial:
    rows: np.ndarray
    """The held-out tiles that it judged."""
    scores: Scores
    logits: np.ndarray
    """For each bag; NaN if it was not held out."""
    is_taught: np.ndarray
    """For each class, whether the training rows had it."""
    cases: int
    """How many it was taught."""
    model: Ensemble | BagModel | None
    """Kept only if it may be used again."""


class Trials:
    def __init__(
        self,
        bags: Bags,
        folds: np.ndarray,
        quality: QualityLimits,
        progress: Progress,
        is_inner: bool = False,
    ) -> None:
        """`folds` has one for each row. With `is_inner`, all of its fits only inform a choice."""
        self.bags, self.folds, self._quality, self._is_inner = bags, folds, quality, is_inner
        self._progress = progress
        self._done: dict[Plan, Trial | None] = {}
        self.fold_of_bag = np.full(len(bags.cases), NO_FOLD)
        self.fold_of_bag[bags.bag] = folds

    def others(self, held: frozenset[int]) -> list[int]:
        return [fold for fold in np.unique(self.folds).tolist() if fold != NO_FOLD and fold not in held]

    def is_training(self, held: frozenset[int]) -> np.ndarray:
        return ~np.isin(self.folds, [*held, NO_FOLD]) if held else np.ones(len(self.folds), bool)

    def limits(self, held: frozenset[int]) -> QualityLimits:
        return self.bags.limits(self.is_training(held), self._quality)

    def _fewer(self, is_training: np.ndarray, share: float) -> np.ndarray:
        """The rows of that share of each class's cases. A smaller share is a part of a larger one."""
        bags, kept = self.bags, []
        order = np.random.default_rng(0).permutation(len(bags.cases))
        order = order[np.isin(order, bags.bag[is_training])]
        for own in rows_by_unit(bags.cases.label[order]):
            kept += order[own[: max(1, round(share * len(own)))]].tolist()
        return is_training & np.isin(bags.bag, kept)

    def _trial(self, plan: Plan, lesson: Lesson, training: np.ndarray, test: np.ndarray) -> Trial:
        bags, is_light = self.bags, self._is_inner or len(plan.held) > 1
        most = bags.recipe.max_tiles
        most = min(most, max(LIGHT_TILES, 0 if is_light else int(plan.share * most)))
        model = lesson.fit(plan.learner, most, is_only_scored=is_light or plan.share < 1)
        if plan.learner == "tiles":
            judged = JUDGED_BY_ENSEMBLE // (4 if is_light or plan.share < 1 else 1)
            test = test[bags.ranks[test] <= judged // len(bags.slides.inspected)]
        count = len(bags.classes)
        logits, scores = np.full((len(bags.cases), count), np.nan), Scores(np.zeros((0, count)), np.zeros(0))
        if len(test):
            scores = model.score(projected(model.projection, bags.vectors, test))._replace(votes=np.zeros(0))
        for own in rows_by_unit(bags.bag[test]):
            extras = (None if column is None else column[own] for column in (scores.logits, scores.attention))
            logits[bags.bag[test[own[0]]]] = Pool.of(
                scores.probabilities[own], bags.areas[test[own]], *extras
            ).logits
        is_taught = np.isin(np.arange(count), bags.rows.label[training])
        kept = model if plan.share == 1 and not is_light else None
        return Trial(test, scores, logits, is_taught, len(np.unique(bags.bag[training])), kept)

    def _run(self, plans: list[Plan], heartbeat: Progress) -> dict[Plan, Trial | None]:
        """Plans that differ only in their learner, and so share their rows and their projection."""
        bags, (_, held, share) = self.bags, plans[0]
        is_usable = ~(bags.is_spoilt(self.limits(held)) | bags.is_stray_fat)
        training = np.flatnonzero(is_usable & self._fewer(self.is_training(held), share))
        if len(np.unique(bags.rows.label[training])) < 2:
            return dict.fromkeys(plans)
        test = np.flatnonzero(is_usable & bags.is_new & np.isin(self.folds, list(held)))
        lesson = Lesson(bags, training, heartbeat)
        return {plan: self._trial(plan, lesson, training, test) for plan in plans}

    def prepare(self, plans: Iterable[Plan], stage: str) -> None:
        """Do those that are not yet done, side by side."""
        batches: dict[object, list[Plan]] = {}
        for plan in dict.fromkeys(plans):
            if plan not in self._done:
                batches.setdefault(plan[1:], []).append(plan)
        for found in side_by_side(self._run, list(batches.values()), stage, self._progress):
            self._done |= found

    def __getitem__(self, plan: Plan) -> Trial | None:
        """None if it was left with one class to learn."""
        self.prepare([plan], "Fitting")
        return self._done[plan]

    def plans(self, learner: Learner, outer: frozenset[int], share: float = 1.0) -> dict[int, Plan]:
        """To hold out each fold in turn, of those that are not held out already."""
        return {fold: Plan(learner, outer | {fold}, share) for fold in self.others(outer)}

    def held_out_logits(self, learner: Learner, outer: frozenset[int], share: float = 1.0) -> np.ndarray:
        """For each bag, from the fit that lacked its fold. NaN if there is none, or that lacked its class."""
        logits = np.full((len(self.fold_of_bag), len(self.bags.classes)), np.nan)
        for fold, plan in self.plans(learner, outer, share).items():
            if trial := self[plan]:
                own = (self.fold_of_bag == fold) & trial.is_taught[self.bags.cases.label]
                logits[own] = trial.logits[own]
        return logits
