"""How often a copy is recognised, and how often different images are taken for copies.

python benchmarks/copies.py DATA_FOLDER

The limits were chosen on nia, tokai, blood-cells and drawn tissue; the other sets had no say.
"""

import csv
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from napari_lymphoma.slides.fingerprint import copies_among, copies_between, fingerprint
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide, resized

SETS = {
    "nia": ["nia/*/*.jpg"],
    "tokai": ["tokai/*/*.jpg"],
    "blood-cells": ["blood-cells/*/*.jpg"],
    "breakhis": ["breakhis/*/*.jpg"],
    "bccd": ["blood-masks/bccd/images/*.jpg"],
    "cellavision": ["blood-masks/cellavision/images/*.jpg"],
    "nuclei": ["nuclei/*/*.jpg"],
    "ki67": ["ki67/*/*.jpg"],
    "slides": ["lymph-nodes/*.tif", "slides/*.svs", "slides/dicom-camelyon/*.dcm", "serial/*.jpg"],
}
COPIED_PER_SET = 25
LAYOUTS_PER_SET = 25
GLASS = (243, 243, 243)

Change = Callable[[np.ndarray], np.ndarray]


def resaved(pixels: np.ndarray, quality: int = 50) -> np.ndarray:
    _, encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1]


def zoomed(pixels: np.ndarray, zoom: float) -> np.ndarray:
    return resized(pixels, round(pixels.shape[1] * zoom), round(pixels.shape[0] * zoom))


def recoloured(pixels: np.ndarray) -> np.ndarray:
    return np.clip(255 * (pixels / 255) ** 1.2 * (1.08, 0.95, 1.03) + 5, 0, 255).astype(np.uint8)


def turned(pixels: np.ndarray, degrees: float) -> np.ndarray:
    """In the same frame: the corners are cut off, and the gaps are black."""
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    return cv2.warpAffine(pixels, matrix, (width, height))


def cropped(pixels: np.ndarray, across: float, down: float, at: float = 0.5) -> np.ndarray:
    """`at` is 0 for the top left corner and 0.5 for the centre."""
    height, width = pixels.shape[:2]
    x, y = round(width * (1 - across) * at), round(height * (1 - down) * at)
    return pixels[y : y + round(height * down), x : x + round(width * across)]


def captioned(pixels: np.ndarray) -> np.ndarray:
    """With a caption at the top and a scale bar at the bottom."""
    pixels = pixels.copy()
    height, width = pixels.shape[:2]
    corner, size = (width // 30, height // 10), width / 500
    cv2.putText(
        pixels, "Case 2031-B H&E x20", corner, cv2.FONT_HERSHEY_SIMPLEX, size, (0, 0, 0), 1 + width // 250
    )
    pixels[int(0.88 * height) :, int(0.7 * width) :] = 255
    pixels[int(0.93 * height) : int(0.95 * height), int(0.73 * width) : int(0.97 * width)] = 0
    return pixels


def through_eyepiece(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    y, x = np.ogrid[:height, :width]
    inside = np.hypot(x - width / 2, y - height / 2) < 0.45 * min(width, height)
    return pixels * inside[..., None]


def on_glass(pixels: np.ndarray) -> np.ndarray:
    slide = np.full((600, 900, 3), GLASS, np.uint8)
    slide[200:424, 300:524] = resized(pixels, 224, 224)
    return slide


COPIES: dict[str, Change] = {
    "JPEG 90": lambda pixels: resaved(pixels, 90),
    "JPEG 50": resaved,
    "quarter turn": np.rot90,
    "flip": np.fliplr,
    "colour": recoloured,
    "0.5x": lambda pixels: zoomed(pixels, 0.5),
    "2x": lambda pixels: zoomed(pixels, 2),
    "flip, colour, 0.7x, JPEG 70": lambda pixels: resaved(zoomed(recoloured(pixels[::-1]), 0.7), 70),
    "0.5x, JPEG 50": lambda pixels: resaved(zoomed(pixels, 0.5)),
    "turn by 10": lambda pixels: turned(pixels, 10),
    "turn by 45": lambda pixels: turned(pixels, 45),
    "centre 49%": lambda pixels: cropped(pixels, 840 / 1388, 840 / 1040),
    "centre 49%, JPEG 75": lambda pixels: resaved(cropped(pixels, 840 / 1388, 840 / 1040), 75),
    "corner 49%": lambda pixels: cropped(pixels, 0.7, 0.7, at=0),
    "centre 25%": lambda pixels: cropped(pixels, 0.5, 0.5),
    "caption added": captioned,
    "squeezed by 25%": lambda pixels: resized(pixels, pixels.shape[1] * 3 // 4, pixels.shape[0]),
}
LAYOUTS: dict[str, Change] = {
    "caption": captioned,
    "eyepiece": through_eyepiece,
    "on glass": on_glass,
    "on glass, caption": lambda pixels: captioned(on_glass(pixels)),
}


def overviews(paths: Iterable[Path]) -> Iterator[np.ndarray]:
    for path in paths:
        with open_slide(path) as slide:
            yield slide.overview()


def prints_of(images: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([fingerprint(Slide.from_array(image)) for image in images])


def as_set(pairs: np.ndarray) -> set[tuple[int, int]]:
    return {(i, j) for i, j in pairs.tolist()}


def spread(paths: list[Path], count: int) -> list[Path]:
    return paths[:: max(len(paths) // count, 1)][:count]


def report_copies(files: dict[str, list[Path]]) -> None:
    images = {name: list(overviews(spread(paths, COPIED_PER_SET))) for name, paths in files.items()}
    originals = {name: prints_of(images[name]) for name in files}
    print(f"{'Copies recognised':28}", *(f"{name:>11}" for name in files))
    for kind, change in COPIES.items():
        shares = []
        for name in files:
            pairs = copies_between(prints_of(map(change, images[name])), originals[name])
            shares.append(f"{np.sum(pairs[:, 0] == pairs[:, 1])}/{len(images[name])}")
        print(f"{kind:28}", *(f"{share:>11}" for share in shares), flush=True)


def report_layouts(files: dict[str, list[Path]]) -> None:
    paths = [path for each in files.values() for path in spread(each, LAYOUTS_PER_SET)]
    images = [resized(image, 448, 448) for image in overviews(paths)]
    before = as_set(copies_among(prints_of(images)))
    print(f"\nPairs that a shared layout adds among {len(images)} images")
    for kind, change in LAYOUTS.items():
        print(f"{kind:28}", len(as_set(copies_among(prints_of(map(change, images)))) - before), flush=True)


def report_pairs(data: Path, files: dict[str, list[Path]]) -> None:
    cases = {}
    for manifest in data.glob("*/manifest.csv"):
        for row in csv.DictReader(manifest.read_text().splitlines()):
            cases[manifest.parent / row["file"]] = row.get("case")
    paths = [path for each in files.values() for path in each]
    prints = prints_of(overviews(paths))
    start = time.perf_counter()
    pairs = copies_among(prints)
    print(f"\n{len(pairs)} pairs among all {len(paths)} images, in {time.perf_counter() - start:.1f} s")
    for i, j in pairs:
        one, other = cases.get(paths[i]), cases.get(paths[j])
        verdict = (
            "case unknown" if not (one and other) else "same case" if one == other else "DIFFERENT CASES"
        )
        print(f"{verdict:16}", paths[i].relative_to(data), paths[j].relative_to(data))


def main(data: Path) -> None:
    files = {name: sorted(path for glob in globs for path in data.glob(glob)) for name, globs in SETS.items()}
    report_copies(files)
    report_layouts(files)
    report_pairs(data, files)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
