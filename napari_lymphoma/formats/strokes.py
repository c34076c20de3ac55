"""Join pen strokes into outlines. ImageScope starts a new region whenever the pen is lifted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

# Gaps are judged against the strokes' lengths, since a hand is as far off as the zoom allows.
GAP_OF_LONGER = 0.1
GAP_OF_SHORTER = 0.5


@dataclass(frozen=True, eq=False)
class Stroke:
    points: np.ndarray
    """Two or more, x first."""
    text: str = ""

    @cached_property
    def steps(self) -> np.ndarray:
        return np.linalg.norm(np.diff(self.points, axis=0), axis=1)

    @cached_property
    def length(self) -> float:
        return float(self.steps.sum())

    @cached_property
    def gap(self) -> float:
        return float(np.linalg.norm(self.points[-1] - self.points[0]))

    @property
    def is_loop(self) -> bool:
        return self.gap <= GAP_OF_LONGER * self.length

    @property
    def lacks_only_a_side(self) -> bool:
        """As programs write a polygon: its corners, without the first one again."""
        return len(self.points) > 2 and self.gap <= self.steps.max()


def _may_meet(one: Stroke, other: Stroke, gap: float) -> bool:
    if one is other:
        return one.is_loop
    if one.is_loop and other.is_loop:
        return False
    if one.text and other.text and one.text != other.text:
        return False
    return gap <= GAP_OF_SHORTER * min(one.length, other.length)


def _meeting_ends(strokes: Sequence[Stroke]) -> dict[int, int]:
    """Each end's partner, nearest pairs first. Stroke n starts at end 2n, and stops at end 2n + 1."""
    ends = shapely.points(np.concatenate([stroke.points[[0, -1]] for stroke in strokes]))
    reach = np.repeat([GAP_OF_LONGER * stroke.length for stroke in strokes], 2)
    firsts, seconds = shapely.STRtree(ends).query(ends, "dwithin", reach)
    gaps = shapely.distance(ends[firsts], ends[seconds])
    of_two_strokes = firsts // 2 != seconds // 2
    partners: dict[int, int] = {}
    # On a tie a loop closes itself.
    for pair in np.lexsort((of_two_strokes, gaps)):
        one, other = int(firsts[pair]), int(seconds[pair])
        both_free = one != other and one not in partners and other not in partners
        if both_free and _may_meet(strokes[one // 2], strokes[other // 2], gaps[pair]):
            partners[one], partners[other] = other, one
    return partners


def _chains(strokes: Sequence[Stroke]) -> Iterator[list[Stroke]]:
    """Strokes that meet, in order, each turned to run the same way."""
    partners, used = _meeting_ends(strokes), set()
    # An open chain has to be entered at a loose end; a ring can be entered anywhere.
    for start in sorted(range(2 * len(strokes)), key=lambda end: end in partners):
        chain: list[Stroke] = []
        entry: int | None = start
        while entry is not None and entry // 2 not in used:
            number, backwards = divmod(entry, 2)
            used.add(number)
            stroke = strokes[number]
            chain.append(Stroke(stroke.points[::-1], stroke.text) if backwards else stroke)
            far_end = entry - 1 if backwards else entry + 1
            entry = partners.get(far_end)
        if chain:
            yield chain


def join_strokes(strokes: Sequence[Stroke]) -> list[Stroke]:
    """One stroke for each outline, whatever the order and direction of its pieces."""
    outlines = []
    for chain in _chains(strokes) if strokes else ():
        text = next((stroke.text for stroke in chain if stroke.text), "")
        joined = Stroke(np.concatenate([stroke.points for stroke in chain]), text)
        are_neighbours = not joined.is_loop and all(stroke.lacks_only_a_side for stroke in chain)
        outlines += chain if are_neighbours else [joined]
    return outlines
