"""Many slides: on this machine's devices or on a Dask cluster, resumably, into one table."""

import hashlib
import logging
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from napari_lymphoma.analysis.tiles.pipeline import analyse
from napari_lymphoma.base.errors import CancelledError, LymphomaError, describe
from napari_lymphoma.base.files import read_text, readable
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import core_count
from napari_lymphoma.features.devices import matching_devices
from napari_lymphoma.formats.table import write_table
from napari_lymphoma.models.calibration import NON_CLASSES
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.model_file import load_model
from napari_lymphoma.reports.result_folder import (
    ALWAYS,
    FORMAT_VERSION,
    GRADCAM,
    SUMMARY,
    read_summary,
    write_result,
)
from napari_lymphoma.slides.opening import dicom_series, find_slides, open_slide

TABLE = "cohort.csv"
MAX_LIST_BYTES = 16 << 20
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    slide: Path
    folder: Path
    model: str
    model_identity: str
    mpp: float | None
    gradcam: bool
    device: str
    guesses: bool
    unjudged: bool


@dataclass(frozen=True)
class Outcome:
    job: Job
    status: str
    """`analysed`, `skipped` (finished before) or `failed`."""
    summary: dict[str, Any] = field(default_factory=dict)
    error: str = ""


def _expand(path: Path) -> list[Path]:
    if path.suffix.lower() == ".txt":
        lines = (line.strip().strip('"') for line in read_text(path, MAX_LIST_BYTES).splitlines())
        return [path.parent / line.replace("\\", "/") for line in lines if line]
    if not path.is_dir():
        return [path]
    found = list(find_slides(path))
    if not found:
        raise LymphomaError(f"There is no slide or image in {path}.")
    return [path] if len(found) == 1 and found == dicom_series(path) else found


def _place(slide: Path) -> str:
    """Tells two inputs of one name apart without putting a path in the result."""
    return hashlib.sha256(os.fsencode(slide.resolve())).hexdigest()[:16]


def _folders(slides: list[Path], out: Path) -> list[Path]:
    """A folder named as each input is; `name (2)` if that holds another input's result."""
    taken, folders = {TABLE}, []
    for slide in slides:
        for n in count(1):
            folder = out / (slide.name if n == 1 else f"{slide.name} ({n})")
            summary = read_summary(folder)
            mine = not summary or summary.get("job", {}).get("input") == _place(slide)
            free = not (folder.is_file() or folder.resolve() == slide.resolve())
            if folder.name.casefold() not in taken and free and (mine or _same_content(slide, summary)):
                break
        taken.add(folder.name.casefold())
        folders.append(folder)
    return folders


def _same_content(path: Path, summary: dict[str, Any]) -> bool:
    try:
        with open_slide(path) as slide:
            return bool(slide.identity == summary.get("slide_identity"))
    except LymphomaError:
        return False


@lru_cache(1)
def _model(source: str, identity: str) -> Model:
    model = load_model(source)
    if model.card.identity != identity:
        raise LymphomaError(f"The model {source} is not the same here as where the job was started.")
    return model


def run_job(job: Job, progress: Progress = silent) -> Outcome:
    asked = {"mpp": job.mpp, "guesses": job.guesses, "unjudged": job.unjudged}
    try:
        model, old = _model(job.model, job.model_identity), read_summary(job.folder)
        with open_slide(job.slide, job.mpp) as slide:
            finished = (
                old.get("format_version") == FORMAT_VERSION
                and old["slide_revision"] == slide.revision
                and old["model"]["identity"] == job.model_identity
                and asked.items() <= old.get("job", {}).items()
                and all((job.folder / name).exists() for name in ALWAYS + (GRADCAM,) * job.gradcam)
            )
            if finished:
                return Outcome(job, "skipped", old)
            (job.folder / SUMMARY).unlink(missing_ok=True)
            result = analyse(slide, model, device=job.device, progress=progress).with_guesses(job.guesses)
            summary = write_result(
                slide, model, result, job.folder, gradcam=job.gradcam, unjudged=job.unjudged,
                job={"input": _place(job.slide), **asked}, device=job.device, progress=progress,
            )  # fmt: skip
            return Outcome(job, "analysed", summary)
    except CancelledError:
        raise
    except Exception as error:  # One slide must not stop five hundred.
        if not isinstance(error, LymphomaError | OSError):
            log.exception("Unexpected failure on %s", job.slide)
        # A slide that is only out of reach keeps its result; one that has turned bad does not.
        if job.slide.exists() and (job.folder / SUMMARY).exists():
            (job.folder / SUMMARY).unlink()
        return Outcome(job, "failed", error=describe(error))


def _share_cores(cores: int) -> None:
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)  # What `core_count` obeys.


def _on_devices(jobs: list[Job], devices: tuple[str, ...], progress: Progress) -> Iterator[Outcome]:
    """A process for each device, each taking the next slide when it is free."""
    waiting, spawn = jobs[::-1], multiprocessing.get_context("spawn")
    cores = max(1, core_count() // len(devices))
    running: dict[Future[Outcome], tuple[Job, ProcessPoolExecutor]] = {}
    with ExitStack() as stack:

        def start(device: str, pool: ProcessPoolExecutor | None = None) -> None:
            if waiting:
                pool = pool or stack.enter_context(ProcessPoolExecutor(1, spawn, _share_cores, (cores,)))
                job = replace(waiting.pop(), device=device)
                running[pool.submit(run_job, job)] = job, pool

        for device in devices:
            start(device)
        while running:
            progress(Step("Analysing slides", len(jobs) - len(waiting) - len(running), len(jobs)))
            for future in wait(running, 0.5, FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                died = future.exception()
                yield (
                    Outcome(job, "failed", error=f"The process for {job.slide.name} died.")
                    if died
                    else future.result()
                )
                start(job.device, None if died else pool)


def _on_cluster(jobs: list[Job], scheduler: str, progress: Progress) -> Iterator[Outcome]:
    try:
        import distributed
    except ImportError as error:
        raise LymphomaError("--scheduler needs the `cluster` extra of napari-lymphoma.") from error
    try:
        client = distributed.Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LymphomaError(f"There is no Dask scheduler at {scheduler} ({error}).") from error
    with client:
        futures = {client.submit(run_job, job, pure=False): job for job in jobs}
        for done, future in enumerate(distributed.as_completed(futures, loop=client.loop), 1):
            job = futures[future]
            if future.status == "error":
                yield Outcome(
                    job, "failed", error=f"{job.slide.name} failed on the cluster: {future.exception()}"
                )
            else:
                yield future.result()
            progress(Step("Analysing slides", done, len(jobs)))


def _here(jobs: list[Job], progress: Progress) -> Iterator[Outcome]:
    for n, job in enumerate(jobs, 1):

        def report(step: Step, prefix: str = f"{readable(job.slide.name)} ({n} of {len(jobs)})") -> None:
            progress(replace(step, stage=f"{prefix}: {step.stage.lower()}"))

        report(Step("Opening"))
        yield run_job(job, report)


def _write_cohort(path: Path, outcomes: list[Outcome], model: Model) -> None:
    calls = (*model.classes, *NON_CLASSES.values())
    header = ["file", "folder", "status", "call", *(f"prob_{name}" for name in model.classes)]
    header += [*(f"mm2_{call}" for call in calls), "mpp", "mpp_source", "error", "fat_mm2", "message"]
    rows = []
    for outcome in outcomes:
        found, values = outcome.summary, [""] * (len(header) - 6)
        if found:
            probabilities = found["probabilities"] or {}
            numbers = [*map(probabilities.get, model.classes), *map(found["area_mm2"].get, calls)]
            cells = ["" if number is None else round(number, 6) for number in numbers]
            values = [found["call"], *cells, found["mpp"], found["mpp_source"]]
        status, names = (
            "failed" if outcome.error else "done",
            (outcome.job.slide.name, outcome.job.folder.name),
        )
        fat, message = (round(found["fat_mm2"], 6), found["message"]) if found else ("", "")
        rows.append([*names, status, *values, outcome.error, fat, message])
    write_table(path, header, rows)


def predict(
    inputs: Iterable[str | Path],
    out: str | Path,
    model: str | Path = "default",
    *,
    mpp: float | None = None,
    gradcam: bool = False,
    guesses: bool = False,
    unjudged: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Analyse slides, folders of them and .txt lists of them, into a folder each under `out`."""
    loaded, out = load_model(model), Path(out).resolve()
    source = "default" if model == "default" else str(Path(model).resolve())
    slides = list({s.resolve(): Path(os.path.abspath(s)) for i in inputs for s in _expand(Path(i))}.values())  # noqa: PTH100
    jobs = [
        Job(slide, folder, source, loaded.card.identity, mpp, gradcam, device, guesses, unjudged)
        for slide, folder in zip(slides, _folders(slides, out), strict=True)
    ]
    out.mkdir(parents=True, exist_ok=True)
    if scheduler:
        running = _on_cluster(jobs, scheduler, progress)
    elif len(devices := matching_devices(device)) > 1 and len(jobs) > 1:
        running = _on_devices(jobs, devices, progress)
    else:
        running = _here(jobs, progress)
    finished = {}
    for outcome in running:
        finished[outcome.job.folder] = outcome
        on_outcome(outcome)
    outcomes = [finished[job.folder] for job in jobs]
    _write_cohort(out / TABLE, outcomes, loaded)
    return outcomes
