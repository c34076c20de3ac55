"""How well sections align, how long it takes, and how often unrelated ones are said to.

python benchmarks/alignment.py DATA serial [--pairs he-cd31 ...] [--angles 12]
python benchmarks/alignment.py DATA nodes
python benchmarks/alignment.py DATA unrelated [--set design] [--count 150]

DATA is the folder of real images. docs/alignment.md says which of them the design saw.
"""

import argparse
import csv
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import napari_lymphoma as nl
from napari_lymphoma.analysis.alignment.affine import transformed
from napari_lymphoma.analysis.alignment.reading import read_section
from napari_lymphoma.analysis.alignment.whole import Fit, fit_whole
from napari_lymphoma.base.progress import silent

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from made_sections import placed, restained, section

FILLS = ((255, 255, 255), (0, 0, 0), (128, 128, 128))
SECONDS = 10
FIELDS = ("nia", "breakhis", "tokai", "nuclei/monuseg")


def picture(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))


def aligned(fixed: np.ndarray, moving: np.ndarray) -> nl.Alignment:
    return nl.align(nl.Slide.from_array(fixed), nl.Slide.from_array(moving))


def whole_fit(fixed: np.ndarray, moving: np.ndarray, stated_zoom: float | None) -> Fit:
    """The step that decides whether they are aligned."""
    one, other = (read_section(nl.Slide.from_array(pixels), silent) for pixels in (fixed, moving))
    return fit_whole(one, other, stated_zoom, silent) if one and other else Fit(np.eye(3))


def landmark_errors(
    data: Path, pair: str, degrees: float = 0, flipped: bool = False, zoom: float = 1, fill: tuple = FILLS[0]
) -> tuple[float, float]:
    """The median error of the matrix and of the whole map, in % of MOVING's diagonal before it was turned."""
    fixed, moving = (picture(data / f"serial/{name}.jpg") for name in pair.split("-"))
    here, there = (
        np.loadtxt(data / f"serial/{name}.csv", delimiter=",", skiprows=1) for name in pair.split("-")
    )
    turned, matrix = placed(moving, degrees, flipped, zoom, fill)
    alignment = aligned(fixed, turned)
    if not alignment.aligned:
        return np.inf, np.inf
    found = np.array([transformed(alignment.matrix, here), alignment.forward(here)])
    errors = np.median(np.linalg.norm(found - transformed(matrix, there), axis=-1), axis=1)
    whole, local = 100 * errors / (zoom * np.hypot(*moving.shape[:2]))
    return whole, local


def serial(data: Path, pairs: list[str], angles: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    for pair in pairs:
        turns = (np.arange(angles) + random.random(angles)) * 360 / angles
        errors = np.array(
            [
                landmark_errors(data, pair, turn, bool(n % 2), 2 ** random.uniform(-1, 1), FILLS[n % 3])
                for n, turn in enumerate(turns)
            ]
        )
        print(f"{pair}: {np.isfinite(errors[:, 0]).sum()} of {angles} aligned")
        for name, values in zip(("matrix", "with the local step"), errors.T, strict=True):
            print(f"  {name}: median {np.median(values):.2f}%, worst {values.max():.2f}%", flush=True)


def nodes(data: Path) -> None:
    paths = data / "lymph-nodes/node-he.tif", data / "lymph-nodes/node-cytokeratin.tif"
    found, times = [], []
    for first, second in (paths, paths[::-1]) * 2:
        start = time.perf_counter()
        with nl.open_slide(first) as fixed, nl.open_slide(second) as moving:
            found.append(nl.align(fixed, moving))
        times.append(time.perf_counter() - start)
    print("Opening and aligning, each way twice:", ", ".join(f"{each:.1f} s" for each in times))
    if max(times) > SECONDS or not all(each.aligned for each in found):
        sys.exit(f"The pair must align within {SECONDS} s.")
    with nl.open_slide(paths[0]) as slide:
        tissue, mpp = read_section(slide, silent).tissue_points(317), slide.scale.x
    there, back = found[:2]
    gaps = mpp * np.linalg.norm(back.forward(there.forward(tissue)) - tissue, axis=1)
    print(
        "The two directions differ by {:.0f} µm (median), {:.0f} µm (95%)".format(
            *np.quantile(gaps, [0.5, 0.95])
        )
    )
    print(f"Matched: {there.is_matched(tissue).mean():.0%} of the tissue")
    for name, mapping, points in (
        ("forward", there.forward, tissue),
        ("backward", there.backward, there.forward(tissue)),
    ):
        start = time.perf_counter()
        mapping(points)
        middle = time.perf_counter()
        for point in points[::100]:
            mapping([point])
        each = (time.perf_counter() - middle) / len(points[::100])
        print(f"{name}: {1000 * each:.2f} ms a point; {middle - start:.2f} s for {len(points):,}")


def _cases(folder: Path) -> list[list[Path]]:
    """The files of each case. Where cases are not given, each file is one."""
    if not (folder / "manifest.csv").exists():
        return [[path] for path in sorted(folder.rglob("*.jpg"))]
    cases: dict[str, list[Path]] = {}
    with (folder / "manifest.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            cases.setdefault(row["case"], []).append(folder / row["file"])
    return list(cases.values())


def _as_node(pixels: np.ndarray) -> np.ndarray:
    """The field cut round, in a capsule, on glass: the same outline whatever is inside."""
    side = min(pixels.shape[:2])
    radius = np.hypot(*np.mgrid[:side, :side] - side / 2)[..., None] / side
    return np.where(
        radius > 0.44, 245, np.where(radius > 0.41, (200, 120, 160), pixels[:side, :side])
    ).astype(np.uint8)


def unrelated_pairs(
    data: Path, half: int, count: int, seed: int
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The two halves share no case, no file and no drawing."""
    random = np.random.default_rng([half, seed])
    cases = {name: _cases(data / name)[half::2] for name in FIELDS}
    for n in range(count):
        if n % 5 == 4:
            drawing = 10_000 * (2 * seed + half + 1) + 2 * n
            yield "drawn nodes", section(drawing), restained(section(drawing + 1), random.uniform(0, 360))[0]
            continue
        name, form = FIELDS[n % 5], ("as they are", "turned on white", "cut round")[n % 3]
        chosen = [cases[name][each] for each in random.choice(len(cases[name]), 2, replace=False)]
        fields = [picture(files[random.integers(len(files))]) for files in chosen]
        if form == "turned on white":
            fields = [placed(field, random.uniform(0, 360), fill=FILLS[0])[0] for field in fields]
        yield f"{name}, {form}", *(map(_as_node, fields) if form == "cut round" else fields)


def unrelated(data: Path, half: int, count: int, seed: int) -> None:
    pairs = enumerate(unrelated_pairs(data, half, count, seed))
    found = [(whole_fit(one, other, 1 if n % 2 else None), kind) for n, (kind, one, other) in pairs]
    found.sort(key=lambda each: each[0].support)
    print(f"{sum(fit.is_convincing for fit, _ in found)} of {count} aligned")
    print(f"Median support {found[count // 2][0].support:.1f}; the highest:")
    for fit, kind in found[:-6:-1]:
        print(f"  {fit.support:.1f}, with a rival of {fit.rival:.1f}: {kind}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("what", choices=["serial", "nodes", "unrelated"])
    parser.add_argument("--pairs", nargs="+", default=["he-cd31", "he-ki67", "cd31-ki67"])
    parser.add_argument("--angles", type=int, default=12)
    parser.add_argument("--set", choices=["design", "test"], default="test")
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.what == "serial":
        serial(options.data, options.pairs, options.angles, options.seed)
    elif options.what == "nodes":
        nodes(options.data)
    else:
        unrelated(options.data, int(options.set == "test"), options.count, options.seed)


if __name__ == "__main__":
    main()
