"""The figures for tissue maps in docs/tissue-maps.md and docs/speed.md.

    python benchmarks/tissue_maps.py DATA WORK [--recipe NAME] [--only node|synthetic|stains|memory]

WORK gets node.png, the map of the real node, and two slides of 50 and 530 MB.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import node_regions
import numpy as np
import shapely
from mosaic import island, write_mosaic
from shapely import affinity

import napari_lymphoma as nl
from napari_lymphoma.analysis.tissue_map.picture import fitted, overlay_picture
from napari_lymphoma.slides import samples, synthetic
from napari_lymphoma.slides.source import Box

# The design was chosen on seeds 0 to 9.
SEEDS = range(100, 120)
LARGE_NODE = Box(0, 0, 7168, 7168)
STAINS = {
    "unchanged": (1, 1, 1),
    "10% paler": (0.9, 0.9, 0.9),
    "30% paler": (0.7, 0.7, 0.7),
    "15% darker": (1.15, 1.15, 1.15),
    "30% darker": (1.3, 1.3, 1.3),
    "10% less red absorbed": (0.9, 1, 1),
    "20% less red absorbed": (0.8, 1, 1),
}


def shares(found: nl.TissueMap, regions: tuple[nl.Annotation, ...]) -> np.ndarray:
    """For each region, the shares that the map's outlines paint right and wrong."""
    painted = {name: found.within(name).outline for name in found.classes}
    rows = []
    for region in regions:
        parts = {name: region.geometry.intersection(area).area for name, area in painted.items()}
        right = parts.pop(str(region.label))
        rows.append(np.divide((right, sum(parts.values())), region.geometry.area))
    return np.array(rows)


def by_class(values: np.ndarray, regions: tuple[nl.Annotation, ...]) -> dict[str, np.ndarray]:
    labels = np.array([region.label for region in regions])
    return {name: values[labels == name].mean(0) for name in dict.fromkeys(labels.tolist())}


def node_model(slide: nl.Slide, recipe: str, corrected: bool = False) -> nl.TissueModel:
    strokes = node_regions.annotations(node_regions.STROKES + node_regions.CORRECTIONS * corrected)
    return nl.train([nl.Sample(slide, annotations=strokes)], nl.load_recipe(recipe))


def node(data: Path, work: Path, recipe: str) -> None:
    for corrected in (False, True):
        _node(data, work, recipe, corrected)


def _node(data: Path, work: Path, recipe: str, corrected: bool) -> None:
    start = time.perf_counter()
    with nl.open_slide(data / "lymph-nodes/node-he.tif") as slide:
        model = node_model(slide, recipe, corrected)
        found = nl.analyse(slide, model)
        print(f"{found.headline}\nTaught, scored and mapped in {time.perf_counter() - start:.1f} s")
        size = fitted(slide.bounds, 2400)
        overlay, pixels = overlay_picture(found, slide.bounds, size), slide.read(slide.bounds, size).pixels
    alpha = overlay[..., 3:] / 255
    cv2.imwrite(str(work / "node.png"), np.uint8(pixels * (1 - alpha) + overlay[..., :3] * alpha)[..., ::-1])
    print("Its own score:", model.card.headline, model.facts()["By class"])
    regions = node_regions.annotations(node_regions.TEST)
    classes = by_class(shares(found, regions), regions)
    print(f"{len(regions)} test regions, right:", {name: f"{each[0]:.0%}" for name, each in classes.items()})
    print(f"Mean of the classes: {np.mean([each[0] for each in classes.values()]):.0%}")
    drawn = node_regions.annotations(node_regions.STROKES + node_regions.DEVELOPMENT + node_regions.TEST)
    centres = [each.geometry for each in drawn if each.label == node_regions.CENTRE]
    counted = [region.outline for region in found.regions(node_regions.CENTRE)]
    hit = sum(shapely.intersects(centre, counted).any() for centre in centres)
    print(f"Germinal centres: {hit} of the {len(centres)} labelled, among {len(counted)} counted")


def dice(one: shapely.Geometry, other: shapely.Geometry) -> float:
    return float(2 * one.intersection(other).area / (one.area + other.area))


def synthetic_dice(slide: nl.Slide, seed: int, recipe: str = "tissue-map") -> list[float]:
    truth = synthetic.true_regions()
    strokes = tuple(synthetic.random_strokes(truth, share=0.05, seed=seed))
    found = nl.analyse(slide, nl.train([nl.Sample(slide, annotations=strokes)], nl.load_recipe(recipe)))
    return [dice(found.within(name).outline, region) for name, region in truth.items()]


def synthetic_slide(data: Path, work: Path, recipe: str) -> None:
    with nl.open_slide(samples.synthetic_slide()[0]) as slide:
        scores = np.array([synthetic_dice(slide, seed, recipe) for seed in SEEDS])
    for name, column in zip(synthetic.true_regions(), scores.T, strict=True):
        print(f"{name}: mean Dice {column.mean():.2f}, lowest of {len(SEEDS)} {column.min():.2f}")


def restained(slide: nl.Slide, gains: tuple[float, float, float]) -> nl.Slide:
    """The large node at half size, with the optical density of each channel multiplied."""
    pixels = slide.read(LARGE_NODE, (LARGE_NODE.width // 2, LARGE_NODE.height // 2)).pixels
    table = np.rint(255 * (np.arange(256)[:, None] / 255) ** np.array(gains)).astype(np.uint8)
    return nl.Slide.from_array(cv2.LUT(pixels, table[None])).with_mpp(1.0)


def right_and_wrong(slide: nl.Slide, model: nl.TissueModel, gains: tuple[float, float, float]) -> np.ndarray:
    """On the test regions of the large node, other than fat, with each class counted equally."""
    regions = tuple(
        replace(region, geometry=affinity.scale(region.geometry, 0.5, 0.5, origin=(0, 0)))
        for region in node_regions.annotations(node_regions.TEST)
        if region.label != node_regions.FAT and region.geometry.bounds[2] < LARGE_NODE.width
    )
    found = nl.analyse(restained(slide, gains), model)
    return np.mean(list(by_class(shares(found, regions), regions).values()), axis=0)


def stains(data: Path, work: Path, recipe: str) -> None:
    with nl.open_slide(data / "lymph-nodes/node-he.tif") as slide:
        model = node_model(slide, recipe)
        for name, gains in STAINS.items():
            right, wrong = right_and_wrong(slide, model, gains)
            print(f"{name}: {right:.0%} right, {wrong:.0%} wrong, {1 - right - wrong:.0%} unpainted")
    for other in ("lymph-nodes/node-cytokeratin.tif", "slides/CMU-1-Small-Region.svs"):
        with nl.open_slide(data / other) as slide:
            print(f"{other}: {nl.analyse(slide, model).headline}")


def _mapped(path: Path, model: Path, out: Path) -> str:
    start = time.perf_counter()
    (outcome,) = nl.predict([path], out, model)
    seconds = time.perf_counter() - start
    # Linux's own figure: getrusage would give the parent's.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10
    return f"{sum(outcome.summary['area_mm2'].values()):.0f} mm² in {seconds:.0f} s, at a peak of {peak} MB"


def memory(data: Path, work: Path, recipe: str) -> None:
    """`predict`, with every file written, in a fresh process for each size."""
    fields, spawn = sorted((data / "nia").rglob("*.jpg"))[::8], multiprocessing.get_context("spawn")
    slides = [write_mosaic(work / f"{side}.tif", fields, island(side, len(fields))) for side in (15, 48)]
    strokes = tuple(
        nl.Annotation(shapely.Point(768 * (n + 1.5), 1152).buffer(200), f"Class {n % 5}") for n in range(15)
    )
    nl.save_model(nl.train([nl.Sample(slides[0], annotations=strokes)], nl.load_recipe(recipe)), work / "m")
    for slide in slides:
        with tempfile.TemporaryDirectory() as home, ProcessPoolExecutor(1, spawn) as pool:
            os.environ["NAPARI_LYMPHOMA_HOME"] = home
            print(pool.submit(_mapped, slide, work / "m", Path(home) / "out").result())


PARTS = {"node": node, "synthetic": synthetic_slide, "stains": stains, "memory": memory}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--recipe", default="tissue-map")
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NAPARI_LYMPHOMA_HOME"] = empty
        for part in [options.only] if options.only else PARTS:
            PARTS[part](options.data, options.work, options.recipe)
