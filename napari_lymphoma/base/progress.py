"""How long jobs report, and how they are stopped: the callback raises `CancelledError`."""

from collections.abc import Callable
from dataclasses import dataclass, replace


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


def prefixed(progress: Progress, prefix: str) -> Progress:
    """For one part of a longer job, as in "Slide 2 of 5: opening"."""
    return lambda step: progress(replace(step, stage=f"{prefix}: {step.stage.lower()}"))
