"""One slide's work, as data that can be sent to another process or machine."""

import hashlib
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_lymphoma.analysis.analyse import analyse
from napari_lymphoma.analysis.tiles.pipeline import Within
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.errors import CancelledError, DeviceError, LymphomaError, describe
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.features.devices import falling_back
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.model_file import load_model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import KIND
from napari_lymphoma.reports.result_files import ALWAYS, ALWAYS_OF_TISSUE, GRADCAM, WITHOUT_PLACES
from napari_lymphoma.reports.result_folder import read_summary, recover_result, write_result
from napari_lymphoma.reports.summary import FORMAT_VERSION
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.pairing import features_of
from napari_lymphoma.slides.slide import Slide, content_identity
from napari_lymphoma.slides.tissue import Tissue

log = logging.getLogger(__name__)


class Bound(NamedTuple):
    """Some classes of a tissue map, which a diagnosis is kept to."""

    model: str
    model_identity: str
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    """Analyse `slide` and write its result in `folder`. The options are those of `predict`."""

    slide: Path
    folder: Path
    model: str
    """`default`, or the path of a model file."""
    model_identity: str
    """From its card, so that a worker notices if that path holds another model."""
    mpp: float | None = None
    gradcam: bool = False
    device: str = "auto"
    guesses: bool = False
    unjudged: bool = False
    smallest_um: float | None = None
    """For a tissue map, whether it is `model` or in `within`: the smallest region to use."""
    within: Bound | None = None
    load_tissue: Callable[[], Tissue | None] | None = None
    """Gives the user's tissue mask, if any. It must pickle, as a `functools.partial` does.

    A function, so that the masks of 500 slides are not all in memory at once.
    """
    feature_folder: Path | None = None
    """Where to keep the slide's features. Without one they go in the shared cache."""
    open: Callable[[], Slide] | None = None
    """Opens the slide, for a project, which checks its content. It must pickle too."""
    facts: tuple[tuple[str, str], ...] = ()
    """What a project knows of the slide, as (column, cell) for the cohort's table."""
    case: str | None = None
    site: str | None = None
    stain: str | None = None
    quick: bool = False
    was_analysed: bool = False
    """Its project has a whole result under this model, so a sample would save nothing."""


@dataclass(frozen=True)
class Outcome:
    """How a job ended."""

    job: Job
    status: str
    """`analysed`, `skipped` (finished before) or `failed`."""
    summary: dict[str, Any] = field(default_factory=dict)
    """The content of summary.json. Empty on failure, though an earlier result stays in the folder."""
    error: str = ""


def input_key(slide: Path) -> str:
    """Tells two inputs of one name apart without putting a path in the result."""
    return hashlib.sha256(os.fsencode(slide.resolve())).hexdigest()[:16]


def run_job(job: Job, progress: Progress = silent) -> Outcome:
    """Do a job, unless its folder has the result already. A failure is returned, not raised."""
    try:
        done = falling_back(
            lambda device: run_on_its_device(replace(job, device=device), progress), job.device
        )
    except DeviceError as error:
        return Outcome(job, "failed", error=str(error))
    return replace(done, job=job)


def run_on_its_device(job: Job, progress: Progress = silent) -> Outcome:
    """As `run_job`, but a `DeviceError` is raised, since it is no fault of the slide's."""
    try:
        with job.open() if job.open else open_slide(job.slide, job.mpp) as slide:
            model = _model(job.model, job.model_identity)
            return _run(job, replace(slide, feature_folder=job.feature_folder), model, progress)
    except (CancelledError, DeviceError):
        raise
    except Exception as error:  # One slide must not stop five hundred.
        if not isinstance(error, LymphomaError | OSError):
            log.exception("Unexpected failure on %s", job.slide)
        return Outcome(job, "failed", error=describe(error))


def _tissue_model(job: Job, model: Model | TissueModel) -> TissueModel:
    assert isinstance(model, TissueModel)
    return model if job.smallest_um is None else model.with_smallest(job.smallest_um)


def _within(job: Job, slide: Slide, tissue: Tissue | None, progress: Progress) -> Within | None:
    if job.within is None:
        return None
    model = _tissue_model(job, _model(job.within.model, job.within.model_identity))
    return analyse(slide, model, tissue=tissue, device=job.device, progress=progress).within(
        *job.within.classes
    )


def _run(job: Job, slide: Slide, model: Model | TissueModel, progress: Progress) -> Outcome:
    tissue = job.load_tissue() if job.load_tissue else None
    options: dict[str, Any] = {
        "mpp": job.mpp,
        "guesses": job.guesses,
        "unjudged": job.unjudged,
        "tissue": _digest(tissue),
        "smallest_um": job.smallest_um,
        "within": [job.within.model_identity, *job.within.classes] if job.within else None,
        "site": job.site,
        "stain": job.stain,
        "features": _features_digest(slide, model),
    }
    recover_result(job.folder)
    earlier = read_summary(job.folder)
    if _is_finished(job, slide, options, earlier):
        return Outcome(job, "skipped", earlier)
    result: TileMap | TissueMap
    if isinstance(model, TissueModel):
        model = _tissue_model(job, model)
        result = analyse(slide, model, tissue=tissue, device=job.device, progress=progress)
    else:
        within = _within(job, slide, tissue, progress)
        # A sample must not take the place of a whole result, when only the other options have changed.
        has_whole = job.was_analysed or (_is_of(job, slide, earlier) and not earlier.get("sample"))
        quick = job.quick and not has_whole
        result = analyse(
            slide, model, within=within, tissue=tissue, quick=quick, device=job.device, progress=progress
        )
        result = result.with_guesses(job.guesses).at_site(job.site).of_stain(job.stain)
    summary = write_result(
        slide,
        model,
        result,
        job.folder,
        gradcam=job.gradcam,
        unjudged=job.unjudged,
        job={"input": input_key(job.slide), **options},
        keep_other_slides=True,  # An export may have taken the folder during the analysis.
        device=job.device,
        progress=progress,
    )
    return Outcome(job, "analysed", summary)


def _is_of(job: Job, slide: Slide, summary: dict[str, Any]) -> bool:
    """Whether a summary is of this slide as it is now, under this model."""
    return (
        summary.get("format_version") == FORMAT_VERSION
        and summary["slide_revision"] == slide.revision
        and summary["model"]["identity"] == job.model_identity
    )


def _is_finished(job: Job, slide: Slide, options: dict[str, Any], summary: dict[str, Any]) -> bool:
    if not _is_of(job, slide, summary):
        return False
    always = (
        ALWAYS_OF_TISSUE
        if summary.get("kind") == KIND
        else ALWAYS
        if summary.get("has_places", True)
        else WITHOUT_PLACES
    )
    needed = (*always, GRADCAM) if job.gradcam else always
    return (
        (summary.get("kind") == KIND or "pool" in summary)
        and ((job.quick and not job.was_analysed) or not summary.get("sample"))
        and all(summary.get("job", {}).get(name) == value for name, value in options.items())
        and all((job.folder / name).exists() for name in needed)
    )


def _features_digest(slide: Slide, model: Model | TissueModel) -> str | None:
    """Stored with the result, so that a slide is analysed again once its features are extracted anew."""
    path = features_of(slide) if isinstance(model, Model) and model.imported else None
    return content_identity(path)[0] if path else None


def _digest(tissue: Tissue | None) -> str | None:
    """Stored with the result, so that a slide is analysed again once its mask is edited."""
    if tissue is None:
        return None
    digest = hashlib.sha256(f"{tissue.mask.shape} {tissue.step}".encode())
    digest.update(np.packbits(tissue.mask > 0).tobytes())
    return digest.hexdigest()[:16]


@lru_cache(2)
def _loaded(source: str, identity: str, modified: int) -> Model | TissueModel:
    return load_model(source)


def _model(source: str, identity: str) -> Model | TissueModel:
    # By its time too, since a tissue map keeps its identity when it is renamed or recoloured.
    model = _loaded(source, identity, Path(source).stat().st_mtime_ns if Path(source).is_file() else 0)
    if model.card.identity != identity:
        raise LymphomaError(f"The model {source} is not the same here as where the job was started.")
    return model
