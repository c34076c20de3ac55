"""Leaving the names of cases, patients and files out of a report."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePath

from napari_lymphoma.formats.archive.names import RUN, STAINS, is_short
from napari_lymphoma.project.index import Entry

LEFT_OUT = "[left out]"
LETTER = r"[^\W\d_]"
# Not within a run of letters or of digits: H24-0173 is not in H24-01730.
EDGE = rf"(?!(?<={LETTER}){LETTER})(?!(?<=\d)\d)"


def _pattern(name: str) -> str:
    """However it is punctuated, and whatever its leading zeros."""
    runs = RUN.findall(unicodedata.normalize("NFC", name))
    return r"[\W_]{0,3}".join(f"0*{run.lstrip('0') or 0}" if run.isdecimal() else run for run in runs)


def _names(entry: Entry) -> Iterator[str]:
    """A file that is called only by its stain, or by its diagnosis, names no one."""
    yield from filter(None, (entry.case, entry.patient))
    stem = PurePath(entry.name).stem
    is_stain = any(re.fullmatch(stain, stem, re.IGNORECASE) for stain in STAINS)
    if not is_stain and stem.casefold() not in {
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
    """Of the report's own case, the words of a name too: a surname, or an accession number."""
    for name in _names(entry):
        is_persons = is_own and name in (entry.case, entry.patient)
        for word in [name, *re.split(r"[\s,_]+", name) * is_persons]:
            if not is_short(word) or (is_own and word.isalpha() and len(word) > 1):
                yield _pattern(word)


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(set(patterns) - {""}, key=len, reverse=True)
    return re.compile(f"{EDGE}({'|'.join(longest_first) or '(?!)'}){EDGE}", re.IGNORECASE)


class Anonymity:
    """It knows all of a project's names, since a note may compare this case with another."""

    def __init__(self, own: Collection[Entry] = (), project: Collection[Entry] = ()) -> None:
        sure = [pattern for entry in project for pattern in _unmistakable(entry)]
        self._sure = _any_of(sure)
        self._possible = _any_of([*sure, *(p for entry in project for p in _possible(entry, entry in own))])

    def anywhere(self, text: str) -> str:
        """For the report's own sentences, which can quote a file or a class."""
        return self._sure.sub(LEFT_OUT, unicodedata.normalize("NFC", text))

    def typed(self, text: str) -> str:
        """For what the user has typed, where a word that may be a name is taken for one."""
        return self._possible.sub(LEFT_OUT, unicodedata.normalize("NFC", text))
