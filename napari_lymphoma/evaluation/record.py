"""What an evaluation found: each tested tile, slide and case, judged as the product would judge it."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from napari_lymphoma.models.calibration import EXCLUDED, UNCERTAIN, UNFAMILIAR, Calibration, rows_by_unit
from napari_lymphoma.models.card import Confound, CurvePoint
from napari_lymphoma.models.model import Head
from napari_lymphoma.models.recipe import Learner, Recipe
from napari_lymphoma.models.verdict import SlideTiles, Verdict, judge_case, judge_slide
from napari_lymphoma.training.tiles import TileSet

SPLIT_TEXT = {
    "case": "Cross-validated by case: no patient is on both sides of a split.",
    "site": "Cross-validated by site: no site, and no patient, is on both sides of a split.",
    "image": "Split by image: one patient can be on both sides, so these figures are optimistic.",
    "tile": "Tiles and their augmented copies are split at random, as the papers do: one image is on "
    "both sides, so these figures are very optimistic.",
    "external": "A finished model on other data.",
}
KEEP_CASES_WHOLE = ("case", "site", "external")


@dataclass(eq=False)
class OfArchive:
    """What there is to add when the tiles were drawn from whole cases."""

    areas: np.ndarray
    """For each tile, how many of its slide's it stands for."""
    bags: np.ndarray
    confounds: tuple[Confound, ...] = ()
    choices: list[Learner] = field(default_factory=list)
    """Each fold's learner."""
    rivals: dict[str, np.ndarray] = field(default_factory=dict)
    """By learner, if there was a choice: each bag's held-out probabilities."""
    curve: tuple[CurvePoint, ...] = ()


@dataclass(eq=False)
class Evaluation:
    """Arrays have a row for each tile of `tiles`; those that were tested have a `fold`."""

    subject: str
    split: str
    tiles: TileSet
    recipe: Recipe
    warnings: list[str] = field(default_factory=list)
    losses: list[tuple[tuple[float, float], ...]] = field(default_factory=list)
    embedding: np.ndarray | None = None
    excluded: int = 0
    """Tiles that were not tested, because analysis would exclude them for their quality."""
    archive: OfArchive | None = None

    def __post_init__(self) -> None:
        count, classes = len(self.tiles.rows), len(self.tiles.classes)
        self.fold = np.full(count, -1)
        self.probabilities = np.zeros((count, classes))
        self.votes = np.zeros((count, len(self.recipe.classifiers), classes))
        self.has_votes = True
        """False once any fold has been judged by a learner other than the tile ensemble."""
        self.calls = np.full(count, UNCERTAIN)
        # What the product would say of the image, and of the case, that each tile belongs to.
        self.image_probabilities, self.case_probabilities = np.zeros((2, count, classes))
        self.image_calls, self.case_calls = np.full((2, count), UNCERTAIN)

    @property
    def cases(self) -> np.ndarray:
        return self.archive.bags if self.archive else self.tiles.rows.group

    def add_notes(self, *notes: str) -> None:
        self.tiles = replace(self.tiles, notes=(*self.tiles.notes, *notes))

    def _at_its_site(self, head: Head, row: int) -> Calibration:
        return head.calibration.for_site(self.tiles.samples[self.tiles.sample[row]].site)

    def _record_case(self, head: Head, images: list[tuple[np.ndarray, SlideTiles, Verdict]]) -> None:
        """With no answer it is scored on its guess: leaving out the hard ones would flatter."""
        rows = np.concatenate([own for own, _, _ in images])
        calibration, known = self._at_its_site(head, rows[0]), images[0][1].probabilities.shape[1]
        pools = [verdict.pool for _, _, verdict in images if verdict.pool]
        verdict = judge_case(calibration, pools or [tiles.pooled() for _, tiles, _ in images])
        is_unfamiliar = any(each.call == UNFAMILIAR for _, _, each in images)
        self.case_calls[rows] = verdict.call if pools else UNFAMILIAR if is_unfamiliar else EXCLUDED
        self.case_probabilities[rows, :known] = verdict.probabilities

    def record(
        self, fold: int, head: Head, vectors: np.ndarray, test: np.ndarray, is_spoilt: np.ndarray
    ) -> None:
        """Judge the `test` rows as analysis would: without spoilt tiles, and blind to their labels."""
        self.excluded += int(is_spoilt[test].sum())
        test, rows = test[~is_spoilt[test]], self.tiles.rows
        if not len(test):
            return
        judged = head.judge(vectors[test])
        known = judged.probabilities.shape[1]
        self.fold[test] = fold
        self.probabilities[test, :known] = judged.probabilities
        self.has_votes &= judged.logits is None
        if self.has_votes:
            self.votes[test, :, :known] = judged.votes
        areas = self.archive.areas[test] if self.archive else np.ones(len(test))
        every_tile, by_case = judged.as_tiles(rows.is_fat[test], areas), defaultdict(list)
        for own in rows_by_unit(rows.source[test]):
            image = test[own]
            calibration, tiles = self._at_its_site(head, image[0]), every_tile.take(own)
            if not self.recipe.tiling.cells and areas[own[0]] == 1:  # A draw of tiles forms no regions.
                tiles = tiles._replace(positions=_grid_positions(self.tiles.boxes[image]))
            verdict = judge_slide(calibration, tiles)
            scored = verdict if verdict.pool else judge_case(calibration, [tiles.pooled()])
            self.calls[image] = calibration.tile.allowing(tiles.calls)
            self.image_calls[image] = verdict.call
            self.image_probabilities[image, :known] = scored.probabilities
            by_case[self.cases[image[0]]].append((image, tiles, verdict))
        for images in by_case.values():
            self._record_case(head, images)
        if self.embedding is None:
            self.embedding = head.embed(vectors)


def _grid_positions(windows: np.ndarray) -> np.ndarray:
    """(row, column) of one image's tiles. Rounded up, since a window at the far edge is moved inwards."""
    corners, sizes = windows[:, :2], windows[:, 2:]
    return np.ceil((corners - corners.min(0)) / sizes).astype(int)[:, ::-1]
