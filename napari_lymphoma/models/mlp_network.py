"""The torch side of `Mlp`, for training.

It draws on a generator of its own. torch's global one belongs to the host program, and a draw from
another thread would change the model.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import threadpoolctl
import torch
from torch import Tensor, nn


@cache
def _openmp() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="openmp")


@contextmanager
def one_thread() -> Iterator[None]:
    """For the calling thread alone. With steps this small, threads would mostly wait for each other."""
    torch.get_num_threads()  # torch sets a new thread's limit on first use, which would undo ours.
    with _openmp().limit(limits=1):
        yield


def linear(inputs: int, outputs: int, generator: torch.Generator) -> nn.Module:
    """Initialised as `nn.Linear` does it."""
    layer = nn.utils.skip_init(nn.Linear, inputs, outputs)
    bound = 1 / math.sqrt(inputs)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -bound, bound, generator=generator)
    return layer


def dropped_out(values: Tensor, dropout: float, generator: torch.Generator) -> Tensor:
    if not dropout:
        return values
    is_kept = torch.empty_like(values).bernoulli_(1 - dropout, generator=generator)
    return values * (is_kept / (1 - dropout))


def as_array(layer: Any) -> np.ndarray:
    """(inputs + 1) x outputs: the last row is the bias."""
    return np.asarray(torch.vstack([layer.weight.T, layer.bias]).detach().numpy())


class MlpNetwork(nn.Module):
    def __init__(self, sizes: tuple[int, ...], dropout: float) -> None:
        super().__init__()
        self._dropout = dropout
        self._generator = torch.Generator().manual_seed(0)
        self.layers: Any = nn.ModuleList(linear(*pair, self._generator) for pair in pairwise(sizes))

    def forward(self, values: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            values = dropped_out(layer(values).relu(), self._dropout * self.training, self._generator)
        return last(values)
