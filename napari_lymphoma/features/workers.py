"""Share tasks among a process for each GPU, or among the workers of a Dask cluster."""

import logging
import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

from napari_lymphoma.base.errors import DeviceError, LymphomaError
from napari_lymphoma.base.extras import from_extra
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.base.threads import core_count

Task = TypeVar("Task")
Result = TypeVar("Result")
MOST_DEATHS = 2
"""Of a device's process in a row, before the device is blamed; or on as many devices, before the task is."""
log = logging.getLogger(__name__)


def _share_cores(cores: int) -> None:
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)  # What `core_count` obeys.


@dataclass(eq=False)
class _Worker:
    device: str
    pool: ProcessPoolExecutor | None = None
    deaths: int = 0


def on_devices(
    work: Callable[[Task, str], Result],
    tasks: Sequence[Task],
    devices: Sequence[str],
    stage: str,
    progress: Progress,
) -> Iterator[tuple[Task, Result | BaseException]]:
    """A process for each device, each taking the next task when it is free. All must pickle.

    A bad device fails quickly, and so would take most of the tasks. It is left out, and its task goes to
    another. If none is left, each remaining task is yielded with a `DeviceError`.
    """
    spawn, cores = multiprocessing.get_context("spawn"), max(1, core_count() // len(devices))
    waiting, idle = deque(range(len(tasks))), [_Worker(device) for device in devices]
    running: dict[Future[Result], tuple[int, _Worker]] = {}
    killed: list[set[_Worker]] = [set() for _ in tasks]
    with ExitStack() as stack:
        while running or (waiting and idle):
            while waiting and idle:
                worker, number = idle.pop(0), waiting.popleft()
                worker.pool = worker.pool or stack.enter_context(
                    ProcessPoolExecutor(1, spawn, _share_cores, (cores,))
                )
                running[worker.pool.submit(work, tasks[number], worker.device)] = number, worker
            progress(Step(stage, len(tasks) - len(waiting) - len(running), len(tasks)))
            for future in wait(running, 0.5, FIRST_COMPLETED).done:
                (number, worker), failure = running.pop(future), future.exception()
                has_others, has_died = bool(idle or running), isinstance(failure, BrokenExecutor)
                worker.deaths = worker.deaths + 1 if has_died else 0
                if has_died:
                    worker.pool = None
                    killed[number].add(worker)
                if isinstance(failure, DeviceError) or (worker.deaths >= MOST_DEATHS and has_others):
                    log.warning("%s is given no more slides. %s", worker.device, failure)
                    last_fault = DeviceError(str(failure))
                else:
                    idle.append(worker)
                if isinstance(failure, DeviceError) or (
                    has_died and has_others and len(killed[number]) < MOST_DEATHS
                ):
                    waiting.append(number)
                else:
                    yield tasks[number], failure or future.result()
    yield from ((tasks[number], last_fault) for number in waiting)


def _call(work: Callable[[Any], Result], task: Any) -> Result:
    return work(task)


def on_cluster(
    work: Callable[[Task], Result], tasks: Sequence[Task], scheduler: str, stage: str, progress: Progress
) -> Iterator[tuple[Task, Result | BaseException]]:
    distributed = from_extra("distributed", "cluster", "--scheduler")
    try:
        client = distributed.Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LymphomaError(f"There is no Dask scheduler at {scheduler} ({error}).") from error
    done = 0
    with client:
        try:
            # Sent once, since it may hold an encoder's weights. Unlike scattered data, it outlives a worker.
            shared = client.submit(lambda: work, pure=False)
            futures = {client.submit(_call, shared, task, pure=False): task for task in tasks}
            for future in distributed.as_completed(futures, loop=client.loop):
                yield futures[future], future.exception() if future.status == "error" else future.result()
                done += 1
                progress(Step(stage, done, len(tasks)))
        except (distributed.CancelledError, distributed.client.ClosedClientError, OSError) as error:
            raise LymphomaError(
                f"The Dask scheduler at {scheduler} was lost after {done} of {len(tasks)} slides. "
                "What was finished is kept; run the same command again to go on."
            ) from error
