"""How a model that learns from tiles does at a site that it has not met."""

from dataclasses import replace

import numpy as np

from napari_lymphoma.base.progress import Progress, prefixed
from napari_lymphoma.models.card import Score
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.model import Head
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.calibrating import HeldOut, temper
from napari_lymphoma.training.splits import Folds, site_folds
from napari_lymphoma.training.validation import Eligibility, Encode, fit_head, nameable, score


def with_sites(
    head: Head,
    recipe: Recipe,
    rows: Rows,
    sites: np.ndarray,
    encode: Encode,
    eligibility: Eligibility,
    progress: Progress,
    by_image: bool = True,
) -> tuple[Head, Score | None]:
    """The head, knowing its `sites` and what holds at others; and its score with whole sites held out."""
    calibration, by_site = head.calibration, None
    if (dealt := site_folds(rows, sites, recipe.folds)) is not None:
        folds, report = Folds.of_sites(dealt), prefixed(progress, "Holding out whole sites")
        fitted = fit_head(recipe, rows, folds, encode, head.class_count, eligibility, report)
        if (own := ~np.isnan(fitted.held_out[:, 0])).any():
            seen, is_familiar = rows.take(own), ~(fitted.distances > head.distributions[-1].limit)
            columns = seen.label, seen.group, seen.source, is_familiar[own], seen.is_fat
            held = HeldOut(fitted.held_out[own], *columns, eligibility.is_whole[own], sites[own])
            found = temper(held, calibration.tile.unnamed()).naming(nameable(held.raw, seen))
            calibration = calibration.model_copy(update={"by_site": found})
            by_site = score(fitted.held_out, replace(rows, group=sites), folds, own, by_image)
    calibration = calibration.model_copy(update={"sites": tuple(np.unique(sites[sites >= 0]).tolist())})
    return replace(head, calibration=calibration), by_site and by_site.model_copy(update={"split": "site"})
