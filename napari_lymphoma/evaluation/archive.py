"""Cross-validate on an archive. Each fold chooses its own learner, and finds its own thresholds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, prefixed
from napari_lymphoma.evaluation.checks import NO_CASES, check_split
from napari_lymphoma.evaluation.record import SPLIT_TEXT, Evaluation, OfArchive
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.models.model import Head
from napari_lymphoma.models.recipe import LEARNERS, Learner, Recipe
from napari_lymphoma.training.archive import folds
from napari_lymphoma.training.archive.bags import Bags, fill_bags
from napari_lymphoma.training.archive.choosing import candidates, choose, plans_to_choose
from napari_lymphoma.training.archive.curve import learning_curve
from napari_lymphoma.training.archive.heads import Validation, calibrated, distributions
from napari_lymphoma.training.archive.opening import announce_confounds, open_archive
from napari_lymphoma.training.archive.train import NONE, check_classes, held_out_probabilities
from napari_lymphoma.training.archive.trials import NO_FOLD, Plan, Trials
from napari_lymphoma.training.samples import Sample


def _everywhere(trials: Trials, outer: frozenset[int], learner: Learner, progress: Progress) -> Validation:
    return Validation(trials, outer, learner, np.full(len(trials.fold_of_bag), learner, object), progress)


def _head(trials: Trials, fold: int, by_site: bool, progress: Progress) -> tuple[Learner, Head] | None:
    """As `train` would make it without that fold, but with thresholds from the chosen learner alone."""
    bags, held = trials.bags, frozenset([fold])
    is_taught, inner, outer = trials.is_training(held), trials, held
    if by_site:  # The learner is still chosen by case, as it is for the model itself.
        dealt = np.where(is_taught, folds.by_case(bags, bags.recipe.folds), NO_FOLD)
        inner, outer = Trials(bags, dealt, QualityLimits(), progress, is_inner=True), NONE
    learner = choose(inner, outer)
    if not ((trial := trials[Plan(learner, held)]) and trial.model):
        return None
    by_case = _everywhere(inner, outer, learner, progress)
    of_sites = replace(by_case, trials=trials, outer=held, by_site=True) if by_site else None
    for validation in filter(None, (by_case, of_sites)):
        validation.prepare("Calibrating")
    calibration, limit = calibrated(by_case, of_sites, is_taught)
    return learner, Head(trial.model, calibration, distributions(bags, is_taught, limit))


def _as_patients(bags: Bags) -> Bags:
    """The papers' split treats each image as if it were a patient."""
    images = np.unique(bags.rows.duplicate_set, return_inverse=True)[1]
    rows = replace(bags.rows, group=images, has_case=np.ones(len(images), bool))
    return replace(bags, rows=rows, tiles=replace(bags.tiles, rows=rows))


def evaluate_archive(
    samples: Sequence[Sample],
    recipe: Recipe,
    split: str,
    count: int,
    only_first: int | None,
    seed: int,
    device: str,
    scheduler: str | None,
    progress: Progress,
) -> Evaluation:
    """What `evaluate_recipe` does for an archive."""
    if split == "tile":
        raise LymphomaError(f"Here {recipe.name} learns from whole cases, which --split tile would cut up.")
    slides = open_archive(samples, recipe, (), progress)
    check_classes(slides.classes)
    check_split(split, [each.sample for each in slides.inspected], slides.rows, np.arange(len(slides.rows)))
    confounds = announce_confounds(slides, progress)
    bags = given = fill_bags(slides, recipe, device, scheduler, progress)
    warnings = [SPLIT_TEXT[split]] if split == "image" else [] if slides.rows.has_case.any() else [NO_CASES]
    if warnings:
        split, bags = "image", _as_patients(bags)
    dealt = folds.by_site(bags, count, seed) if split == "site" else folds.by_case(bags, count, seed)
    assert dealt is not None
    trials, found = (
        Trials(bags, dealt, QualityLimits(), progress),
        OfArchive(bags.areas, given.bag, confounds),
    )
    result = Evaluation(recipe.name, split, given.tiles, bags.recipe, warnings, archive=found)
    if spanning := len(np.unique(bags.rows.group[dealt == NO_FOLD])):
        result.add_notes(f"Patients left out, for having slides from two sites: {spanning}.")

    # As on a model's card: a diagnosis of one patient can never be right when that patient is held out.
    is_testable = bags.rows.case_counts(len(bags.classes)) > 1
    if lone := [name for name, is_so in zip(bags.classes, is_testable, strict=True) if not is_so]:
        result.add_notes(f"Too few cases to score: {', '.join(lone)}.")

    tested, learners = trials.others(NONE)[:only_first], candidates(trials, NONE)
    plans = [Plan(learner, frozenset([fold])) for fold in tested for learner in learners]
    if split != "site":
        plans += [plan for fold in tested for plan in plans_to_choose(trials, frozenset([fold]))]
    trials.prepare(plans, "Trying the learners")
    picks = np.full(len(bags.cases), learners[0], object)
    for done, fold in enumerate(tested):
        if made := _head(
            trials, fold, split == "site", prefixed(progress, f"Fold {done + 1} of {len(tested)}")
        ):
            picks[trials.fold_of_bag == fold], head = made
            found.choices.append(made[0])
            test = np.flatnonzero((dealt == fold) & ~bags.is_stray_fat & is_testable[bags.rows.label])
            result.record(fold, head, bags.vectors, test, bags.is_spoilt(trials.limits(frozenset([fold]))))

    if split != "image" and only_first is None:
        found.curve = learning_curve(Validation(trials, NONE, learners[0], picks, progress, split == "site"))
        for learner in learners if len(learners) > 1 else ():
            probabilities = held_out_probabilities(_everywhere(trials, NONE, learner, progress))
            found.rivals[LEARNERS[learner]] = np.nan_to_num(probabilities, nan=1 / len(bags.classes))
    return result
