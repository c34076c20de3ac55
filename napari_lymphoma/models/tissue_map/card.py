"""What a tissue map says about itself."""

from typing import Annotated, Any, Literal

from pydantic import Field

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.schema import Record
from napari_lymphoma.base.text import counted

MOST_CLASSES = 50
NOT_SCORED = "Not scored: that takes a class with strokes in two places."
THE_TEST = (
    "In the test, each stroke is hidden in turn and the map is asked what lies under it. "
    "A class scores low until it has a few strokes on each of its looks."
)
Colour = Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]
Split = Literal["strokes", "slides", "cases", "regions"]
Share = Annotated[float, Field(ge=0, le=1)]


class TissueScore(Record):
    split: Split
    """What was held out. `regions` were drawn for the test, on a slide that was taught."""
    groups: int
    right: dict[str, Share]
    """For each class that could be tested, the share of its held-out area that was given that class."""
    unpainted: Share
    """The share that was left as unfamiliar, which counts as not right."""
    untested: tuple[str, ...] = ()

    @property
    def accuracy(self) -> float:
        """Each class counts equally."""
        return sum(self.right.values()) / len(self.right)

    @property
    def by_class(self) -> str:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in self.right.items())
        return f"Right on held-out {self.split}: {shares}."

    def as_data(self) -> dict[str, Any]:
        """For a JSON file, with its `accuracy`."""
        return self.model_dump(mode="json") | {"accuracy": self.accuracy}

    def __str__(self) -> str:
        held_out = counted(self.groups, f"held-out {self.split.removesuffix('s')}")
        text = f"{self.accuracy:.0%} right on {held_out}"
        if self.unpainted >= 0.005:
            text += f" ({self.unpainted:.0%} of their area got no class)"
        text += "; that is no test on a new slide." if self.split in ("strokes", "regions") else "."
        if self.untested:
            reason = ", being drawn in one place only" * (self.split == "strokes")
            text += f" Not tested{reason}: {', '.join(self.untested)}."
        return text


class TissueCard(Record):
    name: str
    identity: str = Field(pattern="^[0-9a-f]{32}$")
    """Of what it was taught, and how. It is the same whenever the map would be."""
    created: str
    classes: tuple[str, ...] = Field(min_length=2, max_length=MOST_CLASSES)
    colours: dict[str, Colour] = {}
    strokes: tuple[int, ...]
    """For each class."""
    slides: int
    scores: tuple[TissueScore, ...] = ()
    """The hardest test first."""
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = {}

    def spelt(self, name: str) -> str:
        """A class's name, from the same in any letter case."""
        for known in self.classes:
            if known.casefold() == name.strip().casefold():
                return known
        raise LymphomaError(f"{self.name} has no class '{name}', only {', '.join(self.classes)}.")

    @property
    def by_class(self) -> str:
        return " ".join(score.by_class for score in self.scores)

    @property
    def headline(self) -> str:
        return " ".join(map(str, self.scores)) or NOT_SCORED
