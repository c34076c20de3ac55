"""Who is held out together."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from napari_lymphoma.models.memory import Rows


def linked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each row, the same for rows joined through either column."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # A node for each value of each column, and an edge for each row.
    _, left = np.unique(first, return_inverse=True)
    _, right = np.unique(second, return_inverse=True)
    right = right + left.max() + 1
    nodes = right.max() + 1
    graph = coo_array((np.ones(len(left)), (left, right)), shape=(nodes, nodes))
    _, component = connected_components(graph, directed=False)
    return np.asarray(component[left])


def merged_values(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The values, with all that are joined through the pairs replaced by the lowest of them."""
    every = np.r_[values, pairs.ravel()]
    # Each value stands alone, but the two ends of a pair share a number.
    alone = np.arange(len(values))
    paired = len(values) + np.arange(len(pairs)).repeat(2)
    joins = linked(every, np.r_[alone, paired])
    lowest = np.full(joins.max() + 1, every.max())
    np.minimum.at(lowest, joins, every)
    return np.asarray(lowest[joins[: len(values)]])


def contiguous_blocks(label: np.ndarray, image: np.ndarray, boxes: np.ndarray, count: int) -> np.ndarray:
    """Cut each class into runs: of whole images if it has enough, else of strips across them."""
    blocks = np.zeros(len(label), int)
    for value in np.unique(label):
        rows = np.flatnonzero(label == value)
        place = np.unique(image[rows], return_inverse=True)[1]
        if place.max() + 1 < count:
            longest = np.ptp(boxes[rows, :2], axis=0).argmax()
            place = np.unique(np.c_[place, boxes[rows, longest]], axis=0, return_inverse=True)[1].ravel()
        blocks[rows] = place * count // (place.max() + 1)
    return blocks


def assign_folds(label: np.ndarray, group: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """A fold for each row, by `StratifiedGroupKFold`. Groups stay whole.

    What is balanced is each class's groups and not its rows, since a large case is still one case.
    """
    from sklearn.model_selection import StratifiedGroupKFold

    _, group = np.unique(group, return_inverse=True)
    has_class = np.zeros((group.max() + 1, label.max() + 1), bool)
    has_class[group, label] = True
    count = min(count, len(has_class))
    if count < 2:
        return np.zeros(len(group), int)

    # Shuffled here, since the splitter's own shuffle spoils the balance in older scikit-learn.
    # The rarest class goes first, while there is still room to spread it.
    shuffled = np.random.default_rng(seed).permutation(len(has_class))
    rarest_class_size = np.where(has_class, has_class.sum(0), np.inf).min(1)
    order = shuffled[np.argsort(rarest_class_size[shuffled], kind="stable")]
    # A row for each class of each group, repeated because the splitter wants `count` rows a class.
    places, classes = np.repeat(np.nonzero(has_class[order]), count, axis=1)

    fold_of_group = np.zeros(len(has_class), int)
    for fold, (_, held_out) in enumerate(StratifiedGroupKFold(count).split(places, classes, places)):
        fold_of_group[order[places[held_out]]] = fold
    return fold_of_group[group]


def site_folds(rows: Rows, sites: np.ndarray, count: int, seed: int = 0) -> np.ndarray | None:
    """A fold for each row, with sites whole; None if there are not two.

    It is -1 for a patient whose slides are not all of one known site, who would be on both sides.
    """
    pairs = np.unique(np.c_[rows.group, sites], axis=0)
    patients, site_counts = np.unique(pairs[:, 0], return_counts=True)
    is_placed = rows.has_case & (sites >= 0) & np.isin(rows.group, patients[site_counts == 1])
    if len(np.unique(sites[is_placed])) < 2:
        return None
    folds = np.full(len(rows), -1)
    folds[is_placed] = assign_folds(rows.label[is_placed], sites[is_placed], count, seed)
    return folds


@dataclass(frozen=True, eq=False)
class Folds:
    fold: np.ndarray
    near: np.ndarray
    """A bit for each fold that the row is in or touches."""
    by_case: bool = False
    no_case: np.ndarray | bool = False
    """Rows that could be any patient's, and so are not trained on while a case is held out."""

    @classmethod
    def of(cls, fold: np.ndarray, by_case: bool = False) -> Self:
        return cls(fold, 1 << fold, by_case)

    @classmethod
    def of_sites(cls, fold: np.ndarray) -> Self:
        """From `site_folds`. Rows with no fold are never tested, nor trained on while one is held out."""
        return cls(fold, 1 << fold.clip(0), by_case=True, no_case=fold < 0)

    def __iter__(self) -> Iterator[int]:
        return iter(np.unique(self.fold[self.fold >= 0]).tolist())

    def apart_from(self, held_out: frozenset[int]) -> np.ndarray:
        """Which rows neither are in these folds nor touch them."""
        held_out_bits = sum(1 << fold for fold in held_out)
        return np.asarray((self.near & held_out_bits) == 0)

    def training(self, held_out: frozenset[int]) -> np.ndarray:
        """The rows that may be learned from while these folds are held out."""
        usable = self.apart_from(held_out)
        if held_out:
            usable &= np.logical_not(self.no_case)
        return np.flatnonzero(usable)

    def members(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.fold == fold)


def has_enough_cases(rows: Rows) -> bool:
    """Whether holding out a case still leaves something to tell apart."""
    counts = rows.case_counts(int(rows.label.max()) + 1)
    return bool((counts >= 2).sum() >= min(2, len(np.unique(rows.label))))


def _with_neighbours(fold: np.ndarray, source: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    _, image = np.unique(source, return_inverse=True)
    # In tile widths, so the eight neighbours are within 1.5. Images are set far apart on a third axis.
    points = np.c_[boxes[:, :2] / boxes[:, 2:], 10 * image]
    one, other = KDTree(points).query_pairs(1.5, output_type="ndarray").T
    near = 1 << fold
    np.bitwise_or.at(near, one, 1 << fold[other])
    np.bitwise_or.at(near, other, 1 << fold[one])
    return near


def _with_copies(near: np.ndarray, rows: Rows) -> np.ndarray:
    """A copy may be turned, so each of its tiles is near every fold that the original is in."""
    _, duplicate_set = np.unique(rows.duplicate_set, return_inverse=True)
    _, first_of_image = np.unique(rows.source, return_index=True)
    images = np.bincount(duplicate_set[first_of_image])
    shared = np.zeros(len(images), int)
    np.bitwise_or.at(shared, duplicate_set, near)
    return np.where(images[duplicate_set] > 1, shared[duplicate_set], near)


def make_folds(rows: Rows, boxes: np.ndarray, count: int) -> Folds:
    """By case if the new data allows; else by region, with the tiles around a region left out too.

    `boxes` describes the new rows, which come first; any after them are a parent model's.
    """
    new = np.arange(len(boxes))
    fold = np.full(len(rows), -1)
    # Oldest data first and on its own, so that it keeps its folds and its scores stay comparable.
    for training_round, has_case in product(np.unique(rows.training_round), (True, False)):
        own = (rows.training_round == training_round) & (rows.has_case == has_case) & (fold < 0)
        if own.any():
            dealt = np.full(rows.group.max() + 1, -1)
            dealt[rows.group[own]] = assign_folds(rows.label[own], rows.group[own], count)
            fold = np.maximum(fold, dealt[rows.group])
    if has_enough_cases(rows.take(new)):
        return Folds(fold, 1 << fold, by_case=True, no_case=~rows.has_case)
    source = rows.source[new]
    _, first, image = np.unique(source, return_index=True, return_inverse=True)
    fold[new] = contiguous_blocks(rows.label[new], first[image], boxes, count)
    near = 1 << fold
    near[new] = _with_neighbours(fold[new], source, boxes)
    return Folds(fold, _with_copies(near, rows))
