"""Share tasks among a process for each GPU, or among the workers of a Dask cluster."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, TypeVar

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.base.threads import core_count

Task = TypeVar("Task")
Result = TypeVar("Result")


def _share_cores(cores: int) -> None:
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)  # What `core_count` obeys.


def on_devices(
    work: Callable[[Task, str], Result],
    tasks: Sequence[Task],
    devices: Sequence[str],
    stage: str,
    progress: Progress,
) -> Iterator[tuple[Task, Result | BaseException]]:
    """A process for each device, each taking the next task when it is free. All must pickle."""
    waiting, spawn = list(tasks)[::-1], multiprocessing.get_context("spawn")
    cores = max(1, core_count() // len(devices))
    running: dict[Future[Result], tuple[Task, str, ProcessPoolExecutor]] = {}
    with ExitStack() as stack:

        def start(device: str, pool: ProcessPoolExecutor | None = None) -> None:
            if waiting:
                pool = pool or stack.enter_context(ProcessPoolExecutor(1, spawn, _share_cores, (cores,)))
                task = waiting.pop()
                running[pool.submit(work, task, device)] = task, device, pool

        for device in devices:
            start(device)
        while running:
            progress(Step(stage, len(tasks) - len(waiting) - len(running), len(tasks)))
            for future in wait(running, 0.5, FIRST_COMPLETED).done:
                task, device, pool = running.pop(future)
                failure = future.exception()
                yield task, failure or future.result()
                start(device, None if failure else pool)


def _call(work: Callable[[Any], Result], task: Any) -> Result:
    return work(task)


def on_cluster(
    work: Callable[[Task], Result], tasks: Sequence[Task], scheduler: str, stage: str, progress: Progress
) -> Iterator[tuple[Task, Result | BaseException]]:
    try:
        import distributed
    except ImportError as error:
        raise LymphomaError("--scheduler needs the `cluster` extra of napari-lymphoma.") from error
    try:
        client = distributed.Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LymphomaError(f"There is no Dask scheduler at {scheduler} ({error}).") from error
    with client:
        # Sent once, since it may hold an encoder's weights. Unlike scattered data, it outlives a worker.
        shared = client.submit(lambda: work, pure=False)
        futures = {client.submit(_call, shared, task, pure=False): task for task in tasks}
        for done, future in enumerate(distributed.as_completed(futures, loop=client.loop), 1):
            yield futures[future], future.exception() if future.status == "error" else future.result()
            progress(Step(stage, done, len(tasks)))
