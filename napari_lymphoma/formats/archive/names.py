"""Find a case number, and a stain, in the path of a slide.

A name is read as runs of letters and runs of digits, and a case must be whole runs. So `H24-0173` is
in `H24_0173 A1 HE.svs`, and is not in `H24-01730.svs`.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from napari_lymphoma.training.stains import HE, stain_key

RUN = re.compile(r"\d+|[^\W\d_]+")
# A case as short as 12 or A1 could be a block or a level, unless it starts its name or follows one of these.
SHORTEST_ANYWHERE = 5
BEFORE_A_CASE = {"case", "patient", "pt", "pat", "id", "no", "nr"}
STAINS = (
    r"h ?[&+_-]? ?e|h ?and ?e|hne",
    r"cd[ _-]?\d{1,3}[abc]?|ki[ _-]?67|mib[ _-]?1|bcl[ _-]?[26]|cyclin[ _-]?d1|ccnd1|sox[ _-]?11|pax[ _-]?5"
    r"|mum[ _-]?1|irf4|(c[ _-]?)?myc|eber|lmp[ _-]?1|tdt|alk1?|kappa|lambda|ig[adgm]4?|pd[ _-]?l?1"
    r"|lef[ _-]?1|p53|mpo|ema|hhv[ _-]?8|oct2|bob1|ae1|ck\d*|panck|cytokeratin"
    r"|pas|giemsa|retic(ulin)?|congo|ihc"
    r"|tia[ _-]?1|granzyme[ _-]?b?|perforin|cxcl[ _-]?13|icos|lmo[ _-]?2|ae1[ _-]?ae3|s100|zn|control|frozen",
)

# Words in a slide's name that say nothing of its stain.
NO_STAIN = re.compile(
    r"levels?|lvl|block|slide|section|(re)?scan(ned)?|copy|recut|deeper|lymph|node|ome|new|old"
)


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def case_key(name: str) -> tuple[str, ...]:
    """The same for every way of punctuating one case."""
    return tuple(RUN.findall(folded(name))) or (name,)


def is_short(case: str) -> bool:
    return len("".join(case_key(case))) < SHORTEST_ANYWHERE


def _without_zeros(runs: Sequence[str]) -> tuple[str, ...]:
    """Spreadsheets drop the zeros that a number starts with."""
    return tuple(run.lstrip("0") or "0" for run in runs)


def _breaks_a_number(runs: Sequence[str]) -> bool:
    return any(one.isdigit() and other.isdigit() for one, other in pairwise(runs))


class Found(NamedTuple):
    case: str
    start: int
    end: int
    """In the folded path."""
    is_sure: bool
    """False if letters are joined on in front: S24-0173 need not be 24-0173."""


class CaseFinder:
    def __init__(self, cases: Iterable[str]) -> None:
        self._exact: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._zeroless: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._joined: dict[str, list[str]] = defaultdict(list)
        for case in cases:
            key = case_key(case)
            self._exact[key].append(case)
            self._zeroless[_without_zeros(key)].append(case)
            self._joined["".join(key)].append(case)
        self._most_runs = 2 + max(map(len, self._exact), default=0)

    def _cases(self, runs: tuple[str, ...]) -> list[str]:
        """H240173 is H24-0173, but H240-173 is not."""
        joined = self._joined.get("".join(runs), [])
        joined = [
            case for case in joined if not (_breaks_a_number(runs) and _breaks_a_number(case_key(case)))
        ]
        return self._exact.get(runs) or self._zeroless.get(_without_zeros(runs)) or joined

    def find(self, path: str) -> list[Found]:
        """In a path with no suffix. A case that is only a part of another that is there does not count."""
        text = folded(path)
        runs, found = list(RUN.finditer(text)), []
        for first, run in enumerate(runs):
            before = RUN.findall(text[: run.start()].rpartition("/")[2])
            is_introduced = not before or before[-1] in BEFORE_A_CASE
            is_joined_on = first > 0 and runs[first - 1].end() == run.start() and not is_introduced
            for last in range(first, min(first + self._most_runs, len(runs))):
                for case in self._cases(tuple(each[0] for each in runs[first : last + 1])):
                    if is_introduced or not is_short(case):
                        found.append(Found(case, run.start(), runs[last].end(), not is_joined_on))
        found = [each for each in found if each.is_sure] or found
        return [one for one in found if not any(_is_within(one, other) for other in found)]


def _is_within(one: Found, other: Found) -> bool:
    return other.start <= one.start and one.end <= other.end and other.end - other.start > one.end - one.start


def stain_in(path: str, cases: Sequence[Found], listed: Iterable[str]) -> str:
    """The stain that a path names outside its case number, or nothing. `listed` are the spreadsheet's."""
    text = folded(path)
    for found in cases:
        text = text[: found.start] + "#" * (found.end - found.start) + text[found.end :]
    spelt = {stain_key(stain): stain for stain in listed if stain_key(stain)} | {"he": HE}
    own = ["[ _-]?".join(map(re.escape, case_key(stain))) for key, stain in spelt.items() if len(key) > 1]
    for part in text.split("/")[::-1]:  # The file's own name first.
        for pattern in (*STAINS, *own):
            if named := re.search(rf"(?<![^\W\d_])({pattern})(?![^\W\d_])(?!(?<=\d)\d)", part):
                return spelt.get(stain_key(named[0]), named[0].upper())
    return ""


def strange_word(path: str, sibling: str) -> str:
    """A word in a file's name that the name of its case's H&E lacks: probably a stain that is not known."""
    own, usual = (re.findall(r"[^\W\d_]{3,}\d*", folded(each.rpartition("/")[2])) for each in (path, sibling))
    common = {word.rstrip("0123456789") for word in usual}
    stems = ((word, word.rstrip("0123456789")) for word in own)
    return next(
        (word.upper() for word, stem in stems if not (stem in common or NO_STAIN.fullmatch(stem))), ""
    )
