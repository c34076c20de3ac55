"""What a slide's tiles come to. The pools of a case's slides add up to the case's."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from napari_lymphoma.base.schema import Record
from napari_lymphoma.models.mlp import softmax

FLOOR = 1e-3
# A tile disagrees with its slide when it gives another class this probability.
DISAGREEING = 0.6


def logits_of(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(probabilities + FLOOR))


def tile_shares(areas: np.ndarray, attention: np.ndarray | None) -> np.ndarray:
    """Each tile's share of the say on its slide."""
    return areas / areas.sum() if attention is None else softmax(attention + np.log(areas))


class Pool(Record):
    """A mean, never a product: one patient's tiles are not independent evidence."""

    means: tuple[float, ...]
    """By class: of the tiles' logits if the model has them, and otherwise of their probabilities."""
    has_logits: bool
    sure: tuple[float, ...]
    """By class: the share of the say that is held by tiles that are sure of it."""
    area: float
    """In tiles."""
    log_weight: float
    """Its say beside another slide's: its area, times the attention on it."""
    in_regions: float = 0.0
    """The share that is held by regions that lean to another class than their slide."""
    inherited: float = 0.0
    """The share that is familiar from an earlier round of training only."""

    @classmethod
    def of(
        cls,
        probabilities: np.ndarray,
        areas: np.ndarray,
        logits: np.ndarray | None = None,
        attention: np.ndarray | None = None,
    ) -> Self:
        shares = tile_shares(areas, attention)
        log_weights = np.log(areas) + (0 if attention is None else attention)
        return cls(
            means=(shares @ (probabilities if logits is None else logits)).tolist(),
            has_logits=logits is not None,
            sure=(shares @ (probabilities >= DISAGREEING)).tolist(),
            area=areas.sum(),
            log_weight=np.logaddexp.reduce(log_weights),
        )

    @classmethod
    def joined(cls, pools: Sequence[Self]) -> Self:
        if len(pools) == 1:
            return pools[0]
        log_weights = np.array([pool.log_weight for pool in pools])
        shares = softmax(log_weights)
        means = {
            name: (shares @ [getattr(pool, name) for pool in pools]).tolist()
            for name in ("means", "sure", "in_regions", "inherited")
        }
        return cls(
            **means,
            has_logits=pools[0].has_logits,
            area=sum(pool.area for pool in pools),
            log_weight=np.logaddexp.reduce(log_weights),
        )

    @property
    def logits(self) -> np.ndarray:
        return np.array(self.means) if self.has_logits else logits_of(np.array(self.means))
