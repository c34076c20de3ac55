"""Samples and a recipe, or a model to start from -> a new model."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.versions import versions
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.models.calibration import FEWEST_CASES
from napari_lymphoma.models.card import Card
from napari_lymphoma.models.explainer import fit_twin
from napari_lymphoma.models.memory import Memory, Rows
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.recipe import ClassifierSpec, Recipe
from napari_lymphoma.training.recipes import check_classifiers, load_recipe
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.splits import Folds, linked, make_folds
from napari_lymphoma.training.tiles import TileSet, find_tiles, spread_evenly
from napari_lymphoma.training.validation import Fitted, fit_head, score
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


def _with_memory(new: Rows, memory: Memory) -> tuple[Rows, np.ndarray]:
    """The new rows followed by the remembered ones, and the vectors of those.

    An image that is labelled again replaces its remembered tiles, and joins their case.
    """
    old = replace(memory.rows, group=memory.rows.group + new.group.max() + 1)
    rows = replace(new, cohort=np.full(len(new), old.cohort.max() + 1)).joined(old)
    cases = linked(rows.group, np.where(rows.has_case, rows.source, -1 - np.arange(len(rows))))
    kept = ~np.isin(old.source, new.source)
    return replace(rows, group=cases).take(np.r_[np.ones(len(new), bool), kept]), memory.vectors[kept]


@dataclass(frozen=True, eq=False)
class _Job:
    credit: str
    tiles: TileSet
    classes: tuple[str, ...]
    rows: Rows
    folds: Folds
    parent: Model | None
    quality: QualityLimits

    @property
    def is_new(self) -> np.ndarray:
        return np.arange(len(self.rows)) < len(self.tiles.rows)

    @property
    def is_met(self) -> np.ndarray:
        """Rows of any case that the parent has learned from."""
        met = np.isin(self.rows.source, self.parent.memory.met if self.parent else [])
        return met | (self.rows.has_case & np.isin(self.rows.group, self.rows.group[met]))

    def _comparison(self, fitted: Fitted) -> dict[str, object]:
        if self.parent is None:
            return {}
        # One column more, for classes of the parent that this model no longer has.
        before = np.zeros((len(self.rows), len(self.classes) + 1))
        columns = [self.classes.index(c) if c in self.classes else -1 for c in self.parent.classes]
        for column, values in zip(
            columns, self.parent.head.judge(fitted.encoded.vectors).probabilities.T, strict=True
        ):
            before[:, column] = np.maximum(before[:, column], values)
        fair = self.is_new & ~self.is_met & ~np.isnan(fitted.held_out[:, 0])
        by_image, cases = not self.tiles.is_annotated, replace(self.folds, by_case=True)
        return {
            "before": score(
                before if -1 in columns else before[:, :-1], self.rows, self.folds, fair, by_image
            ),
            "after": score(fitted.held_out, self.rows, self.folds, fair, by_image),
            "inherited_score": score(
                fitted.held_out,
                self.rows,
                cases,
                ~self.is_new,
                getattr(self.parent.card.score, "unit", "") == "image",
            ),
        }

    def _notes(self, fitted: Fitted) -> tuple[str, ...]:
        notes = list(self.tiles.notes)
        scored = self.rows.label[~np.isnan(fitted.held_out[:, 0])]
        if not self.folds.by_case:
            notes.append(
                "There are too few known cases to hold one out, so this score flatters: it is from regions."
            )
        if not fitted.nameable:
            notes.append(
                f"To be validated and name a class, it needs {FEWEST_CASES} cases each of two classes."
            )
        if len(scored) and (unscored := [c for n, c in enumerate(self.classes) if n not in scored]):
            notes.append(f"Too few cases or regions to score: {', '.join(unscored)}.")
        return tuple(notes)

    def model(self, recipe: Recipe, fitted: Fitted, name: str) -> Model:
        rows, count, parent = self.rows, len(self.classes), self.parent
        originals = np.flatnonzero(rows.copy == 0)
        kept = originals[
            spread_evenly(rows.group[originals] * count + rows.label[originals], MOST_REMEMBERED)
        ]
        met = np.union1d(rows.source, parent.memory.met if parent else rows.source)
        card = Card(
            name=name,
            identity=uuid.uuid4().hex,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            classes=self.classes,
            tiles=np.bincount(rows.label[originals], minlength=count).tolist(),
            cases=rows.case_counts(count).tolist(),
            credit=" ".join(filter(None, [self.credit, parent.card.credit if parent else ""])),
            parent=parent.card.name if parent else None,
            validated=bool(fitted.nameable),
            score=score(fitted.held_out, rows, self.folds, self.is_new, not self.tiles.is_annotated),
            notes=self._notes(fitted),
            versions=versions(),
        ).model_copy(update=self._comparison(fitted))
        memory = Memory(rows.take(kept), fitted.encoded.vectors[kept], met)
        return Model(card, recipe, fitted.encoded.extractor, fitted.head, self.quality, memory, None)


def _explained(model: Model, fitted: Fitted, job: _Job, device: str, progress: Progress) -> Model:
    if all(spec.kind == "handcrafted" for spec in model.recipe.encoders):
        return model

    def report(step: Step) -> None:
        progress(Step("Preparing Grad-CAM"))

    report(Step(""))
    from napari_lymphoma.models.gradcam import fit_explainer

    agreement = None
    if fitted.rehearsal:
        ensemble, training, test = fitted.rehearsal
        imitated = fit_twin(ensemble, training, report).predict_proba(ensemble.projection(test))
        agreement = float((imitated.argmax(1) == ensemble.predict_proba(test).argmax(1)).mean())
    ensemble = model.head.ensemble
    sample = spread_evenly(job.tiles.rows.group, GRADCAM_SAMPLE)
    tiles = read_tiles(job.tiles, sample, model.recipe.preparation, report)[1]
    twin = fit_twin(ensemble, model.memory.vectors, report)
    explainer = fit_explainer(model.extractor.encoders, ensemble.projection, twin, tiles, device)
    return replace(
        model, explainer=explainer, card=model.card.model_copy(update={"gradcam_agreement": agreement})
    )


def train(
    samples: Sequence[Sample],
    start: Recipe | Model | None = None,
    *,
    name: str = "model",
    credit: str = "",
    keep_old_data: bool = True,
    device: str = "auto",
    progress: Progress = silent,
    on_preview: Callable[[Model], None] | None = None,
) -> Model:
    """Train by a recipe, or from a model, whose encoder is kept and whose features are mixed in.

    `on_preview` is given a quick linear model first, unless an encoder has to be trained.
    """
    parent = start if isinstance(start, Model) else None
    recipe = start.recipe if isinstance(start, Model) else start or load_recipe("default")
    check_classifiers(recipe)
    device = choose_device(device)
    remembered = parent if keep_old_data else None
    tiles = find_tiles(samples, recipe, remembered.classes if remembered else (), progress)
    rows, old_vectors = _with_memory(tiles.rows, remembered.memory) if remembered else (tiles.rows, None)
    present, labels = np.unique(rows.label, return_inverse=True)
    classes, rows = tuple(tiles.classes[n] for n in present), replace(rows, label=labels)
    check_teachable(classes, rows)

    vectors = Vectors(tiles, recipe, parent.extractor if parent else None, device, progress)
    quality = (parent.quality if parent else QualityLimits()).admitting(vectors.measures)
    job = _Job(credit, tiles, classes, rows, make_folds(rows, tiles.boxes, recipe.folds), parent, quality)
    encode: Encoded | Callable[[np.ndarray], Encoded] = vectors.learned_from
    if old_vectors is not None:
        encode = replace(vectors.fixed, vectors=np.concatenate([vectors.fixed.vectors, old_vectors]))
    testable = ~(job.is_met & recipe.learns_encoder)

    if on_preview and not vectors.learns:
        quick = recipe.model_copy(update={"classifiers": (PREVIEW,), "combiner": None})
        fitted = fit_head(quick, rows, job.folds, encode, len(classes), testable, progress)
        on_preview(job.model(quick, fitted, f"{name} (preview)"))
    fitted = fit_head(recipe, rows, job.folds, encode, len(classes), testable, progress)
    # What is shown from here on is what the saved file will give.
    fitted = replace(fitted, head=replace(fitted.head, ensemble=fitted.head.ensemble.frozen()))
    return _explained(job.model(recipe, fitted, name), fitted, job, device, progress)
