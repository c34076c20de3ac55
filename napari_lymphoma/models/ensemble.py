"""Base classifiers over projected features, under a meta-classifier or a plain average."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from napari_lymphoma.models.classifiers import Classifier
from napari_lymphoma.models.projection import Projection
from napari_lymphoma.models.recipe import ClassifierSpec


class Scores(NamedTuple):
    """What a classifier makes of some tiles, before calibration."""

    probabilities: np.ndarray
    votes: np.ndarray
    logits: np.ndarray | None = None
    """If it has them, these are pooled over a slide in place of the probabilities."""
    attention: np.ndarray | None = None
    """The log of each tile's weight in that pool. 0 is that of a tile that it usually attends to."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    projection: Projection
    specs: tuple[ClassifierSpec, ...]
    members: tuple[Classifier, ...]
    combiner: Classifier | None = None

    def votes(self, projected: np.ndarray) -> np.ndarray:
        """Tile x base classifier x class."""
        each = [
            member.predict_proba(projected[:, self.projection.columns(spec.encoder)])
            for spec, member in zip(self.specs, self.members, strict=True)
        ]
        return np.stack(each, axis=1)

    def combine(self, votes: np.ndarray) -> np.ndarray:
        if self.combiner is None:
            return np.asarray(votes.mean(1))
        return self.combiner.predict_proba(votes.reshape(len(votes), -1))

    def score(self, projected: np.ndarray) -> Scores:
        votes = self.votes(projected)
        return Scores(self.combine(votes), votes)

    def predict_proba(self, vectors: np.ndarray) -> np.ndarray:
        return self.score(self.projection(vectors)).probabilities

    def as_onnx(self) -> Self:
        members = tuple(member.as_onnx() for member in self.members)
        return replace(self, members=members, combiner=self.combiner and self.combiner.as_onnx())
