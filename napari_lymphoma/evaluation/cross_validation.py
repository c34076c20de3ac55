"""Held-out predictions for a recipe, or a finished model's predictions on other data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, prefixed, silent
from napari_lymphoma.base.text import counted, was_or_were
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.models.calibration import UNCERTAIN, rows_by_unit
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.model import Head, Model
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.models.verdict import SlideTiles, judge_slide
from napari_lymphoma.training.recipes import check_classifiers
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.splits import Folds, assign_folds, has_enough_cases, make_folds
from napari_lymphoma.training.tiles import TileSet, find_tiles
from napari_lymphoma.training.train import check_teachable
from napari_lymphoma.training.validation import Eligibility, Fitted, fit_head
from napari_lymphoma.training.vectors import Encoded, Vectors

Split = Literal["case", "image", "tile"]
SPLIT_TEXT = {
    "case": "Cross-validated by case: no patient is on both sides of a split.",
    "image": "Split by image: one patient can be on both sides, so these figures are optimistic.",
    "tile": "Tiles and their augmented copies are split at random, as the papers do: one image is on "
    "both sides, so these figures are very optimistic.",
    "external": "A finished model on other data.",
}


@dataclass(eq=False)
class Evaluation:
    """Arrays have a row for each tile of `tiles`; those that were tested have a `fold`."""

    subject: str
    split: str
    tiles: TileSet
    recipe: Recipe
    warnings: list[str] = field(default_factory=list)
    losses: list[tuple[tuple[float, float], ...]] = field(default_factory=list)
    embedding: np.ndarray | None = None
    excluded: int = 0
    """Tiles that were not tested, because analysis would exclude them for their quality."""

    def __post_init__(self) -> None:
        count, classes = len(self.tiles.rows), len(self.tiles.classes)
        self.fold = np.full(count, -1)
        self.probabilities = np.zeros((count, classes))
        self.votes = np.zeros((count, len(self.recipe.classifiers), classes))
        self.calls = np.full(count, UNCERTAIN)
        # What the product would say of the image that each tile belongs to.
        self.image_probabilities = np.zeros((count, classes))
        self.image_calls = np.full(count, UNCERTAIN)

    def record(
        self, fold: int, head: Head, vectors: np.ndarray, test: np.ndarray, is_spoilt: np.ndarray
    ) -> None:
        """Judge the `test` rows as analysis would: without spoilt tiles, and blind to their labels."""
        self.excluded += int(is_spoilt[test].sum())
        test, rows = test[~is_spoilt[test]], self.tiles.rows
        if not len(test):
            return
        judged = head.judge(vectors[test])
        known = judged.probabilities.shape[1]
        self.fold[test] = fold
        self.calls[test] = judged.calls
        self.probabilities[test, :known] = judged.probabilities
        self.votes[test, :, :known] = judged.votes
        for own in rows_by_unit(rows.source[test]):
            image = test[own]
            tiles = SlideTiles(
                judged.probabilities[own],
                judged.calls[own],
                rows.is_fat[image],
                judged.is_inherited[own],
                areas=np.ones(len(own)),
                positions=None if self.recipe.tiling.cells else _grid_positions(self.tiles.boxes[image]),
            )
            call, probabilities, _ = judge_slide(head.calibration, tiles).verdict
            if probabilities is None:  # Scored on its guess: leaving out the hard images would flatter.
                probabilities = head.calibration.slide_probabilities(tiles.probabilities)
            self.image_calls[image] = call
            self.image_probabilities[image, :known] = probabilities
        if self.embedding is None:
            self.embedding = head.embed(vectors)


def _grid_positions(windows: np.ndarray) -> np.ndarray:
    """(row, column) of one image's tiles. Rounded up, since a window at the far edge is moved inwards."""
    corners, sizes = windows[:, :2], windows[:, 2:]
    return np.ceil((corners - corners.min(0)) / sizes).astype(int)[:, ::-1]


def _check_cases(tiles: TileSet) -> None:
    """An image with no case could be any patient's, and so could be on both sides."""
    blank = np.unique(tiles.sample[~tiles.rows.has_case])
    if tiles.rows.has_case.any() and len(blank):
        more = f" and {len(blank) - 1} more have" if len(blank) > 1 else " has"
        raise LymphomaError(
            f"{tiles.samples[blank[0]].name}{more} no case, though other images do; give each its case, "
            "so that no patient is on both sides of the test."
        )
    if tiles.rows.has_case.any() and not has_enough_cases(tiles.rows):
        raise LymphomaError("Evaluating by case needs two cases each of at least two classes; add cases.")


def _fit_fold(
    vectors: Vectors,
    recipe: Recipe,
    rows: Rows,
    training: np.ndarray,
    is_spoilt: np.ndarray,
    progress: Progress,
) -> tuple[Fitted, Encoded]:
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
    fitted = fit_head(recipe, taught, inner, given, len(tiles.classes), eligibility, progress)
    return fitted, latest[0] if vectors.learns else vectors.fixed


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
        warning = (
            "These figures are optimistic: the data does not say which case each image is from, so one "
            "patient may be on both sides. Runs of neighbouring files were held out."
        )
        return _OuterFolds(rows, make_folds(rows, tiles.boxes, count), "image", [warning])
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


def evaluate_recipe(
    samples: Sequence[Sample],
    recipe: Recipe,
    split: Split = "case",
    *,
    folds: int = 5,
    only_first: int | None = None,
    seed: int = 0,
    device: str = "auto",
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
    split : {"case", "image", "tile"}, optional
        What is held out together. Only ``case`` says how a model would do on a new patient; the
        others are for comparing with papers.
    folds : int, optional
        How many parts to divide the data into.
    only_first : int, optional
        Stop after this many folds: 1 is the papers' single 80:20 split.
    seed : int, optional
        For dealing the data to the folds.
    device : str, optional
        ``auto`` (a GPU if there is one), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
    progress : callable, optional
        Is given each step, and may raise to cancel.

    Returns
    -------
    Evaluation
        Each tile's held-out prediction. `write_evaluation` turns it into figures.

    Raises
    ------
    LymphomaError
        If there is too little data, or the split is by case and only some samples have one.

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
    tiles = find_tiles(samples, recipe, progress=progress)
    check_teachable(tiles.classes, tiles.rows)
    if split == "case":
        _check_cases(tiles)
    vectors = Vectors(tiles, recipe, None, choose_device(device), progress)
    rows, outer, used, warnings = _outer_folds(vectors.tiles, split, folds, seed)
    result = Evaluation(recipe.name, used, vectors.tiles, recipe, warnings)
    chosen = list(outer)[:only_first]
    for done, fold in enumerate(chosen):
        report = prefixed(progress, f"Fold {done + 1} of {len(chosen)}")
        training, test = outer.training(frozenset([fold])), outer.members(fold)
        if len(np.unique(rows.label[training])) < 2:
            continue
        is_spoilt = vectors.is_spoilt(QualityLimits().admitting(vectors.measures[training]))
        fitted, encoded = _fit_fold(vectors, recipe, rows, training, is_spoilt, report)
        result.record(fold, fitted.head, encoded.vectors, test[rows.copy[test] == 0], is_spoilt)
        result.losses += [encoded.losses] if encoded.losses else []
    if (result.fold < 0).all():
        raise LymphomaError("There is too little data to hold any out; add images of each class.")
    return result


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
    plain = model.recipe.augmentation.model_copy(update={"copies": 0, "balance": False})
    recipe = model.recipe.model_copy(update={"augmentation": plain, "max_tiles": 200_000})
    tiles = find_tiles(samples, recipe, model.classes, progress)
    vectors = Vectors(tiles, recipe, model.extractor, choose_device(device), progress)
    tiles, rows, memory = vectors.tiles, vectors.tiles.rows, model.memory
    result = Evaluation(model.card.name, "external", tiles, recipe)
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
    result.record(0, model.head, vectors.fixed.vectors, test, vectors.is_spoilt(model.quality))
    if (result.fold < 0).all():
        raise LymphomaError("Every tile would be excluded for its quality, so there is nothing to test.")
    return result
