"""The torch side of attention-based multiple-instance learning (Ilse et al. 2018), for training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.models.mlp_network import as_array, dropped_out, linear, one_thread
from napari_lymphoma.models.recipe import AttentionSpec

TILES_A_STEP = 4096
FEWEST_BAGS_A_STEP, MOST_BAGS_A_STEP = 16, 64


class AttentionNetwork(nn.Module):
    def __init__(self, width: int, classes: int, spec: AttentionSpec) -> None:
        super().__init__()
        self._dropout = spec.dropout
        self._generator = generator = torch.Generator().manual_seed(0)
        hidden, narrow = spec.hidden, max(1, spec.hidden // 2)
        sizes = (width, hidden), (hidden, classes), (hidden, narrow), (hidden, narrow), (narrow, 1)
        self.parts: Any = nn.ModuleList(linear(*size, generator) for size in sizes)

    def forward(self, bags: Tensor) -> Tensor:
        """Bag x tile x feature -> each bag's logits."""
        embed, classify, content, gate, weigh = self.parts
        hidden = embed(bags).relu()
        attention = weigh(content(hidden).tanh() * gate(hidden).sigmoid()).softmax(1)
        return classify(dropped_out((attention * hidden).sum(1), self._dropout, self._generator))


def fit_attention(
    tiles: np.ndarray, bags: Sequence[np.ndarray], labels: np.ndarray, spec: AttentionSpec, progress: Progress
) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """The layers and the gate of a `BagModel`. `bags` are rows of `tiles`; every label from 0 up has one.

    Each step sees a fresh draw of tiles from each of its bags, and draws the classes equally often.
    """
    rng, sizes, members = np.random.default_rng(0), np.array([len(bag) for bag in bags]), np.concatenate(bags)
    starts = np.cumsum(sizes) - sizes
    chances = 1 / np.bincount(labels)[labels] / (labels.max() + 1)
    drawn = int(min(np.median(sizes), TILES_A_STEP // FEWEST_BAGS_A_STEP))
    batch = min(TILES_A_STEP // drawn, MOST_BAGS_A_STEP)

    network = AttentionNetwork(tiles.shape[1], int(labels.max()) + 1, spec)
    optimiser = torch.optim.AdamW(network.parameters(), spec.learning_rate, weight_decay=spec.weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, spec.steps)
    with one_thread():
        for _ in range(spec.steps):
            progress(Step(""))
            chosen = rng.choice(len(bags), batch, p=chances)
            inputs = tiles[
                members[starts[chosen, None] + rng.integers(sizes[chosen, None], size=(batch, drawn))]
            ]
            # One shift for a whole bag, as another stain gives, so that it cannot learn a slide by heart.
            inputs += spec.noise * rng.standard_normal((batch, 1, tiles.shape[1]), np.float32)
            optimiser.zero_grad()
            logits = network(torch.from_numpy(inputs))
            nn.functional.cross_entropy(logits, torch.from_numpy(labels[chosen])).backward()
            optimiser.step()
            schedule.step()
    arrays = tuple(map(as_array, network.parts))
    return arrays[:2], arrays[2:]
