"""Leaving the names of cases, patients and files out of a report."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import PurePath

from napari_lymphoma.formats.archive.names import NO_STAIN, RUN, STAINS, is_short
from napari_lymphoma.project.index import Entry
from napari_lymphoma.slides.opening import SUFFIXES

LEFT_OUT = "[left out]"
LETTER = r"[^\W\d_]"
# Not within a run of letters or of digits: H24-0173 is not in H24-01730.
EDGE = rf"(?!(?<={LETTER}){LETTER})(?!(?<=\d)\d)"
SHORTEST_NUMBER, SHORTEST_WORD = 4, 3
NO_UNIT = r"(?![.,]\d|\s?(?:[µμumc]m|px|%|cells|nuclei)(?![^\W\d²]))"
ORDINARY = "case|patient|left|right|biopsy|core|the|and"
# Whether or not the project knows them: an accession number, a slide's file, and a path.
UNKNOWN = (
    r"(?-i:[A-Z]{1,3}) ?\d{2}[-/_.]\d{3,}",
    rf"[\w.&+-]+(?:{'|'.join(map(re.escape, SUFFIXES))})",
    r"(?<!\S)(?:[a-z]:\\|\\\\|~?/(?=[^\s/]+/))\S+",
)


def _pattern(name: str) -> str:
    """However it is punctuated, and whatever its leading zeros."""
    runs = RUN.findall(unicodedata.normalize("NFC", name))
    return r"[\W_]{0,3}".join(f"0*{run.lstrip('0') or 0}" if run.isdecimal() else run for run in runs)


def _is_ordinary(word: str) -> bool:
    """A stain, or a word such as node or level."""
    return any(re.fullmatch(each, word, re.IGNORECASE) for each in (*STAINS, NO_STAIN.pattern, ORDINARY))


def _names(entry: Entry) -> Iterator[str]:
    """A file that is called only by its stain, or by its diagnosis, names no one."""
    yield from filter(None, (entry.case, entry.patient))
    stem = PurePath(entry.name).stem
    if not _is_ordinary(stem) and stem.casefold() not in {
        (fact or "").casefold() for fact in (entry.stain, entry.diagnosis)
    }:
        yield stem


def _unmistakable(entry: Entry) -> Iterator[str]:
    yield _pattern(entry.name)
    for name in _names(entry):
        # Alone, 12 or A1 could be a size or a block, and a word could be one of the report's own.
        is_code = not is_short(name) and any(map(str.isdecimal, name))
        yield _pattern(name) if is_code else ""
    for name in filter(None, (entry.case, entry.patient)):
        yield f"(?<=case ){_pattern(name)}(?![.,]\\d)" if _pattern(name) else ""


def _possible(entry: Entry, is_own: bool) -> Iterator[str]:
    """The parts of a name too, since people leave off a prefix, or write only the surname."""
    said = {word.casefold() for fact in (entry.stain, entry.diagnosis) for word in RUN.findall(fact or "")}
    for name in _names(entry):
        if not is_short(name) or (is_own and name.isalpha() and len(name) > 1):
            yield _pattern(name)
        runs = RUN.findall(unicodedata.normalize("NFC", name))
        for n, run in enumerate(runs):
            if run.isdecimal() and len(run) >= SHORTEST_NUMBER:
                # With any prefix and year before it; and never a measurement.
                yield from (
                    _pattern(" ".join(runs[first : n + 1])) + NO_UNIT for first in range(max(n - 2, 0), n + 1)
                )
            elif (
                run.isalpha()
                and len(run) >= SHORTEST_WORD
                and run.casefold() not in said
                and not _is_ordinary(run)
            ):
                # Another case's word is taken for a name only with its capital.
                yield run if is_own else f"(?-i:{run.title()}|{run.upper()})"


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(set(patterns) - {""}, key=len, reverse=True)
    return re.compile(f"{EDGE}({'|'.join(longest_first) or '(?!)'}){EDGE}", re.IGNORECASE)


class Anonymity:
    """It knows all of a project's names, since a note may compare this case with another."""

    def __init__(self, own: Collection[Entry] = (), project: Collection[Entry] = ()) -> None:
        sure = [pattern for entry in project for pattern in _unmistakable(entry)]
        self._sure = _any_of(sure)
        self._possible = _any_of([*sure, *(p for entry in project for p in _possible(entry, entry in own))])
        self._unknown = _any_of(UNKNOWN if project else ())

    def anywhere(self, text: str) -> str:
        """For the report's own sentences, which can quote a file or a class."""
        return self._sure.sub(LEFT_OUT, unicodedata.normalize("NFC", text))

    def typed(self, text: str) -> str:
        """For what the user has typed, where a word that may be a name is taken for one."""
        text = unicodedata.normalize("NFC", text)
        spans = [found.span() for names in (self._possible, self._unknown) for found in names.finditer(text)]
        is_name = [any(start <= n < end for start, end in spans) for n in range(len(text))]
        runs = groupby(zip(is_name, text, strict=True), key=itemgetter(0))
        return "".join(LEFT_OUT if hidden else "".join(each for _, each in run) for hidden, run in runs)
