"""The answers for a project's slides and cases, by each slide's case and site as those are now."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from napari_lymphoma.analysis.tiles.case_answer import CaseAnswer
from napari_lymphoma.analysis.tiles.findings import UNFAMILIAR_IN_SHORT, other_stain_text
from napari_lymphoma.models.model_file import Index
from napari_lymphoma.project.cases import group_cases
from napari_lymphoma.project.index import Entry
from napari_lymphoma.training.stains import stain_key


class Answered(NamedTuple):
    slide: str = ""
    """In short; empty if the slide has no answer."""
    case: CaseAnswer | None = None
    """If its case has other slides of the model's stain, and any has been analysed."""


def _together(slides: list[Entry], index: Index) -> CaseAnswer | None:
    answers = [entry.answer(index.card.identity) for entry in slides]
    if not any(answers):
        return None
    is_unfamiliar = any(answer and answer.text == UNFAMILIAR_IN_SHORT for answer in answers)
    pools = [answer.pool if answer else None for answer in answers]
    return CaseAnswer.of(
        index.card, index.calibration, [entry.site for entry in slides], pools, is_unfamiliar
    )


def read_answers(entries: Iterable[Entry], indices: Mapping[str, Index], current: str) -> dict[str, Answered]:
    """By each slide's identity, from the model that is shown for it."""
    found = {}
    for case in group_cases(entries):
        joint: dict[str, CaseAnswer | None] = {}
        for entry in case.slides:
            model = entry.shown_model(current)
            answer, index = entry.answer(model), indices.get(model)
            text = answer.text if answer else ""
            if index and answer and other_stain_text(index.card, entry.stain):
                text = f"The model is for {index.card.stain}"
            elif index and answer and answer.pool and (index.calibration.sites or index.card.stain):
                text = getattr(_together([entry], index), "short", text)
            alike = [
                each for each in case.slides if index and stain_key(each.stain) == stain_key(index.card.stain)
            ]
            is_one_of_several = len(alike) > 1 and any(each is entry for each in alike)
            if index and is_one_of_several and model not in joint:
                joint[model] = _together(alike, index)
            found[entry.identity] = Answered(text, joint[model] if is_one_of_several else None)
    return found
