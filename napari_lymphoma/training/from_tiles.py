"""Training in which each tile has a label: its region's, or its whole image's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress
from napari_lymphoma.base.text import counted
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.models.card import Card, Score
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.recipe import ClassifierSpec, Recipe
from napari_lymphoma.training.by_site import with_sites
from napari_lymphoma.training.explaining import explained
from napari_lymphoma.training.finishing import new_card, new_memory
from napari_lymphoma.training.remembering import mix_with_memory
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.splits import Folds, make_folds
from napari_lymphoma.training.tiles import TileSet, find_tiles
from napari_lymphoma.training.validation import Eligibility, Encode, Fitted, fit_head, score
from napari_lymphoma.training.vectors import Vectors

PREVIEW = ClassifierSpec(kind="logistic", params={"C": 0.1, "tol": 1e-3})


def check_teachable(classes: tuple[str, ...], rows: Rows) -> None:
    counts = np.bincount(rows.label[rows.copy == 0], minlength=len(classes))
    if len(classes) < 2:
        raise LymphomaError(f"Only '{classes[0]}' has labelled tiles; label a second class to tell it from.")
    for name, count in zip(classes, counts, strict=True):
        if count < 2:
            raise LymphomaError(f"'{name}' has a single tile; label at least one more, or remove the class.")


@dataclass(frozen=True, eq=False)
class _Job:
    tiles: TileSet
    classes: tuple[str, ...]
    rows: Rows
    folds: Folds
    parent: Model | None
    quality: QualityLimits
    is_met: np.ndarray
    """Rows of any case that the parent has learned from."""

    @property
    def is_new(self) -> np.ndarray:
        return np.arange(len(self.rows)) < len(self.tiles.rows)

    def _comparison(self, fitted: Fitted) -> dict[str, object]:
        if self.parent is None:
            return {}
        # One column more, for classes of the parent that this model no longer has.
        before = np.zeros((len(self.rows), len(self.classes) + 1))
        columns = [self.classes.index(c) if c in self.classes else -1 for c in self.parent.classes]
        by_parent = self.parent.head.judge(fitted.encoded.vectors).probabilities
        for column, values in zip(columns, by_parent.T, strict=True):
            before[:, column] = np.maximum(before[:, column], values)
        fair = self.is_new & ~self.is_met & ~np.isnan(fitted.held_out[:, 0])
        by_image = not self.tiles.is_annotated
        return {
            "before": score(
                before if -1 in columns else before[:, :-1], self.rows, self.folds, fair, by_image
            ),
            "after": score(fitted.held_out, self.rows, self.folds, fair, by_image),
            "inherited_score": self._inherited_score(fitted, self.parent.card),
        }

    def _inherited_score(self, fitted: Fitted, parent: Card) -> Score | None:
        by_image = bool(parent.score and parent.score.unit == "image")
        found = score(fitted.held_out, self.rows, replace(self.folds, by_case=True), ~self.is_new, by_image)
        # New labels that were split by region are trained on in every fold, whoever's they are.
        return found if self.folds.by_case or not found else found.model_copy(update={"split": "region"})

    def _notes(self, fitted: Fitted) -> tuple[str, ...]:
        notes, new = list(self.tiles.notes), self.tiles.rows
        is_scored = ~np.isnan(fitted.held_out[:, 0]) & (self.rows.has_case | (not self.folds.by_case))
        scored = self.rows.label[is_scored]
        if not self.folds.by_case:
            notes.append(
                "There are too few known cases to hold one out, so this score flatters: it is from regions."
            )
        elif blank := len(np.unique(new.source[~new.has_case])):
            notes.append(f"Images with no case ({blank}) were taught, but play no part in the score.")
        if len(scored) and (unscored := [c for n, c in enumerate(self.classes) if n not in scored]):
            notes.append(f"Too few cases or regions to score: {', '.join(unscored)}.")
        return tuple(notes)

    def model(self, recipe: Recipe, fitted: Fitted) -> Model:
        rows, encoded = self.rows, fitted.encoded
        found = score(fitted.held_out, rows, self.folds, self.is_new, not self.tiles.is_annotated)
        card = new_card(self.classes, rows, self.parent).model_copy(
            update={"score": found, "notes": self._notes(fitted)} | self._comparison(fitted)
        )
        memory = new_memory(rows, encoded.vectors, self.tiles, self.parent, rows.copy == 0)
        return Model(card, recipe, encoded.extractor, fitted.head, self.quality, memory, None)


def train_on_tiles(
    samples: Sequence[Sample],
    start: Recipe | Model,
    *,
    keep_old_data: bool,
    label_store: str | None,
    device: str,
    progress: Progress,
    on_preview: Callable[[Model], None] | None,
) -> Model:
    """What `train` does for all but an archive. The model is yet to be named."""
    parent = start if isinstance(start, Model) else None
    recipe = start.recipe if isinstance(start, Model) else start
    device = choose_device(device)
    remembered = parent if keep_old_data else None
    tiles = find_tiles(samples, recipe, remembered.classes if remembered else (), progress)
    if not remembered:
        check_teachable(tiles.classes, tiles.rows)
    vectors = Vectors(tiles, recipe, parent.extractor if parent else None, device, progress)
    tiles, rows = vectors.tiles, vectors.tiles.rows

    encode: Encode = vectors.learned_from
    recognised = parent.memory.recognise(*tiles.images()) if parent else np.zeros((0, 2), int)
    if remembered:
        mixture = mix_with_memory(rows, vectors.fixed.vectors, remembered.memory, recognised, label_store)
        rows, encode = mixture.rows, replace(vectors.fixed, vectors=mixture.vectors)
        if mixture.forgotten:
            replaced = counted(mixture.forgotten, "tile")
            note = f"Your present labels take the place of {replaced} that the starting model was taught."
            tiles = replace(tiles, notes=(*tiles.notes, note))
    present, labels = np.unique(rows.label, return_inverse=True)
    classes, rows = tuple(tiles.classes[n] for n in present), replace(rows, label=labels)
    check_teachable(classes, rows)

    quality = (parent.quality if parent else QualityLimits()).admitting(vectors.measures)
    is_met = parent.memory.has_met(rows, recognised) if parent else np.zeros(len(rows), bool)
    folds = make_folds(rows, tiles.boxes, recipe.folds)
    job = _Job(tiles, classes, rows, folds, parent, quality, is_met)
    old_rows = (0, len(rows) - len(tiles.rows))  # Padding: remembered rows follow the new ones.
    is_unfair = np.pad(vectors.is_spoilt(quality), old_rows) | (is_met & recipe.learns_encoder)
    eligibility = Eligibility(is_fair=~is_unfair, is_whole=np.pad(tiles.is_whole, old_rows))

    if on_preview and not vectors.learns:
        quick = recipe.model_copy(update={"classifiers": (PREVIEW,), "combiner": None})
        on_preview(
            job.model(quick, fit_head(quick, rows, folds, encode, len(classes), eligibility, progress))
        )
    fitted = fit_head(recipe, rows, folds, encode, len(classes), eligibility, progress)
    # Without cases, a patient could be at two sites.
    sites = np.pad(tiles.sites, old_rows, constant_values=-1) if folds.by_case else np.full(len(rows), -1)
    head, site_score = with_sites(
        fitted.head, recipe, rows, sites, encode, eligibility, progress, not tiles.is_annotated
    )
    # What is shown from here on is what the saved file will give.
    model = job.model(recipe, replace(fitted, head=replace(head, ensemble=head.ensemble.as_onnx())))
    model = replace(model, card=model.card.model_copy(update={"site_score": site_score}))
    return explained(model, tiles, fitted.first_fold, device, progress)
