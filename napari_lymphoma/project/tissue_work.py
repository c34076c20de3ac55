"""Teaching one of a project's tissue maps from its strokes, and mapping the project's slides with it."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_lymphoma.analysis.tissue_map.mapping import map_tissue
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.features.dense.extractor import DenseExtractor
from napari_lymphoma.models.model_file import SUFFIX, save_model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import TissueRecipe
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.tissue_maps.lessons import kept_lesson
from napari_lymphoma.project.tissue_maps.results import keep_result, kept_result, read_areas
from napari_lymphoma.project.tissue_maps.store import ProjectMap
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.training.tissue_map.lessons import Lesson, read_lesson
from napari_lymphoma.training.tissue_map.teaching import (
    MOST_CELLS,
    TooFewClassesError,
    extractor_for,
    fit_tissue_map,
    scored,
)


def extractor_of(stored: ProjectMap, progress: Progress = silent) -> DenseExtractor:
    inherited = stored.inherited()
    return inherited.extractor if inherited else extractor_for(stored.settings().recipe, progress)


def teach(
    project: Project,
    stored: ProjectMap,
    *,
    recipe: TissueRecipe | None = None,
    opened: Mapping[str, Slide] | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> TissueModel:
    """The map as its strokes now have it, not yet scored. A slide that cannot teach is named in its notes.

    `recipe` stands in for the map's own, unless that extends a loaded map. `opened` slides need no file.
    """
    settings, inherited, opened = stored.settings(), stored.inherited(), opened or {}
    recipe = recipe if recipe and not inherited else settings.recipe
    extractor = inherited.extractor if inherited else extractor_for(recipe, progress)

    def read(entry: Entry, strokes: list[Annotation]) -> Lesson:
        with (
            nullcontext(opened[entry.identity]) if entry.identity in opened else project.open(entry) as slide
        ):
            return read_lesson(
                slide.with_mpp(entry.mpp), strokes, extractor, project.mask(entry), device, progress
            )

    entries, lessons, notes = project.index.read().slides, [], []
    drawn_on = [entries[identity] for identity in stored.strokes.labelled() if identity in entries]
    for entry in drawn_on:
        try:
            if strokes := [stroke for stroke in stored.strokes.read(entry.identity) if stroke.label]:
                folder, most = stored.slide_folder(entry.identity), 2 * MOST_CELLS // len(drawn_on)
                lessons.append(
                    (kept_lesson(folder, entry, strokes, extractor, most, partial(read, entry)), entry.case)
                )
        except LymphomaError as error:
            notes.append(f"The strokes on {entry.title} are left out: {error}")
    colours = stored.strokes.classes()
    if inherited and not lessons:
        card = inherited.card.model_copy(
            update={"name": settings.name, "colours": colours, "notes": tuple(notes)}
        )
        return replace(inherited, card=card, recipe=recipe)
    return fit_tissue_map(
        lessons,
        recipe,
        extractor,
        name=settings.name,
        inherited=inherited.taught if inherited else None,
        colours=colours,
        notes=notes,
    )


def map_slide(
    project: Project, stored: ProjectMap, model: TissueModel, slide: Slide, entry: Entry, **options: Any
) -> TissueMap:
    """The stored result if it still holds, or else a new one. `options` are those of `analyse`."""
    found = kept_result(stored.slide_folder(entry.identity), entry, model)
    return found or map_tissue(slide.with_mpp(entry.mpp), model, tissue=project.mask(entry), **options)


def keep(project: Project, stored: ProjectMap, entry: Entry, found: TissueMap) -> None:
    """`entry` is as it was when the mapping began. A slide or a map that was removed since stays removed."""
    if entry.identity in project.index.read().slides and stored.folder.exists():
        keep_result(stored.slide_folder(entry.identity), entry, found)


def kept_map(
    project: Project, stored: ProjectMap, model: TissueModel, slide: Slide, **options: Any
) -> TissueMap:
    """`map_slide`, and then `keep`."""
    entry = project.entry(slide)
    found = map_slide(project, stored, model, slide, entry, **options)
    keep(project, stored, entry, found)
    return found


def as_file(project: Project, stored: ProjectMap, device: str = "auto", progress: Progress = silent) -> Path:
    """The map as a model file in its folder, which other processes can load."""
    model = scored(teach(project, stored, device=device, progress=progress), progress)
    save_model(model, path := stored.folder / f"model{SUFFIX}")
    return path


def adopt(project: Project, model: TissueModel) -> ProjectMap:
    """The project's map that is this model; if there is none, a new one that extends it."""
    maps = project.tissue_maps
    for stored in map(maps.__getitem__, maps.listed()):
        if (
            set(model.classes) <= stored.strokes.classes().keys()
            and stored.settings().recipe.encoder == model.recipe.encoder
        ):
            with suppress(TooFewClassesError):
                if teach(project, stored).card.identity == model.card.identity:
                    return stored
    return maps[maps.create(model.card.name, model)]


def find_model(project: Project, given: str | Path, device: str = "auto", progress: Progress = silent) -> str:
    """What `load_model` takes for `default`, a file, or one of the project's models or tissue maps."""
    try:
        return project.models.find(given)
    except LymphomaError as error:
        if identity := project.tissue_maps.named(str(given)):
            return str(as_file(project, project.tissue_maps[identity], device, progress))
        names = ", ".join(settings.name for settings in project.tissue_maps.listed().values())
        raise LymphomaError(f"{error} Its tissue maps are: {names}." if names else str(error)) from error


def current_maps(
    stored: ProjectMap, entries: Iterable[Entry], teach: Callable[[], TissueModel]
) -> tuple[TissueModel | None, dict[str, TissueMap]]:
    """The stored maps of some slides that still hold, by identity. It is taught only if any is stored."""
    folders = [(entry, stored.slide_folder(entry.identity)) for entry in entries]
    with suppress(TooFewClassesError):
        if any(read_areas(folder) for _, folder in folders):
            model = teach()
            maps = {entry.identity: kept_result(folder, entry, model) for entry, folder in folders}
            return model, {identity: found for identity, found in maps.items() if found}
    return None, {}
