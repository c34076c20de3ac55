"""Train the bundled white-cell U-Net on BCCD, and report its Dice on images it has not seen.

python scripts/train_unet.py BLOOD_MASKS_FOLDER napari_lymphoma/weights/white-cells.onnx
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from napari_lymphoma.base.progress import silent
from napari_lymphoma.features.cells import segment
from napari_lymphoma.features.graphs import Graph
from napari_lymphoma.features.unet import train_unet

# How far to shrink each set so that a white cell is about 40 px wide.
SHRINK = {"bccd": 4, "cellavision": 3}
STEPS = 1500


def load(root: Path, name: str) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Images at the U-Net's scale, and masks at full size."""
    factor = 1 / SHRINK[name]
    images = [cv2.imread(str(path))[..., ::-1] for path in sorted((root / name / "images").iterdir())]
    masks = [cv2.imread(str(path), 0) > 64 for path in sorted((root / name / "masks").iterdir())]
    return [cv2.resize(i, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA) for i in images], masks


def dice(unet: Graph, images: list[np.ndarray], masks: list[np.ndarray]) -> float:
    scores = []
    for image, truth in zip(images, masks, strict=True):
        found = cv2.resize(segment(image, unet).astype(np.float32), truth.shape[::-1]) > 0.5
        scores.append((2 * (found & truth).sum() + 1) / (found.sum() + truth.sum() + 1))
    return float(np.mean(scores))


def held_out_dice(unet: Graph, root: Path) -> dict[str, float]:
    images, masks = load(root, "bccd")
    split = len(images) * 4 // 5
    return {
        "bccd, last fifth": dice(unet, images[split:], masks[split:]),
        "cellavision": dice(unet, *load(root, "cellavision")),
    }


def main(root: Path, out: Path) -> None:
    images, masks = load(root, "bccd")
    images = images[: len(images) * 4 // 5]
    small = [
        cv2.resize(mask.astype(np.float32), image.shape[1::-1], interpolation=cv2.INTER_AREA)
        for image, mask in zip(images, masks, strict=False)
    ]
    graph = train_unet(images, small, STEPS, silent)
    out.write_bytes(graph)
    print(held_out_dice(Graph(graph), root))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
