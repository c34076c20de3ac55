"""Tile features for the designs that `designs.py` compares. None of them is fitted."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from scipy import ndimage
from skimage import color, feature, filters, measure, segmentation

MEAN = torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)
Tiles = np.ndarray
Extractor = Callable[[Tiles], np.ndarray]


def cut(path: Path) -> Tiles:
    field = cv2.imread(str(path))[:672, :672, ::-1]
    return field.reshape(3, 224, 3, 224, 3).swapaxes(1, 2).reshape(9, 224, 224, 3)


def normalised(tiles: Tiles) -> torch.Tensor:
    return (torch.from_numpy(tiles.copy()).permute(0, 3, 1, 2) / 255 - MEAN) / STD


@cache
def trunk(name: str, stage: int) -> torch.nn.Module:
    return timm.create_model(name, pretrained=True, features_only=True, out_indices=[stage]).eval()


@torch.inference_mode()
def resnet(tiles: Tiles, stage: int = 2, name: str = "resnet18.a1_in1k") -> np.ndarray:
    return trunk(name, stage)(normalised(tiles))[0].mean((2, 3)).numpy()


@torch.inference_mode()
def resnet_spread(tiles: Tiles) -> np.ndarray:
    return trunk("resnet18.a1_in1k", 2)(normalised(tiles))[0].std((2, 3)).numpy()


@cache
def dinov2_network() -> torch.nn.Module:
    from transformers import AutoModel

    return AutoModel.from_pretrained("facebook/dinov2-small").eval()


@torch.inference_mode()
def dinov2(tiles: Tiles) -> np.ndarray:
    return dinov2_network()(normalised(tiles)).last_hidden_state[:, 1:].mean(1).numpy()


def shrunk(tiles: Tiles, side: int) -> Tiles:
    return np.stack([cv2.resize(tile, (side, side), interpolation=cv2.INTER_AREA) for tile in tiles])


def reinhard(tiles: Tiles) -> Tiles:
    lab = color.rgb2lab(tiles)
    lab = (lab - lab.mean((0, 1, 2))) / lab.std((0, 1, 2)) * (14, 6, 6) + (55, 25, -20)
    return (color.lab2rgb(lab) * 255).astype(np.uint8)


def disturbed(tiles: Tiles) -> Tiles:
    """Random stain strength, blur and JPEG quality."""
    rng = np.random.default_rng(int(tiles.sum()))
    out = []
    for tile in tiles:
        density = -np.log((tile + 1.0) / 256) * rng.uniform(0.6, 1.4) * rng.uniform(0.8, 1.2, 3)
        tile = (255 * np.exp(-density)).astype(np.uint8)
        tile = cv2.GaussianBlur(tile, (0, 0), rng.uniform(0.1, 1.2))
        _, data = cv2.imencode(".jpg", tile, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))])
        out.append(cv2.imdecode(data, cv2.IMREAD_COLOR))
    return np.stack(out)


def nuclei(tile: np.ndarray) -> np.ndarray:
    """Size, shape and chromatin of watershed-segmented nuclei, as quantiles."""
    dark = -np.log((tile[..., :2].mean(-1) + 1) / 256)
    dark = (dark - dark.mean()) / (dark.std() + 1e-6)
    smooth = ndimage.gaussian_filter(dark, 1.2)
    mask = ndimage.binary_fill_holes(smooth > filters.threshold_otsu(smooth))
    height = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), 1) + smooth
    seeds = np.zeros(mask.shape, int)
    peaks = feature.peak_local_max(height, min_distance=4, labels=mask.astype(int))
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    labels = segmentation.watershed(-height, seeds, mask=mask)
    names = ("area", "eccentricity", "extent", "axis_minor_length", "intensity_mean", "intensity_std")
    table = np.array(list(measure.regionprops_table(labels, dark, properties=names).values()))
    return np.r_[np.quantile(table, [0.1, 0.3, 0.5, 0.7, 0.9], axis=1).ravel(), len(peaks), mask.mean()]


EXTRACTORS: dict[str, Extractor] = {
    "stage2": resnet,
    "stage1": lambda tiles: resnet(tiles, 1),
    "px160": lambda tiles: resnet(shrunk(tiles, 160)),
    "px112": lambda tiles: resnet(shrunk(tiles, 112)),
    "spread": resnet_spread,
    "stage3": lambda tiles: resnet(tiles, 3),
    "turned": lambda tiles: resnet(tiles[:, ::-1, ::-1].swapaxes(1, 2)),
    "reinhard": lambda tiles: resnet(reinhard(tiles)),
    "disturbed": lambda tiles: resnet(disturbed(tiles)),
    "nuclei": lambda tiles: np.stack([nuclei(tile) for tile in tiles]),
    "resnet50": lambda tiles: resnet(tiles, 3, "resnet50.a1_in1k"),
    "dinov2": dinov2,
}


def features(name: str, files: list[Path], cache_folder: Path) -> np.ndarray:
    """Field x tile x feature."""
    stored = cache_folder / f"{name}.npy"
    if not stored.exists():
        np.save(stored, np.stack([EXTRACTORS[name](cut(path)) for path in files]))
    return np.load(stored)
