"""Give a new model its Grad-CAM."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.features.specs import NetworkSpec
from napari_lymphoma.models.bag_model import BagModel
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.models.explainer import fit_surrogate
from napari_lymphoma.models.model import Model
from napari_lymphoma.training.fitting_threads import side_by_side
from napari_lymphoma.training.tiles import TileSet, spread_evenly
from napari_lymphoma.training.vectors import read_tiles

GRADCAM_SAMPLE = 32
STAGE = "Preparing Grad-CAM"


class FirstFold(NamedTuple):
    """One fold's classifier, with its training and its held-out vectors."""

    classifier: Ensemble | BagModel
    training: np.ndarray
    test: np.ndarray


def explained(
    model: Model, tiles: TileSet, first_fold: FirstFold | None, device: str, progress: Progress
) -> Model:
    if not any(isinstance(spec, NetworkSpec) for spec in model.recipe.encoders):
        return model

    def report(step: Step) -> None:
        progress(Step(STAGE))

    report(Step(""))
    from napari_lymphoma.models.gradcam import fit_explainer

    classifier, agreement = model.head.ensemble, None
    imitated = [(classifier, model.memory.vectors), *([first_fold[:2]] if first_fold else [])]
    surrogate, *of_fold = side_by_side(
        lambda pair, beat: fit_surrogate(*pair, beat), imitated, STAGE, progress
    )
    if first_fold:
        guesses = of_fold[0].predict_proba(first_fold.classifier.projection(first_fold.test)).argmax(1)
        agreement = float((guesses == first_fold.classifier.predict_proba(first_fold.test).argmax(1)).mean())
    _, pixels = read_tiles(
        tiles, spread_evenly(tiles.rows.group, GRADCAM_SAMPLE), model.recipe.preparation, report
    )
    explainer = fit_explainer(model.extractor.encoders, classifier.projection, surrogate, pixels, device)
    return replace(
        model, explainer=explainer, card=model.card.model_copy(update={"gradcam_agreement": agreement})
    )
