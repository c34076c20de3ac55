"""The result of analysing a slide."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from napari_lymphoma.analysis.tiles.findings import (
    ESTIMATE_LABEL,
    GUESS_LABEL,
    MET,
    UNEVEN,
    Findings,
    Region,
    leaning_text,
    new_site_text,
    other_stain_text,
    percent,
    place_name,
)
from napari_lymphoma.analysis.tiles.judged import JudgedTiles
from napari_lymphoma.analysis.tiles.sampling import share_in_regions
from napari_lymphoma.base.schema import Record
from napari_lymphoma.features.quality import FAULTS
from napari_lymphoma.models.calibration import (
    EXCLUDED,
    NON_CLASSES,
    UNCERTAIN,
    UNFAMILIAR,
    Calibration,
    call_name,
)
from napari_lymphoma.models.card import Card
from napari_lymphoma.models.pooling import tile_shares
from napari_lymphoma.models.sample_verdict import judge_sample
from napari_lymphoma.models.verdict import SlideTiles, TileRegion, judge_slide
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.source import Box

UNREADABLE = FAULTS.index("unreadable")
EDGE_WEIGHT = 0.1


class Provenance(Record):
    slide: str
    identity: str
    revision: str
    origin: tuple[int, int]
    """The corner of the scanned area, which QuPath counts from."""
    grid: Grid
    scale: Scale
    card: Card
    calibration: Calibration
    voters: tuple[str, ...]
    complete: bool
    """False for a region, for a sample, or for a run that was cancelled."""
    is_region: bool = False
    """The analysis was kept to a region that was drawn or in view."""
    is_met: bool = False
    """The model was taught on this image, or on a copy of it."""
    notes: tuple[str, ...] = ()
    """What the reader had to say of the file, such as a scene that it left out."""
    within: tuple[str, ...] = ()
    """The classes of a tissue map that the analysis was kept to."""
    within_edition: str = ""
    """Which map that was."""
    site: str | None = None
    """Where the slide is from, which decides the thresholds that it is judged by."""
    stain: str | None = None
    """The slide's, if it is known."""
    has_places: bool = True
    """False for a feature file with no coords, whose tiles are only laid out in rows."""
    guesses: bool = False
    """The user has asked to see what the model would say of unfamiliar tissue."""


@dataclass(frozen=True, eq=False)
class TileMap(JudgedTiles):
    """The result of `analyse`. Its arrays have a row for each tile, in reading order; glass has none.

    Attributes
    ----------
    about : Provenance
        The slide, the grid and the model that it came from.
    positions : ndarray
        (row, column) on the grid.
    probabilities : ndarray
        Tile x class, calibrated. Those of an unfamiliar or excluded tile are not evidence.
    model_calls : ndarray
        As `calls`, before any tile is excluded for its quality.
    votes : ndarray
        Tile x classifier x class: each classifier's own probabilities.
    embedding : ndarray
        A short vector for each tile, for t-SNE and for finding similar tiles.
    is_inherited : ndarray
        Familiar from an earlier round of training only.
    is_fat : ndarray
        Fat casts no vote on the slide's answer.
    is_edge : ndarray
        Partly glass.
    faults : ndarray
        An index into `features.quality.FAULTS`; 0 is a good tile.
    overruled : ndarray
        Tiles that the user has included despite their fault.
    logits : ndarray or None
        Tile x class, from a model that learned from whole cases. The slide's answer pools these.
    attention : ndarray or None
        The log of each tile's weight in that pool, from an attention model. See `say`.
    corners : ndarray or None
        (x, y) of a feature file's tiles, which need not lie exactly on the grid.
    unseen : ndarray or None
        For a quick or unfinished analysis: (row, column) of each tile of tissue that has no row here.
    drawn : ndarray or None
        With `unseen`: the rows that are an even sample of the tissue. The answer rests on those alone.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("slide.tif") as slide:
    ...     result = nl.analyse(slide, nl.load_model("mine.lymphoma"))
    >>> result.boxes[1].tolist(), result.probabilities.shape
    ([224, 0, 224, 224], (6, 2))
    >>> print(result.answer)
    Uncertain, leaning to Follicle (Follicle ...%, Paracortex ...%).

    The examples of the methods go on from this `result`.
    """

    about: Provenance
    positions: np.ndarray
    probabilities: np.ndarray
    model_calls: np.ndarray
    votes: np.ndarray
    embedding: np.ndarray
    is_inherited: np.ndarray
    is_fat: np.ndarray
    is_edge: np.ndarray
    faults: np.ndarray
    overruled: np.ndarray
    logits: np.ndarray | None = None
    attention: np.ndarray | None = None
    corners: np.ndarray | None = None
    unseen: np.ndarray | None = None
    drawn: np.ndarray | None = None

    @cached_property
    def boxes(self) -> np.ndarray:
        """(x, y, width, height) of each tile, in level-0 pixels."""
        boxes = self.grid.boxes(self.positions)
        return boxes if self.corners is None else np.c_[self.corners, boxes[:, 2:]]

    @cached_property
    def calibration(self) -> Calibration:
        """The model's, as it holds for this slide's site and stain."""
        if other_stain_text(self.about.card, self.about.stain):
            return self.about.calibration.untested()
        return self.about.calibration.for_site(self.about.site)

    @cached_property
    def say(self) -> np.ndarray:
        """Each tile's share in the slide's answer, by area or attention. Fat and unjudged tiles have none."""
        shares, is_voting = np.zeros(len(self)), self.is_judged & ~self.is_fat
        if is_voting.any():
            shares[is_voting] = tile_shares(
                self.mm2[is_voting], None if self.attention is None else self.attention[is_voting]
            )
        return shares

    @property
    def relative_say(self) -> np.ndarray:
        """As `say`, where 1 is the average of the tiles that have any."""
        return np.asarray(self.say * np.count_nonzero(self.say))

    @property
    def classes(self) -> tuple[str, ...]:
        """The model's classes, in the order of the columns of `probabilities`."""
        return self.about.card.classes

    @property
    def grid(self) -> Grid:
        """How the slide was cut into tiles."""
        return self.about.grid

    @cached_property
    def calls(self) -> np.ndarray:
        """Each tile's answer: a class index, or -1 for uncertain, -2 for unfamiliar and -3 for excluded."""
        return np.where(
            (self.faults > 0) & ~self.overruled, EXCLUDED, self.calibration.tile.allowing(self.model_calls)
        )

    @cached_property
    def is_guessed(self) -> np.ndarray:
        """Unfamiliar tiles whose leading class is shown all the same."""
        return np.asarray((self.calls == UNFAMILIAR) & ~self.is_fat & self.about.guesses)

    @cached_property
    def mm2(self) -> np.ndarray:
        """Each tile's area. Those in the strips at the right and bottom are smaller."""
        return np.asarray(self.boxes[:, 2:].prod(1) * self.about.scale.x * self.about.scale.y / 1e6)

    @property
    def support(self) -> np.ndarray:
        """The `probabilities`, under the name that the patches of a tissue map share."""
        return self.probabilities

    @property
    def model_identity(self) -> str:
        """Of the model that made it."""
        return self.about.card.identity

    def overruling(self, rows: np.ndarray | slice, include: bool = True) -> Self:
        """A copy in which some tiles count despite their faults. An unreadable tile never does.

        Parameters
        ----------
        rows : ndarray or slice
            The tiles.
        include : bool, optional
            False excludes them again.

        Returns
        -------
        TileMap

        Examples
        --------
        >>> result.overruling(slice(None)).counts()["excluded"]
        0
        """
        overruled = self.overruled.copy()
        overruled[rows] = include
        return replace(self, overruled=overruled & (self.faults != UNREADABLE))

    def with_guesses(self, shown: bool = True) -> Self:
        """The same result, coloured and exported with or without its guesses on unfamiliar tissue.

        Parameters
        ----------
        shown : bool, optional
            False hides them again.

        Returns
        -------
        TileMap

        Examples
        --------
        >>> result.with_guesses().about.guesses
        True
        """
        if shown == self.about.guesses:
            return self
        return replace(self, about=self.about.model_copy(update={"guesses": shown}))

    def at_site(self, site: str | None) -> Self:
        """The same result, for a slide from that site.

        Parameters
        ----------
        site : str or None
            One that the model has not met is judged by the thresholds that were found by site.
            So is None, if the model knows several.

        Returns
        -------
        TileMap

        Examples
        --------
        >>> result.at_site("Leeds").about.site
        'Leeds'
        """
        return (
            self
            if site == self.about.site
            else replace(self, about=self.about.model_copy(update={"site": site}))
        )

    def of_stain(self, stain: str | None) -> Self:
        """The same result, for a slide with that stain. If it is not the model's, nothing is named."""
        if stain == self.about.stain:
            return self
        return replace(self, about=self.about.model_copy(update={"stain": stain}))

    def _placed(self, region: TileRegion, whole: Box) -> Region:
        box = _bounding(self.boxes[region.rows])
        return Region(region.label, float(self.mm2[region.rows].sum()), box, place_name(box, whole))

    def _shares(self) -> dict[str, float]:
        rows = np.arange(len(self)) if self.drawn is None else self.drawn
        rows = rows[~self.is_fat[rows]]
        kinds, areas = np.where(self.is_judged, self.leading, self.calls)[rows], self.mm2[rows]
        return {
            call_name(kind, self.classes): float(areas[kinds == kind].sum() / (areas.sum() or 1))
            for kind in (*range(len(self.classes)), UNFAMILIAR, EXCLUDED)
        }

    @cached_property
    def findings(self) -> Findings:
        """The verdict on the whole slide, each class's share of it, and the regions that disagree."""
        areas = self.boxes[:, 2:].prod(1) / (self.grid.tile_width * self.grid.tile_height)
        # Glass makes a tile unfamiliar, which says next to nothing about the tissue of a thin biopsy.
        areas[self.is_edge & (self.calls == UNFAMILIAR)] *= EDGE_WEIGHT
        positions = self.positions if self.grid.span == 1 and self.about.has_places else None
        columns = self.probabilities, self.calls, self.is_fat, self.is_inherited, areas, positions
        tiles, sample = SlideTiles(*columns, self.logits, self.attention), None
        if self.drawn is None or self.unseen is None:
            answer = judge_slide(self.calibration, tiles)
        else:
            tissue, tiles = np.r_[self.positions, self.unseen], tiles.take(self.drawn)
            answer, sample = judge_sample(
                self.calibration, tiles, len(tissue), share_in_regions(tiles, tissue)
            )

        regions = []
        if answer.regions:
            whole = _bounding(self.boxes)
            regions = sorted(
                (self._placed(each, whole) for each in answer.regions), key=lambda each: -each.mm2
            )
        about = self.about
        unlike = other_stain_text(about.card, about.stain) or new_site_text(about.calibration, about.site)
        return Findings(about.card, answer, self._shares(), tuple(regions), unlike, sample)

    @property
    def call(self) -> str:
        """The slide's answer in a word: a class, ``uncertain``, ``unfamiliar`` or ``excluded``."""
        return call_name(self.findings.verdict.call, self.classes)

    def _each_call(self) -> dict[str, np.ndarray]:
        calls = (*range(len(self.classes)), *NON_CLASSES)
        return {call_name(call, self.classes): self.calls == call for call in calls}

    def counts(self) -> dict[str, int]:
        """Count the tiles that were given each answer.

        Returns
        -------
        dict of str to int
            For each class, and for ``uncertain``, ``unfamiliar`` and ``excluded``.

        Examples
        --------
        >>> sum(result.counts().values())
        6
        """
        return {name: int(tiles.sum()) for name, tiles in self._each_call().items()}

    def areas(self) -> dict[str, float]:
        """Measure the tissue that was given each answer.

        Returns
        -------
        dict of str to float
            In mm², with the keys of `counts`.

        Examples
        --------
        >>> round(sum(result.areas().values()), 3)
        0.075
        """
        return {name: float(self.mm2[tiles].sum()) for name, tiles in self._each_call().items()}

    def leaning_areas(self) -> dict[str, float]:
        """Divide the uncertain tissue by the class that it leans to.

        Returns
        -------
        dict of str to float
            In mm², for each class.

        Examples
        --------
        >>> result.leaning_areas()["Paracortex"]
        0.0
        """
        areas = np.bincount(self.leading, self.mm2 * (self.calls == UNCERTAIN), len(self.classes))
        return dict(zip(self.classes, areas.tolist(), strict=True))

    def fault_counts(self) -> dict[str, int]:
        """Count the excluded tiles by their fault.

        Returns
        -------
        dict of str to int
            Only the faults that were found, such as ``blurred`` or ``pen mark``.

        Examples
        --------
        >>> result.fault_counts()
        {}
        """
        counts = np.bincount(self.faults[self.calls == EXCLUDED], minlength=len(FAULTS))
        return {fault: int(count) for fault, count in zip(FAULTS, counts, strict=True) if count}

    def describe_tile(self, row: int) -> str:
        """Say what became of one tile.

        Parameters
        ----------
        row : int
            As from `row_at`.

        Returns
        -------
        str

        Examples
        --------
        >>> result.describe_tile(0)
        'Uncertain, leaning to Follicle (Follicle ...%, Paracortex ...%)'
        """
        if self.calls[row] == EXCLUDED:
            return f"Excluded: {FAULTS[self.faults[row]]}"
        if self.is_guessed[row]:
            return f"Unfamiliar: a mere guess is {self.classes[self.leading[row]]}"
        if self.calls[row] == UNFAMILIAR:
            return "Fat: it casts no vote" if self.is_fat[row] else "Unfamiliar: unlike the training tissue"
        text = leaning_text(self.calls[row], self.probabilities[row], self.classes)
        if self.attention is None or not self.say[row]:
            return text
        return f"{text}; attention {self.relative_say[row]:.1f} times the average"

    def caption(self, row: int) -> str:
        """A word or two on one tile, to go under its picture."""
        if not self.is_judged[row]:
            return "fat" if self.is_fat[row] else "unfamiliar"
        doubt = "" if self.calls[row] >= 0 else "?"
        return f"{self.classes[self.leading[row]]} {self.probabilities[row].max():.0%}{doubt}"

    def window(self, row: int) -> np.ndarray:
        """The box that the model saw for one tile. A strip's takes in a part of its neighbour."""
        return np.asarray(self.grid.windows(self.boxes[[row]])[0])

    def has_points_of(self, other: JudgedTiles) -> bool:
        """Whether the two differ only in what is overruled or shown."""
        return self.embedding is other.embedding

    @property
    def answer(self) -> str:
        """The result in one sentence."""
        about, sample = self.about, self.findings.sample
        is_of_a_part = about.is_region if sample else not about.complete
        part = (
            f"Within {', '.join(about.within)} only."
            if about.within
            else "Part of the slide only." * is_of_a_part
        )
        basis = f"Estimate from {percent(sample.share)} of the tissue." if sample else ""
        return " ".join(filter(None, [part, basis, self.findings.answer]))

    @property
    def details(self) -> list[str]:
        """The sentences that must go with the `answer`: its evidence, cautions and notes."""
        sentences = list(self.findings.details)
        if (sample := self.findings.sample) and len(self) - sample.tiles > 0.01 * sample.out_of:
            sentences.append(UNEVEN.format(percent(len(self) / sample.out_of)))
        if self.about.is_met and self.is_judged.any():
            sentences.append(MET)
        sentences += self.about.notes
        if self.is_guessed.any():
            sentences.append(GUESS_LABEL)
        return sentences

    @property
    def headline(self) -> str:
        """The answer with its evidence, its cautions and the share of each class."""
        return " ".join([self.answer, *self.details])

    @property
    def cautions(self) -> list[str]:
        """What must be said on any picture or map of the result."""
        sentences = [self.about.card.caution] if self.about.card.caution else []
        if self.unseen is not None:
            sentences.append(ESTIMATE_LABEL)
        if self.is_guessed.any():
            sentences.append(GUESS_LABEL)
        return sentences


def _bounding(boxes: np.ndarray) -> Box:
    start, end = boxes[:, :2].min(0), (boxes[:, :2] + boxes[:, 2:]).max(0)
    return Box(*start.tolist(), *(end - start).tolist())
