"""Counting nuclei on a project's slides, and reading the counts back."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import shapely

from napari_lymphoma.analysis.focus import Focus
from napari_lymphoma.analysis.nuclei.finding import on_the_slide
from napari_lymphoma.analysis.nuclei.result import Nuclei, percent_text
from napari_lymphoma.analysis.nuclei.scoring import Scoring
from napari_lymphoma.analysis.nuclei.search import Search
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.text import counted
from napari_lymphoma.features.nuclei.stains import DAB, HE
from napari_lymphoma.project import tissue_work
from napari_lymphoma.project.index import Entry, NucleusLine
from napari_lymphoma.project.nuclei import Region
from napari_lymphoma.project.project import Project
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.training.stains import stain_key


class Count(NamedTuple):
    region: Region
    nuclei: Nuclei


@dataclass(frozen=True, eq=False)
class SlideCounts:
    counts: tuple[Count, ...] = ()
    """The latest comes last."""
    waiting: tuple[Region, ...] = ()
    """Those that must be counted again, since what they were counted under has changed."""
    scoring: Scoring = Scoring()

    @cached_property
    def together(self) -> Nuclei:
        """All that has been counted, with each nucleus once. There must be a count."""
        for _, nuclei in self.counts:
            if nuclei.region is None or len(self.counts) == 1:
                return nuclei
        return replace(nuclei, region=shapely.union_all([each.nuclei.region for each in self.counts]))

    def rescored(self, **changes: Any) -> Self:
        """With another threshold, which takes no time."""
        counts = tuple(Count(region, nuclei.rescored(**changes)) for region, nuclei in self.counts)
        other = replace(self, counts=counts, scoring=self.scoring.model_copy(update=changes))
        if counts:  # The union of their outlines is slow.
            vars(other)["together"] = self.together.rescored(**changes)
        return other

    @property
    def regions(self) -> list[Region]:
        return [*(region for region, _ in self.counts), *self.waiting]

    @property
    def parts(self) -> list[tuple[str, Nuclei]]:
        """Each by its name, but for the whole slide."""
        return [(region.name, nuclei) for region, nuclei in self.counts if nuclei.region is not None]


def named_stain(entry: Entry) -> str | None:
    """Any other name may be an immunostain or a special stain, so it is left to the colours."""
    key = stain_key(entry.stain) if entry.stain else ""
    return HE if key == "he" else DAB if re.search("ki67|mib1|dab", key) else None


def _scoring(project: Project, entry: Entry) -> Scoring:
    own = project.nuclei.scoring(entry.identity)
    return own.model_copy(update={"stain": own.stain or named_stain(entry)})


def _search(project: Project, slide: Slide, detector: str, progress: Progress) -> Search:
    return Search.of(slide, project.mask(slide), detector, project.nuclei.store(slide, detector), progress)


def _regions(project: Project, slide: Slide, stored: Sequence[Region]) -> list[Region]:
    """An outline is as it is now. The count of one that she has deleted comes back if she undoes that."""
    marks, regions = {mark.key: mark for mark in project.marks.read(slide.identity)} if stored else {}, []
    for region in stored:
        if not region.is_outline:
            regions.append(region)
        elif mark := marks.get(region.key):
            with suppress(LymphomaError):  # A new alignment has carried it off the slide.
                regions.append(region._replace(name=mark.name, geometry=on_the_slide(mark.geometry, slide)))
    return regions


def _is_map_as_it_was(project: Project, region: Region) -> bool:
    """The count of a map that has since been deleted is at odds with nothing."""
    maps = project.tissue_maps
    return (
        not (region.tissue_map and region.tissue_map in maps.listed())
        or maps[region.tissue_map].drawing() == region.drawing
    )


def class_regions(
    project: Project, slide: Slide, tissue_map: str, classes: Sequence[str], device: str, progress: Progress
) -> list[Region]:
    """The map is brought up to date first. A class that it does not find on this slide has no region."""
    stored = project.tissue_maps[tissue_map]
    drawing, opened = stored.drawing(), {slide.identity: slide}
    model = tissue_work.teach(project, stored, opened=opened, device=device, progress=progress)
    found = tissue_work.kept_map(project, stored, model, slide, device=device, progress=progress)
    areas = {name: found.within(name).outline for name in classes if name in found.classes}
    return [
        Region(class_key(name), name, area, tissue_map=tissue_map, drawing=drawing)
        for name, area in areas.items()
        if not area.is_empty
    ]


def class_key(name: str) -> str:
    return f"class {name}"


def brought_up_to_date(
    project: Project, slide: Slide, regions: Sequence[Region], device: str, progress: Progress
) -> list[Region]:
    """Each class as its map has it now. The count of one that the map no longer finds is forgotten."""
    stale = [region for region in regions if not _is_map_as_it_was(project, region)]
    fresh = [region for region in regions if region not in stale]
    for tissue_map in dict.fromkeys(region.tissue_map for region in stale):
        names = [region.name for region in stale if region.tissue_map == tissue_map]
        fresh += class_regions(project, slide, tissue_map, names, device, progress)
    if gone := {region.key for region in stale} - {region.key for region in fresh}:
        project.nuclei.edit_regions(slide.identity, remove=gone)
    return fresh


def _line(entry: Entry, counts: Sequence[Count]) -> NucleusLine | None:
    if not counts:
        return None
    region, nuclei = counts[-1]
    if (figure := nuclei.positive_percent) is not None:
        text = f"{percent_text(figure)} of {nuclei.count:,} nuclei positive"
    elif figure := nuclei.median_area_um2 or 0:
        text = f"nuclei {figure:.1f} µm², {nuclei.density_per_mm2:,.0f}/mm²"
    else:
        text = "no nuclei"
    others = f" ({counted(len(counts) - 1, 'more region')})" * (len(counts) > 1)
    return NucleusLine(
        text=f"{region.name}: {text}{others}",
        stain=nuclei.stain,
        figure=figure,
        given=entry.given_to_a_count,
    )


def _keep_line(project: Project, entry: Entry, found: SlideCounts) -> None:
    """So that cases are listed without opening a slide. One that is only waiting stays, out of date."""
    line = _line(entry, found.counts)
    if found.waiting and not line:
        line = entry.nuclei and entry.nuclei.model_copy(update={"given": ""})
    if line != entry.nuclei:
        with project.index.changing() as contents:
            if now := contents.slides.get(entry.identity):
                contents.slides[entry.identity] = now.changed(nuclei=line)


def _is_alike(old: Nuclei, new: Nuclei) -> bool:
    """Whether the two differ at most in their thresholds."""
    given = [(each.search.store.path, each.stain, each.scoring.corrections) for each in (old, new)]
    return given[0] == given[1] and old.search.tissue is new.search.tissue and old.region == new.region


def read_counts(
    project: Project, slide: Slide, progress: Progress = silent, earlier: SlideCounts | None = None
) -> SlideCounts:
    """Summed up, with nothing searched. `earlier` ones lend whatever sums still hold."""
    entry, (stored, detector) = project.entry(slide), project.nuclei.counted(slide.identity)
    regions = _regions(project, slide, stored)
    scoring, counts, waiting = _scoring(project, entry), [], []
    known = {region.key: nuclei for region, nuclei in earlier.counts} if earlier else {}
    searched = project.nuclei.store(slide, detector).places() if regions else set()
    search = _search(project, slide, detector, progress) if searched else None
    for done, region in enumerate(regions):
        progress(Step("Summing up the nuclei", done, len(regions)))
        nuclei = Nuclei(search, scoring, region.geometry) if search else None
        if not (nuclei and searched.issuperset(nuclei.places) and _is_map_as_it_was(project, region)):
            waiting.append(region)
            continue
        if (old := known.get(region.key)) and _is_alike(old, nuclei):
            nuclei = old.rescored(**dict(scoring))
        nuclei.sum_up()
        counts.append(Count(region, nuclei))
    progress(Step("Summing up the nuclei", len(regions), len(regions)))
    _keep_line(project, entry, found := SlideCounts(tuple(counts), tuple(waiting), scoring))
    return found


def count_regions(
    project: Project,
    slide: Slide,
    regions: Sequence[Region],
    *,
    detector: str = "",
    device: str = "auto",
    progress: Progress = silent,
    focus: Focus = lambda: None,
    on_update: Callable[[Nuclei], object] = id,
) -> None:
    """Search them, and add them to the slide's counts. `on_update` is given what has been found so far."""
    if not regions:
        return
    detector = detector or project.nuclei.counted(slide.identity).detector
    search = _search(project, slide, detector, progress)
    areas = [None if each.geometry is None else on_the_slide(each.geometry, slide) for each in regions]
    so_far = Nuclei(
        search, _scoring(project, project.entry(slide)), None if None in areas else shapely.union_all(areas)
    )
    if not so_far.places:
        raise LymphomaError(
            f"There is no tissue {'on' if None in areas else 'in that part of'} {slide.name}."
        )
    search.cover(so_far.region, device, progress, focus, lambda: on_update(so_far))
    kept = (
        each._replace(geometry=None if each.is_outline else area)
        for each, area in zip(regions, areas, strict=True)
    )
    project.nuclei.edit_regions(slide.identity, kept, detector=detector)
    project.nuclei.forget_other_stores(search.store)
