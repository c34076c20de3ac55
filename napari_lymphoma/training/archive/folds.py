"""Deal an archive's tiles to folds, with whole patients or whole sites together."""

import numpy as np

from napari_lymphoma.training.archive.bags import Bags
from napari_lymphoma.training.archive.trials import NO_FOLD
from napari_lymphoma.training.splits import assign_folds, has_enough_cases, site_folds


def is_by_case(bags: Bags) -> bool:
    """If not, each slide is held out as if it were a patient, which is no test."""
    return has_enough_cases(bags.tiles.rows)


def by_case(bags: Bags, count: int, seed: int = 0) -> np.ndarray:
    rows, folds = bags.rows, np.full(len(bags.rows), NO_FOLD)
    dealt = rows.has_case | (not is_by_case(bags))
    folds[dealt] = assign_folds(rows.label[dealt], rows.group[dealt], count, seed)
    return folds


def by_site(bags: Bags, count: int, seed: int = 0) -> np.ndarray | None:
    """None with fewer than two sites."""
    return site_folds(bags.rows, bags.sites, count, seed)
