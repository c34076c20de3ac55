"""The torch side of dense features: uint8 pictures in, a map of vectors out."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from napari_lymphoma.features.networks import Network


@cache
def _projection(width: int, components: int) -> Tensor:
    """Random, so that no slide decides it. RandomState gives the same numbers in every NumPy."""
    matrix = np.random.RandomState(0).standard_normal((width, components)) / np.sqrt(components)
    return torch.from_numpy(matrix).float()


class DenseNetwork(nn.Module):
    def __init__(self, network: Network, side: int | None = None, components: int | None = None) -> None:
        """The map is resized to `side`, and its vectors are shortened to `components`, to be kept."""
        super().__init__()
        self.network, self._side, self._components = network, side, components

    def forward(self, pictures: Tensor) -> Tensor:
        maps = self.network.feature_map(self.network.normalised(pictures))
        if self._components and self._components < maps.shape[1]:
            projection = _projection(maps.shape[1], self._components).to(maps)
            maps = torch.einsum("ncyx,ck->nkyx", maps, projection)
        if self._side:
            maps = nn.functional.interpolate(maps, self._side, mode="bilinear")
        return maps.permute(0, 2, 3, 1)
