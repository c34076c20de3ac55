"""Which of a spreadsheet's diagnoses are one diagnosis, spelt in several ways."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import combinations

from napari_lymphoma.formats.archive.names import folded

SHORTEST_MISSPELT = 7
"""Among shorter words, one letter makes another disease: CCRCC and CHRCC, MCL and MZL."""
MOST_COMPARED = 300
SAME_WORDS = {"leukemia": "leukaemia", "hodgkins": "hodgkin", "burkitts": "burkitt", "tumor": "tumour"}
SAME_DISEASE = ({"cll", "sll", "cllsll", "sllcll", "bcll", "chroniclymphocyticleukaemia"},)
LYMPHOMA_IS_UNDERSTOOD = {"cell", "zone", "mantle", "follicular", "burkitt", "hodgkin", "lymphoplasmacytic"}
PADDING = {"lymphoma", "nos", "node", "lymph"}


def _words(name: str) -> list[str]:
    """A sign stays where it is a finding, as in ALK+ and ALK-, and a question mark where it is a doubt."""
    text = re.sub(r"[.'’]", "", folded(name).replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-"))
    return [
        SAME_WORDS.get(word, word)
        for word in re.findall(r"[^\W_]+|[+?<>=≤≥]|(?<=\w)-(?!\w)|(?<=\()-(?=\))", text)
    ]


def merged_spellings(names: Iterable[str]) -> dict[str, str]:
    """The commonest spelling, for each that differs from it only in letter case, spaces and punctuation."""
    counts = Counter(names)
    chosen: dict[str, str] = {}
    keys = {name: "".join(_words(name)) or name for name in counts}
    for name, _ in counts.most_common():
        chosen.setdefault(keys[name], name)
    return {name: chosen[key] for name, key in keys.items()}


def _is_a_slip(one: str, other: str) -> bool:
    """One letter added, lost or changed, or two swapped."""
    if min(len(one), len(other)) < SHORTEST_MISSPELT or not (one + other).isalpha():
        return False
    if one[0] != other[0]:  # Typical is not atypical.
        return False
    start = next(
        (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )
    one, other = one[start:], other[start:]
    return one[1:] in (other, other[1:]) or one == other[1:] or one == other[1::-1] + other[2:]


def _abbreviations(words: list[str]) -> set[str]:
    """ "Diffuse large B-cell lymphoma" gives dlbcl, and so does "Diffuse large B-cell"."""
    if len(words) == 1 and len(words[0]) < SHORTEST_MISSPELT:
        return set(words)
    initials = "".join(word if word.isdigit() else word[0] for word in words)
    if words[-1] == "lymphoma":
        return {initials}
    # Initials alone would make Burkitt's lymphoma of benign lymphadenopathy.
    return {f"{initials}l"} if words[-1] in LYMPHOMA_IS_UNDERSTOOD else set()


def _are_alike(one: list[str], other: list[str]) -> bool:
    if not (one and other):
        return False
    if sorted(set(one) - PADDING) == sorted(set(other) - PADDING) != []:
        return True
    differing = [pair for pair in zip(one, other, strict=False) if pair[0] != pair[1]]
    if len(one) == len(other) and len(differing) == 1 and _is_a_slip(*differing[0]):
        return True
    # Two names that are both written out are not one for having the same initials.
    for short, long in (("".join(one), other), ("".join(other), one)):
        same = next((each for each in SAME_DISEASE if short in each), {short})
        if len(short) < SHORTEST_MISSPELT and same & (_abbreviations(long) | {"".join(long)}):
            return True
    return False


def likely_twins(counts: Counter[str]) -> dict[str, str]:
    """For each diagnosis that is probably another one, that other: the commonest of them."""
    names = [name for name, _ in counts.most_common(MOST_COMPARED)]
    words = {name: _words(name) for name in names}
    twins: dict[str, str] = {}
    for commoner, rarer in combinations(names, 2):
        if rarer not in twins and _are_alike(words[commoner], words[rarer]):
            twins[rarer] = twins.get(commoner, commoner)
    return twins
