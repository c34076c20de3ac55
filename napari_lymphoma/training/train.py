"""Samples and a recipe, or a model to start from -> a new model."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import overload

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.text import counted
from napari_lymphoma.base.versions import versions
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.models.card import Card, Score
from napari_lymphoma.models.explainer import fit_surrogate
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.recipe import ClassifierSpec, Recipe
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import TissueRecipe
from napari_lymphoma.training.recipes import check_classifiers, load_diagnosis_recipe
from napari_lymphoma.training.remembering import mix_with_memory, remember
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.splits import Folds, make_folds
from napari_lymphoma.training.tiles import TileSet, find_tiles, spread_evenly
from napari_lymphoma.training.tissue_map.teaching import train_tissue_map
from napari_lymphoma.training.validation import Eligibility, Fitted, fit_head, score
from napari_lymphoma.training.vectors import Encoded, Vectors, read_tiles

MOST_REMEMBERED = 8000
GRADCAM_SAMPLE = 32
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
    credit: str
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

    def model(self, recipe: Recipe, fitted: Fitted, name: str) -> Model:
        rows, count, parent = self.rows, len(self.classes), self.parent
        originals = np.flatnonzero(rows.copy == 0)
        case_and_class = rows.group[originals] * count + rows.label[originals]
        kept = originals[spread_evenly(case_and_class, MOST_REMEMBERED)]
        card = Card(
            name=name,
            identity=uuid.uuid4().hex,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            classes=self.classes,
            tiles=np.bincount(rows.label[originals], minlength=count).tolist(),
            cases=rows.case_counts(count).tolist(),
            credit=self.credit,
            parent=parent.card.name if parent else None,
            score=score(fitted.held_out, rows, self.folds, self.is_new, not self.tiles.is_annotated),
            notes=self._notes(fitted),
            versions=versions(),
        ).model_copy(update=self._comparison(fitted))
        memory = remember(
            rows.take(kept), fitted.encoded.vectors[kept], self.tiles, parent.memory if parent else None
        )
        return Model(card, recipe, fitted.encoded.extractor, fitted.head, self.quality, memory, None)


def _explained(model: Model, fitted: Fitted, job: _Job, device: str, progress: Progress) -> Model:
    if all(spec.kind == "handcrafted" for spec in model.recipe.encoders):
        return model

    def report(step: Step) -> None:
        progress(Step("Preparing Grad-CAM"))

    report(Step(""))
    from napari_lymphoma.models.gradcam import fit_explainer

    agreement = None
    if fitted.first_fold:
        ensemble, training, test = fitted.first_fold
        imitated = fit_surrogate(ensemble, training, report).predict_proba(ensemble.projection(test))
        agreement = float((imitated.argmax(1) == ensemble.predict_proba(test).argmax(1)).mean())
    ensemble = model.head.ensemble
    sample = spread_evenly(job.tiles.rows.group, GRADCAM_SAMPLE)
    _, tiles = read_tiles(job.tiles, sample, model.recipe.preparation, report)
    surrogate = fit_surrogate(ensemble, model.memory.vectors, report)
    explainer = fit_explainer(model.extractor.encoders, ensemble.projection, surrogate, tiles, device)
    return replace(
        model, explainer=explainer, card=model.card.model_copy(update={"gradcam_agreement": agreement})
    )


@overload
def train(
    samples: Sequence[Sample],
    start: Recipe | Model | None = None,
    *,
    name: str = "model",
    credit: str = "",
    keep_old_data: bool = True,
    label_store: str | None = None,
    device: str = "auto",
    progress: Progress = silent,
    on_preview: Callable[[Model], None] | None = None,
) -> Model: ...
@overload
def train(
    samples: Sequence[Sample],
    start: TissueRecipe | TissueModel,
    *,
    name: str = "model",
    credit: str = "",
    keep_old_data: bool = True,
    label_store: str | None = None,
    device: str = "auto",
    progress: Progress = silent,
    on_preview: Callable[[Model], None] | None = None,
) -> TissueModel: ...
def train(
    samples: Sequence[Sample],
    start: Recipe | Model | TissueRecipe | TissueModel | None = None,
    *,
    name: str = "model",
    credit: str = "",
    keep_old_data: bool = True,
    label_store: str | None = None,
    device: str = "auto",
    progress: Progress = silent,
    on_preview: Callable[[Model], None] | None = None,
) -> Model | TissueModel:
    """Train a model by a recipe, or from another model.

    It is scored and calibrated by cross-validation, with whole cases held out if there are enough.

    Parameters
    ----------
    samples : sequence of Sample
        The labelled images and slides.
    start : Recipe, Model, TissueRecipe or TissueModel, optional
        A model's encoder is kept. The default is the recipe ``default``. For a tissue map the samples'
        annotations are the strokes, and `credit`, `label_store` and `on_preview` are not used.
    name, credit : str, optional
        For the model's card.
    keep_old_data : bool, optional
        Mix in the starting model's stored features, less those that the new labels replace.
    label_store : str, optional
        The identity of a label store whose labels, as they are now, are among the samples.
        What the starting model remembers from that store is dropped.
    device : str, optional
        ``auto`` (a GPU if there is one), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
    progress : callable, optional
        Is given each step, and may raise to cancel.
    on_preview : callable, optional
        Is given a quick linear model first, unless an encoder has to be trained.

    Returns
    -------
    Model or TissueModel

    Raises
    ------
    LymphomaError
        If there are not two classes with two tiles each, or an image cannot be read.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> recipe = nl.make_recipe(
    ...     "quick", encoders=[{"kind": "handcrafted"}], classifiers=[{"kind": "logistic"}], folds=2
    ... )
    >>> model = nl.train(nl.read_data("cases"), recipe, name="mine")
    >>> model.classes, model.card.score.split
    (('Follicle', 'Paracortex'), 'case')
    """
    if isinstance(start, TissueRecipe | TissueModel):
        return train_tissue_map(samples, start, name, keep_old_data, device, progress)
    parent = start if isinstance(start, Model) else None
    recipe = start.recipe if isinstance(start, Model) else start or load_diagnosis_recipe("default")
    check_classifiers(recipe)
    device = choose_device(device)
    remembered = parent if keep_old_data else None
    tiles = find_tiles(samples, recipe, remembered.classes if remembered else (), progress)
    if not remembered:
        check_teachable(tiles.classes, tiles.rows)
    vectors = Vectors(tiles, recipe, parent.extractor if parent else None, device, progress)
    tiles, rows = vectors.tiles, vectors.tiles.rows

    encode: Encoded | Callable[[np.ndarray], Encoded] = vectors.learned_from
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
    if parent and (remembered or recipe.learns_encoder):  # Otherwise nothing of the parent's data is left.
        credit = f"{credit} {parent.card.credit}".strip()
    folds = make_folds(rows, tiles.boxes, recipe.folds)
    job = _Job(credit, tiles, classes, rows, folds, parent, quality, is_met)
    old_rows = (0, len(rows) - len(tiles.rows))  # Padding: remembered rows follow the new ones.
    is_unfair = np.pad(vectors.is_spoilt(quality), old_rows) | (is_met & recipe.learns_encoder)
    eligibility = Eligibility(is_fair=~is_unfair, is_whole=np.pad(tiles.is_whole, old_rows))

    if on_preview and not vectors.learns:
        quick = recipe.model_copy(update={"classifiers": (PREVIEW,), "combiner": None})
        fitted = fit_head(quick, rows, job.folds, encode, len(classes), eligibility, progress)
        on_preview(job.model(quick, fitted, f"{name} (preview)"))
    fitted = fit_head(recipe, rows, job.folds, encode, len(classes), eligibility, progress)
    # What is shown from here on is what the saved file will give.
    fitted = replace(fitted, head=replace(fitted.head, ensemble=fitted.head.ensemble.as_onnx()))
    return _explained(job.model(recipe, fitted, name), fitted, job, device, progress)
