"""Held-out predictions for a recipe, or a finished model's predictions on other data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.models.calibration import UNCERTAIN
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.model import Head, Model
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.recipes import check_classifiers
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.splits import Folds, deal_groups, has_enough_cases, make_folds
from napari_lymphoma.training.tiles import TileSet, find_tiles
from napari_lymphoma.training.train import check_teachable
from napari_lymphoma.training.validation import fit_head
from napari_lymphoma.training.vectors import Vectors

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

    def __post_init__(self) -> None:
        count, classes = len(self.tiles.rows), len(self.tiles.classes)
        self.fold = np.full(count, -1)
        self.probabilities = np.zeros((count, classes))
        self.votes = np.zeros((count, len(self.recipe.classifiers), classes))
        self.calls = np.full(count, UNCERTAIN)
        # What the product would say of the image that each tile belongs to.
        self.image_probabilities = np.zeros((count, classes))
        self.image_calls = np.full(count, UNCERTAIN)

    def record(self, fold: int, head: Head, vectors: np.ndarray, test: np.ndarray) -> None:
        judged = head.judge(vectors[test])
        known = judged.probabilities.shape[1]
        self.fold[test], self.calls[test] = fold, judged.calls
        self.probabilities[test, :known], self.votes[test, :, :known] = judged.probabilities, judged.votes
        units = self.tiles.rows.unit[test]
        for unit in np.unique(units):
            own = units == unit
            tiles = judged.probabilities[own]
            self.image_calls[test[own]] = head.calibration.verdict(tiles, judged.calls[own])[0]
            self.image_probabilities[test[own], :known] = head.calibration.slide_probabilities(tiles)
        if self.embedding is None:
            self.embedding = head.embed(vectors)


def _outer_folds(tiles: TileSet, split: Split, count: int, seed: int) -> tuple[Rows, Folds, str, list[str]]:
    rows = tiles.rows
    if split == "case" and rows.has_case.all():
        if not has_enough_cases(rows):
            raise LymphomaError("Evaluating by case needs two cases each of at least two classes; add cases.")
        return rows, Folds.of(deal_groups(rows.label, rows.group, count, seed), True), split, []
    if split == "case":
        rows = replace(rows, has_case=np.zeros(len(rows), bool))
        warning = (
            "These figures are optimistic: the data does not say which case each image is from, so one "
            "patient may be on both sides. Runs of neighbouring files were held out."
        )
        return rows, make_folds(rows, tiles.boxes, count), "image", [warning]
    groups = np.unique(rows.source, return_inverse=True)[1] if split == "image" else np.arange(len(rows))
    rows = replace(rows, group=groups, has_case=np.ones(len(rows), bool))
    if split == "tile":
        rows = replace(rows, copy=np.zeros(len(rows), int))
    return rows, Folds.of(deal_groups(rows.label, groups, count, seed), True), split, [SPLIT_TEXT[split]]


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
    """Train once for each fold, calibration and thresholds included, and test on that fold.

    `only_first` stops after that many folds: 1 is the papers' single 80:20 split.
    """
    check_classifiers(recipe)
    tiles = find_tiles(samples, recipe, progress=progress)
    check_teachable(tiles.classes, tiles.rows)
    rows, outer, used, warnings = _outer_folds(tiles, split, folds, seed)
    result = Evaluation(recipe.name, used, tiles, recipe, warnings)
    vectors = Vectors(tiles, recipe, None, choose_device(device), progress)
    chosen = list(outer)[:only_first]
    for done, fold in enumerate(chosen):

        def report(step: Step, prefix: str = f"Fold {done + 1} of {len(chosen)}") -> None:
            progress(replace(step, stage=f"{prefix}: {step.stage.lower()}"))

        training, test = outer.training(frozenset([fold])), outer.members(fold)
        taught, test = rows.take(training), test[rows.copy[test] == 0]
        if len(np.unique(taught.label)) < 2:
            continue
        encoded = vectors.learned_from(training)
        own = replace(encoded, vectors=encoded.vectors[training])
        inner = make_folds(taught, tiles.boxes[training], recipe.folds)
        everything = np.ones(len(training), bool)
        head = fit_head(recipe, taught, inner, own, len(tiles.classes), everything, report).head
        result.record(fold, head, encoded.vectors, test)
        result.losses += [encoded.losses] if encoded.losses else []
    if (result.fold < 0).all():
        raise LymphomaError("There is too little data to hold any out; add images of each class.")
    return result


def evaluate_model(
    samples: Sequence[Sample], model: Model, *, device: str = "auto", progress: Progress = silent
) -> Evaluation:
    plain = model.recipe.augmentation.model_copy(update={"copies": 0, "balance": False})
    recipe = model.recipe.model_copy(update={"augmentation": plain, "max_tiles": 200_000})
    tiles = find_tiles(samples, recipe, model.classes, progress)
    result, rows = Evaluation(model.card.name, "external", tiles, recipe), tiles.rows
    met = np.isin(rows.source, model.memory.met)
    met |= rows.has_case & np.isin(rows.group, rows.group[met])
    if met.all():
        result.warnings.append(
            "These figures are optimistic, and are not a test: the model was trained on these cases. "
            f"Its own card says: {model.card.headline}"
        )
    elif met.any():
        images = len(np.unique(rows.source[met]))
        result.warnings.append(f"{images} images were left out, since the model was trained on their cases.")
    if unknown := tiles.classes[len(model.classes) :]:
        result.warnings.append(f"The model does not know {', '.join(unknown)}; those count as mistakes.")
    vectors = Vectors(tiles, recipe, model.extractor, choose_device(device), progress)
    result.record(0, model.head, vectors.fixed.vectors, np.flatnonzero(~met | met.all()))
    return result
