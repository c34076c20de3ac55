"""The torch side of `Mlp`, for training.

It draws on a generator of its own. torch's global one belongs to the host program, and a draw from
another thread would change the model.
"""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn


class MlpNetwork(nn.Module):
    def __init__(self, sizes: tuple[int, ...], dropout: float) -> None:
        super().__init__()
        self._dropout = dropout
        self._generator = torch.Generator().manual_seed(0)
        self.layers: Any = nn.ModuleList(self._linear(before, after) for before, after in pairwise(sizes))

    def _linear(self, inputs: int, outputs: int) -> nn.Module:
        """Initialised as `nn.Linear` does it."""
        layer = nn.utils.skip_init(nn.Linear, inputs, outputs)
        bound = 1 / math.sqrt(inputs)
        for parameter in layer.parameters():
            nn.init.uniform_(parameter, -bound, bound, generator=self._generator)
        return layer

    def _dropped_out(self, values: Tensor) -> Tensor:
        if not (self.training and self._dropout):
            return values
        kept_share = 1 - self._dropout
        is_kept = torch.empty_like(values).bernoulli_(kept_share, generator=self._generator)
        return values * (is_kept / kept_share)

    def forward(self, values: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            values = self._dropped_out(layer(values).relu())
        return last(values)
