"""What a model keeps of each slide in its archive, to find similar cases and doubtful labels.

A slide is a hash of its identity, so only a project that has the slide can say which it is.
"""

from dataclasses import dataclass

import numpy as np

from napari_lymphoma.models.memory import hashed_number
from napari_lymphoma.models.pooling import logits_of, tile_shares

KEY_TILES = 32


def slide_number(identity: str) -> int:
    return hashed_number(identity.encode())


def telling(probabilities: np.ndarray, attention: np.ndarray | None, label: int) -> np.ndarray:
    """Rows, from the tile that does most to make its slide that class.

    Attention alone will not do: a network also attends to tiles that lean nowhere, to soften its answer.
    """
    logits = logits_of(probabilities)
    lead = logits[:, label] - logits.mean(1)
    return np.argsort(-lead * tile_shares(np.ones(len(lead)), attention), kind="stable")


@dataclass(frozen=True, eq=False)
class Casebook:
    """The arrays have a row for each slide."""

    slide: np.ndarray
    source: np.ndarray
    """As in `Rows`, so that a copy of the slide is known too."""
    patient: np.ndarray
    label: np.ndarray
    held_out: np.ndarray
    """Its case's probabilities from a model that had not met the patient; NaN if there was none."""
    summary: np.ndarray
    """The mean of its tiles' embeddings, by their share of the say."""
    boxes: np.ndarray
    embeddings: np.ndarray
    """Both of `KEY_TILES` tiles, the most telling first."""

    def by_likeness(self, summary: np.ndarray) -> np.ndarray:
        """Rows, from the most alike, by the cosine about the archive's mean."""
        centre = self.summary.mean(0)
        known, query = self.summary - centre, summary - centre
        return np.argsort(-(known @ query) / (np.linalg.norm(known, axis=1) + 1e-9), kind="stable")

    def matching_boxes(self, row: int, embeddings: np.ndarray) -> np.ndarray:
        """For each of some tiles, the box of one of this slide's that is like it. None is given twice."""
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist

        _, distinct = np.unique(self.boxes[row], axis=0, return_index=True)
        distances = cdist(embeddings[: len(distinct)], self.embeddings[row, distinct])
        return np.asarray(self.boxes[row, distinct[linear_sum_assignment(distances)[1]]])

    def disagreements(self) -> np.ndarray:
        """A row for each case whose held-out leaning was not its label, from the least believed label."""
        rows = np.flatnonzero(~np.isnan(self.held_out[:, 0]))
        rows = rows[self.held_out[rows].argmax(1) != self.label[rows]]
        rows = rows[np.unique(np.c_[self.patient, self.label][rows], axis=0, return_index=True)[1]]
        return rows[np.argsort(self.held_out[rows, self.label[rows]], kind="stable")]
