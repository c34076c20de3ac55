"""The `nuclei` command."""

from pathlib import Path

from napari_lymphoma.analysis.nuclei.result import Nuclei, changed_scoring, percent_text
from napari_lymphoma.analysis.nuclei.scoring import Scoring
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.batch.inputs import find_inputs
from napari_lymphoma.batch.nuclei_runs import TABLE, Options, count_slides
from napari_lymphoma.cli.bars import Bars
from napari_lymphoma.cli.terminal import say, warn
from napari_lymphoma.features.nuclei.stains import HE, STAIN_NAMES
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.project.opening import is_project, open_project
from napari_lymphoma.project.project import Project


def _source(inputs: list[Path], options: Options) -> Project | list[Path]:
    if any(map(is_project, inputs)):
        given = [
            f"--{name}"
            for name in ("mpp", "stain", "threshold", "regions")
            if getattr(options, name) is not None
        ]
        if len(inputs) > 1:
            raise LymphomaError("A project must be the only input.")
        if given:
            raise LymphomaError(
                f"A project has its own settings for each slide; leave out {' and '.join(given)}."
            )
        return open_project(inputs[0])
    slides = find_inputs(inputs)
    if options.regions and len(slides) > 1:
        raise LymphomaError(
            f"{options.regions.name} has one slide's regions, and there are {len(slides)} slides."
        )
    return slides


def _describe(name: str, nuclei: Nuclei) -> str:
    field = nuclei.hottest
    hottest = [f"Hottest field: {percent_text(field.percent)} of {field.nuclei}."] if field else []
    return " ".join([f"{name}: {nuclei.headline}", *hottest, *nuclei.cautions])


def count_nuclei(inputs: list[Path], options: Options) -> int:
    if options.threshold is not None and options.stain == HE:
        raise LymphomaError("--threshold is for DAB; on H&E no nucleus is positive.")
    if options.threshold is not None:  # Once, and not for each slide.
        changed_scoring(Scoring(), threshold=options.threshold)
    done = failed = 0
    method: dict[str, None] = {}
    with Bars() as bars:
        for name, nuclei, regions, error in count_slides(_source(inputs, options), options, bars):
            bars.__exit__()
            if nuclei is None:
                failed += 1
                warn(error)
                continue
            done += 1
            guessed = f" (taken for {STAIN_NAMES[nuclei.stain]} by its colours)" * (not nuclei.scoring.stain)
            say(_describe(name + guessed, nuclei), *(f"  {_describe(*region)}" for region in regions))
            method |= dict.fromkeys(nuclei.rescored(stain=nuclei.stain).method)
    say(
        *[" ".join([*method, RESEARCH_USE])] * bool(done),
        f"{done} of {done + failed} done; see {options.out / TABLE}.",
    )
    return int(failed > 0)
