"""One answer for each case of a run, and case-answers.csv."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_lymphoma.analysis.tiles.case_answer import CaseAnswer
from napari_lymphoma.batch.jobs import Outcome
from napari_lymphoma.formats.table import write_table
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.pooling import Pool
from napari_lymphoma.training.stains import stain_key

TABLE = "case-answers.csv"


def case_answers(outcomes: Sequence[Outcome], model: Model) -> dict[str, CaseAnswer]:
    """By case, from its slides of the model's stain. One that failed counts as a slide with no answer."""
    card, calibration = model.card, model.head.calibration
    cases: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.job.case and stain_key(outcome.job.stain) == stain_key(card.stain):
            cases[outcome.job.case.casefold()].append(outcome)
    answers = {}
    for own in cases.values():
        summaries = [outcome.summary for outcome in own]
        pools = [Pool.model_validate(each["pool"]) if each.get("pool") else None for each in summaries]
        is_unfamiliar = any(each.get("call") == "unfamiliar" for each in summaries)
        sites = [outcome.job.site for outcome in own]
        answer = CaseAnswer.of(card, calibration, sites, pools, is_unfamiliar)
        answers[str(own[0].job.case)] = answer.from_samples([s["call"] for s in summaries if s.get("sample")])
    return answers


def write_case_answers(path: Path, answers: dict[str, CaseAnswer], classes: Sequence[str]) -> None:
    rows = []
    for case, answer in answers.items():
        found = answer.verdict.probabilities
        probabilities = [""] * len(classes) if found is None else found.round(6).tolist()
        rows.append([case, answer.slides, answer.pooled, answer.call, *probabilities, answer.headline])
    write_table(
        path,
        ["case", "slides", "slides_used", "call", *(f"prob_{name}" for name in classes), "message"],
        rows,
    )
