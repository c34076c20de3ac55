"""Base classifiers over projected features, under a meta-classifier or a plain average."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_lymphoma.models.classifiers import Classifier
from napari_lymphoma.models.projection import Projection
from napari_lymphoma.models.recipe import ClassifierSpec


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

    def predict_proba(self, vectors: np.ndarray) -> np.ndarray:
        return self.combine(self.votes(self.projection(vectors)))

    def as_onnx(self) -> Self:
        members = tuple(member.as_onnx() for member in self.members)
        return replace(self, members=members, combiner=self.combiner and self.combiner.as_onnx())
