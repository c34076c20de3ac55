"""Where jobs run: in this process, in a process for each GPU, or on a Dask cluster."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from napari_lymphoma.base.files import readable
from napari_lymphoma.base.progress import Progress, Step, prefixed, silent
from napari_lymphoma.batch.jobs import Job, Outcome, run_job
from napari_lymphoma.features.devices import matching_devices
from napari_lymphoma.features.workers import on_cluster, on_devices

STAGE = "Analysing slides"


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


def _run_on(job: Job, device: str) -> Outcome:
    return run_job(replace(job, device=device))


def _on_devices(jobs: list[Job], devices: tuple[str, ...], progress: Progress) -> Iterator[Outcome]:
    for job, found in on_devices(_run_on, jobs, devices, STAGE, progress):
        yield (
            found
            if isinstance(found, Outcome)
            else Outcome(job, "failed", error=f"The process for {job.slide.name} died.")
        )


def _on_cluster(jobs: list[Job], scheduler: str, progress: Progress) -> Iterator[Outcome]:
    for job, found in on_cluster(run_job, jobs, scheduler, STAGE, progress):
        failure = f"{job.slide.name} failed on the cluster: {found}"
        yield found if isinstance(found, Outcome) else Outcome(job, "failed", error=failure)


def _here(jobs: list[Job], progress: Progress) -> Iterator[Outcome]:
    for n, job in enumerate(jobs, 1):
        report = prefixed(progress, f"{readable(job.slide.name)} ({n} of {len(jobs)})")
        report(Step("Opening"))
        yield run_job(job, report)
