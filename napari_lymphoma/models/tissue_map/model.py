"""A taught tissue map."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.text import counted
from napari_lymphoma.features.dense.extractor import DenseExtractor
from napari_lymphoma.features.dense.layout import CELL_UM
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.models.tissue_map.card import THE_TEST, TissueCard, TissueScore
from napari_lymphoma.models.tissue_map.head import TissueHead
from napari_lymphoma.models.tissue_map.recipe import LARGEST_SMALLEST_UM, TissueRecipe
from napari_lymphoma.models.tissue_map.taught import TaughtCells

GRADCAM_NOTE = "The classifier is linear, so this Grad-CAM is exact. It covers the stain measures too."


@dataclass(frozen=True, eq=False)
class TissueModel:
    """Says where each kind of tissue is. `train` makes one from strokes, and `analyse` applies it.

    Attributes
    ----------
    card : TissueCard
        Its name, its classes and how it scored.
    recipe : TissueRecipe
    extractor : DenseExtractor
        Turns a slide into a vector for every 16 µm.
    head : TissueHead
        Turns vectors into classes, and knows which are unfamiliar.
    taught : TaughtCells
        The vectors under its strokes, so that more strokes can extend it. They hold no pixels.

    Examples
    --------
    >>> from pathlib import Path
    >>> import napari_lymphoma as nl
    >>> strokes = nl.Sample(Path("two.tif"), annotations=tuple(nl.read_annotations("two.geojson")))
    >>> model = nl.train([strokes], nl.load_recipe("tissue-map"))
    >>> model.classes
    ('Follicle', 'Paracortex')
    >>> model.with_smallest(200).recipe.smallest_um
    200
    """

    card: TissueCard
    recipe: TissueRecipe
    extractor: DenseExtractor
    head: TissueHead
    taught: TaughtCells

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes."""
        return self.card.classes

    @property
    def off_mask(self) -> np.ndarray:
        """For each class, whether it was taught outside the tissue mask, and so is looked for there."""
        return np.bincount(self.taught.label, self.taught.is_off_mask, len(self.classes)) > 0

    def with_smallest(self, microns: float) -> Self:
        """The same map, with another diameter below which a region joins the tissue around it."""
        if not 0 <= microns <= LARGEST_SMALLEST_UM:
            raise LymphomaError(f"The smallest region must be 0 to {LARGEST_SMALLEST_UM} µm across.")
        return replace(self, recipe=self.recipe.model_copy(update={"smallest_um": microns}))

    def with_scores(self, scores: tuple[TissueScore, ...]) -> Self:
        """The same map, with these on its card."""
        return replace(self, card=self.card.model_copy(update={"scores": scores}))

    def facts(self) -> dict[str, str]:
        """The card, as text for people, by heading."""
        card, recipe = self.card, self.recipe
        strokes = zip(card.classes, card.strokes, strict=True)
        encoder = recipe.encoder.name if recipe.encoder else "the bundled encoder"
        sizes = " and ".join(f"{mpp:g}" for mpp in recipe.magnifications)
        facts = {
            "Tissue map": f"{card.name} ({card.identity[:8]}, {card.created[:10]})",
            "Classes": "; ".join(f"{name}: {counted(count, 'stroke')}" for name, count in strokes),
            "Taught on": counted(card.slides, "slide"),
            "Features": f"colour and grain, and {encoder} at {sizes} µm/px, every {CELL_UM} µm",
            "Smallest region": f"{recipe.smallest_um:g} µm across",
            "Accuracy": card.headline,
            "By class": card.by_class,
            "The test": THE_TEST if any(score.split == "strokes" for score in card.scores) else "",
            "Notes": " ".join(card.notes),
            "Use": RESEARCH_USE,
        }
        return {key: text for key, text in facts.items() if text}
