"""What a model says about itself."""

from typing import Literal

import numpy as np
from pydantic import Field

from napari_lymphoma.base.schema import Record
from napari_lymphoma.base.text import counted
from napari_lymphoma.models.intervals import chance_accuracy

RESEARCH_USE = "For research use only. Not a diagnostic device."
NO_BETTER_THAN_CHANCE = "So far, this model is no better than chance on new patients"
NOT_TESTED = "This model has not been tested on new patients"


class Score(Record):
    split: Literal["case", "region"]
    unit: Literal["tile", "image"]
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
    def is_a_test(self) -> bool:
        """On unseen cases, and of more than one class: otherwise a constant answer would pass."""
        classes_tested = sum(any(row) for row in self.confusion)
        return self.split == "case" and classes_tested > 1

    @property
    def beats_chance(self) -> bool:
        return self.is_a_test and self.interval[0] > self.chance

    def __str__(self) -> str:
        low, high = self.interval
        if self.split == "region":
            tested_on = f"{counted(self.groups, 'held-out region')} (not unseen cases)"
        else:
            tested_on = counted(self.groups, "unseen case")
            if not self.is_a_test and self.groups > 1:
                tested_on += ", all of one class"
        text = f"{self.accuracy:.0%} of {self.unit}s right on {tested_on}"
        text += f"; 95% interval {100 * low:.0f}-{high:.0%}"
        return f"{text}, chance {self.chance:.0%}" if self.is_a_test else text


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
    inherited_score: Score | None = None
    """On the cases that came with the parent model."""
    before: Score | None = None
    after: Score | None = None
    """The parent and this model on the same held-out data, which neither has met."""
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
        return f"{self.caution} {self.score or 'There were too few labels to hold any out'}.".lstrip()
