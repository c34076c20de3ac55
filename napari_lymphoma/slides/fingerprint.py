"""Recognise an image that was re-saved, resized, turned, flipped or cropped.

A fingerprint lists an image's largest spots: a place, a size and a code for each, and no
brightness or colour. Spots with similar codes suggest a pair of images. The pair are copies if
one turn, zoom and shift lays the spots of one on those of the other wherever they overlap.

Model files store fingerprints, so a change to `RECORD` or to `spots.py` changes their format.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from napari_lymphoma.slides.slide import Slide, from_overview
from napari_lymphoma.slides.spots import CODE_BITS, MARGIN, find_spots

SPOTS = 128
STEPS_PER_PIXEL = 16
# A size of 0 marks an unused entry.
RECORD = np.dtype(
    [
        ("width", "<u2"),
        ("height", "<u2"),
        ("x", "<u2", SPOTS),
        ("y", "<u2", SPOTS),
        ("size", "<u2", SPOTS),
        ("code", "<u8", SPOTS),
    ]
)
FINGERPRINT_BYTES = RECORD.itemsize

# Suggesting pairs.
TABLES = 32
KEY_BITS = 20
MOST_IN_BUCKET = 100
LOOKUPS_AT_ONCE = 1 << 15
CLOSE_BITS = 11
LEAST_QUARTERS = 3

# Checking a pair.
ANCHORS = 12
SIMILAR_BITS = 20  # Unrelated codes differ in about 32.
NEAR = 1.0  # In spot sizes.
SIZE_RATIO = 1.3
NEIGHBOURS = 6
LEAST_MATCHED = 12
LEAST_INSIDE = 0.5
LEAST_SHARE = 0.4
MOST_UNEXPLAINED = 0.15


def fingerprint(slide: Slide) -> np.ndarray:
    """`FINGERPRINT_BYTES` bytes. An image without texture has no spots, and matches nothing."""
    return from_overview(slide, "fingerprint", lambda: _fingerprint(slide.overview()))


def _fingerprint(pixels: np.ndarray) -> np.ndarray:
    spots = find_spots(pixels, SPOTS)
    record = np.zeros(1, RECORD)
    record["height"], record["width"] = pixels.shape[:2]
    for name in ("x", "y", "size"):
        record[name][0, : len(spots)] = np.round(spots[name] * STEPS_PER_PIXEL)
    record["code"][0, : len(spots)] = spots["code"]
    return record.view(np.uint8)


def copies_among(prints: np.ndarray) -> np.ndarray:
    """Rows i < j that show the same tissue, in order."""
    records, rows = _distinct(prints)
    pairs = _suggested(records, records)
    pairs = _confirmed(records, records, pairs[pairs[:, 0] < pairs[:, 1]])
    # Rows with the very same fingerprint are copies too, unless it is that of a blank.
    has_spots = np.flatnonzero(np.count_nonzero(records["size"], axis=1) >= LEAST_MATCHED)
    pairs = _in_rows(np.vstack([pairs, pairs[:, ::-1], np.c_[has_spots, has_spots]]), rows, rows)
    return pairs[pairs[:, 0] < pairs[:, 1]]


def copies_between(new: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(row of new, row of known) for each pair that shows the same tissue, in order."""
    ours, our_rows = _distinct(new)
    theirs, their_rows = _distinct(known)
    return _in_rows(_confirmed(ours, theirs, _suggested(ours, theirs)), our_rows, their_rows)


def _distinct(prints: np.ndarray) -> tuple[np.ndarray, list[list[int]]]:
    """Each different fingerprint once, and the rows that hold it."""
    if len(prints) and (prints.shape[1:] != (FINGERPRINT_BYTES,) or prints.dtype != np.uint8):
        raise ValueError(f"Expected rows of {FINGERPRINT_BYTES} bytes, not {prints.dtype} {prints.shape}.")
    rows: dict[bytes, list[int]] = {}
    for row, each in enumerate(prints):
        rows.setdefault(each.tobytes(), []).append(row)
    return np.frombuffer(b"".join(rows), RECORD), list(rows.values())


def _in_rows(pairs: np.ndarray, our_rows: list[list[int]], their_rows: list[list[int]]) -> np.ndarray:
    found = [(i, j) for one, other in pairs for i in our_rows[one] for j in their_rows[other]]
    return np.array(sorted(found), np.int64).reshape(-1, 2)


def _suggested(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Pairs of images that share codes in most quarters of one; a shared caption is in fewer."""
    our_spots, their_spots = np.flatnonzero(ours["size"]), np.flatnonzero(theirs["size"])
    close = _close_codes(ours["code"].ravel()[our_spots], theirs["code"].ravel()[their_spots])
    our_spots, their_spots = our_spots[close[0]], their_spots[close[1]]
    numbers = our_spots // SPOTS * len(theirs) + their_spots // SPOTS
    numbers, pair = np.unique(numbers, return_inverse=True)
    spread = np.zeros(len(numbers), bool)
    for records, spots in ((ours, our_spots), (theirs, their_spots)):
        touched = np.zeros((len(numbers), 4), bool)
        touched[pair, _quarters(records).ravel()[spots]] = True
        spread |= touched.sum(axis=1) >= LEAST_QUARTERS
    return np.stack(np.divmod(numbers[spread], len(theirs)), axis=1)


def _quarters(records: np.ndarray) -> np.ndarray:
    """0 to 3 for each spot, around the middle of its image's spots."""
    count = np.count_nonzero(records["size"], axis=1, keepdims=True).clip(min=1)
    right, below = (records[axis] > records[axis].sum(axis=1, keepdims=True) / count for axis in "xy")
    return right + 2 * below


def _are_close(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """A mirror image has the inverse code."""
    differing = np.bitwise_count(ours ^ theirs)
    return np.asarray((differing <= CLOSE_BITS) | (differing >= CODE_BITS - CLOSE_BITS))


def _close_codes(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of most pairs of close codes, without trying every pair.

    Each table files the codes under some of their bits; close codes are likely to meet in one.
    """
    if len(ours) <= SPOTS:  # For one image, trying every pair is quicker than filing the codes.
        close = [_are_close(code, theirs) for code in ours]
        one, other = np.nonzero(np.reshape(close, (len(ours), len(theirs))))
        return one, other
    rng = np.random.default_rng(0)
    found = np.empty(0, np.int64)  # A pair is one number, so that repeats are quick to drop.
    for _ in range(TABLES):
        bits = rng.choice(CODE_BITS, KEY_BITS, replace=False).tolist()
        parts = [found]
        for one, other in _same_keys(_keys(ours, bits), _keys(theirs, bits)):
            is_close = _are_close(ours[one], theirs[other])
            parts.append(one[is_close] * len(theirs) + other[is_close])
        found = np.sort(np.concatenate(parts))
        found = found[np.diff(found, prepend=-1) > 0]
    return np.divmod(found, len(theirs))


def _same_keys(ours: np.ndarray, theirs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Indices of equal keys, in portions that bound the memory."""
    filed = np.argsort(theirs)
    sizes = np.bincount(theirs, minlength=2 ** (KEY_BITS - 1))
    starts = np.cumsum(sizes) - sizes
    sizes[sizes > MOST_IN_BUCKET] = 0  # What so many images share is not their tissue.
    for first in range(0, len(ours), LOOKUPS_AT_ONCE):
        keys = ours[first : first + LOOKUPS_AT_ONCE]
        counts = sizes[keys]
        lookup = np.repeat(np.arange(len(keys)), counts)
        within_bucket = np.arange(len(lookup)) - (np.cumsum(counts) - counts)[lookup]
        yield first + lookup, filed[starts[keys][lookup] + within_bucket]


def _keys(codes: np.ndarray, bits: list[int]) -> np.ndarray:
    """The chosen bits as a number, which a code shares with its mirror image."""
    keys = np.zeros(len(codes), np.uint64)
    for bit in bits:
        keys = (keys << 1) | ((codes >> bit) & 1)
    inverted = keys ^ (2 ** len(bits) - 1)
    return np.minimum(keys, inverted).astype(np.int64)


@dataclass(frozen=True, eq=False)
class _Spots:
    """One image's spots. Places are x + iy, so that a turn and zoom is one multiplication."""

    width: int
    height: int
    place: np.ndarray
    size: np.ndarray
    code: np.ndarray

    @classmethod
    def of(cls, record: np.void) -> Self:
        used = record["size"] > 0
        x, y, size = (record[name][used] / STEPS_PER_PIXEL for name in ("x", "y", "size"))
        return cls(int(record["width"]), int(record["height"]), x + 1j * y, size, record["code"][used])

    def mirrored(self) -> Self:
        return type(self)(self.width, self.height, self.width - self.place.conj(), self.size, ~self.code)

    def to_edge(self, place: np.ndarray) -> np.ndarray:
        x, y = place.real, place.imag
        return np.min([x, y, self.width - x, self.height - y], axis=0)


def _confirmed(ours: np.ndarray, theirs: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    same = [_same_tissue(_Spots.of(ours[i]), _Spots.of(theirs[j])) for i, j in pairs]
    return pairs[np.array(same, bool)]


def _same_tissue(one: _Spots, other: _Spots) -> bool:
    if min(len(one.code), len(other.code)) < LEAST_MATCHED:
        return False
    return _lies_on(one, other) or _lies_on(one.mirrored(), other)


def _lies_on(one: _Spots, other: _Spots) -> bool:
    differing = np.bitwise_count(one.code[:, None] ^ other.code)
    ours, theirs = np.nonzero(differing <= SIMILAR_BITS)
    best_first = np.argsort(differing[ours, theirs], kind="stable")
    ours, theirs = ours[best_first], theirs[best_first]
    if len(ours) < LEAST_MATCHED:
        return False
    agree, turn, shift = _best_fit(one.place[ours], one.size[ours], other.place[theirs], other.size[theirs])
    ours, theirs = np.unique(ours[agree]), np.unique(theirs[agree])
    if min(len(ours), len(theirs)) < LEAST_MATCHED:
        return False
    # Both ways round, or a caption on a blank image would match every image with that caption.
    forth = _overlap(one, other, ours, turn, shift)
    back = _overlap(other, one, theirs, 1 / turn, -shift / turn)
    return forth.agrees and back.agrees and max(forth.inside, back.inside) >= LEAST_INSIDE


def _best_fit(
    place: np.ndarray, size: np.ndarray, target: np.ndarray, target_size: np.ndarray
) -> tuple[np.ndarray, complex, complex]:
    """Which spots `turn * place + shift` lays on their targets, then the turn and the shift."""

    def agreeing(turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
        near = np.abs(turn * place + shift - target) <= NEAR * target_size
        growth = np.abs(turn) * size / target_size
        return near & (growth <= SIZE_RATIO) & (growth >= 1 / SIZE_RATIO)

    # Any two spots fix a fit. The first ones have the closest codes.
    a, b = np.triu_indices(ANCHORS, 1)
    apart = place[a] - place[b]
    turns = (target[a] - target[b]) / np.where(apart == 0, np.inf, apart)
    shifts = target[a] - turns * place[a]
    votes = agreeing(turns[:, None], shifts[:, None])
    agree = votes[votes.sum(axis=1).argmax()]
    design = np.c_[place, np.ones(len(place))]
    turn, shift = np.linalg.lstsq(design[agree], target[agree])[0]
    return agreeing(turn, shift), turn, shift


class _Overlap(NamedTuple):
    inside: float  # The share of one image's spots that lie within the other.
    agrees: bool


def _overlap(one: _Spots, other: _Spots, matched: np.ndarray, turn: complex, shift: complex) -> _Overlap:
    """It agrees if many of the spots that `other` should have are matched, in every part."""
    place, size = turn * one.place + shift, abs(turn) * one.size
    is_matched = np.isin(np.arange(len(place)), matched)
    is_inside = other.to_edge(place) >= MARGIN * size
    is_expected = is_matched | (is_inside & (size >= other.size.min()))
    place, is_matched = place[is_expected], is_matched[is_expected]
    # JPEG loses a spot here and there. Different tissue under one caption loses whole patches.
    nearest = np.argsort(np.abs(place[:, None] - place), axis=1)[:, :NEIGHBOURS]
    is_unexplained = ~is_matched[nearest].any(axis=1)
    agrees = is_matched.mean() >= LEAST_SHARE and is_unexplained.mean() <= MOST_UNEXPLAINED
    return _Overlap(float(is_inside.mean()), bool(agrees))
