"""A small U-Net that gives, every second pixel, a nucleus's score and its radii (Schmidt et al. 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_lymphoma.features.nuclei.stars import RAYS

FINE, MIDDLE, COARSE = 16, 32, 64
LAST = 32
USUAL_RADIUS = 5.0
FAINTEST_CONTRAST = 0.04
"""In optical density. Less than this is not amplified, or the noise of bare glass would look like tissue."""


def _layer(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def _around(values: Tensor) -> Tensor:
    return functional.avg_pool2d(values, 5, 1, 2, count_include_pad=False)


def _doubled(values: Tensor) -> Tensor:
    return functional.interpolate(values, scale_factor=2.0, mode="nearest")


class StarNet(nn.Module):
    """Optical densities, N x 3 x Y x X with sides a multiple of 8 -> N x (1 + RAYS) x Y/2 x X/2.

    The first map is the logit of the score, and the others are the logarithms of the radii in pixels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, FINE, 4, 2, 1, bias=False)
        self.level = nn.Conv2d(3, FINE, 1)
        self.fine = nn.Sequential(nn.BatchNorm2d(FINE), nn.ReLU(inplace=True), _layer(FINE, FINE))
        self.to_middle = _layer(FINE, MIDDLE, stride=2)
        self.middle = nn.Sequential(_layer(MIDDLE, MIDDLE), _layer(MIDDLE, MIDDLE))
        self.to_coarse = _layer(MIDDLE, COARSE, stride=2)
        self.coarse = nn.Sequential(_layer(COARSE, COARSE), _layer(COARSE, COARSE))
        self.from_coarse = _layer(COARSE, MIDDLE, 1)
        self.middle_again = _layer(MIDDLE, MIDDLE)
        self.from_middle = _layer(MIDDLE, FINE, 1)
        self.fine_again = nn.Sequential(_layer(FINE, FINE), _layer(FINE, LAST))
        self.last = nn.Conv2d(LAST, 1 + RAYS, 1)
        with torch.no_grad():
            self.last.weight *= 0.1
            self.last.bias.copy_(torch.tensor([0.1] + [USUAL_RADIUS] * RAYS).log())

    def forward(self, density: Tensor) -> Tensor:
        # Contrast is taken against the 20 µm around, so that a pale stain looks like a strong one.
        mean = _around(functional.avg_pool2d(density, 8))
        squares = _around(functional.avg_pool2d(density * density, 8))
        spread = functional.relu(squares - mean * mean).mean(1, keepdim=True).sqrt() + FAINTEST_CONTRAST
        contrast = (density - _smoothly(mean, 8.0)) * _smoothly(1 / spread, 8.0)
        fine = self.fine(self.stem(contrast) + self.level(functional.avg_pool2d(density, 2)))
        middle = self.to_middle(fine)
        middle = middle + self.middle(middle)
        coarse = self.to_coarse(middle)
        coarse = coarse + self.coarse(coarse)
        middle = self.middle_again(middle + _doubled(self.from_coarse(coarse)))
        return self.last(self.fine_again(fine + _doubled(self.from_middle(middle))))


def _smoothly(values: Tensor, factor: float) -> Tensor:
    return functional.interpolate(values, scale_factor=factor, mode="bilinear")
