"""A classifier that learns from whole cases: each is a bag of tiles with one label.

A bag's logits are a weighted mean of its tiles' logits. So tiles can be scored one at a time, as a
slide streams past, and pooled afterwards.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_lymphoma.models.ensemble import Scores
from napari_lymphoma.models.mlp import softmax
from napari_lymphoma.models.projection import Projection

ABSENT = -30.0
"""The logit of a class that a fold did not have."""


def _affine(values: np.ndarray, layer: np.ndarray) -> np.ndarray:
    return np.asarray(values @ layer[:-1] + layer[-1])


@dataclass(frozen=True, eq=False)
class BagModel:
    """Pooled features under a linear head; or, with a `gate`, gated attention (Ilse et al. 2018)."""

    projection: Projection
    layers: tuple[np.ndarray, ...]
    """(inputs + 1) x outputs each: the last row is the bias."""
    gate: tuple[np.ndarray, ...] = ()
    """The paper's V, U and w, laid out as `layers` are. They read the last hidden layer."""

    def _attention(self, hidden: np.ndarray) -> np.ndarray:
        content, gate, weights = self.gate
        sigmoid = (1 + np.tanh(_affine(hidden, gate) / 2)) / 2
        return _affine(np.tanh(_affine(hidden, content)) * sigmoid, weights)[:, 0]

    def score(self, projected: np.ndarray) -> Scores:
        hidden = projected
        for layer in self.layers[:-1]:
            hidden = np.maximum(_affine(hidden, layer), 0)
        logits = _affine(hidden, self.layers[-1])
        no_votes = np.zeros((len(logits), 0, logits.shape[1]), np.float32)
        if not self.gate:
            return Scores(softmax(logits), no_votes, logits)
        attention = self._attention(hidden)
        # Nothing has taught it the tiles that it passes over, so those are given no opinion.
        relevance = np.exp(np.minimum(attention, 0))[:, None]
        taught = np.where(logits > ABSENT, relevance * logits, ABSENT)
        return Scores(softmax(taught), no_votes, logits, attention)

    def predict_proba(self, vectors: np.ndarray) -> np.ndarray:
        return self.score(self.projection(vectors)).probabilities

    def as_onnx(self) -> Self:
        """Plain arrays outlive any library, so there is nothing to convert."""
        return self


def with_absent_classes(layer: np.ndarray, known: np.ndarray, class_count: int) -> np.ndarray:
    """A last layer for the `known` classes -> one with a column for every class."""
    whole = np.zeros((len(layer), class_count), np.float32)
    whole[-1] = ABSENT
    whole[:, known] = layer
    return whole
