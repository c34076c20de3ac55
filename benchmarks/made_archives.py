"""Archives for benchmarks and tests: the TCGA cases as feature files, and mosaics of known make-up."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import h5py
import numpy as np
import tifffile
from PIL import Image

TILE = 224
CARRIERS = 0.1


def write_cases(
    folder: Path, rows: Iterable[Sequence[str]], header: Sequence[str] = ("Case", "Diagnosis")
) -> Path:
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *dict.fromkeys(map(tuple, rows))])
    return folder


def write_features(path: Path, vectors: np.ndarray, encoder: str = "", across: int = 0) -> Path:
    """As TRIDENT writes them; with `across`, the tiles lie in rows of that many."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("features", data=vectors, chunks=(1, vectors.shape[1]))
        if encoder:
            file["features"].attrs["encoder"] = encoder
        if across:
            file["coords"] = np.c_[np.divmod(np.arange(len(vectors)), across)][:, ::-1] * TILE
            file["coords"].attrs.update(
                patch_size_level0=TILE, target_magnification=20, level0_magnification=20
            )
    return path


def tcga_archive(data: Path, folder: Path) -> Path:
    with np.load(data / "tcga-vectors" / "kidney.npz") as stored:
        vectors, slide, *columns = (stored[key] for key in ("vectors", "slide", "case", "label", "site"))
    for number, case in enumerate(columns[0]):
        write_features(folder / f"{case}-DX{number}.h5", vectors[slide == number])
    return write_cases(folder, zip(*columns, strict=True), ("Case", "Diagnosis", "Site"))


def is_carrier(tiles: int) -> np.ndarray:
    """Every tenth tile, so that they form no region."""
    return np.arange(tiles) % round(1 / CARRIERS) == 3


def made_up_bag(rng: np.random.Generator, label: int, tiles: int, width: int) -> np.ndarray:
    """Noise with a shift of its own, as a stain gives. Only the carriers differ by class."""
    direction = np.random.default_rng([label, width]).normal(size=width)
    bag = rng.standard_normal((tiles, width), np.float32) + rng.normal(0, 0.5, width).astype(np.float32)
    bag[is_carrier(tiles)] += 6 * direction / np.linalg.norm(direction)
    return bag


def made_up_archive(
    folder: Path,
    cases: int,
    tiles: int,
    width: int,
    seed: int,
    classes: Sequence[str] = ("FL", "MCL"),
    sites: int = 0,
) -> Path:
    rng, rows = np.random.default_rng(seed), []
    for number in range(cases):
        label, case = number % len(classes), f"H{seed:02}-{number:04}"
        write_features(folder / f"{case} A1.h5", made_up_bag(rng, label, tiles, width), "made-up", across=10)
        rows.append([case, classes[label], *[f"Site {number // len(classes) % max(sites, 1)}"] * bool(sites)])
    return write_cases(folder, rows, ("Case", "Diagnosis", "Site")[: len(rows[0])])


def tissue_mosaics(data: Path, folder: Path, tiles: int = 50) -> Path:
    """Sixty slides. Each has five neighbouring Tokai tiles of one class, among tiles of NIA fields.

    No tile is used twice, and the choice of fields has nothing to do with the class.
    """
    rng, rows = np.random.default_rng(0), []
    fields, carriers = sorted((data / "nia").rglob("*.jpg")), is_carrier(tiles)
    backgrounds = rng.permutation(np.reshape(fields[:360], (60, 6)))
    folder.mkdir(parents=True, exist_ok=True)
    for number, own in enumerate(backgrounds):
        label, case = ("FL", "REACTIVE")[number % 2], f"M-{number:04}"
        pixels = np.array([np.asarray(Image.open(path))[: 3 * TILE, : 3 * TILE] for path in own])
        mosaic = (
            pixels.reshape(6, 3, TILE, 3, TILE, 3).swapaxes(2, 3).reshape(-1, TILE, TILE, 3)[:tiles].copy()
        )
        paths = sorted((data / "tokai" / label).iterdir())[number // 2 * carriers.sum() :][: carriers.sum()]
        mosaic[carriers] = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
        image = mosaic.reshape(-1, 5, TILE, TILE, 3).swapaxes(1, 2)
        image = image.reshape(image.shape[0] * TILE, -1, 3)
        scale = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
        tifffile.imwrite(folder / f"{case}.tif", image, tile=(TILE, TILE), photometric="rgb", **scale)
        rows.append([case, label])
    return write_cases(folder, rows)
