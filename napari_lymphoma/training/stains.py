"""Only one stain goes into a model: given the immunostains too, it would learn which were ordered."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.text import counted, some
from napari_lymphoma.training.samples import Sample

HE = "H&E"


def stain_key(stain: str | None) -> str:
    """The same for each spelling of a stain. A slide with none given is taken to be H&E."""
    letters = re.sub(r"[\W_]|\band\b|\bstain\b", "", (stain or HE).casefold())
    return "he" if re.fullmatch(r"ha?ematoxylin(and)?eosin|hande|hne", letters) else letters


def commonest_stain(slides: Iterable[tuple[str | None, object]]) -> str:
    """Of (stain, case) pairs: the stain that the most cases have, as it is first spelt. H&E wins a tie."""
    cases, spelt = defaultdict(set), {"he": HE}
    for stain, case in slides:
        cases[stain_key(stain)].add(case)
        spelt.setdefault(stain_key(stain), stain or HE)
    return spelt[max(cases, key=lambda key: (len(cases[key]), key == "he"), default="he")]


def of_one_stain(
    samples: Sequence[Sample], stain: str | None = None
) -> tuple[list[Sample], str | None, list[str]]:
    """The samples of that stain, or of the commonest; the stain, unless none is known; and a note."""
    if not any(sample.stain for sample in samples):
        return list(samples), stain, []
    stain = stain or commonest_stain((sample.stain, sample.case or n) for n, sample in enumerate(samples))
    kept = [sample for sample in samples if stain_key(sample.stain) == stain_key(stain)]
    others = sorted({s.stain or HE for s in samples if stain_key(s.stain) != stain_key(stain)})
    if not kept:
        raise LymphomaError(f"The model is for {stain}, and these slides are {some(others)}.")
    note = f"Only {stain} is used, so not {counted(len(samples) - len(kept), 'slide')} of {some(others)}."
    return kept, stain, [note] if others else []
