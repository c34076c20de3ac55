"""From trials to a head: what is familiar, the temperatures, the thresholds, and the scores."""

from dataclasses import dataclass, replace

import numpy as np

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.models.calibration import Calibration, Level, rows_by_unit
from napari_lymphoma.models.card import Score
from napari_lymphoma.models.familiarity import KEPT_FAMILIAR, TrainingDistribution
from napari_lymphoma.models.pooling import tile_shares
from napari_lymphoma.models.recipe import Learner
from napari_lymphoma.training.archive.bags import Bags
from napari_lymphoma.training.archive.learners import ROWS_AT_ONCE
from napari_lymphoma.training.archive.trials import Trials
from napari_lymphoma.training.calibrating import HeldOut, Tempered, joined, temper
from napari_lymphoma.training.tiles import spread_evenly
from napari_lymphoma.training.validation import FEWEST_CASES, make_score

TILES_FOR_FAMILIARITY = 8000
TILES_A_CLUSTER, MOST_CLUSTERS = 200, 8


def _clusters(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Within each class, since most of a slide is not tumour, and the tumour must not be its outlier."""
    from scipy.cluster.vq import kmeans, vq

    clusters = labels * MOST_CLUSTERS
    for own in rows_by_unit(labels):
        if (count := min(len(own) // TILES_A_CLUSTER, MOST_CLUSTERS)) > 1:
            scaled = vectors[own] / (vectors[own].std(0) + 1e-6)
            starts = scaled[np.random.default_rng(0).choice(len(own), count, replace=False)]
            clusters[own] += vq(scaled, kmeans(scaled, starts, thresh=1e-3)[0])[0]
    return clusters


def _distribution(bags: Bags, is_taught: np.ndarray) -> TrainingDistribution:
    is_tissue = is_taught & ~bags.is_stray_fat
    rows = np.flatnonzero(is_tissue if is_tissue.any() else is_taught)
    rows = rows[spread_evenly(bags.rows.source[rows], TILES_FOR_FAMILIARITY)]
    return TrainingDistribution.fit(bags.vectors[rows], _clusters(bags.vectors[rows], bags.rows.label[rows]))


@dataclass(frozen=True, eq=False)
class Validation:
    """Cross-validation over the folds of `trials` that are not `outer`."""

    trials: Trials
    outer: frozenset[int]
    learner: Learner
    """That of the model which it stands for."""
    picks: np.ndarray
    """For each bag, the learner to judge it by: one that was chosen without it."""
    progress: Progress
    by_site: bool = False

    @property
    def _learners(self) -> list[Learner]:
        return list(dict.fromkeys([self.learner, *self.picks[self.trials.fold_of_bag >= 0]]))

    def prepare(self, stage: str) -> None:
        trials = self.trials
        trials.prepare([p for each in self._learners for p in trials.plans(each, self.outer).values()], stage)

    def distances(self) -> np.ndarray:
        """How far each row is from the training tiles of the fit that held it out; NaN if none did."""
        bags, trials = self.trials.bags, self.trials
        distances, folds = np.full(len(bags.rows), np.nan), trials.others(self.outer)
        for done, fold in enumerate(folds):
            self.progress(Step("Finding what is familiar", done, len(folds)))
            is_taught, test = trials.is_training(self.outer | {fold}) & bags.is_new, trials.folds == fold
            rows = np.flatnonzero(test & bags.is_new)
            if is_taught.any() and len(rows):
                distribution = _distribution(bags, is_taught)
                for part in np.array_split(rows, 1 + len(rows) // ROWS_AT_ONCE):
                    distances[part] = distribution.distance(bags.vectors[part])
        return distances

    def _held_out(self, learner: Learner) -> tuple[np.ndarray, HeldOut] | None:
        """The rows that it judged, all taken to be familiar."""
        trials, bags, rows, parts = self.trials, self.trials.bags, [], []
        for fold, plan in trials.plans(learner, self.outer).items():
            if (trial := trials[plan]) and (own := trials.folds[trial.rows] == fold).any():
                seen, every = bags.rows.take(trial.rows), np.ones(len(own), bool)
                sites = bags.sites[trial.rows] if self.by_site else None
                columns = (
                    seen.label,
                    seen.group,
                    seen.source,
                    every,
                    seen.is_fat,
                    every,
                    sites,
                    bags.areas[trial.rows],
                )
                raw, _, logits, attention = trial.scores
                rows.append(trial.rows[own])
                parts.append(HeldOut(raw, *columns, logits, attention).take(own))
        return (np.concatenate(rows), joined(parts)) if parts else None

    def limit(self, distances: np.ndarray) -> float | None:
        """Keeps most held-out tiles familiar, and most of those that have the say, which may be rare."""
        if (found := self._held_out(self.learner)) is None:
            return None
        rows, held = found
        own, say = distances[rows], np.zeros(len(rows))
        for slide in rows_by_unit(held.slides):
            say[slide] = tile_shares(
                np.ones(len(slide)), None if held.attention is None else held.attention[slide]
            )
        known = ~np.isnan(own)
        if not known.any():
            return None
        by_say = np.quantile(own[known], KEPT_FAMILIAR, weights=say[known], method="inverted_cdf")
        return float(max(np.quantile(own[known], KEPT_FAMILIAR), by_say))

    def logits(self, share: float = 1.0) -> np.ndarray:
        """For each bag, held out; NaN if it has none."""
        logits = np.full((len(self.picks), len(self.trials.bags.classes)), np.nan)
        for learner in set(self.picks[self.trials.fold_of_bag >= 0]):
            own = self.picks == learner
            logits[own] = self.trials.held_out_logits(learner, self.outer, share)[own]
        return logits

    def score(self, split: str) -> Score | None:
        bags, logits = self.trials.bags, self.logits()
        scored = ~np.isnan(logits[:, 0])
        groups = bags.case_sites if self.by_site else bags.cases.group
        if not scored.any():
            return None
        unit = "image" if split == "slide" else "case"
        return make_score(logits[scored], bags.cases.label[scored], groups[scored], split, unit)

    def _nameable(self) -> list[int]:
        """None unless the model beats chance, on enough cases of two classes."""
        score = self.score("case")
        enough = [n for n, row in enumerate(score.confusion) if sum(row) >= FEWEST_CASES] if score else []
        return enough if len(enough) >= 2 and score and score.beats_chance else []

    def calibration(self, is_familiar: np.ndarray, tile: Level | None = None) -> Calibration:
        """Temperatures for its own learner. Thresholds and evidence from each case's answer by its pick.

        `tile` is the temperature that its own learner's tiles have already been given.
        """
        tempered: dict[Learner, Tempered] = {}
        for learner in self._learners:
            if found := self._held_out(learner):
                held = found[1]._replace(is_familiar=is_familiar[found[0]])
                tempered[learner] = temper(held, tile if learner == self.learner else None)
        if self.learner not in tempered:
            return Calibration()
        patients = self.trials.bags.cases.group
        picked = [found.of_cases(patients[self.picks == learner]) for learner, found in tempered.items()]
        tiles, slides, cases = map(joined, zip(*picked, strict=True))
        return Tempered(tempered[self.learner].calibration, tiles, slides, cases).naming(self._nameable())


def distributions(bags: Bags, is_taught: np.ndarray, limit: float | None) -> tuple[TrainingDistribution, ...]:
    """One for each round of training. `limit` is the newest's, from held-out cases."""
    rounds = bags.rows.training_round
    found = [_distribution(bags, is_taught & (rounds == each)) for each in np.unique(rounds[is_taught])]
    return (*found[:-1], replace(found[-1], limit=np.array([limit])) if limit else found[-1])


def calibrated(
    by_case: Validation, by_site: Validation | None, is_taught: np.ndarray
) -> tuple[Calibration, float | None]:
    """The calibration, and the greatest distance that is familiar."""
    distances = by_case.distances()
    limit = by_case.limit(distances)
    calibration = by_case.calibration(~(distances > (limit or np.inf)))
    sites = np.unique(by_case.trials.bags.sites[is_taught])
    found = by_site and by_site.calibration(
        ~(by_site.distances() > (limit or np.inf)), calibration.tile.unnamed()
    )
    return calibration.model_copy(
        update={"sites": tuple(sites[sites >= 0].tolist()), "by_site": found}
    ), limit
