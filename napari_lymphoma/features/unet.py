"""The U-Net that isolates white cells, and its training."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.features import graphs
from napari_lymphoma.features.seeding import seeded_torch

CROP = 64
WIDTHS = (12, 24, 48, 64)


def _convolutions(before: int, after: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs in (before, after):
        layers += [nn.Conv2d(inputs, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        pairs = list(zip(WIDTHS, WIDTHS[1:], strict=False))
        self.first = _convolutions(3, WIDTHS[0])
        self.down = nn.ModuleList(_convolutions(a, b) for a, b in pairs)
        self.dropout = nn.Dropout(0.5)
        self.widen = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairs[::-1])
        self.up = nn.ModuleList(_convolutions(2 * a, a) for a, _ in pairs[::-1])
        self.last = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, tiles: Tensor) -> Tensor:
        maps = [self.first(tiles.permute(0, 3, 1, 2).float() / 127.5 - 1)]
        for block in self.down:
            maps.append(block(nn.functional.max_pool2d(maps[-1], 2)))
        found = self.dropout(maps.pop())
        for widen, block in zip(self.widen, self.up, strict=True):
            found = block(torch.cat([widen(found), maps.pop()], dim=1))
        return self.last(found)[:, 0]


def _example(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random crop in a random stain. Laboratories differ far more than one training set does."""
    inside = np.argwhere(mask > 0.5)
    near_cell = len(inside) and rng.random() < 0.8
    y, x = inside[rng.integers(len(inside))] if near_cell else rng.integers(mask.shape)
    matrix = cv2.getRotationMatrix2D((float(x), float(y)), rng.uniform(0, 360), rng.uniform(0.6, 1.3))
    matrix[:, 2] += CROP / 2 - np.array([x, y]) + rng.uniform(-12, 12, 2)
    white = np.quantile(image[::4, ::4], 0.9, axis=(0, 1))
    image, mask = (
        cv2.warpAffine(a, matrix, (CROP, CROP), borderMode=cv2.BORDER_REFLECT) for a in (image, mask)
    )
    density = -np.log(np.maximum(image, 1) / white)
    mixing = np.eye(3) + rng.normal(0, 0.12, (3, 3))
    # The cell and its surroundings are stained apart, as pale cytoplasm beside strong red cells needs.
    cell_tint = np.exp(rng.normal(0, 0.2, 3)) * rng.uniform(0.6, 1.5)
    around_tint = np.exp(rng.normal(0, 0.25, 3)) * rng.uniform(0.6, 1.5) * (1, rng.uniform(1, 1.6), 1)
    tint = mask[..., None] * cell_tint + (1 - mask[..., None]) * around_tint
    density = (density * tint * (1 + rng.uniform(0, 3) * mask[..., None] * density.clip(0))) @ mixing
    light = rng.uniform(185, 255) * rng.uniform(0.85, 1.05, 3)
    pixels = light * np.exp(-density * rng.uniform(0.8, 2.4))
    pixels += rng.uniform(0, 2.5) * (pixels - cv2.GaussianBlur(pixels, (0, 0), 1))
    return np.clip(pixels + rng.normal(0, 2, pixels.shape), 0, 255).astype(np.uint8), mask


@seeded_torch()
def train_unet(images: list[np.ndarray], masks: list[np.ndarray], steps: int, progress: Progress) -> bytes:
    """An ONNX graph, from images and 0-to-1 masks at the scale of `cells.TILE_PIXELS`."""
    rng, network = np.random.default_rng(0), UNet()
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for step in range(steps):
        progress(Step("Training the U-Net", step, steps))
        examples = [_example(images[n], masks[n], rng) for n in rng.integers(len(images), size=16)]
        pixels, truth = (torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True))
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(pixels), truth).backward()
        optimiser.step()
        schedule.step()
    return graphs.export(network, np.zeros((2, CROP, CROP + 8, 3), np.uint8), (0, 1, 2))
