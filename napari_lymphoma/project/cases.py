"""A case: the slides of one patient, which share a diagnosis and a site."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_lymphoma.project import places
from napari_lymphoma.project.index import Entry
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.training.samples import case_from_name

TEXT_FACTS = ("case", "stain", "diagnosis", "site")
CASE_FACTS = ("diagnosis", "site")


@dataclass(frozen=True)
class Case:
    """The slides of one patient.

    Attributes
    ----------
    name : str or None
        None for a slide that has been given no case, which is listed alone.
    slides : tuple of Entry
    """

    name: str | None
    slides: tuple[Entry, ...]

    def shared(self, fact: str) -> str | None:
        """The diagnosis or the site, if the slides that have one agree."""
        values = {getattr(slide, fact) for slide in self.slides} - {None}
        return values.pop() if len(values) == 1 else None


def _key(entry: Entry) -> tuple[bool, str]:
    return entry.case is None, (entry.case or entry.identity).casefold()


def group_cases(entries: Iterable[Entry]) -> list[Case]:
    groups: dict[tuple[bool, str], list[Entry]] = {}
    for entry in entries:
        groups.setdefault(_key(entry), []).append(entry)
    return [Case(slides[0].case, tuple(slides)) for slides in groups.values()]


def describe_all(slides: dict[str, Entry], facts: Mapping[str, dict[str, Any]]) -> list[Case]:
    """Change many entries, by identity, and return their cases.

    Each slide keeps what it was given. One with no diagnosis or site takes that of its case.
    """
    for identity, given in facts.items():
        slides[identity] = slides[identity].changed(**given)
    cases = [c for c in group_cases(slides.values()) if any(entry.identity in facts for entry in c.slides)]
    for case in cases:
        shared = {fact: case.shared(fact) for fact in CASE_FACTS}
        for entry in case.slides:
            slides[entry.identity] = entry.changed(**{f: getattr(entry, f) or shared[f] for f in CASE_FACTS})
    return cases


def describe(slides: dict[str, Entry], identity: str, facts: dict[str, Any]) -> None:
    """Change one slide's entry, and keep the rest of its case in step."""
    typed = {key: (facts[key] or "").strip() or None for key in TEXT_FACTS if key in facts}
    old = slides[identity]
    new = old.changed(**facts | typed)
    others = tuple(other for other in slides.values() if _key(other) == _key(new) and other is not old)
    has_joined = _key(new) != _key(old)
    for fact in CASE_FACTS:
        if fact in typed:
            # A slide that was given a diagnosis of its own, in a table, keeps it.
            followed = (None,) if has_joined else (None, getattr(old, fact))
            for other in others:
                if getattr(other, fact) in followed:
                    slides[other.identity] = slides[other.identity].changed(**{fact: typed[fact]})
        elif has_joined and (inherited := Case(new.case, others).shared(fact)):
            new = new.changed(**{fact: inherited})
    slides[identity] = new


def enter(project: Path, slides: dict[str, Entry], slide: Slide) -> Entry:
    """Give a slide an entry if it has none, and note where it is now."""
    if slide.identity not in slides:
        slides[slide.identity] = Entry(identity=slide.identity, name=slide.name)
        if case := case_from_name(slide.name):
            describe(slides, slide.identity, {"case": case})
    slides[slide.identity] = places.seen(project, slides[slide.identity], slide)
    return slides[slide.identity]
