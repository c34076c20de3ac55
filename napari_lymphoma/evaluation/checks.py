"""Whether some data can be split as was asked."""

from collections.abc import Sequence

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.models.calibration import site_number
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.splits import has_enough_cases, site_folds

NO_CASES = (
    "These figures are optimistic: the data does not say which case each image is from, so one "
    "patient may be on both sides."
)
TOO_LITTLE = "There is too little data to hold any out; add images of each class."


def _lack(samples: Sequence[Sample], what: str) -> str:
    more = f" and {len(samples) - 1} more have" if len(samples) > 1 else " has"
    return f"{samples[0].name}{more} no {what}"


def check_split(split: str, samples: Sequence[Sample], rows: Rows, sample: np.ndarray) -> None:
    """`sample` is that of each row. An image with no case could be any patient's, and so on both sides."""
    if split not in ("case", "site"):
        return
    blank = [samples[n] for n in np.unique(sample[~rows.has_case])]
    if blank and (rows.has_case.any() or split == "site"):
        others = ", though other images do" * bool(rows.has_case.any())
        raise LymphomaError(
            f"{_lack(blank, 'case')}{others}; give each its case, "
            "so that no patient is on both sides of the test."
        )
    if not blank and not has_enough_cases(rows):
        raise LymphomaError(f"Evaluating by {split} needs two cases each of at least two classes; add cases.")
    if split == "site":
        if nowhere := [each for each in samples if not each.site]:
            raise LymphomaError(f"{_lack(nowhere, 'site')}; give each its site, in a column called 'site'.")
        if site_folds(rows, np.array([site_number(each.site) for each in samples])[sample], 2) is None:
            raise LymphomaError("Evaluating by site needs cases from at least two sites.")
