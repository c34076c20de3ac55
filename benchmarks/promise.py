"""Is a named class right 85% of the time? In simulation, and on the TCGA kidney cases.

python benchmarks/promise.py DATA_FOLDER
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_lymphoma.base.progress import silent
from napari_lymphoma.models.calibration import rows_by_unit, temperature_scaled
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.mlp import softmax
from napari_lymphoma.models.naming import REQUIRED_PRECISION
from napari_lymphoma.models.verdict import judge_slide
from napari_lymphoma.training.calibrating import HeldOut, temper
from napari_lymphoma.training.recipes import make_recipe
from napari_lymphoma.training.splits import Folds, assign_folds
from napari_lymphoma.training.validation import Eligibility, fit_head
from napari_lymphoma.training.vectors import Encoded

CLASSES, TILES, POPULATION = 3, 4, 30_000
# For each level, how often each class that may be named is right on new cases.
Trial = dict[str, list[float]]


def _held_out(raw: np.ndarray, cases: np.ndarray) -> HeldOut:
    yes = np.ones(len(cases), bool)
    return HeldOut(raw, cases % CLASSES, cases, cases, is_familiar=yes, is_fat=~yes, is_whole=yes)


def overconfident(rng: np.random.Generator, count: int, skill: float) -> HeldOut:
    """Tiles that share their case's error, scored far too surely."""
    cases = np.arange(count).repeat(TILES)
    noise = rng.normal(size=(count, CLASSES))[cases] + rng.normal(0, 0.3, (len(cases), CLASSES))
    return _held_out(softmax(4 * (skill * np.eye(CLASSES)[cases % CLASSES] + noise)), cases)


def simulated(rng: np.random.Generator, count: int, accuracy: float | np.ndarray, ranked: bool) -> HeldOut:
    """A model that is right on that share of cases. If `ranked`, it is less sure when it is wrong."""
    cases, is_wrong = np.arange(count), rng.random(count) > accuracy
    leaning = (cases + is_wrong * rng.integers(1, CLASSES, count)) % CLASSES
    sureness = np.exp(rng.normal(0.7 - 0.4 * ranked * is_wrong, 0.4))
    logits = (sureness[:, None] * np.eye(CLASSES)[leaning]).repeat(TILES, 0)
    return _held_out(softmax(logits + rng.normal(0, 0.1, logits.shape)), cases.repeat(TILES))


def _precisions(calls: np.ndarray, labels: np.ndarray) -> list[float]:
    return [float((labels[calls == call] == call).mean()) for call in np.unique(calls[calls >= 0])]


def _fit_and_test(held: HeldOut, new_cases: Callable[[], HeldOut]) -> Trial:
    calibration = temper(held).naming([*range(CLASSES)])
    if not (calibration.tile.thresholds or calibration.slide.thresholds):
        return {"tile": [], "slide": []}
    new = new_cases()
    tiles = temperature_scaled(new.raw, calibration.tile.inverse_temperature)
    slides = temperature_scaled(
        tiles.reshape(-1, TILES, CLASSES).mean(1), calibration.slide.inverse_temperature
    )
    return {
        "tile": _precisions(calibration.tile.calls(tiles), new.labels),
        "slide": _precisions(calibration.slide.calls(slides), new.labels[::TILES]),
    }


def fit_and_test(rng: np.random.Generator, cases_a_class: int, accuracy: float, ranked: bool) -> Trial:
    held = simulated(rng, CLASSES * cases_a_class, accuracy, ranked)
    return _fit_and_test(held, lambda: simulated(rng, POPULATION, accuracy, ranked))


def site_trial(
    rng: np.random.Generator, sites: int, accuracy: float, spread: float, counts_sites: bool = True
) -> Trial:
    """300 cases from some sites, then cases from others. Each site has an accuracy of its own.

    `accuracy` is their mean and `spread` their standard deviation.
    """
    shape = np.array([accuracy, 1 - accuracy]) * (accuracy * (1 - accuracy) / spread**2 - 1)
    site = np.arange(300) * sites // 300
    held = simulated(rng, len(site), rng.beta(*shape, sites)[site], ranked=False)
    held = held._replace(sites=site.repeat(TILES) if counts_sites else None)
    return _fit_and_test(held, lambda: simulated(rng, POPULATION, accuracy, ranked=False))


def tcga_trial(data: Path, training_cases: int, seed: int) -> Trial:
    """Train and calibrate a linear head on some cases as `train` does, and test on all the others."""
    with np.load(data / "tcga-vectors" / "kidney.npz") as stored:
        vectors, slide = stored["vectors"].astype(np.float32), stored["slide"]
        label, case = (np.unique(stored[key], return_inverse=True)[1][slide] for key in ("label", "case"))
    yes, zero = np.ones(len(slide), bool), np.zeros(len(slide), int)
    rows = Rows(
        label, case, yes, slide, training_round=zero, copy=zero, duplicate_set=slide, origin=zero, is_fat=~yes
    )
    is_taught = np.random.default_rng(seed).permutation(case.max() + 1)[case] < training_cases
    taught = rows.take(is_taught)

    linear = [{"kind": "logistic", "params": {"C": 0.01}}]
    recipe = make_recipe("linear", encoders=[{"kind": "handcrafted"}], classifiers=linear)
    folds = Folds.of(assign_folds(taught.label, taught.group, recipe.folds), by_case=True)
    encoded = Encoded(None, vectors[is_taught], [vectors.shape[1]])
    head = fit_head(
        recipe, taught, folds, encoded, CLASSES, Eligibility(yes[is_taught], yes[is_taught]), silent
    ).head

    judged, truth = head.judge(vectors[~is_taught]), label[~is_taught]
    slides = rows_by_unit(slide[~is_taught])
    tiles = judged.as_tiles(np.zeros(len(truth), bool), np.ones(len(truth)))
    calls = np.array([judge_slide(head.calibration, tiles.take(own)).call for own in slides])
    return {
        "tile": _precisions(judged.calls, truth),
        "slide": _precisions(calls, truth[[own[0] for own in slides]]),
    }


def report(title: str, trials: list[Trial]) -> None:
    for level in ("slide", "tile"):
        lowest = [min(trial[level]) for trial in trials if trial[level]]
        broken = sum(share < REQUIRED_PRECISION for share in lowest)
        worst = f"; lowest {min(lowest):.1%}" if lowest else ""
        print(
            f"{title}, {level}s: of {len(trials)} fits, {len(lowest)} named, {broken} below 85%{worst}",
            flush=True,
        )


def main(data: Path) -> None:
    for cases, accuracy, ranked in [
        (10, 0.7, True), (100, 0.7, True), (100, 0.84, False), (40, 0.95, True), (100, 0.95, True),
    ]:  # fmt: skip
        rng = np.random.default_rng(1)
        trials = [fit_and_test(rng, cases, accuracy, ranked) for _ in range(500)]
        report(f"{accuracy:.0%} right, {cases} cases a class", trials)
    for sites, accuracy, spread in [(3, 0.82, 0.15), (5, 0.82, 0.15), (20, 0.82, 0.15), (20, 0.97, 0.02)]:
        for counts_sites in (True, False):
            rng = np.random.default_rng(1)
            trials = [site_trial(rng, sites, accuracy, spread, counts_sites) for _ in range(500)]
            report(f"{accuracy:.0%} right, {sites} sites, counted: {counts_sites}", trials)
    for cases in (30, 100, 200, 400):
        report(f"TCGA, {cases} cases", [tcga_trial(data, cases, seed) for seed in range(100, 150)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
