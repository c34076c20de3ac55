"""z-score and PCA, for each encoder's features on their own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_lymphoma.features.specs import EncoderSpec

ROWS_AT_ONCE = 4096


def safe_spread(vectors: np.ndarray) -> np.ndarray:
    """Standard deviations, with 1 for a feature that never varies."""
    spread = vectors.std(0)
    return np.where(spread > 1e-6, spread, 1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Projection:
    mean: np.ndarray
    matrix: np.ndarray
    owner: np.ndarray
    """The encoder that each output column comes from."""

    @classmethod
    def fit(cls, vectors: np.ndarray, widths: list[int], specs: tuple[EncoderSpec, ...]) -> Self:
        from scipy.linalg import block_diag
        from sklearn.decomposition import PCA

        blocks = []
        for block, spec in zip(np.split(vectors, np.cumsum(widths)[:-1], axis=1), specs, strict=True):
            spread = safe_spread(block)
            if spec.kind == "autoencoder":  # Its network ends in z-score and PCA already.
                blocks.append(np.eye(len(spread)) / np.sqrt((spread**2).mean()))
            elif spec.components is None:
                blocks.append(np.diag(1 / spread))
            else:
                kept = max(1, min(spec.components, len(block) - 1, len(spread)))
                pca = PCA(kept, random_state=0).fit(block.astype(np.float64) / spread)
                blocks.append(pca.components_.T / spread[:, None])
        owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        return cls(vectors.mean(0), block_diag(*blocks).astype(np.float32), owner)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        # In double precision, or the size of the batch could tip a tile over a tree's threshold.
        parts = np.array_split(vectors, 1 + len(vectors) // ROWS_AT_ONCE)
        return np.concatenate(
            [((part - self.mean).astype(np.float64) @ self.matrix).astype(np.float32) for part in parts]
        )

    def columns(self, encoder: int | None) -> np.ndarray:
        return np.flatnonzero((self.owner == encoder) | (encoder is None))
