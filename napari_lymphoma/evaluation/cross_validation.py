"""Held-out predictions for a recipe, or a finished model's predictions on other data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, prefixed, silent
from napari_lymphoma.base.text import counted, was_or_were
from napari_lymphoma.evaluation.archive import evaluate_archive
from napari_lymphoma.evaluation.checks import NO_CASES, TOO_LITTLE, check_split
from napari_lymphoma.evaluation.record import SPLIT_TEXT, Evaluation, OfArchive
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.model import Head, Model
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.archive.bags import fill_bags
from napari_lymphoma.training.archive.opening import check_unannotated, is_archive, open_archive
from napari_lymphoma.training.by_site import with_sites
from napari_lymphoma.training.from_tiles import check_teachable
from napari_lymphoma.training.recipes import check_classifiers
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.splits import Folds, assign_folds, make_folds, site_folds
from napari_lymphoma.training.stains import of_one_stain
from napari_lymphoma.training.tiles import TileSet, find_tiles
from napari_lymphoma.training.train import ONLY_AN_ARCHIVE
from napari_lymphoma.training.validation import Eligibility, fit_head
from napari_lymphoma.training.vectors import Encoded, Vectors

Split = Literal["case", "site", "image", "tile"]


def _fit_fold(
    vectors: Vectors,
    recipe: Recipe,
    rows: Rows,
    training: np.ndarray,
    is_spoilt: np.ndarray,
    by_site: bool,
    progress: Progress,
) -> tuple[Head, Encoded]:
    """Train on some rows just as `train` would, and return every row's vectors from that model."""
    tiles, taught = vectors.tiles, rows.take(training)
    latest: list[Encoded] = []

    def encode(chosen: np.ndarray) -> Encoded:
        """An encoder that learns is fitted again for each inner fold, or it would calibrate itself."""
        latest[:] = [vectors.learned_from(training[chosen])]
        return latest[0].take(training)

    inner = make_folds(taught, tiles.boxes[training], recipe.folds)
    eligibility = Eligibility(~is_spoilt[training], tiles.is_whole[training])
    given = encode if vectors.learns else vectors.fixed.take(training)
    head = fit_head(recipe, taught, inner, given, len(tiles.classes), eligibility, progress).head
    encoded = latest[0] if vectors.learns else vectors.fixed
    if by_site:
        head, _ = with_sites(head, recipe, taught, tiles.sites[training], given, eligibility, progress)
    return head, encoded


class _OuterFolds(NamedTuple):
    rows: Rows
    """With the groups that the folds within each training set must keep whole."""
    folds: Folds
    split: str
    """The split that the data allowed, which may not be the one that was asked for."""
    warnings: list[str]


def _outer_folds(tiles: TileSet, split: Split, count: int, seed: int) -> _OuterFolds:
    rows = tiles.rows
    if split == "case" and not rows.has_case.any():
        warning = f"{NO_CASES} Runs of neighbouring files were held out."
        return _OuterFolds(rows, make_folds(rows, tiles.boxes, count), "image", [warning])
    if split == "site" and (dealt := site_folds(rows, tiles.sites, count, seed)) is not None:
        return _OuterFolds(rows, Folds.of_sites(dealt), split, [])
    # The papers' splits treat each image, or each tile and augmented copy, as if it were a patient.
    if split == "image":
        _, images = np.unique(rows.duplicate_set, return_inverse=True)
        rows = replace(rows, group=images, has_case=np.ones(len(rows), bool))
    elif split == "tile":
        rows = replace(
            rows, group=np.arange(len(rows)), has_case=np.ones(len(rows), bool), copy=np.zeros(len(rows), int)
        )
    folds = Folds.of(assign_folds(rows.label, rows.group, count, seed), by_case=True)
    return _OuterFolds(rows, folds, split, [] if split == "case" else [SPLIT_TEXT[split]])


def _evaluate_tiles(
    samples: Sequence[Sample],
    recipe: Recipe,
    split: Split,
    count: int,
    only_first: int | None,
    seed: int,
    device: str,
    progress: Progress,
) -> Evaluation:
    tiles = find_tiles(samples, recipe, progress=progress)
    check_teachable(tiles.classes, tiles.rows)
    check_split(split, tiles.samples, tiles.rows, tiles.sample)
    vectors = Vectors(tiles, recipe, None, choose_device(device), progress)
    rows, outer, used, warnings = _outer_folds(vectors.tiles, split, count, seed)
    result = Evaluation(recipe.name, used, vectors.tiles, recipe, warnings)
    chosen = list(outer)[:only_first]
    for done, fold in enumerate(chosen):
        report = prefixed(progress, f"Fold {done + 1} of {len(chosen)}")
        training, test = outer.training(frozenset([fold])), outer.members(fold)
        if len(np.unique(rows.label[training])) < 2:
            continue
        is_spoilt = vectors.is_spoilt(QualityLimits().admitting(vectors.measures[training]))
        head, encoded = _fit_fold(vectors, recipe, rows, training, is_spoilt, split == "site", report)
        result.record(fold, head, encoded.vectors, test[rows.copy[test] == 0], is_spoilt)
        result.losses += [encoded.losses] if encoded.losses else []
    return result


def evaluate_recipe(
    samples: Sequence[Sample],
    recipe: Recipe,
    split: Split = "case",
    *,
    folds: int = 5,
    only_first: int | None = None,
    seed: int = 0,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Cross-validate a recipe.

    It is trained once for each fold, calibration and thresholds included, and tested on that fold.

    Parameters
    ----------
    samples : sequence of Sample
        The labelled images and slides.
    recipe : Recipe
        What to test.
    split : {"case", "site", "image", "tile"}, optional
        What is held out together. ``case`` says how a model would do on a new patient, and ``site``
        in a new laboratory; the others are for comparing with papers.
    folds : int, optional
        How many parts to divide the data into.
    only_first : int, optional
        Stop after this many folds: 1 is the papers' single 80:20 split.
    seed : int, optional
        For dealing the data to the folds.
    device : str, optional
        ``auto`` (a GPU if there is one), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
    scheduler : str, optional
        As for `train`.
    progress : callable, optional
        Is given each step, and may raise to cancel.

    Returns
    -------
    Evaluation
        Each tile's held-out prediction. `write_evaluation` turns it into figures.

    Raises
    ------
    LymphomaError
        If there is too little data, or the split is by case and only some samples have one,
        or by site and any lacks one.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> recipe = nl.make_recipe(
    ...     "quick", encoders=[{"kind": "handcrafted"}], classifiers=[{"kind": "logistic"}], folds=2
    ... )
    >>> evaluation = nl.evaluate_recipe(nl.read_data("cases"), recipe, folds=2)
    >>> evaluation.split, evaluation.probabilities.shape
    ('case', (48, 2))
    """
    check_classifiers(recipe)
    choose_device("cpu" if scheduler else device)
    samples, _, notes = of_one_stain(samples)
    # The papers' split of tiles has no cases to choose a learner by.
    plain = (
        recipe.model_copy(update={"learner": "tiles"})
        if split == "tile" and recipe.learner == "auto"
        else recipe
    )
    if is_archive(samples, plain):
        result = evaluate_archive(
            samples, recipe, split, folds, only_first, seed, device, scheduler, progress
        )
    elif scheduler:
        raise LymphomaError(ONLY_AN_ARCHIVE)
    else:
        result = _evaluate_tiles(samples, recipe, split, folds, only_first, seed, device, progress)
    if (result.fold < 0).all():
        raise LymphomaError(TOO_LITTLE + " No two sites share their diagnoses." * (split == "site"))
    result.add_notes(*notes)
    return result


def _encoded_for(
    model: Model, samples: Sequence[Sample], device: str, progress: Progress
) -> tuple[Evaluation, np.ndarray, np.ndarray]:
    """An empty evaluation, each tile's vector, and whether analysis would exclude it."""
    if model.imported or (model.casebook and not any(sample.annotations for sample in samples)):
        check_unannotated(samples)
        bags = fill_bags(open_archive(samples, model, model.classes, progress), model, device, None, progress)
        found = OfArchive(bags.areas, bags.bag)
        result = Evaluation(model.card.name, "external", bags.tiles, model.recipe, archive=found)
        return result, bags.vectors, bags.is_spoilt(model.quality)
    plain = model.recipe.augmentation.model_copy(update={"copies": 0, "balance": False})
    recipe = model.recipe.model_copy(update={"augmentation": plain, "max_tiles": 200_000})
    tiles = find_tiles(samples, recipe, model.classes, progress)
    vectors = Vectors(tiles, recipe, model.extractor, choose_device(device), progress)
    result = Evaluation(model.card.name, "external", vectors.tiles, recipe)
    return result, vectors.fixed.vectors, vectors.is_spoilt(model.quality)


def evaluate_model(
    samples: Sequence[Sample], model: Model, *, device: str = "auto", progress: Progress = silent
) -> Evaluation:
    """Test a finished model on other data.

    Cases that it was trained on are left out. If that is all of them, they are scored with a warning.

    Parameters
    ----------
    samples : sequence of Sample
        The labelled images and slides.
    model : Model
        What to test.
    device : str, optional
        ``auto`` (a GPU if there is one), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
    progress : callable, optional
        Is given each step, and may raise to cancel.

    Returns
    -------
    Evaluation
        Each tile's prediction. `write_evaluation` turns it into figures.

    Raises
    ------
    LymphomaError
        If no tile has a label, or all would be excluded for their quality.

    Examples
    --------
    >>> from pathlib import Path
    >>> import napari_lymphoma as nl
    >>> samples = [nl.Sample(Path("slide.tif"), "Follicle", "new patient")]
    >>> evaluation = nl.evaluate_model(samples, nl.load_model("mine.lymphoma"))
    >>> evaluation.split, evaluation.warnings
    ('external', [])
    """
    samples, _, notes = of_one_stain(samples, model.card.stain)
    result, vectors, is_spoilt = _encoded_for(model, samples, device, progress)
    result.add_notes(*notes)
    tiles = result.tiles
    rows, memory = tiles.rows, model.memory
    met = memory.has_met(rows, memory.recognise(*tiles.images()))
    if met.all():
        result.warnings.append(
            "These figures are optimistic, and are not a test: the model was trained on these cases. "
            f"Its own card says: {model.card.headline}"
        )
    elif met.any():
        images = len(np.unique(rows.source[met]))
        left_out = f"{counted(images, 'image')} {was_or_were(images)} left out"
        result.warnings.append(f"{left_out}, as the model was trained on the same cases.")
    if unknown := tiles.classes[len(model.classes) :]:
        result.warnings.append(f"The model does not know {', '.join(unknown)}; those count as mistakes.")
    if len(memory.fingerprints) < len(memory.met):
        result.warnings.append(
            "The model has data from version 0.1.0, and cannot recognise re-saved copies of those images."
        )
    test = np.flatnonzero(~met | met.all())
    result.record(0, model.head, vectors, test, is_spoilt)
    if (result.fold < 0).all():
        raise LymphomaError("Every tile would be excluded for its quality, so there is nothing to test.")
    return result
