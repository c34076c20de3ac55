"""Where jobs run: in this process, in a process for each GPU, or on a Dask cluster."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from napari_lymphoma.base.errors import DeviceError
from napari_lymphoma.base.files import readable
from napari_lymphoma.base.progress import Progress, Step, prefixed, silent
from napari_lymphoma.batch.jobs import Job, Outcome, run_job, run_on_its_device
from napari_lymphoma.features.devices import choose_device, matching_devices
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
    devices = matching_devices(jobs[0].device) if len(asked) == 1 else ()
    if len(devices) > 1 and len(jobs) > 1:
        yield from _on_devices(list(jobs), devices, progress)
    else:
        if devices:
            choose_device(jobs[0].device)  # One that cannot run is no fault of the slides.
        yield from _here(list(jobs), progress)


def _run_on(job: Job, device: str) -> Outcome:
    return run_on_its_device(replace(job, device=device))


def _on_devices(jobs: list[Job], devices: tuple[str, ...], progress: Progress) -> Iterator[Outcome]:
    for_the_cpu = []
    for job, found in on_devices(_run_on, jobs, devices, STAGE, progress):
        if isinstance(found, Outcome):
            yield found
        elif not isinstance(found, DeviceError):
            yield Outcome(job, "failed", error=f"The process for {job.slide.name} died.")
        elif job.device == "auto":
            for_the_cpu.append(replace(job, device="cpu"))
        else:
            yield Outcome(job, "failed", error=str(found))
    yield from _here(for_the_cpu, progress)


def _on_cluster(jobs: list[Job], scheduler: str, progress: Progress) -> Iterator[Outcome]:
    for job, found in on_cluster(run_job, jobs, scheduler, STAGE, progress):
        failure = f"{job.slide.name} failed on the cluster: {found}"
        yield found if isinstance(found, Outcome) else Outcome(job, "failed", error=failure)


def _here(jobs: list[Job], progress: Progress) -> Iterator[Outcome]:
    for n, job in enumerate(jobs, 1):
        report = prefixed(progress, f"{readable(job.slide.name)} ({n} of {len(jobs)})")
        report(Step("Opening"))
        yield run_job(job, report)
