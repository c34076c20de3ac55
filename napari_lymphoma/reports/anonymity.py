"""Leaving the names of cases, patients and files out of what the user has typed."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath

from napari_lymphoma.formats.archive.names import RUN, STAINS, is_short
from napari_lymphoma.project.index import Entry

LEFT_OUT = "[left out]"
Hide = Callable[[str], str]
# No letter may be joined to a letter, or digit to a digit: H24-0173 is not in H24-01730.
START, END = r"(?<![^\W\d_](?=[^\W\d_]))(?<!\d(?=\d))", r"(?!(?<=[^\W\d_])[^\W\d_])(?!(?<=\d)\d)"


def _pattern(name: str) -> str:
    """However it is punctuated, and whatever its leading zeros."""
    runs = RUN.findall(unicodedata.normalize("NFC", name))
    return r"[\W_]{0,3}".join(f"0*{run.lstrip('0') or 0}" if run.isdecimal() else run for run in runs)


def _says_only_the_stain(name: str) -> bool:
    return any(re.fullmatch(stain, name, re.IGNORECASE) for stain in STAINS)


def _patterns(entry: Entry, is_own: bool) -> Iterable[str]:
    yield _pattern(entry.name)
    stem = PurePath(entry.name).stem
    for name in filter(None, (entry.case, entry.patient, None if _says_only_the_stain(stem) else stem)):
        # A name such as 12 or A1 could be a size or a block, unless she says that it is a case.
        is_plain = not is_short(name) or (is_own and name.isalpha() and len(name) > 1)
        for word in [""] if is_plain else ["case ", "patient "]:
            yield f"(?<={word})" * bool(word) + _pattern(name)
    # A surname or an accession number among the words of one of this case's names.
    for name in filter(None, (entry.case, entry.patient) if is_own else ()):
        yield from (_pattern(word) for word in re.split(r"[\s,_]+", name) if not is_short(word))


def hiding(own: Sequence[Entry], project: Iterable[Entry]) -> Hide:
    """Any of the project's names, since a note may compare this case with another."""
    patterns = {each for entry in project for each in _patterns(entry, entry in own) if each}
    names = re.compile(f"{START}({'|'.join(sorted(patterns, key=len, reverse=True))}){END}", re.IGNORECASE)
    return lambda text: names.sub(LEFT_OUT, unicodedata.normalize("NFC", text))
