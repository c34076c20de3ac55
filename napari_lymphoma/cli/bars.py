"""Progress in a terminal."""

import sys
from typing import Any, Self

from tqdm import tqdm

from napari_lymphoma.base.progress import Step
from napari_lymphoma.cli.terminal import printable, warn


class Bars:
    """A bar for each stage in turn; in a log file, a line for each."""

    def __init__(self) -> None:
        self._stage = ""
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def __call__(self, step: Step) -> None:
        if step.stage != self._stage:
            self.__exit__()
            self._stage = step.stage
            if step.total and sys.stderr.isatty():
                self._bar = tqdm(desc=printable(step.stage), total=step.total, leave=False, unit="")
            else:
                warn(step.stage)
        if self._bar is not None:
            if step.losses:
                self._bar.set_postfix_str(f"validation loss {step.losses[-1][1]:.4g}", refresh=False)
            self._bar.update(step.done - self._bar.n)
