"""A model's casebook, read with the project that has its slides: similar cases, and doubtful diagnoses."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.features.imported import required_features
from napari_lymphoma.formats.archive.names import CaseFinder, case_key
from napari_lymphoma.models.casebook import Casebook, slide_number, telling
from napari_lymphoma.models.memory import hashed_number
from napari_lymphoma.models.model import Model
from napari_lymphoma.project.index import Entry
from napari_lymphoma.slides.slide import Slide

MATCHED_TILES = 3
NO_CASEBOOK = "{} did not learn from an archive, so it knows no cases."


@dataclass(frozen=True, eq=False)
class SimilarCase:
    """A case of the archive that is like a slide.

    Attributes
    ----------
    entry : Entry
        The most alike of its slides, with its diagnosis as it is now.
    own_boxes, boxes : ndarray
        (x, y, width, height) of some telling tiles of the slide that was asked about, and of the
        tile of this case that matches each.
    """

    entry: Entry
    own_boxes: np.ndarray
    boxes: np.ndarray


@dataclass(frozen=True)
class Disagreement:
    """A case that a model did not believe, when it was held out.

    Attributes
    ----------
    entry : Entry
        One of its slides.
    taught, leaning : str
        The diagnosis that it had then, and the one that the model leaned to.
    belief, confidence : float
        The probabilities of those two.
    """

    entry: Entry
    taught: str
    leaning: str
    belief: float
    confidence: float


def _casebook(model: Model) -> Casebook:
    if model.casebook is None:
        raise LymphomaError(NO_CASEBOOK.format(model.card.name))
    return model.casebook


def _entries_of(book: Casebook, entries: Iterable[Entry]) -> list[Entry | None]:
    known = {slide_number(entry.identity): entry for entry in entries}
    return [known.get(number) for number in book.slide.tolist()]


def disagreements(model: Model, entries: Iterable[Entry]) -> list[Disagreement]:
    book, found = _casebook(model), []
    known = _entries_of(book, entries)
    for row in book.disagreements():
        own = np.flatnonzero((book.patient == book.patient[row]) & (book.label == book.label[row]))
        if entry := next(filter(None, (known[n] for n in own)), None):
            held, label = book.held_out[row], book.label[row]
            found.append(
                Disagreement(
                    entry,
                    model.classes[label],
                    model.classes[held.argmax()],
                    float(held[label]),
                    float(held.max()),
                )
            )
    return found


def _names(entry: Entry) -> set[tuple[str, ...]]:
    return {
        (kind, *case_key(name)) for kind, name in (("case", entry.case), ("patient", entry.patient)) if name
    }


def _patient_of(entry: Entry, entries: list[Entry]) -> set[tuple[str, ...]]:
    """Its case, any case whose number is in its path, and the other cases of their patients."""
    finder = CaseFinder({each.case for each in entries if each.case})
    path = "/".join((entry.last_seen or entry.name).replace("\\", "/").split("/")[-2:])
    names = _names(entry) | {("case", *case_key(found.case)) for found in finder.find(path)}
    for _ in ("case -> patient", "patient -> cases"):
        names = names.union(*(own for own in map(_names, entries) if own & names))
    return names


def similar_cases(
    model: Model, slide: Slide, result: TileMap, entries: Iterable[Entry], count: int
) -> list[SimilarCase]:
    book, entries = _casebook(model), list(entries)
    if result.model_identity != model.card.identity:
        raise LymphomaError(f"That result is not by {model.card.name}.")
    known = _entries_of(book, entries)
    asked = next((each for each in entries if each.identity == slide.identity), None) or Entry(
        identity=slide.identity, name=slide.name
    )
    names = _patient_of(asked, entries)
    is_hers = np.array(
        [bool(each and (each.identity == asked.identity or _names(each) & names)) for each in known]
    )
    copies = (
        [hashed_number(required_features(slide).signature())]
        if model.imported
        else model.memory.copies_of(slide)
    )
    is_hers |= np.isin(book.source, copies)
    passed_over = set(book.patient[is_hers].tolist())

    # An unfamiliar slide has no tiles with a say, and is still like some cases more than others.
    say = result.say if result.say.any() else np.full(len(result), 1 / len(result))
    leaning = int((say @ result.probabilities).argmax())
    rows = telling(result.probabilities, result.attention, leaning)
    rows = rows[say[rows] > 0][:MATCHED_TILES]
    found: list[SimilarCase] = []
    for row in book.by_likeness(say @ result.embedding):
        if (entry := known[row]) and book.patient[row] not in passed_over and len(found) < count:
            passed_over.add(book.patient[row])
            boxes = book.matching_boxes(row, result.embedding[rows])
            found.append(SimilarCase(entry, np.array([result.window(n) for n in rows[: len(boxes)]]), boxes))
    return found
