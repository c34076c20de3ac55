"""The nuclei of a slide, or of a region of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely
from pydantic import ValidationError

from napari_lymphoma.analysis.nuclei.blocks import CLEAR, INKED, UNREADABLE, UNRESOLVED, Place
from napari_lymphoma.analysis.nuclei.hottest import FIELD_NUCLEI, HottestField, hottest_field
from napari_lymphoma.analysis.nuclei.parts import Part, read_parts
from napari_lymphoma.analysis.nuclei.raster import Raster
from napari_lymphoma.analysis.nuclei.scoring import HIGHEST_THRESHOLD, THRESHOLD, Scoring
from napari_lymphoma.analysis.nuclei.search import Search
from napari_lymphoma.analysis.nuclei.tally import Tally
from napari_lymphoma.base.errors import LymphomaError, first_problem
from napari_lymphoma.base.text import counted
from napari_lymphoma.features.nuclei.measures import NUCLEUS
from napari_lymphoma.features.nuclei.stains import DAB, HE, STAIN_NAMES
from napari_lymphoma.models.intervals import exact_interval
from napari_lymphoma.slides.marks import area_text

ALL_NUCLEI = "All nuclei are counted, not tumour nuclei alone."
NOT_CHECKED = "The positive share has been checked on Ki-67 in breast tumours, and not on lymphoma."
HOTTEST_MEANS = "The hottest field is the best of many, so it reads above its surroundings even by chance."
LEFT_OUT = {
    INKED: "is under ink",
    UNRESOLVED: "is too thick or blurred to tell its nuclei apart",
    UNREADABLE: "could not be decoded",
}
COARSE_MPP = 0.75
USUAL_AREAS = 7, 110
"""µm². A median outside these speaks of a wrong pixel size."""


def changed_scoring(scoring: Scoring, **changes: Any) -> Scoring:
    if not 0 <= (threshold := changes.get("threshold", 0)) <= HIGHEST_THRESHOLD:
        raise LymphomaError(
            f"The threshold is a density of DAB, from 0 to {HIGHEST_THRESHOLD}, and not {threshold:g}. "
            f"The default is {THRESHOLD}."
        )
    try:
        return Scoring.model_validate(dict(scoring) | changes)
    except ValidationError as error:
        raise LymphomaError(f"{first_problem(error)}.") from error


def percent_text(percent: float | None) -> str:
    """Neither a few nor nearly all are rounded to none or all."""
    if percent is None:
        return "-"
    if 0 < percent < 0.05 or 99.95 <= percent < 100:
        return "<0.1%" if percent < 1 else ">99.9%"
    return f"{percent:.1f}%" if 0 < percent < 9.95 or 99.5 <= percent < 100 else f"{percent:.0f}%"


@dataclass(frozen=True, eq=False)
class Nuclei:
    """The nuclei of a slide, or of a region of it. `find_nuclei` gives one.

    They stay on disk, and are read a block at a time.

    Attributes
    ----------
    search : Search
        The slide, its pixel size and its tissue.
    scoring : Scoring
        The stain, the thresholds and the user's corrections.
    region : shapely.Geometry or None
        In level-0 pixels; None for the whole slide. A nucleus is in it if its centre is.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("ki67.tif") as slide:
    ...     nuclei = nl.find_nuclei(slide, stain="dab")
    >>> nuclei.count, round(nuclei.positive_percent)
    (64, 25)
    >>> nuclei.rescored(threshold=1.5).positive
    0
    >>> sorted(nuclei.table().dtype.names)[:3]
    ['area_um2', 'dab', 'darkness']
    """

    search: Search
    scoring: Scoring
    region: shapely.Geometry | None = None

    @cached_property
    def places(self) -> list[Place]:
        """The blocks that it lies in."""
        return self.search.places(self.region)

    def parts(self, under: shapely.Geometry | None = None) -> Iterator[Part]:
        """Each block's `nuclei` in turn; or only the blocks that the box around an area touches."""
        places = self.places
        if under is not None:
            places = sorted(set(self.search.blocks.places_under(under)).intersection(places))
        return read_parts(self.search, self.scoring, self.region, places)

    def table(self, under: shapely.Geometry | None = None) -> np.ndarray:
        """Its `parts` as one structured array, with a row a nucleus. docs/nuclei.md has the columns."""
        return np.concatenate([np.zeros(0, NUCLEUS), *(part.nuclei for part in self.parts(under))])

    @cached_property
    def tally(self) -> Tally:
        """The histograms that the figures come from, and the `largest` nuclei."""
        return Tally.of(self.parts())

    def sum_up(self) -> None:
        """Work the figures out now, on this thread, so that asking for them takes no time."""
        _ = self.tally, self.hottest, self.positive_interval

    def rescored(self, **changes: Any) -> Self:
        """With another `threshold`, `large_um2` or `stain`. Nothing is searched again."""
        other = replace(self, scoring=changed_scoring(self.scoring, **changes))
        is_alike = (other.stain, other.scoring.corrections) == (self.stain, self.scoring.corrections)
        is_as_positive = is_alike and other.scoring.threshold == self.scoring.threshold
        still_true = {"places", *["tally"] * is_alike, *["hottest"] * is_as_positive}
        vars(other).update({name: vars(self)[name] for name in still_true if name in vars(self)})
        return other

    @property
    def stain(self) -> str:
        """``he`` or ``dab``."""
        return self.scoring.stain or self.search.palette.stain

    @property
    def count(self) -> int:
        """The number of nuclei."""
        return self.tally.count

    @property
    def area_mm2(self) -> float:
        """Of the tissue that was searched. Fat is tissue; glass and ink are not."""
        return float(self.tally.mm2[CLEAR])

    @property
    def density_per_mm2(self) -> float:
        """The `count` over the `area_mm2`; 0 if there is no tissue."""
        return self.count / self.area_mm2 if self.area_mm2 else 0.0

    @property
    def median_area_um2(self) -> float | None:
        """None if there are no nuclei."""
        return self.tally.area_quantile(0.5)

    @property
    def large_percent(self) -> float | None:
        """Of those whose area is at least the scoring's `large_um2`."""
        share = self.tally.share_from(self.scoring.large_um2)
        return None if share is None else 100 * share

    @property
    def positive(self) -> int | None:
        """How many have DAB at or above the threshold; None on H&E."""
        return self.tally.positive(self.scoring.threshold) if self.stain == DAB else None

    @property
    def positive_percent(self) -> float | None:
        """None on H&E, or if there are no nuclei."""
        return 100 * self.positive / self.count if self.positive is not None and self.count else None

    @property
    def positive_interval(self) -> tuple[float, float] | None:
        """The exact 95% interval, in percent. It allows for the number counted, and for no error of ours."""
        if self.positive is None or not self.count:
            return None
        low, high = exact_interval(self.positive, self.count - self.positive)
        return 100 * low, 100 * high

    @cached_property
    def hottest(self) -> HottestField | None:
        """The round field of at least 500 nuclei with the highest `percent` positive, if there is one."""
        if not self.positive or self.count < FIELD_NUCLEI:
            return None
        raster = Raster(self.search.blocks, self.places)
        return hottest_field(raster, self.parts(), self.table, self.search.scale)

    @property
    def hottest_if_ready(self) -> HottestField | None:
        """The `hottest` if it has been worked out. This never waits."""
        return self.hottest if "hottest" in vars(self) else None

    @property
    def positive_text(self) -> str:
        """The positive share, with its count and its interval; empty if there is none."""
        if (interval := self.positive_interval) is None:
            return ""
        return (
            f"{percent_text(self.positive_percent)} positive: {self.positive:,} of {self.count:,} nuclei "
            f"(95% interval {interval[0]:.1f}-{interval[1]:.1f}%)."
        )

    @property
    def size_text(self) -> str:
        """Their number, density and size, in a sentence."""
        if not self.count:
            return "No nuclei were counted." if self.tally.mm2.any() else "No tissue was found."
        text = (
            f"{self.count:,} {'nucleus' if self.count == 1 else 'nuclei'} in "
            f"{area_text(1e6 * self.area_mm2)} of tissue, {self.density_per_mm2:,.0f} per mm²"
        )
        if self.median_area_um2:
            large = f"{percent_text(self.large_percent)} of {self.scoring.large_um2:g} µm² or more"
            text += f"; median area {self.median_area_um2:.1f} µm², and {large}"
        return f"{text}."

    @property
    def headline(self) -> str:
        """The figures, in a sentence or two."""
        return f"{self.positive_text} {self.size_text}".strip()

    @property
    def cautions(self) -> list[str]:
        """What is wrong with this count in particular."""
        found, scale, median = [], self.search.scale, self.median_area_um2
        if (self.stain, self.search.palette.stain) == (HE, DAB):
            found.append("It looks like DAB, but is counted as H&E, so brown nuclei are left out.")
        if self.stain == DAB and 0 < self.count < FIELD_NUCLEI:
            found.append(f"Under {FIELD_NUCLEI} nuclei are too few for an index; count a larger area.")
        for fault, what in LEFT_OUT.items():
            if mm2 := self.tally.mm2[fault]:
                found.append(f"{area_text(1e6 * mm2)} {what}, and is left out.")
        if max(scale.x, scale.y) > COARSE_MPP:
            found.append(f"At {scale.x:.2g} µm/px the scan is coarse, and crowded nuclei are undercounted.")
        if median and self.count >= 5 and not USUAL_AREAS[0] <= median <= USUAL_AREAS[1]:
            found.append(f"A median of {median:.0f} µm² is odd for nuclei; check the pixel size.")
        return [*found, *self.search.slide.description.notes]

    @property
    def method(self) -> list[str]:
        """The sentences that must go with the figures, in any region of the slide."""
        scoring = self.scoring
        sentences = [ALL_NUCLEI]
        if self.stain == DAB:
            sentences += [f"Positive is a DAB density of {scoring.threshold:.2f} or more.", NOT_CHECKED]
        if scoring.stain is None:
            sentences.append(f"The stain was taken for {STAIN_NAMES[self.stain]} by its colours.")
        if scoring.corrections:
            sentences.append(f"The slide has {counted(len(scoring.corrections), 'correction')} by hand.")
        return sentences
