"""How long jobs report, and how they are stopped: the callback raises `CancelledError`."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    stage: str
    done: int = 0
    total: int = 0
    losses: tuple[tuple[float, float], ...] = ()
    """(training, validation) loss of each finished epoch, while a network is being trained."""


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """The default progress callback."""
