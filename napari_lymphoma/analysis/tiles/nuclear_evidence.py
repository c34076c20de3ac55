"""What speaks for a class, in words, when a model sees nothing but measurements of nuclei."""

from collections.abc import Sequence

import numpy as np

from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.features.nuclei.encoding import TRAITS
from napari_lymphoma.models.model import Model

MOST_TILES, MOST_TRAITS = 200, 3
LEAST_EFFECT = 0.02
"""On the class's probability."""
LEAST_DEPARTURE = 0.2
"""Standard deviations. Nuclei that are nearer the usual than this are not called larger, or anything else."""


def is_readable(model: Model) -> bool:
    """Then a result's embedding is its measurements, as standard deviations from the training tiles' mean."""
    return [(spec.kind, spec.components) for spec in model.recipe.encoders] == [("nuclear", None)]


def _traits_for(model: Model, departures: np.ndarray, label: int) -> list[str]:
    """Each trait is set to the usual in turn. Those whose loss most lowers the probability come first."""

    def belief(values: np.ndarray) -> float:
        return float(model.head.ensemble.score(values).probabilities[:, label].mean())

    as_it_is, effects, first = belief(departures), {}, 0
    for trait in TRAITS:
        without, departure = departures.copy(), departures[:, first].mean()
        without[:, first : first + len(trait.measures)] = 0
        first += len(trait.measures)
        if abs(departure) >= LEAST_DEPARTURE and (effect := as_it_is - belief(without)) >= LEAST_EFFECT:
            effects[trait.more if departure > 0 else trait.less] = effect
    return sorted(effects, key=effects.__getitem__, reverse=True)[:MOST_TRAITS]


def nuclear_evidence(model: Model, result: TileMap, rows: Sequence[int] | None = None) -> str:
    """For the class that some tiles, or all, lean to. Empty for any other kind of model."""
    if not is_readable(model) or result.model_identity != model.card.identity:
        return ""
    of_slide = result.findings.verdict.probabilities if rows is None else None
    chosen = np.arange(len(result)) if rows is None else np.asarray(rows)
    chosen = chosen[result.is_judged[chosen]]
    if not len(chosen):
        return ""
    label = int((result.probabilities[chosen].mean(0) if of_slide is None else of_slide).argmax())
    chosen = chosen[:: -(-len(chosen) // MOST_TILES)]
    traits = _traits_for(model, result.embedding[chosen].astype(np.float32), label)
    if not traits:
        return f"No one trait of the nuclei speaks clearly for {result.classes[label]}."
    return f"For {result.classes[label]}: {', '.join(traits)} nuclei than in its average training tile."
