"""The result of mapping a slide."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import shapely

from napari_lymphoma.analysis.tiles.findings import percent
from napari_lymphoma.analysis.tiles.pipeline import Within
from napari_lymphoma.analysis.tissue_map.cells import (
    FIRST_CLASS,
    PENDING,
    UNFAMILIAR,
    UNREADABLE,
    without_specks,
)
from napari_lymphoma.analysis.tissue_map.outlines import outlines
from napari_lymphoma.analysis.tissue_map.patches import Patches
from napari_lymphoma.base.schema import Record
from napari_lymphoma.base.text import counted
from napari_lymphoma.models.tissue_map.card import TissueCard
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.scale import Scale

UNPAINTED = "unfamiliar"
MOSTLY, MUCH, NEXT_TO_NONE = 0.5, 0.1, 0.001
"""Shares of the tissue."""


def share_text(share: float) -> str:
    """Germinal centres may be a fraction of a percent, so small shares get a decimal."""
    return (
        f"{share:.1%}" if 0.0005 <= share < 0.0995 else "under 0.1%" if 0 < share < 0.0005 else percent(share)
    )


def edition(card: TissueCard, smallest_um: float) -> str:
    """The same whenever a slide's regions would be."""
    return f"{card.identity} {smallest_um:g}"


class TissueProvenance(Record):
    slide: str
    identity: str
    revision: str
    origin: tuple[int, int]
    """The corner of the scanned area, which QuPath counts from."""
    grid: Grid
    scale: Scale
    card: TissueCard
    smallest_um: float
    complete: bool
    """False for a region, or while the map is filling in."""
    is_met: bool
    """Some of the strokes were drawn on this slide."""
    notes: tuple[str, ...] = ()


class Region(NamedTuple):
    label: str
    outline: shapely.Polygon
    """In level-0 pixels."""
    mm2: float

    @property
    def diameter_um(self) -> float:
        """Of a circle with its area."""
        return 2000 * math.sqrt(self.mm2 / math.pi)

    @property
    def middle(self) -> tuple[float, float]:
        """(x, y) of a point inside it, which the centre of a ring is not."""
        return self.outline.representative_point().coords[0]


class Tally(NamedTuple):
    """One class's line in a table."""

    name: str
    mm2: float
    share: float
    regions: int
    median_diameter_um: float | None
    largest_mm2: float | None


@dataclass(frozen=True, eq=False)
class TissueMap:
    """Where each class is on a slide. `analyse` gives one for a `TissueModel`. It has no verdict.

    Attributes
    ----------
    about : TissueProvenance
        The slide, its grid of cells and the model.
    found : ndarray
        Row x column, before small regions are merged: 0 for glass, 1 for tissue that was not mapped,
        2 for unfamiliar tissue, 3 where the file could not be read, and the classes from 4 up.
    clearance : ndarray
        How far each cell is from being something else, from 1 to 127. Outlines follow it.
    runner_up, lead : ndarray
        The index of each cell's second class, and the first one's lead over it: 127 is typical.
    embedding : ndarray
        A short vector for each of the `patches`.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("two.tif") as slide:
    ...     found = nl.analyse(slide, nl.load_model("map.lymphoma"))
    >>> {name: round(share, 1) for name, share in found.shares().items()}
    {'Follicle': 0.5, 'Paracortex': 0.5, 'unfamiliar': 0.0}
    >>> [(region.label, round(region.mm2, 2)) for region in found.regions("Follicle")]
    [('Follicle', 0.1)]
    >>> with nl.open_slide("two.tif") as slide:
    ...     print(len(nl.analyse(slide, nl.load_model(), within=found.within("Follicle"))))
    8
    """

    about: TissueProvenance
    found: np.ndarray
    clearance: np.ndarray
    runner_up: np.ndarray
    lead: np.ndarray
    embedding: np.ndarray

    @property
    def classes(self) -> tuple[str, ...]:
        """The model's classes."""
        return self.about.card.classes

    @property
    def grid(self) -> Grid:
        """How the slide was cut into cells."""
        return self.about.grid

    @property
    def _pixel_mm2(self) -> float:
        return self.about.scale.x * self.about.scale.y / 1e6

    @property
    def _smallest_mm2(self) -> float:
        return math.pi * (self.about.smallest_um / 2000) ** 2

    @cached_property
    def labels(self) -> np.ndarray:
        """As `found`, with each region below the smallest size merged into the tissue around it."""
        return without_specks(self.found, self._smallest_mm2 / (self._pixel_mm2 * math.prod(self.grid.step)))

    @cached_property
    def patches(self) -> Patches:
        """The tissue in squares of three cells a side, for t-SNE and galleries."""
        return Patches.of(self.about.card, self.grid, self.found, self.runner_up, self.lead, self.embedding)

    @property
    def _codes(self) -> dict[str, int]:
        return {name: FIRST_CLASS + n for n, name in enumerate(self.classes)} | {UNPAINTED: UNFAMILIAR}

    def _pieces_of(self, names: Sequence[str]) -> list[Region]:
        """Of some classes taken as one, largest first."""
        is_inside = np.isin(self.labels, [self._codes[name] for name in names])
        found = sorted(outlines(is_inside, self.clearance, self.grid), key=shapely.area)
        return [Region(" + ".join(names), outline, outline.area * self._pixel_mm2) for outline in found[::-1]]

    @cached_property
    def _pieces(self) -> dict[str, list[Region]]:
        return {name: self._pieces_of([name]) for name in self._codes}

    def _spelt(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(name if name == UNPAINTED else self.about.card.spelt(name) for name in names)
        )

    def regions(self, name: str, *others: str) -> list[Region]:
        """The separate regions of a class that reach the smallest size, largest first.

        With `others`, the classes are taken as one: germinal centres and mantle zones make follicles.
        """
        names = self._spelt([name, *others])
        pieces = self._pieces_of(names) if others else self._pieces[names[0]]
        return [region for region in pieces if region.mm2 >= self._smallest_mm2]

    def within(self, *names: str) -> Within:
        """Some classes with their `outline` in level-0 pixels, to bound other work, as in `analyse`."""
        spelt = self._spelt(names)
        outline = shapely.MultiPolygon([piece.outline for piece in self._pieces_of(spelt)])
        return Within(spelt, outline, edition(self.about.card, self.about.smallest_um))

    def areas(self) -> dict[str, float]:
        """In mm², for each class and for ``unfamiliar``."""
        return {name: float(sum(piece.mm2 for piece in pieces)) for name, pieces in self._pieces.items()}

    def shares(self) -> dict[str, float]:
        """The `areas`, each as a share of them all."""
        areas = self.areas()
        return {name: area / (sum(areas.values()) or 1) for name, area in areas.items()}

    def tally(self) -> list[Tally]:
        """Each class's area and share, with the number and sizes of its regions; then the unfamiliar."""
        lines = []
        for (name, area), share in zip(self.areas().items(), self.shares().values(), strict=True):
            regions = self.regions(name)
            median = statistics.median(region.diameter_um for region in regions) if regions else None
            lines.append(Tally(name, area, share, len(regions), median, regions[0].mm2 if regions else None))
        return lines

    @cached_property
    def unreadable_mm2(self) -> float:
        """The area that could not be decoded, which is in none of the `areas`."""
        return float((self.found == UNREADABLE).sum() * math.prod(self.grid.step) * self._pixel_mm2)

    def with_model(self, card: TissueCard, smallest_um: float) -> Self:
        """The same map under a card with another name or score, or with another smallest region."""
        if (card, smallest_um) == (self.about.card, self.about.smallest_um):
            return self
        changed = replace(
            self, about=self.about.model_copy(update={"card": card, "smallest_um": smallest_um})
        )
        if smallest_um == self.about.smallest_um:  # What was worked out still holds.
            vars(changed).update(
                {name: vars(self)[name] for name in vars(self).keys() & {"labels", "_pieces"}}
            )
        return changed

    def over(self, earlier: Self | None) -> Self:
        """While this one fills in: with an earlier map of the slide in the places that it has not reached."""
        if earlier is None or earlier.grid != self.grid:
            return self
        codes = np.array(
            [*range(FIRST_CLASS), *(self._codes.get(name, PENDING) for name in earlier.classes)], np.uint8
        )
        is_pending = self.found == PENDING
        return replace(
            self,
            found=np.where(is_pending, codes[earlier.found], self.found),
            clearance=np.where(is_pending, earlier.clearance, self.clearance),
        )

    def name_at(self, x: float, y: float) -> str | None:
        """The class at a point in level-0 pixels, or ``unfamiliar``; None where nothing was mapped."""
        position = self.grid.position_at(x, y)
        label = int(self.labels[position]) if position else PENDING
        if label >= FIRST_CLASS:
            return self.classes[label - FIRST_CLASS]
        return UNPAINTED if label == UNFAMILIAR else None

    @property
    def details(self) -> list[str]:
        """The sentences that must go with the areas."""
        sentences, shares = [], self.shares()
        unpainted = shares[UNPAINTED]
        if unpainted >= 0.01:
            amount = (
                f"Most of this tissue ({percent(unpainted)})"
                if unpainted > MOSTLY
                else f"{percent(unpainted)} of the tissue"
            )
            sentences.append(
                f"{amount} is unlike anything taught, and is left unpainted; a stroke there teaches it."
            )
        # Fat can be most of a slide, so a modest share may be the whole node.
        absent = [name for name in self.classes if shares[name] < NEXT_TO_NONE]
        if absent and not self.about.is_met and MUCH <= unpainted < 0.99:
            sentences.append(f"It may hide these, of which next to none was found: {', '.join(absent)}.")
        if not self.about.is_met and unpainted < 0.99:
            sentences.append("No stroke was drawn on this slide, so check the map by eye.")
        if self.unreadable_mm2:
            sentences.append(f"{self.unreadable_mm2:.3g} mm² could not be decoded, and is not mapped.")
        if self.about.scale.source == "assumed":
            sentences.append(
                f"The areas assume {self.about.scale.x:g} µm/px, as the file gives no pixel size."
            )
        return [*sentences, *self.about.notes]

    @property
    def headline(self) -> str:
        """Each class's area, share and number of regions, with the `details`."""
        parts = [
            f"{each.name} {each.mm2:.3g} mm² ({share_text(each.share)}, {counted(each.regions, 'region')})"
            for each in self.tally()[:-1]
            if each.mm2
        ]
        start = "" if self.about.complete else "Part of the slide only. "
        return " ".join([f"{start}{'; '.join(parts) or 'Nothing is painted'}.", *self.details])
