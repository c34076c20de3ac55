"""What a model says about itself."""

from typing import Literal

from pydantic import Field

from napari_lymphoma.base.schema import Record

RESEARCH_USE = "For research use only. Not a diagnostic device."


class Score(Record):
    split: Literal["case", "region"]
    unit: Literal["tile", "image"]
    accuracy: float
    interval: tuple[float, float]
    """95%, from resampling the held-out groups."""
    groups: int
    confusion: tuple[tuple[int, ...], ...]
    """True class by row, leading class by column."""

    def __str__(self) -> str:
        low, high = self.interval
        where = "unseen cases" if self.split == "case" else "held-out regions (not unseen cases)"
        right = f"{self.accuracy:.0%} of {self.unit}s right"
        return f"{right} on {self.groups} {where}; 95% interval {low:.0%}-{high:.0%}"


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
    validated: bool = False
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
    def headline(self) -> str:
        score = str(self.score) if self.score else "Too few labels to hold any out"
        return f"{score}." if self.validated else f"Not validated. {score}."
