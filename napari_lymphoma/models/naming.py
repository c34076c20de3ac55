"""When a class may be named, and the evidence that goes with a mere leaning."""

from typing import Self

import numpy as np

from napari_lymphoma.base.schema import Record
from napari_lymphoma.base.text import counted, was_or_were
from napari_lymphoma.models.intervals import TAIL, case_worth, exact_interval, lower_bound

REQUIRED_PRECISION = 0.85
# The chance that any class of a model is named though it is less precise than that.
RISK = 0.05
# Each threshold that is tried: the share of the leanings that it leaves out, and its part of the risk.
# The first has the most cases behind it, so it is given the largest part.
SEARCH = ((0.0, 1 / 2), (0.2, 1 / 8), (0.4, 1 / 8), (0.6, 1 / 8), (0.8, 1 / 8))
LOWEST_THRESHOLD = 0.5


def naming_thresholds(
    probabilities: np.ndarray,
    labels: np.ndarray,
    cases: np.ndarray,
    nameable: list[int],
    sites: np.ndarray | None = None,
) -> dict[int, float]:
    """For each class that earns one, the lowest probability at which it is precise enough.

    The rows are held-out tiles, slides or cases. A case counts once: its rows share a weight of one.
    The risk is divided among all classes and thresholds that are tried (Bonferroni).
    """
    _, cases, sizes = np.unique(cases, return_inverse=True, return_counts=True)
    weights = 1 / sizes[cases]
    thresholds = {}
    for label in nameable:
        led, confidence = probabilities.argmax(1) == label, probabilities[:, label]
        if not led.any():
            continue
        for left_out, part in SEARCH:
            threshold = max(np.quantile(confidence[led], left_out, method="lower"), LOWEST_THRESHOLD)
            named = led & (confidence >= threshold)
            right, wrong = weights * (named & (labels == label)), weights * (named & (labels != label))
            risk = RISK * part / len(nameable)
            worth = case_worth(right, right + wrong, sites, risk)
            if lower_bound(worth * right.sum(), worth * wrong.sum(), risk) >= REQUIRED_PRECISION:
                thresholds[label] = float(threshold)
                break
    return thresholds


class Evidence(Record):
    """What became of the leanings on unseen cases."""

    leaned: tuple[int, ...]
    right: tuple[int, ...]
    """Both are numbers of cases, by class index."""
    from_regions: bool = False
    """Some of the cases were judged on their labelled regions, and not on a whole slide."""
    worth: tuple[float, ...] | None = None
    """If whole sites were held out: by class, what one of its cases is worth beside an independent one."""

    @classmethod
    def count(
        cls,
        probabilities: np.ndarray,
        labels: np.ndarray,
        cases: np.ndarray,
        is_whole: np.ndarray,
        sites: np.ndarray | None = None,
    ) -> Self | None:
        """From held-out slides. One is drawn for each case, since a leaning is made from one slide."""
        shuffled = np.random.default_rng(0).permutation(len(cases))
        _, first_of_case = np.unique(cases[shuffled], return_index=True)
        drawn = shuffled[first_of_case]
        truth, leaning = labels[drawn], probabilities[drawn].argmax(1)
        classes = probabilities.shape[1]
        if len(np.unique(truth)) < 2:  # A leaning to the only class there was could not have been wrong.
            return None
        worth = None
        if sites is not None:
            leaned = (leaning == label for label in range(classes))
            worth = [case_worth(each & (leaning == truth), each, sites[drawn], TAIL) for each in leaned]
        return cls(
            leaned=np.bincount(leaning, minlength=classes).tolist(),
            right=np.bincount(leaning[leaning == truth], minlength=classes).tolist(),
            from_regions=not is_whole[drawn].all(),
            worth=worth,
        )

    def interval(self, label: int) -> tuple[float, float]:
        worth = self.worth[label] if self.worth else 1
        return exact_interval(worth * self.right[label], worth * (self.leaned[label] - self.right[label]))

    def sentence(self, label: int, name: str) -> str:
        leaned, right = self.leaned[label], self.right[label]
        low, high = self.interval(label)
        if not leaned:
            return f"None of {sum(self.leaned)} unseen cases leaned to {name}, so this leaning is untested."
        cases = (
            counted(leaned, "case") + " from unseen sites" if self.worth else counted(leaned, "unseen case")
        )
        which = "whose labelled regions" if self.from_regions else "that"
        were = was_or_were(right)
        return f"Of {cases} {which} leaned to {name}, {right} {were} {name} ({100 * low:.0f}-{high:.0%})."
