"""Fit several models at once. Most of the libraries use one core for a fit, and let other threads run."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.base.threads import core_count, map_ahead, one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_AT_ONCE = 4
"""Each holds its own copy of the training data."""


def side_by_side(
    fit: Callable[[Item, Progress], Result], items: Sequence[Item], stage: str, progress: Progress
) -> list[Result]:
    """`progress` is called from the other threads too, but never from two at once."""
    results: list[Result] = []
    reporting = threading.Lock()

    def heartbeat(step: Step) -> None:
        """The fits report only so that they can be cancelled."""
        with reporting:
            progress(Step(stage, len(results), len(items)))

    with one_blas_thread():
        for result in map_ahead(lambda item: fit(item, heartbeat), items, min(core_count(), MOST_AT_ONCE)):
            results.append(result)
            heartbeat(Step(""))
    return results
