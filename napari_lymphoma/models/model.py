"""A trained model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_lymphoma.base.text import counted
from napari_lymphoma.features.encoder import MEASURING
from napari_lymphoma.features.extractor import Extractor
from napari_lymphoma.features.graphs import Graph
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.features.specs import ImportedSpec
from napari_lymphoma.models.bag_model import BagModel
from napari_lymphoma.models.calibration import UNCERTAIN, UNFAMILIAR, Calibration, temperature_scaled
from napari_lymphoma.models.card import RESEARCH_USE, Card
from napari_lymphoma.models.casebook import Casebook
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.models.explainer import Explainer
from napari_lymphoma.models.familiarity import TrainingDistribution
from napari_lymphoma.models.memory import Memory
from napari_lymphoma.models.recipe import LEARNERS, Recipe
from napari_lymphoma.models.verdict import SlideTiles

EMBEDDING_WIDTH = 64


class Judgement(NamedTuple):
    probabilities: np.ndarray
    calls: np.ndarray
    votes: np.ndarray
    embedding: np.ndarray
    is_inherited: np.ndarray
    """Familiar from an earlier round of training only, which the thresholds were not found on."""
    logits: np.ndarray | None
    attention: np.ndarray | None

    def as_tiles(self, is_fat: np.ndarray, areas: np.ndarray) -> SlideTiles:
        columns = self.probabilities, self.calls, is_fat, self.is_inherited, areas
        return SlideTiles(*columns, logits=self.logits, attention=self.attention)


@dataclass(frozen=True, eq=False)
class Head:
    """Vectors -> calibrated probabilities and calls."""

    ensemble: Ensemble | BagModel
    calibration: Calibration
    distributions: tuple[TrainingDistribution, ...]
    """One for each round of training, the newest last."""

    @property
    def class_count(self) -> int:
        ensemble = self.ensemble
        return (
            ensemble.members[0].class_count
            if isinstance(ensemble, Ensemble)
            else ensemble.layers[-1].shape[1]
        )

    def embed(self, vectors: np.ndarray) -> np.ndarray:
        """A short vector for t-SNE and similarity: the leading columns of each encoder."""
        return self._shortened(self.ensemble.projection(vectors))

    def _shortened(self, projected: np.ndarray) -> np.ndarray:
        owner = self.ensemble.projection.owner
        rank = np.arange(len(owner)) - np.searchsorted(owner, owner)  # Among its encoder's columns.
        columns_each = EMBEDDING_WIDTH // (owner.max() + 1)
        leading = projected[:, rank < columns_each]
        return leading.clip(-6e4, 6e4).astype(np.float16)  # Within the range of half precision.

    def judge(self, vectors: np.ndarray) -> Judgement:
        projected = self.ensemble.projection(vectors)
        raw, votes, logits, attention = self.ensemble.score(projected)
        probabilities = temperature_scaled(raw, self.calibration.tile.inverse_temperature)
        within = np.array([distribution.contains(vectors) for distribution in self.distributions])
        is_inherited = within.any(0) & ~within[-1]
        named = self.calibration.tile.calls(probabilities)
        calls = np.select([within[-1], is_inherited], [named, UNCERTAIN], UNFAMILIAR)
        return Judgement(
            probabilities, calls, votes, self._shortened(projected), is_inherited, logits, attention
        )


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model. Make one with `train` or `load_model`, and apply it with `analyse`.

    Attributes
    ----------
    card : Card
        Its name, its classes, what it learned from and how it scored.
    recipe : Recipe
        How it was made.
    extractor : Extractor
        Turns tiles into vectors.
    head : Head
        Turns vectors into calibrated probabilities, and knows which are unfamiliar.
    quality : QualityLimits
        Beyond which a tile is excluded as blurred, inked, folded or empty.
    memory : Memory
        Vectors of its training tiles, so that retraining does not forget. It holds no pixels.
    explainer : Explainer or None
        What Grad-CAM needs. None for a preview, or if no encoder is a network.
    casebook : Casebook or None
        If it learned from an archive: what it needs to find similar cases and doubtful labels.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> model = nl.load_model("default")
    >>> model.classes
    ('CLL', 'FL', 'MCL')
    >>> model.card.caution
    'So far, this model is no better than chance on new patients.'
    """

    card: Card
    recipe: Recipe
    extractor: Extractor
    head: Head
    quality: QualityLimits
    memory: Memory
    explainer: Explainer | None
    casebook: Casebook | None = None

    @property
    def imported(self) -> ImportedSpec | None:
        """What its feature files must be like, if it was trained on such files and not on pixels."""
        spec = self.recipe.encoders[0]
        return spec if spec.kind == "imported" else None

    @property
    def voters(self) -> tuple[str, ...]:
        """The classifiers whose own probabilities are kept beside the model's."""
        ensemble = self.head.ensemble
        return tuple(spec.name for spec in ensemble.specs) if isinstance(ensemble, Ensemble) else ()

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes, in the order of every array of probabilities."""
        return self.card.classes

    def with_fat(self, judged: Judgement, looks_fat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Allow for fat, which is unfamiliar unless it was taught as a class of its own.

        `analyse` does this for each block of tiles.

        Parameters
        ----------
        judged : Judgement
            What `head` made of the tiles.
        looks_fat : ndarray of bool
            The tiles whose quality measures are those of fat.

        Returns
        -------
        calls : ndarray of int
            As `TileMap.calls`.
        is_fat : ndarray of bool

        Examples
        --------
        >>> import numpy as np
        >>> import napari_lymphoma as nl
        >>> model = nl.load_model("default")
        >>> judged = model.head.judge(model.memory.vectors[:1])
        >>> model.with_fat(judged, np.array([True]))
        (array([-2]), array([ True]))
        """
        taught_as_fat = np.isin(judged.probabilities.argmax(1), self.memory.rows.fat_classes)
        calls = np.where(looks_fat & ~taught_as_fat, UNFAMILIAR, judged.calls)
        return calls, looks_fat | (taught_as_fat & (calls != UNFAMILIAR))

    @property
    def is_preview(self) -> bool:
        """Whether it is the quick model that `train` gives first, which cannot be saved."""
        # Only a finished model has its classifiers as graphs.
        ensemble = self.head.ensemble
        return isinstance(ensemble, Ensemble) and not isinstance(ensemble.members[0].fitted, Graph)

    @property
    def gradcam_note(self) -> str:
        """How far its Grad-CAM can be trusted, as text for people."""
        if self.explainer is None:
            reason = ": feature files hold nothing finer than a tile" if self.imported else ""
            return f"This model has no Grad-CAM{reason}."
        notes = []
        if self.card.gradcam_agreement is not None:
            notes.append(
                "Grad-CAM goes through a small network that imitates the classifiers. It picked the same "
                f"leading class on {self.card.gradcam_agreement:.0%} of held-out tiles."
            )
        for kind in MEASURING:
            if any(spec.kind == kind for spec in self.recipe.encoders):
                notes.append(f"It cannot see the {kind} features, which this model also uses.")
        return " ".join(notes)

    def _trained_on(self) -> str:
        """A parent is named only for what it gave: its training tiles, or an encoder that it learned."""
        card, tiles = self.card, counted(sum(self.card.tiles), "tile")
        if not self.memory.rows.is_newest.all():
            return f"{tiles}: those that it was given, and those that it kept from {card.parent}."
        if card.parent and self.recipe.learns_encoder:
            return f"{tiles} that it was given, through an encoder that {card.parent} had learned."
        names = [spec.name for spec in self.recipe.encoders if spec.kind in ("timm", "foundation")]
        return (
            f"{tiles} that it was given, and no others."
            + f" Pre-trained encoder: {', '.join(names)}." * bool(names)
        )

    def facts(self) -> dict[str, str]:
        """The card, as text for people.

        Returns
        -------
        dict of str to str
            By heading, in reading order.

        Examples
        --------
        >>> import napari_lymphoma as nl
        >>> nl.load_model("default").facts()["Scale"]
        '224 px tiles at 0.5 µm/px'
        """
        card, tiling = self.card, self.recipe.tiling
        counts = zip(card.classes, card.tiles, card.cases, strict=True)
        calibration = self.head.calibration
        evidence = calibration.evidence
        named = ", ".join(card.classes[n] for n in calibration.slide.thresholds)
        elsewhere = calibration.by_site.slide.thresholds if calibration.by_site else {}
        chosen = ", ".join(f"{count} chose {LEARNERS[learner]}" for learner, count in card.choices.items())
        leanings = [evidence.sentence(n, name) for n, name in enumerate(card.classes)] if evidence else []
        facts = {
            "Model": f"{card.name} ({card.identity[:8]}, {card.created[:10]})",
            "Recipe": self.recipe.name,
            "Trained on": self._trained_on(),
            "Classes": "; ".join(
                f"{name}: {counted(tiles, 'tile')}, {counted(cases, 'known case')}"
                for name, tiles, cases in counts
            ),
            "Learner": LEARNERS[card.learner] + (f" (of the folds, {chosen})" if chosen else ""),
            "Scale": "" if self.imported else f"{tiling.size} px tiles at {tiling.mpp:g} µm/px",
            "Feature files": str(self.imported or ""),
            "Stain": card.stain or "",
            "Accuracy": card.headline,
            "Leanings": " ".join(leanings),
            "Inherited cases": str(card.inherited_score or ""),
            "Classes that it may name": named
            or "none: no class was shown to be right 85% of the time on unseen cases",
            "At a site that it has not met": (
                ", ".join(card.classes[n] for n in elsewhere) or "it names none"
            )
            * bool(calibration.sites),
            "Learning curve": "; ".join(f"{p.cases} cases, {p.balanced_accuracy:.0%}" for p in card.curve),
            "What else tells the diagnosis": " ".join(map(str, card.confounds)),
            "Grad-CAM": self.gradcam_note,
            "Data": card.credit,
            "Notes": " ".join(card.notes),
            "Use": RESEARCH_USE,
        }
        return {key: text for key, text in facts.items() if text}
