"""What a model says about itself."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from napari_lymphoma.base.schema import Record
from napari_lymphoma.base.text import counted
from napari_lymphoma.models.intervals import chance_accuracy
from napari_lymphoma.models.recipe import Learner

RESEARCH_USE = "For research use only. Not a diagnostic device."
NO_BETTER_THAN_CHANCE = "So far, this model is no better than chance on new patients"
NOT_TESTED = "This model has not been tested on new patients"


class Score(Record):
    split: Literal["case", "site", "region", "slide"]
    unit: Literal["tile", "image", "case"]
    accuracy: float
    interval: tuple[float, float]
    """95%, counting the held-out groups and not their tiles."""
    groups: int
    confusion: tuple[tuple[int, ...], ...]
    """True class by row, leading class by column."""

    @property
    def chance(self) -> float:
        return chance_accuracy(np.array(self.confusion))

    @property
    def balanced(self) -> float:
        """The mean of the classes' accuracies, which a common class cannot carry."""
        return float(np.mean([row[n] / sum(row) for n, row in enumerate(self.confusion) if any(row)]))

    @property
    def is_a_test(self) -> bool:
        """On unseen cases, and of more than one class: otherwise a constant answer would pass."""
        classes_tested = sum(any(row) for row in self.confusion)
        return self.split in ("case", "site") and classes_tested > 1

    @property
    def beats_chance(self) -> bool:
        return self.is_a_test and self.interval[0] > self.chance

    def __str__(self) -> str:
        low, high = self.interval
        if self.split in ("region", "slide"):
            tested_on = f"{counted(self.groups, f'held-out {self.split}')} (not unseen cases)"
        else:
            tested_on = counted(self.groups, f"unseen {self.split}")
            if not self.is_a_test and self.groups > 1:
                tested_on += ", all of one class"
        text = f"{self.accuracy:.0%} of {self.unit}s right on {tested_on}"
        if self.unit == "case" and self.is_a_test:
            text += f" ({self.balanced:.0%} with each diagnosis counted equally)"
        text += f"; 95% interval {100 * low:.0f}-{high:.0%}"
        return f"{text}, chance {self.chance:.0%}" if self.is_a_test else text


class CurvePoint(Record):
    """How well it does when it is taught so many cases."""

    cases: int
    balanced_accuracy: float
    interval: tuple[float, float]


def curve_text(points: Sequence[CurvePoint]) -> str:
    """What the last two points say of whether more cases would help."""
    before, last = points[-2:]
    text = (
        f"From {before.cases} cases to {last.cases}, it went from {before.balanced_accuracy:.0%} to "
        f"{last.balanced_accuracy:.0%} right, with each diagnosis counted equally."
    )
    if before.balanced_accuracy < last.interval[0]:
        return f"{text} It is still rising, so more cases should help."
    if last.interval[1] - last.interval[0] > 0.2:
        return f"{text} The test is too small to tell whether more would help."
    return f"{text} It has no clear rise left, so more cases of the same kind may add little."


class Confound(Record):
    """How well something that is not the disease tells the diagnosis, on cases that were held out."""

    factor: Literal["site", "scanner", "colour"]
    balanced_accuracy: float
    interval: tuple[float, float]
    chance: float

    @property
    def name(self) -> str:
        return "stain colour" if self.factor == "colour" else self.factor

    @property
    def is_found(self) -> bool:
        return self.interval[0] > self.chance

    def __str__(self) -> str:
        low, high = self.interval
        name, interval = self.name, f"{100 * low:.0f}-{high:.0%}; chance {self.chance:.0%}"
        figure = f"{self.balanced_accuracy:.0%} by case ({interval})"
        if self.is_found:
            return f"Diagnosis goes with {name}, which alone scores {figure}. A model can learn that instead."
        return f"{name.capitalize()} does not give the diagnosis away: alone, it scores {figure}."


class Card(Record):
    name: str
    identity: str = Field(pattern="^[0-9a-f]{32}$")
    created: str
    classes: tuple[str, ...] = Field(min_length=2)
    tiles: tuple[int, ...]
    cases: tuple[int, ...]
    """For each class. Data without case identifiers adds none."""
    credit: str = ""
    parent: str | None = None
    score: Score | None = None
    site_score: Score | None = None
    """With whole sites held out: how it may do in another laboratory."""
    inherited_score: Score | None = None
    """On the cases that came with the parent model."""
    before: Score | None = None
    after: Score | None = None
    """The parent and this model on the same held-out data, which neither has met."""
    stain: str | None = None
    learner: Learner = "tiles"
    choices: dict[Learner, int] = {}
    """If the learner was chosen: how many folds chose each, without seeing their own cases."""
    curve: tuple[CurvePoint, ...] = ()
    confounds: tuple[Confound, ...] = ()
    gradcam_agreement: float | None = None
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = {}

    @property
    def validated(self) -> bool:
        """Whether its whole interval on unseen cases is above chance."""
        return bool(self.score and self.score.beats_chance)

    @property
    def caution(self) -> str:
        """The sentence that goes wherever a result is shown; empty for a validated model."""
        if self.validated:
            return ""
        return f"{NO_BETTER_THAN_CHANCE if self.score and self.score.is_a_test else NOT_TESTED}."

    @property
    def headline(self) -> str:
        text = f"{self.caution} {self.score or 'There were too few labels to hold any out'}.".lstrip()
        by_site = f"By site: {self.site_score}." if self.site_score else ""
        return " ".join(filter(None, [text, by_site, self.shortcuts]))

    @property
    def shortcuts(self) -> str:
        """What else it could have learned in place of the disease; empty if nothing was found."""
        found = " and ".join(each.name for each in self.confounds if each.is_found)
        return found and f"In its archive, diagnosis went with {found}, so it may have learned that."
