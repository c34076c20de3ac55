"""All that a project holds of one case, read for its report."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath

from napari_lymphoma.analysis.tiles.case_answer import CaseAnswer
from napari_lymphoma.analysis.tiles.overlay import Colours
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.base.text import some
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.project import tissue_work
from napari_lymphoma.project.cases import Case
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.nuclei_work import SlideCounts, read_counts
from napari_lymphoma.project.project import Project
from napari_lymphoma.slides.marks import Mark
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.training.stains import HE, stain_key
from napari_lymphoma.training.tissue_map.teaching import scored


@dataclass
class ReportedSlide:
    entry: Entry
    marks: tuple[Mark, ...]
    slide: Slide | None = None
    """None if its file cannot be opened."""
    result: TileMap | None = None
    is_out_of_date: bool = False
    """It was analysed, but under another mask or pixel size."""
    found: TissueMap | None = None
    nuclei: SlideCounts | None = None


@dataclass
class CaseContents:
    case: Case
    slides: list[ReportedSlide]
    colours: Colours
    answers: list[CaseAnswer] = field(default_factory=list)
    """Of several slides together."""
    models: dict[str, Model] = field(default_factory=dict)
    tissue_model: TissueModel | None = None
    map_colours: Colours = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """For the user, and not for the report, since they name files."""


def find_case(project: Project, given: str | Entry | Slide) -> Case:
    """By its name, or by one of its slides or their file names."""
    cases = project.cases()
    if not isinstance(given, str):
        identity = project.entry(given).identity
        return next(case for case in cases if any(entry.identity == identity for entry in case.slides))
    found = [case for case in cases if (case.name or "").casefold() == given.strip().casefold() and case.name]
    found = found or [
        case
        for case in cases
        if any(given in (entry.name, PurePath(entry.name).stem) for entry in case.slides)
    ]
    if len(found) > 1:
        raise LymphomaError(f"{len(found)} cases have a slide called {given}; give the case's name.")
    if not found:
        names = some([case.name or case.slides[0].name for case in cases], 5) or "none"
        raise LymphomaError(f"{project.name} has no case or slide called {given}. Its cases are: {names}.")
    return found[0]


def _read_result(project: Project, each: ReportedSlide, slide: Slide) -> None:
    """The one that the window shows: of the whole slide or, failing that, of a part."""
    model = each.entry.shown_model(project.models.current)
    each.is_out_of_date = model in each.entry.answers and not each.entry.answer(model)
    if not each.is_out_of_date:
        each.result = project.result(slide, model) or project.result(slide, model, whole=False)


def read_case(
    project: Project, case: Case, files: ExitStack, device: str, progress: Progress
) -> CaseContents:
    """`files` closes the slides. The H&E comes first."""
    in_order = sorted(case.slides, key=lambda entry: stain_key(entry.stain) != stain_key(HE))
    slides = [ReportedSlide(entry, project.marks.read(entry.identity)) for entry in in_order]
    contents, answers = CaseContents(case, slides, project.labels.classes()), project.answers()
    for done, each in enumerate(slides):
        progress(Step("Reading the case", done, len(slides)))
        try:
            each.slide = files.enter_context(project.open(each.entry))
        except LymphomaError as error:
            contents.notes.append(f"{error} The report has no pictures of it.")
            continue
        _read_result(project, each, each.slide)
        each.nuclei = read_counts(project, each.slide, progress)
        if each.result and (model := each.result.model_identity) in project.models:
            contents.models[model] = contents.models.get(model) or project.models.load(model)
        if (answer := answers[each.entry.identity].case) and answer.pooled and answer not in contents.answers:
            contents.answers.append(answer)
    if current := project.tissue_maps.current:
        stored = project.tissue_maps[current]
        teach = partial(tissue_work.teach, project, stored, device=device, progress=progress)
        taught, maps = tissue_work.current_maps(stored, case.slides, teach)
        if taught and maps:
            contents.tissue_model = taught if taught.card.scores else scored(taught, progress)
            contents.map_colours = stored.strokes.classes()
        for each in slides:
            each.found = maps.get(each.entry.identity)
    return contents
