"""What tissue detection and quality control make of real images, and of tiles spoilt by computer.

python benchmarks/quality.py DATA_FOLDER
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from napari_lymphoma.features.extractor import Preparation, tile_positions
from napari_lymphoma.features.quality import FAULTS, QualityLimits, is_fat, slide_reference
from napari_lymphoma.slides.grid import Tiling, plan_grid
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import check_brightfield, find_tissue

# name: (files, µm/px for those that do not say)
REAL_SETS: dict[str, tuple[str, float | None]] = {
    "node, H&E": ("lymph-nodes/node-he.tif", None),
    "node, cytokeratin": ("lymph-nodes/node-cytokeratin.tif", None),
    "skin": ("slides/CMU-1-Small-Region.svs", None),
    "TCGA": ("slides/tcga-jpeg2000-no-mpp.svs", 0.5),
    "NIA": ("nia/*/*.jpg", None),
    "Tokai": ("tokai/*/*", None),
    "BreakHis": ("breakhis/**/*.jpg", None),
    "MoNuSeg": ("nuclei/monuseg/*.jpg", None),
    "Ki-67, BCData": ("ki67/bcdata/*.jpg", 0.25),
    "Ki-67, SHIDC": ("ki67/shidc/*.jpg", 0.3),
}
Change = Callable[[np.ndarray], np.ndarray]


def folded(tile: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
    doubled = tile.astype(float)
    doubled[rows] *= tile[::-1][rows] / 255
    return doubled


# name: (what is done to a tile, the fault that it should be given)
SPOILS: dict[str, tuple[Change, str]] = {
    "blurred by 1.5 µm": (lambda tile: cv2.GaussianBlur(tile, (0, 0), 3), "blurred"),
    "blurred by 4 µm": (lambda tile: cv2.GaussianBlur(tile, (0, 0), 8), "blurred"),
    "green ink": (lambda tile: tile * np.array([0.2, 0.9, 0.5]), "pen mark"),
    "blue ink": (lambda tile: tile * np.array([0.15, 0.45, 1.0]), "pen mark"),
    "black ink": (lambda tile: tile * 0.1 + 10, "pen mark"),
    "red ink": (lambda tile: tile * np.array([0.95, 0.15, 0.2]), "pen mark"),
    "folded double": (folded, "fold"),
    "a fold 40 µm wide": (lambda tile: folded(tile, slice(20, 100)), "fold"),
}


class Judged(NamedTuple):
    boxes: np.ndarray
    coverage: np.ndarray
    faults: np.ndarray
    fat: np.ndarray

    def named(self) -> list[str]:
        return [FAULTS[fault] for fault in self.faults]


def judge(slide: Slide) -> Judged:
    """The tiles of a slide under the default limits, as the pipeline finds them."""
    check_brightfield(slide)
    grid, tissue = plan_grid(slide, Tiling())[0], find_tissue(slide)
    boxes, reference = grid.boxes(tile_positions(grid, tissue)), slide_reference(slide, tissue)
    parts = np.array_split(grid.windows(boxes), len(boxes) // 64 + 1)
    measures = np.concatenate([Preparation(Tiling()).read(slide, part)[0] for part in parts])
    faults = QualityLimits().faults(measures, reference)
    return Judged(boxes, tissue.coverage(boxes), faults, is_fat(measures, reference))


def opened(data: Path, name: str) -> Iterator[Slide]:
    pattern, mpp = REAL_SETS[name]
    for path in sorted(data.glob(pattern)):
        with open_slide(path, mpp) as slide:
            yield slide


def summary(slides: Iterable[Slide]) -> str:
    """A table row, about the tiles that are mostly tissue."""
    masked, judged = [], []
    for slide in slides:
        masked.append(find_tissue(slide).mask.mean())
        judged.append(judge(slide))
    tiles = Judged(*map(np.concatenate, zip(*judged, strict=True)))
    faults, fat = tiles.faults[tiles.coverage > 0.5], tiles.fat[tiles.coverage > 0.5]
    counts = ", ".join(f"{n} {FAULTS[fault]}" for fault, n in enumerate(np.bincount(faults)) if fault and n)
    return f"{np.mean(masked):.1%} | {len(faults)} | {fat.mean():.1%} | {(faults > 0).mean():.1%} | {counts}"


def fault_when_spoilt(field: np.ndarray, change: Change) -> str:
    """The fault given to the second tile of the second row, once it has been changed."""
    field = field.copy()
    field[224:448, 224:448] = change(field[224:448, 224:448])
    slide = Slide.from_array(field)
    measures, _ = Preparation(Tiling()).read(slide, np.array([[224, 224, 224, 224]]))
    return FAULTS[QualityLimits().faults(measures, slide_reference(slide, find_tissue(slide)))[0]]


def beside_paler_tissue(field: np.ndarray) -> np.ndarray:
    """3 x 3 tiles of a field, with three times as much tissue of half its density."""
    dense = field[:672, :672]
    pale = (255 * np.sqrt(dense / 255)).astype(np.uint8)
    return np.vstack([np.hstack([dense, pale]), np.hstack([pale, pale])])


def main(data: Path) -> None:
    print("| Images | In the mask | Tiles, mostly tissue | Fat | Excluded | Why |\n" + "|---" * 6 + "|")
    for name in REAL_SETS:
        print(f"| {name} | {summary(opened(data, name))} |", flush=True)
    # The limits were chosen on the even-numbered fields.
    fields = [cv2.imread(str(path))[..., ::-1] for path in sorted(data.glob("nia/*/*.jpg"))[1::2]]
    mosaics = (Slide.from_array(beside_paler_tissue(field)) for field in fields[::3])
    print(f"| NIA beside paler tissue | {summary(mosaics)} |")

    print(f"\n| One tile of each of {len(fields)} NIA fields | Excluded | For that reason |\n|---|---|---|")
    for name, (change, fault) in SPOILS.items():
        given = np.array([fault_when_spoilt(field, change) for field in fields])
        print(f"| {name} | {(given != '').mean():.0%} | {(given == fault).mean():.0%} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
