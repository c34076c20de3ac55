"""Changes to a tile before it is encoded."""

import cv2
import numpy as np

DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
"""Natural-log optical density, by grey level."""


def enhance(tile: np.ndarray) -> np.ndarray:
    """Colour averaging (grey world), then CLAHE on the lightness."""
    means = tile.mean((0, 1)) + 1e-6
    balanced = np.clip(tile * (means.mean() / means), 0, 255).astype(np.uint8)
    lab = cv2.cvtColor(balanced, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


def augmented(tile: np.ndarray, kind: str, copy: int) -> np.ndarray:
    """Copy 0 is the tile itself. A given copy of a given tile is always the same."""
    if copy == 0:
        return tile
    if kind == "turns":
        turns = [np.rot90(tile, k) for k in (1, 2, 3)]
        views = [*turns, tile[:, ::-1], tile[::-1], turns[0][::-1], turns[2][::-1]]
        return np.ascontiguousarray(views[(copy - 1) % len(views)])
    rng = np.random.default_rng([copy, int(tile.sum())])
    size = len(tile)
    matrix = cv2.getRotationMatrix2D((size / 2, size / 2), rng.uniform(-10, 10), rng.uniform(0.9, 1.1))
    matrix[:, 2] += rng.uniform(-0.1, 0.1, 2) * size
    moved = cv2.warpAffine(tile, matrix, (size, size), borderMode=cv2.BORDER_REFLECT)
    return np.ascontiguousarray(moved[:, :: rng.choice([-1, 1])])
