"""An archive and a recipe, or a model to start from -> a new model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress
from napari_lymphoma.base.text import counted
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.models.calibration import Calibration
from napari_lymphoma.models.mlp import softmax
from napari_lymphoma.models.model import Head, Model
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.archive import folds
from napari_lymphoma.training.archive.bags import Bags, fill_bags, with_memory, without_empty_classes
from napari_lymphoma.training.archive.casebook import write_casebook
from napari_lymphoma.training.archive.choosing import candidates, choose, plans_to_choose
from napari_lymphoma.training.archive.curve import learning_curve
from napari_lymphoma.training.archive.heads import Validation, calibrated, distributions
from napari_lymphoma.training.archive.opening import announce_confounds, open_archive
from napari_lymphoma.training.archive.trials import Plan, Trials
from napari_lymphoma.training.calibrating import fit_inverse_temperature
from napari_lymphoma.training.explaining import FirstFold, explained
from napari_lymphoma.training.finishing import new_card, new_memory
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.tiles import spread_evenly

NONE: frozenset[int] = frozenset()
TILES_TO_IMITATE = 4000


def check_classes(bags_classes: Sequence[str]) -> None:
    if len(bags_classes) < 2:
        raise LymphomaError(
            f"Only '{bags_classes[0]}' has labelled tiles; label a second class to tell it from."
        )


def _validation(trials: Trials, progress: Progress) -> Validation:
    """Each fold's learner is chosen on the other folds, so that no choice sees its own test cases."""
    held = [frozenset([fold]) for fold in trials.others(NONE)]
    trials.prepare(
        [plan for each in (NONE, *held) for plan in plans_to_choose(trials, each)], "Trying the learners"
    )
    learner = choose(trials, NONE)
    picks = np.full(len(trials.fold_of_bag), learner, object)
    for fold in held:
        picks[np.isin(trials.fold_of_bag, list(fold))] = choose(trials, fold)
    return Validation(trials, NONE, learner, picks, progress)


def held_out_probabilities(validation: Validation) -> np.ndarray:
    """For each bag, with each learner's logits at their own temperature. NaN if it has none."""
    logits, labels = validation.logits(), validation.trials.bags.cases.label
    for learner in set(validation.picks):
        own = np.flatnonzero((validation.picks == learner) & ~np.isnan(logits[:, 0]))
        logits[own] = softmax(fit_inverse_temperature(logits[own], labels[own], own) * logits[own])
    return logits


def _first_fold(validation: Validation) -> FirstFold | None:
    trials, vectors = validation.trials, validation.trials.bags.vectors
    for plan in trials.plans(validation.learner, NONE).values():
        if (trial := trials[plan]) and trial.model and len(trial.rows):
            sides = np.flatnonzero(trials.is_training(plan.held)), trial.rows
            training, test = (rows[spread_evenly(trials.bags.bag[rows], TILES_TO_IMITATE)] for rows in sides)
            return FirstFold(trial.model, vectors[training], vectors[test])
    return None


def _notes(bags: Bags, by_case: Validation, by_site: Validation | None) -> list[str]:
    notes, slides = list(bags.tiles.notes), bags.slides.rows
    if not folds.is_by_case(bags):
        notes.append(
            "There are too few known cases to hold one out, so this score flatters: it is from slides."
        )
    elif blank := int((~slides.has_case).sum()):
        notes.append(f"Images with no case ({blank}) were taught, but play no part in the score.")
    scored = bags.cases.label[~np.isnan(by_case.logits()[:, 0])]
    if len(scored) and (unscored := [name for n, name in enumerate(bags.classes) if n not in scored]):
        notes.append(f"Too few cases to score: {', '.join(unscored)}.")
    if by_site and (left_out := len(scored) - int((~np.isnan(by_site.logits()[:, 0])).sum())) > 0:
        notes.append(
            f"The score by site leaves out {counted(left_out, 'case')}, for having no single site, "
            "or a diagnosis that no other fold's sites have."
        )
    return notes


def train_on_archive(
    samples: Sequence[Sample],
    start: Recipe | Model,
    *,
    keep_old_data: bool,
    label_store: str | None,
    device: str,
    scheduler: str | None,
    progress: Progress,
) -> Model:
    """What `train` does for an archive. The model is yet to be named."""
    parent = start if isinstance(start, Model) else None
    remembered = parent if keep_old_data else None
    slides = open_archive(samples, start, remembered.classes if remembered else (), progress)
    check_classes(slides.classes)
    confounds = announce_confounds(slides, progress)
    bags = fill_bags(slides, start, device, scheduler, progress)
    if remembered:
        bags = without_empty_classes(with_memory(bags, remembered, label_store))
        check_classes(bags.classes)

    recipe, quality, is_a_test = (
        bags.recipe,
        parent.quality if parent else QualityLimits(),
        folds.is_by_case(bags),
    )
    trials = Trials(bags, folds.by_case(bags, recipe.folds), quality, progress)
    by_case, by_site = _validation(trials, progress), None
    final = Plan(by_case.learner, NONE)
    trials.prepare([final, *trials.plans(by_case.learner, NONE).values()], "Fitting the model")
    by_case.prepare("Fitting the model")
    if not ((trial := trials[final]) and trial.model):
        raise LymphomaError("Only one diagnosis has tiles that are fit to learn from; add slides of another.")
    if is_a_test and (site_folds := folds.by_site(bags, recipe.folds)) is not None:
        by_site = replace(by_case, trials=Trials(bags, site_folds, quality, progress), by_site=True)
        by_site.prepare("Holding out whole sites")

    every = np.ones(len(bags.rows), bool)
    calibration, limit = calibrated(by_case, by_site, every)
    if not is_a_test:  # Slides of a case that it may have met cannot earn it any confidence.
        levels = {name: getattr(calibration, name).no_surer() for name in ("tile", "slide")}
        calibration = Calibration(**levels, sites=calibration.sites)
    head = Head(trial.model.as_onnx(), calibration, distributions(bags, every, limit))

    choices = Counter(by_case.picks[trials.fold_of_bag == fold][0] for fold in trials.others(NONE))
    card = new_card(bags.classes, bags.rows.take(~bags.is_stray_fat), parent).model_copy(
        update={
            "learner": by_case.learner,
            "choices": dict(choices) if len(candidates(trials, NONE)) > 1 else {},
            "score": by_case.score("case" if is_a_test else "slide"),
            "site_score": by_site and by_site.score("site"),
            "curve": learning_curve(by_case) if is_a_test else (),
            "confounds": confounds,
            "notes": tuple(_notes(bags, by_case, by_site)),
        }
    )
    limits = trials.limits(NONE)
    is_spoilt = bags.is_spoilt(limits)
    casebook = write_casebook(bags, head, is_spoilt, held_out_probabilities(by_case), progress)
    memory = new_memory(bags.rows, bags.vectors, bags.tiles, parent, ~(is_spoilt | bags.is_stray_fat))
    model = Model(card, recipe, bags.extractor, head, limits, memory, None, casebook)
    return explained(
        model, bags.tiles, _first_fold(by_case), choose_device("cpu" if scheduler else device), progress
    )
