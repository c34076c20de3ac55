"""Lessons, and perhaps a map to extend -> a tissue map."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, prefixed, silent
from napari_lymphoma.base.text import counted
from napari_lymphoma.base.versions import versions
from napari_lymphoma.features import foundation
from napari_lymphoma.features.dense.encoding import TILE
from napari_lymphoma.features.dense.extractor import DenseExtractor
from napari_lymphoma.features.dense.layout import CELL_UM
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.specs import FoundationSpec
from napari_lymphoma.models.model_file import bundled_model
from napari_lymphoma.models.tissue_map.card import MOST_CLASSES, TissueCard, TissueScore
from napari_lymphoma.models.tissue_map.head import VERSION, TissueHead
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import TissueRecipe
from napari_lymphoma.models.tissue_map.taught import TaughtCells
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.tissue_map.lessons import Lesson, read_lesson
from napari_lymphoma.training.tissue_map.scoring import held_out_scores, score_on

MOST_CELLS = 12_000
NO_STROKES = "There are no strokes to teach a map."
CasedLessons = Sequence[tuple[Lesson, str | None]]
"""Each slide's lesson, with its case if that is known."""


class TooFewClassesError(LymphomaError):
    """There is nothing yet to tell apart."""


@lru_cache(1)
def _foundation(spec: FoundationSpec, folder: Path) -> Encoder:
    return Encoder.pretrained(spec, TILE, silent)


def fetch_encoder(recipe: TissueRecipe, progress: Progress) -> None:
    """Only for a recipe that the user has just chosen: a project from elsewhere must not start a download."""
    if (spec := recipe.encoder) and (spec.weights or not foundation.local_folder(spec.name)):
        progress(Step(foundation.licence_notice(spec.name)))
        foundation.fetch(spec.name, spec.weights)


def extractor_for(recipe: TissueRecipe, progress: Progress = silent) -> DenseExtractor:
    if (spec := recipe.encoder) is None:
        return DenseExtractor(bundled_model().extractor.encoders[0], recipe.magnifications)
    if (folder := foundation.local_folder(spec.name)) is None:
        raise LymphomaError(
            f"This map needs the {spec.name} encoder: run `napari-lymphoma fetch {spec.name}`."
        )
    progress(Step(f"Loading {spec.name}"))
    return DenseExtractor(
        _foundation(spec.model_copy(update={"weights": None}), folder), recipe.magnifications
    )


def _by_case(lessons: CasedLessons) -> list[TaughtCells]:
    """A case is known by its first slide, so that no case name gets into a model."""
    numbers: dict[str, int] = {}
    parts = []
    for lesson, case in lessons:
        if cells := lesson.cells:
            own = int(cells.slide[0])
            number = numbers.setdefault(case.casefold(), own) if case else own
            parts.append(replace(cells, case=np.full(len(cells), number)))
    return parts


def _inherited(old: TaughtCells, new: Iterable[TaughtCells]) -> TaughtCells:
    """Less the cells that have been drawn over since. A slide that is met again brings its case along."""
    from scipy.spatial import KDTree

    kept, case = np.ones(len(old), bool), old.case.copy()
    for cells in new:
        if (is_here := old.slide == cells.slide[0]).any():
            # Her strokes are sampled too, so a cell may be some way from the nearest sample.
            spacing = CELL_UM * np.sqrt(cells.stroke_size / np.bincount(cells.stroke)[cells.stroke])
            distance, nearest = KDTree(cells.place).query(old.place[is_here])
            kept[is_here] &= distance >= 0.75 * spacing[nearest]
            case[np.isin(old.case, old.case[is_here])] = cells.case[0]
    return replace(old, case=case).take(kept)


def _unused(lessons: CasedLessons, classes: Sequence[str]) -> list[str]:
    used = {name.casefold() for name in classes}
    reasons = {name: reason for lesson, _ in lessons for name, reason in lesson.unused.items()}
    return [f"{name} is not used: {why}." for name, why in reasons.items() if name.casefold() not in used]


def _identity(cells: TaughtCells, recipe: TissueRecipe, extractor: DenseExtractor) -> str:
    settings = VERSION, cells.classes, extractor.identity, recipe.stain_shrinkage, recipe.encoder_shrinkage
    digest = hashlib.sha256(repr(settings).encode())
    for array in cells.arrays().values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def fit_tissue_map(
    lessons: CasedLessons,
    recipe: TissueRecipe,
    extractor: DenseExtractor,
    *,
    name: str,
    inherited: TaughtCells | None = None,
    colours: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
) -> TissueModel:
    """Without its score, which takes longer. The classes come in the order of `colours`."""
    parts, colours = _by_case(lessons), colours or {}
    if inherited:
        parts.insert(0, _inherited(inherited, parts))
    cells = TaughtCells.joined(parts, list(colours)).thinned(MOST_CELLS) if parts else None
    classes = cells.classes if cells else ()
    notes = (*notes, *_unused(lessons, classes))
    if cells is None or len(classes) < 2:
        drawn = (
            f"Only {classes[0]} has strokes; draw a second class to tell it from." if classes else NO_STROKES
        )
        raise TooFewClassesError(" ".join([drawn, *notes]))
    if len(classes) > MOST_CLASSES:
        raise LymphomaError(f"There are {len(classes)} classes, past the limit of {MOST_CLASSES} for a map.")
    card = TissueCard(
        name=name,
        identity=_identity(cells, recipe, extractor),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        classes=classes,
        colours={each: colours[each] for each in classes if each in colours},
        strokes=tuple(len(np.unique(cells.stroke[cells.label == n])) for n in range(len(classes))),
        slides=len(np.unique(cells.slide)),
        notes=notes,
        versions=versions(),
    )
    return TissueModel(card, recipe, extractor, TissueHead.fit(cells, recipe), cells)


def scored(model: TissueModel, progress: Progress = silent) -> TissueModel:
    return model.with_scores(held_out_scores(model, progress))


def _lessons(
    samples: Sequence[Sample], extractor: DenseExtractor, device: str, progress: Progress
) -> CasedLessons:
    drawn = [sample for sample in samples if sample.annotations]
    if not drawn:
        raise LymphomaError(
            "A tissue map is taught by strokes, and no image has any: give each an `annotations` file."
        )
    lessons = []
    for number, sample in enumerate(drawn, 1):
        report = prefixed(progress, f"{sample.name} ({number} of {len(drawn)})")
        with sample.opened() as slide:
            lesson = read_lesson(slide, sample.annotations, extractor, sample.tissue, device, report)
        # Each keeps no more than could be used, so that memory does not grow with the slides.
        share = lesson.cells and lesson.cells.thinned(2 * MOST_CELLS // len(drawn))
        lessons.append((replace(lesson, cells=share), sample.case))
    return lessons


def train_tissue_map(
    samples: Sequence[Sample],
    start: TissueRecipe | TissueModel,
    name: str,
    keep_old_data: bool,
    device: str,
    progress: Progress,
) -> TissueModel:
    """What `train` does for a tissue map."""
    parent = start if isinstance(start, TissueModel) else None
    recipe = start.recipe if isinstance(start, TissueModel) else start
    if parent is None:
        fetch_encoder(recipe, progress)
    extractor = parent.extractor if parent else extractor_for(recipe, progress)
    parent = parent if keep_old_data else None
    colours = dict(parent.card.colours) if parent else {}
    for stroke in (stroke for sample in samples for stroke in sample.annotations):
        is_own = (
            re.fullmatch("#[0-9a-fA-F]{6}", stroke.colour or "") and stroke.colour not in colours.values()
        )
        if stroke.label and stroke.colour and is_own:
            colours.setdefault(stroke.label.strip(), stroke.colour)
    plain = sum(not sample.annotations for sample in samples)
    model = fit_tissue_map(
        _lessons(samples, extractor, device, progress),
        recipe,
        extractor,
        name=name,
        inherited=parent.taught if parent else None,
        colours=colours,
        notes=[f"Left out, for having no strokes: {counted(plain, 'image')}."] if plain else [],
    )
    return scored(model, progress)


def score_tissue_map(
    samples: Sequence[Sample], model: TissueModel, *, device: str = "auto", progress: Progress = silent
) -> TissueScore:
    """Test a tissue map on regions that it was not taught.

    Parameters
    ----------
    samples : sequence of Sample
        With `annotations`. A region within 100 µm of a stroke of its class that was taught is left out.
    model : TissueModel
    device : str, optional
        ``auto`` (a GPU if there is one), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
    progress : callable, optional
        Is given each step, and may raise to cancel.

    Returns
    -------
    TissueScore
        With `right` by class, their mean as `accuracy`, and the share left `unpainted`.

    Raises
    ------
    LymphomaError
        If no region is left to test on.

    Examples
    --------
    >>> from pathlib import Path
    >>> import shapely
    >>> import napari_lymphoma as nl
    >>> region = nl.Annotation(shapely.box(0, 0, 448, 224), "Follicle")
    >>> samples = [nl.Sample(Path("slide.tif"), annotations=(region,))]
    >>> score = nl.score_tissue_map(samples, nl.load_model("map.lymphoma"))
    >>> score.split, score.right["Follicle"] > 0.9
    ('slides', True)
    """
    parts = _by_case(_lessons(samples, model.extractor, device, progress))
    if not parts:
        raise LymphomaError("None of the regions lies on a readable part of its slide.")
    return score_on(model, TaughtCells.joined(parts))
