"""Train the bundled nucleus detector on NuInsSeg, the 2018 Data Science Bowl and drawn sections.

python scripts/train_nuclei.py NUCLEI_FOLDER napari_lymphoma/weights/nuclei.onnx

Five organs of NuInsSeg are held out. `benchmarks/nuclei_accuracy.py` scores the detector on them.
"""

import argparse
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import torch
from nuclei_training.examples import example
from nuclei_training.network import StarNet
from nuclei_training.sections import Section, drawn_section, real_section
from torch import Tensor
from torch.nn import functional

from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.features import graphs
from napari_lymphoma.features.colour import DENSITY

HELD_OUT = ("human_bladder", "human_cardia", "human_lung", "human_rectum", "mouse_thymus")
STEPS, BATCH = 20_000, 12
DRAWN, DRAWN_SHARE = 1500, 0.33


def sections(root: Path, rng: np.random.Generator) -> tuple[list[Section], np.ndarray]:
    """The sections, and the chance of each. A field with more nuclei has more to teach."""
    frozen = [path for path in sorted(root.glob("nuinsseg/*.jpg")) if not path.name.startswith(HELD_OUT)]
    real = [real_section(path) for path in frozen + sorted(root.glob("dsb2018/*.jpg"))]
    counts = np.array([len(np.unique(section.labels)) for section in real])
    sparse = [section for section, count in zip(real[: len(frozen)], counts, strict=False) if count < 25]
    drawn = [drawn_section(rng, sparse) for _ in range(DRAWN)]
    worth = np.sqrt(counts) * np.where(np.arange(len(real)) < len(frozen), 1, 1.5)
    return real + drawn, np.r_[(1 - DRAWN_SHARE) * worth / worth.sum(), np.full(DRAWN, DRAWN_SHARE / DRAWN)]


def batches(root: Path) -> Iterator[list[Tensor]]:
    rng = np.random.default_rng(0)
    known, chances = sections(root, rng)

    def batch(_: int) -> list[Tensor]:
        examples = [example(rng, known[n]) for n in rng.choice(len(known), BATCH, p=chances)]
        pixels, *targets = (np.stack(part) for part in zip(*examples, strict=True))
        return [torch.from_numpy(DENSITY[pixels]).permute(0, 3, 1, 2), *map(torch.from_numpy, targets)]

    return map_ahead(batch, count(), workers=1)  # One, so that the random numbers come in order.


def loss(found: Tensor, score: Tensor, radii: Tensor, trust: Tensor) -> Tensor:
    found = found.permute(0, 2, 3, 1)
    middles = radii[..., 0] > 0
    # A ratio of radii, since a pixel matters more to a lymphocyte than to a large nucleus.
    misfit = (found[middles][:, 1:] - radii[middles].log()).abs().mean(1)
    weights = score[middles] ** 2
    outline = (misfit * weights).sum() / (weights.sum() + 1)
    return functional.binary_cross_entropy_with_logits(found[..., 0], score, trust) + 0.4 * outline


def _orthogonal(update: Tensor) -> Tensor:
    """Muon's step (Jordan et al. 2024). torch's own takes no convolutions, and is slow on a CPU."""
    matrix = update.flatten(1) / (update.norm() + 1e-7)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * square @ square - 4.775 * square) @ matrix
    return matrix.view(update.shape)


def train(root: Path, steps: int) -> Iterator[StarNet]:
    """The network after each thousand steps, and at the end."""
    torch.manual_seed(0)
    network = StarNet().to(memory_format=torch.channels_last)
    kernels = {p: torch.zeros_like(p) for p in network.parameters() if p.ndim == 4 and p.shape[-1] == 3}
    adam = torch.optim.AdamW([p for p in network.parameters() if p not in kernels], weight_decay=0.01)
    losses = []
    for step, (density, *targets) in zip(range(steps), batches(root), strict=False):
        pace = min((step + 1) / 100, 1, (1 - step / steps) / 0.7)
        adam.param_groups[0]["lr"] = 4e-3 * pace
        network.train().zero_grad()
        (missed := loss(network(density), *targets)).backward()
        adam.step()
        with torch.no_grad():
            for kernel, momentum in kernels.items():
                momentum.lerp_(kernel.grad, 0.05)
                kernel.mul_(1 - 4e-4 * pace).sub_(
                    _orthogonal(kernel.grad.lerp(momentum, 0.95)), alpha=0.012 * pace
                )
        losses.append(missed.item())
        if (step + 1) % 1000 == 0 or step + 1 == steps:
            print(f"step {step + 1}: loss {np.mean(losses[-1000:]):.4f}", flush=True)
            yield network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=STEPS)
    given = parser.parse_args()
    cv2.setNumThreads(1)
    for network in train(given.root, given.steps):
        plain = StarNet()
        plain.load_state_dict(network.state_dict())
        given.out.write_bytes(graphs.export(plain, np.zeros((1, 3, 96, 128), np.float32), (2, 3)))


if __name__ == "__main__":
    main()
