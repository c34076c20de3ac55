"""Where jobs run: in this process, in a process for each GPU, or on a Dask cluster."""

import multiprocessing
import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import readable
from napari_lymphoma.base.progress import Progress, Step, prefixed, silent
from napari_lymphoma.base.threads import core_count
from napari_lymphoma.batch.jobs import Job, Outcome, run_job
from napari_lymphoma.features.devices import matching_devices


def run_jobs(
    jobs: Sequence[Job], *, scheduler: str | None = None, progress: Progress = silent
) -> Generator[Outcome, None, None]:
    """Run jobs, and yield each outcome as it comes, which need not be in the jobs' order.

    Parameters
    ----------
    jobs : sequence of Job
        Each with a folder of its own. If all name one `device`, such as `auto`, and it matches
        several GPUs, they are shared among those.
    scheduler : str, optional
        The address of a Dask scheduler to send them to.
    progress : callable
        Given each `Step`. It may raise `CancelledError` to stop.
    """
    if scheduler:
        yield from _on_cluster(list(jobs), scheduler, progress)
        return
    asked = {job.device for job in jobs}
    devices = matching_devices(asked.pop()) if len(asked) == 1 else ()
    if len(devices) > 1 and len(jobs) > 1:
        yield from _on_devices(list(jobs), devices, progress)
    else:
        yield from _here(list(jobs), progress)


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
        report = prefixed(progress, f"{readable(job.slide.name)} ({n} of {len(jobs)})")
        report(Step("Opening"))
        yield run_job(job, report)
