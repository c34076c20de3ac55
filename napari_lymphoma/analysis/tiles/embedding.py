"""Tiles as points in a plane, and tiles that are alike."""

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent

FEWEST_FOR_TSNE = 30
MOST_FITTED = 4000
PLACED_AT_ONCE = 5000
ITERATIONS = 250, 350


def pca(vectors: np.ndarray) -> np.ndarray:
    if len(vectors) < 3:
        raise LymphomaError(f"There are too few tiles to plot: it takes 3, and this has {len(vectors)}.")
    centred = vectors.astype(np.float32) - vectors.mean(0, dtype=np.float32)
    _, ascending = np.linalg.eigh(centred.T @ centred)
    axes = ascending[:, ::-1][:, :2]
    return np.pad(centred @ axes, ((0, 0), (0, 2 - axes.shape[1])))


def tsne(vectors: np.ndarray, seed: int = 0, progress: Progress = silent) -> np.ndarray:
    """Fitted on a sample; every other tile is placed among its nearest neighbours in it."""
    from openTSNE import TSNE

    vectors = vectors.astype(np.float32)
    order = np.random.default_rng(seed).permutation(len(vectors))
    fitted, rest = order[:MOST_FITTED], order[MOST_FITTED:]
    calls = 0

    def heartbeat(iteration: int, error: float, embedding: object) -> None:
        nonlocal calls
        calls += 1
        progress(Step("t-SNE", 10 * calls, sum(ITERATIONS)))

    embedding = TSNE(
        perplexity=min(30, (len(fitted) - 1) / 3),
        early_exaggeration_iter=ITERATIONS[0],
        n_iter=ITERATIONS[1],
        neighbors="exact",
        negative_gradient_method="bh",
        random_state=seed,
        callbacks=heartbeat,
        callbacks_every_iters=10,
    ).fit(vectors[fitted])
    points = np.empty((len(vectors), 2), np.float32)
    points[fitted] = embedding
    for start in range(0, len(rest), PLACED_AT_ONCE):
        progress(Step("Placing tiles", start, len(rest)))
        rows = rest[start : start + PLACED_AT_ONCE]
        points[rows] = embedding.prepare_partial(vectors[rows], k=10, perplexity=3)
    return points


def nearest(vectors: np.ndarray, query: np.ndarray, count: int) -> np.ndarray:
    distances = ((vectors.astype(np.float32) - query) ** 2).sum(1)
    return np.argsort(distances, kind="stable")[:count]
