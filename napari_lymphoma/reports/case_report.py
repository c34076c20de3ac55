"""The report of a case: its slides, the user's fields, notes and measurements, and what models made of it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import chain
from pathlib import Path

from napari_lymphoma.analysis.nuclei.picture import is_high_power, outline_overlay
from napari_lymphoma.analysis.pictures import Overlay, diagnosis_overlay, tissue_overlay
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.text import counted
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.project import Project
from napari_lymphoma.reports import evidence
from napari_lymphoma.reports.anonymity import Anonymity
from napari_lymphoma.reports.case_contents import CaseContents, ReportedSlide, find_case, read_case
from napari_lymphoma.reports.document import Document, Draft, Table, Text, write_html
from napari_lymphoma.reports.field_figure import Panel
from napari_lymphoma.reports.nuclei_parts import index_text, nuclei_parts
from napari_lymphoma.reports.pdf import write_pdf
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.footprint_source import NO_PIXELS
from napari_lymphoma.slides.marks import FIELD, Mark
from napari_lymphoma.slides.slide import Slide

SUFFIXES = (".pdf", ".html")
NOT_ANALYSED = "No model has been asked for a diagnosis of this case."
OUT_OF_DATE = "Its mask or pixel size has changed since it was analysed, so that answer is not shown."
NAMED_BY_HER = ("Model", "Tissue map", "Recipe", "Trained on", "Data")
NOTES_LEFT_OUT = "Left out, since they may name cases."


class _Writer:
    def __init__(
        self, contents: CaseContents, names: Anonymity | None, device: str, progress: Progress
    ) -> None:
        self._contents, self._slides = contents, contents.slides
        self._device, self._progress = device, progress
        self._is_anonymous, self._names = names is not None, names or Anonymity()
        self._hide = self._names.typed

    def _name(self, each: ReportedSlide) -> str:
        return ", ".join(
            filter(None, [f"Slide {self._slides.index(each) + 1}", self._hide(each.entry.stain or "")])
        )

    def _measured(self, each: ReportedSlide) -> list[Mark]:
        return [replace(mark, name=self._hide(mark.name)) for mark in each.marks if mark.kind != FIELD]

    @cached_property
    def _bookmarks(self) -> list[Mark]:
        """Each once, though every slide of it has a copy. Two slides may each have a Field 1."""
        found = {m.key: (m, each) for each in self._slides[::-1] for m in each.marks if m.kind == FIELD}
        names = Counter(mark.name for mark, _ in found.values())
        return [
            replace(mark, name=self._hide(mark.name) + f" ({self._name(each)})" * (names[mark.name] > 1))
            for mark, each in sorted(found.values(), key=lambda pair: self._slides.index(pair[1]))
        ]

    def title(self) -> str:
        case = self._contents.case
        return (
            "Case report" if self._is_anonymous else f"Case {case.name}" if case.name else case.slides[0].name
        )

    def _summary(self) -> Iterator[Draft]:
        case = self._contents.case
        facts = {"Diagnosis, as entered": case.shared("diagnosis"), "Site": case.shared("site")}
        yield Table(
            [(key, self._hide(text)) for key, text in facts.items() if text] + [("Date", f"{date.today()}")]
        )
        for answer in self._contents.answers:
            yield Text(f"The model, on {answer.basis} together: {answer.headline}", "answer")
        pooled = {answer.card.identity for answer in self._contents.answers}
        for each in self._slides:
            if (result := each.result) and result.model_identity not in pooled:
                yield Text(
                    " ".join(
                        [f"The model, on {self._name(each)}:", evidence.answer_of(result), *result.cautions]
                    ),
                    "answer",
                )
        if met := [self._name(each) for each in self._slides if each.result and each.result.about.is_met]:
            yield Text(f"The model was taught on {'; '.join(met)}, so its answer there is no test of it.")
        for each in self._slides:
            if each.nuclei and (index := index_text(each.nuclei, self._hide)):
                yield Text(f"{self._name(each)}. {index}", "answer")
        if not any(each.result or each.entry.answers for each in self._slides):
            yield Text(NOT_ANALYSED)

    def _slide_list(self) -> Iterator[Draft]:
        yield Text("Slides", "heading")
        rows, panels = [], []
        for each in self._slides:
            scale = str(each.slide.scale or "not known") if each.slide else "its file could not be opened"
            note = " ".join(filter(None, [self._hide(each.entry.note), OUT_OF_DATE * each.is_out_of_date]))
            rows.append([self._name(each), *[each.entry.name] * (not self._is_anonymous), scale, note])
            if each.slide and each.slide.description.problem != NO_PIXELS:
                own = each.entry.identity
                frames = [(m.name, m.fields[own].footprint) for m in self._bookmarks if own in m.fields]
                panels.append(evidence.whole_slide(each.slide, title=self._name(each), frames=frames))
        yield Table(rows, ["Slide", *["File"] * (not self._is_anonymous), "Pixel size", "Note"])
        for first in range(0, len(panels), 2):
            self._progress(Step("Drawing the slides", first, len(panels)))
            yield evidence.picture(panels[first : first + 2], "The slides as scanned", min(len(panels), 2))

    def _measurements(self) -> Iterator[Draft]:
        rows = [
            [
                mark.name,
                self._name(each),
                mark.size(each.entry.identity, each.slide.scale)
                if each.slide
                else "not known without the file",
                self._hide(" ".join(filter(None, [mark.note, mark.origin]))),
            ]
            for each in self._slides
            for mark in self._measured(each)
        ]
        if rows:
            yield from (Text("Measurements", "heading"), Table(rows, ["Measured", "Slide", "Size", "Note"]))

    def _nuclei(self) -> Iterator[Draft]:
        for done, each in enumerate(self._slides):
            self._progress(Step("Drawing the nuclei", done, len(self._slides)))
            if parts := each.nuclei and nuclei_parts(each.nuclei, self._hide):
                yield from (Text(f"Nuclei: {self._name(each)}", "heading"), *parts)

    @cached_property
    def _maps(self) -> dict[str, list[Overlay]]:
        """By slide."""
        maps: dict[str, list[Overlay]] = {}
        for each in self._slides:
            found = maps[each.entry.identity] = []
            if each.result and each.result.about.has_places:
                found.append(diagnosis_overlay(each.result, self._contents.colours))
            if each.found:
                found.append(tissue_overlay(each.found, self._contents.map_colours))
        return maps

    def _overlays(self, each: ReportedSlide, field: FieldOfView) -> list[Overlay]:
        """Those that have any colour in the field."""
        small, overlays = field.with_width(200), self._maps[each.entry.identity]
        if each.nuclei and each.nuclei.counts and is_high_power(field, each.nuclei.together.search.scale):
            overlays = [*overlays, outline_overlay(each.nuclei.together)]
        return [overlay for overlay in overlays if overlay.paint(small)[..., 3].any()]

    def _bookmark(self, mark: Mark) -> Iterator[Draft]:
        """Only on this case's slides, though another's may have been beside them."""
        plain, drawn = [], []
        for each in self._slides:
            if (field := mark.fields.get(identity := each.entry.identity)) and each.slide:
                power = [mark.size(identity, each.slide.scale)] if each.slide.scale else []
                title = ", ".join([self._name(each), *power, *field.turn.words])
                marks = [m for m in self._measured(each) if m.geometry.intersects(field.footprint)]
                plain.append(panel := Panel(each.slide, field, title))
                # One overlay at a time, since two sets of colours cannot be read through each other.
                overlays = [[overlay] for overlay in self._overlays(each, field)] or [[]] * bool(marks)
                drawn += [
                    panel._replace(
                        title=f"{self._name(each)}, {'with overlay' if one else 'measured'}",
                        overlays=one,
                        marks=marks,
                    )
                    for one in overlays
                ]
        yield Text(mark.name, "subheading")
        if mark.note or (mark.origin and len(plain) > 1):
            yield Text(" ".join([self._hide(mark.note), mark.origin * (len(plain) > 1)]).strip())
        columns = 3 if len(plain) == 3 else 2
        for panels in [plain + drawn] if len(plain) == 1 else [plain, drawn]:
            for first in range(0, len(panels), columns):
                yield evidence.picture(panels[first : first + columns], mark.name, columns)

    def _fields(self) -> Iterator[Draft]:
        for done, mark in enumerate(self._bookmarks):
            self._progress(Step("Drawing the fields", done, len(self._bookmarks)))
            yield from [Text("Bookmarked fields", "heading")] * (done == 0)
            yield from self._bookmark(mark)

    def _card(self, facts: dict[str, str]) -> list[Draft]:
        facts = {key: self._hide(text) if key in NAMED_BY_HER else text for key, text in facts.items()}
        if self._is_anonymous and "Notes" in facts:  # They can name an archive's cases, which we do not know.
            facts["Notes"] = NOTES_LEFT_OUT
        return evidence.card_parts(facts)

    def _models(self) -> Iterator[Draft]:
        contents, cards = self._contents, {}
        for done, each in enumerate(self._slides):
            self._progress(Step("Drawing the evidence", done, len(self._slides)))
            if (result := each.result) and each.slide:
                model, card = contents.models.get(result.model_identity), result.about.card
                yield Text(f"The model's answer: {self._name(each)}", "heading")
                yield from evidence.diagnosis_parts(each.slide, model, result, contents.colours, self._device)
                gone = {"Model": f"{card.name} (no longer in the project)", "Accuracy": card.headline}
                cards[card.identity] = model.facts() if model else gone
        for facts in cards.values():
            yield from self._card(facts)
        for each in self._slides:
            if each.found and each.slide:
                yield Text(f"Tissue map: {self._name(each)}", "heading")
                yield from evidence.tissue_map_parts(each.slide, each.found, contents.map_colours)
        if contents.tissue_model:
            yield from self._card(contents.tissue_model.facts())

    def document(self) -> Document:
        sections = (
            self._summary(),
            self._slide_list(),
            self._measurements(),
            self._fields(),
            self._nuclei(),
            self._models(),
        )
        return Document.of(self.title(), chain(*sections), self._names.anywhere)


def write_case_report(
    project: Project,
    case: str | Entry | Slide,
    path: str | Path,
    *,
    anonymous: bool = False,
    device: str = "auto",
    progress: Progress = silent,
) -> list[str]:
    """Write the report of one of a project's cases, as PDF or as one self-contained HTML page.

    It shows the results that the project holds; nothing is analysed.

    Parameters
    ----------
    project : Project
    case : str, Entry or Slide
        The case's name, or one of its slides or their file names.
    path : str or Path
        It ends in ``.pdf`` or ``.html``. With neither ending, both files are written.
    anonymous : bool, optional
        Leave out the names of cases, patients and files, in notes too.
    device, progress
        As for `analyse`.

    Returns
    -------
    list of str
        Notes for the user. The first says what was written.

    Raises
    ------
    LymphomaError
        If there is no such case, or a file cannot be written.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> project = nl.open_project("reported", create=True)
    >>> (entry,) = project.add(["slide.tif"])
    >>> project.describe(entry, case="H24-0173", stain="H&E")
    >>> nl.write_case_report(project, "H24-0173", "report.pdf", anonymous=True)
    ['Wrote report.pdf, with 1 slide.']
    """
    found, paths = find_case(project, case), report_paths(Path(path))
    if folder := next((each for each in (Path(path), *paths) if each.is_dir()), None):
        raise LymphomaError(f"{folder} is a folder; give the report a file name.")
    with ExitStack() as files:
        contents = read_case(project, found, files, device, progress)
        names = Anonymity(found.slides, project.slides()) if anonymous else None
        document = _Writer(contents, names, device, progress).document()
    notes = contents.notes
    if names and names.typed(Path(path).name) != Path(path).name:
        notes.append("The report's own file name still has a name in it; rename it before you share it.")
    for each in paths:
        progress(Step("Writing the report"))
        if each.suffix.lower() == ".pdf":
            notes += write_pdf(document, each)
        else:
            write_html(document, each)
    return [f"Wrote {' and '.join(map(str, paths))}, with {counted(len(found.slides), 'slide')}.", *notes]


def report_paths(path: Path) -> list[Path]:
    """Not by `with_suffix`, which would cut the end off a name such as H24.0173."""
    return [path] if path.suffix.lower() in SUFFIXES else [Path(f"{path}{suffix}") for suffix in SUFFIXES]
