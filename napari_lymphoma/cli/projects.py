"""Filling a project, and describing it, in a terminal."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError, describe
from napari_lymphoma.base.text import counted
from napari_lymphoma.batch.inputs import find_inputs
from napari_lymphoma.cli.bars import Bars
from napari_lymphoma.cli.terminal import say, show_facts, show_table, warn
from napari_lymphoma.formats import spreadsheet
from napari_lymphoma.formats.tilemap_file import load_tilemap
from napari_lymphoma.models.card import RESEARCH_USE, Card
from napari_lymphoma.models.model import Model
from napari_lymphoma.project import places
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.models import SHORT_IDENTITY
from napari_lymphoma.project.opening import is_project
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.results import result_path

MOST_DISAGREEMENTS = 10
HEADER = ("Case", "Slide", "Stain", "Diagnosis", "Site", "Model's answer", "Status")


def _slides_among(inputs: list[Path], errors: list[str]) -> list[Path]:
    """An empty folder or an unreadable list does not stop the other inputs."""
    paths = []
    for given in inputs:
        try:
            if given.is_file() and given.suffix.lower() in spreadsheet.SUFFIXES:
                raise LymphomaError(f"{given.name} is a table; give it with --table.")
            paths += find_inputs([given], with_features=True)
        except (LymphomaError, OSError) as error:
            errors.append(f"{given} is a project, and not slides." if is_project(given) else describe(error))
    return find_inputs(paths)


def add_slides(project: Project, inputs: list[Path]) -> bool:
    """Returns whether every input could be added."""
    errors: list[str] = []
    paths = _slides_among(inputs, errors)
    before = project.index.read().slides
    absent = {key for key, entry in before.items() if project.locate(entry) is None}
    with Bars() as bars:
        added = project.add(paths, progress=bars, on_error=lambda error: errors.append(str(error)))
    warn(*errors)
    files: dict[str, list[str]] = defaultdict(list)
    for entry in added:
        files[entry.identity].append(str(entry.last_seen))
    for identity, found in files.items():
        earlier = before.get(identity)
        if earlier and identity not in absent and places.is_there(project.folder, earlier):
            found = [str(project.locate(earlier)), *found]
        elif earlier:
            say(f"{earlier.name} has moved, and is now at {found[-1]}.")
        if len(copies := dict.fromkeys(found)) > 1:
            say(f"{' and '.join(copies)} have the same content. They are one slide, read from {found[-1]}.")
    say(f"Added {counted(len(files.keys() - before.keys()), 'new slide')}.")
    return not errors


def add_table(project: Project, table: Path) -> bool:
    """Returns whether the table could be taken."""
    try:
        with Bars() as bars:
            notes = project.add_table(table, bars)
    except LymphomaError as error:
        warn(*str(error).split("\n"))
        return False
    say(*notes)
    return True


def _status(project: Project, entry: Entry, model: str) -> str:
    if project.locate(entry) is None:
        return f"File not found: {entry.last_seen}" if entry.last_seen else "File not found"
    if entry.waiting_for:
        return "Waiting"
    if entry.problem:
        return f"Failed: {entry.problem}"
    if model in entry.answers and not entry.answer(model):
        return "Out of date"
    return "Reviewed" if entry.reviewed else ""


def _accuracy(project: Project, cards: dict[str, Card], model: str, entry: Entry) -> str:
    """A result has the card of its model, which the project may no longer hold."""
    if model in cards:
        return cards[model].headline
    with suppress(LymphomaError):
        return load_tilemap(result_path(project.slide_folder(entry), model, True)).about.card.headline
    return "Its accuracy is not known."


def _totals(project: Project) -> str:
    entries = project.slides()
    cases = sum(case.name is not None for case in project.cases())
    totals = [counted(len(entries), "slide"), counted(cases, "case")]
    if alone := sum(entry.case is None for entry in entries):
        totals.append(f"{counted(alone, 'slide')} with no case")
    if missing := sum(project.locate(entry) is None for entry in entries):
        totals.append(f"{counted(missing, 'file')} not found")
    return ", ".join(totals)


def list_cases(project: Project) -> None:
    current, cards = project.models.current, project.models.cards()
    entries = [entry for case in project.cases() for entry in case.slides]
    shown = [(entry, entry.shown_model(current)) for entry in entries]
    answered = {model: entry for entry, model in shown if entry.answer(model)}
    names = {model: entry.answers[model].model_name for model, entry in answered.items()}
    if len(set(names.values())) < len(names):
        names = {model: f"{name} {model[:SHORT_IDENTITY]}" for model, name in names.items()}
    rows, answers = [], project.answers()
    for entry, model in shown:
        text = answers[entry.identity].slide
        if text and len(names) > 1:
            text += f" ({names[model]})"
        facts = entry.case, entry.name, entry.stain, entry.diagnosis, entry.site, text
        rows.append([*(fact or "-" for fact in facts), _status(project, entry, model)])
    table = [list(HEADER), *rows]
    if any(entry.nuclei for entry in entries):
        for row, cell in zip(
            table, ["Nuclei", *(entry.nuclei_text or "-" for entry in entries)], strict=True
        ):
            row.insert(-1, cell)
    if rows:
        show_table(table)
    joint = {(entry.case, model): answers[entry.identity].case for entry, model in shown}
    say(*(f"Case {case}, from {each.basis}: {each.headline}" for (case, _), each in joint.items() if each))
    for model, entry in answered.items():
        say(f"{names[model]}: {_accuracy(project, cards, model, entry)}")
    if answered:
        say(RESEARCH_USE)
    say(f"{project.name}: {_totals(project)}.")


def list_disagreements(project: Project, model: Model) -> None:
    found = project.disagreements(model.card.identity) if model.casebook else []
    if found:
        advice = (
            "Look at them again" if model.card.validated else "They are more likely its mistakes than yours"
        )
        say(f"When they were held out, it disagreed most with these. {advice}:")
        rows = [
            [
                d.entry.case or "-",
                d.entry.name,
                f"{d.taught} {d.belief:.0%}",
                f"{d.leaning} {d.confidence:.0%}",
            ]
            for d in found
        ]
        show_table([["Case", "Slide", "Diagnosis", "It leaned to"], *rows[:MOST_DISAGREEMENTS]])


def describe_project(project: Project) -> None:
    entries, current = project.slides(), project.models.current
    show_facts(
        {
            "Project": str(project.folder),
            "Holds": _totals(project),
            "Slides with a diagnosis": str(sum(entry.diagnosis is not None for entry in entries)),
            "Slides with labels": str(sum(bool(project.labels.read(entry.identity)) for entry in entries)),
            "Classes": ", ".join(project.labels.classes()) or "none",
        }
    )
    for identity, card in project.models.cards().items():
        role = "Current model" if identity == current else "Model"
        show_facts({role: f"{card.name} ({identity[:SHORT_IDENTITY]}). {card.headline}"})
    maps = project.tissue_maps
    for identity, settings in maps.listed().items():
        role, strokes = (
            "Current tissue map" if identity == maps.current else "Tissue map",
            maps[identity].strokes,
        )
        classes, slides = (
            ", ".join(strokes.classes()) or "no classes",
            counted(len(strokes.labelled()), "slide"),
        )
        show_facts({role: f"{settings.name}: {classes}; strokes on {slides}"})
