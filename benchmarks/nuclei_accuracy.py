"""How right the nucleus detector is, beside the classical one.

    python benchmarks/nuclei_accuracy.py DATA_FOLDER [--held-out] [--detector instanseg]

With --held-out, the real node and the organs that training left out, on which the design was chosen.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import node_regions
import numpy as np
from nuclei_baseline import watershed_detector
from scipy.spatial import KDTree

import napari_lymphoma as nl
from napari_lymphoma.analysis.nuclei.picture import corners
from napari_lymphoma.analysis.nuclei.scoring import THRESHOLD
from napari_lymphoma.features.nuclei import stains
from napari_lymphoma.features.nuclei.detectors import BUILT_IN, MPP, Detector, load_detector
from napari_lymphoma.features.nuclei.measures import measured
from napari_lymphoma.features.nuclei.stars import Stars
from napari_lymphoma.slides.source import Box

KI67_MPP = {"bcdata": 0.25, "shidc": 0.3}
NUINSSEG_MPP = 0.3
NEAR_A_POINT_UM = 4


def read_rgb(path: Path) -> np.ndarray:
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def labelled(paths: list[Path]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for path in paths:
        yield read_rgb(path), cv2.imread(str(path.with_suffix(".labels.png")), cv2.IMREAD_UNCHANGED)


def rescaled(pixels: np.ndarray, factor: float) -> np.ndarray:
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def matches(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(matched, found, true). Two objects match if their overlap over their union is above a half."""
    shared = np.zeros((found.max() + 1, truth.max() + 1))
    np.add.at(shared, (found, truth), 1)
    areas, true_areas = shared.sum(1)[1:, None], shared.sum(0)[1:]
    matched = shared[1:, 1:] > (areas + true_areas - shared[1:, 1:]) / 2
    return np.array([matched.sum(), (areas > 0).sum(), (true_areas > 0).sum()])


def f1(counts: np.ndarray) -> np.ndarray:
    return 2 * counts[..., 0] / (counts[..., 1] + counts[..., 2])


def product_labels(
    pixels: np.ndarray, mpp: float, coarser: float = 1, detector: str = BUILT_IN
) -> np.ndarray:
    """The outlines that a user gets, all rules applied, from a scan that is `coarser` than the picture."""
    slide = nl.Slide.from_array(rescaled(pixels, 1 / coarser)).with_mpp(mpp * coarser)
    table = nl.find_nuclei(slide, stain="he", detector=detector).table()
    centres = np.c_[table["x"], table["y"]]
    radii = np.linalg.norm(corners(table, slide.scale) - centres[:, None], axis=2)
    return Stars(centres * coarser, radii * coarser).labels(pixels.shape[:2])


def bare_labels(pixels: np.ndarray, mpp: float, detect: Detector) -> np.ndarray:
    centres, radii = detect(rescaled(pixels, mpp / MPP))
    return Stars(centres * MPP / mpp, radii * MPP / mpp).labels(pixels.shape[:2])


def report_f1(title: str, counts: list[np.ndarray]) -> None:
    each, (matched, found, true) = f1(np.array(counts)), np.sum(counts, axis=0)
    print(
        f"{title}: F1 {each.mean():.3f} by image ({each.min():.2f}-{each.max():.2f}), "
        f"{2 * matched / (found + true):.3f} pooled; "
        f"precision {matched / found:.3f}, recall {matched / true:.3f}"
    )


def ki67_errors(folder: Path, mpp: float, detector: str = BUILT_IN, only_marked: bool = False) -> np.ndarray:
    """Each field's index less the experts', in points. `only_marked` keeps the nuclei that they marked."""
    errors = []
    for path in sorted(folder.glob("*.jpg")):
        points = np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1)
        if detector == "watershed":
            pixels = rescaled(read_rgb(path), mpp / MPP)
            found = measured(pixels, watershed_detector(pixels, is_dab=True), MPP, stains.Palette.of(pixels))
            is_positive = found["dab"] >= THRESHOLD
        else:
            with nl.open_slide(path, mpp) as slide:
                found = nl.find_nuclei(slide, stain="dab", detector=detector).table()
            distances, rows = KDTree(np.c_[found["x"], found["y"]]).query(points[:, :2])
            marked = np.unique(rows[distances * mpp < NEAR_A_POINT_UM])
            is_positive = found["is_positive"][marked if only_marked else ...]
        errors.append(100 * (is_positive.mean() - points[:, 2].mean()))
    return np.array(errors)


def halved_stain(pixels: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.sqrt(pixels / 255)).astype(np.uint8)


def median_area_change(pixels: np.ndarray) -> float:
    """In percent, when the stain's density is halved."""
    full, half = (
        nl.find_nuclei(nl.Slide.from_array(each).with_mpp(MPP), stain="he").median_area_um2
        for each in (pixels, halved_stain(pixels))
    )
    return 100 * (half / full - 1)


def node_densities(slide: nl.Slide, paths: list[node_regions.Path]) -> dict[str, list[float]]:
    """Nuclei per mm² in each of some model-labelled regions of the real node, by class."""
    found = defaultdict(list)
    for each in node_regions.annotations(paths):
        found[each.label].append(nl.find_nuclei(slide, region=each.geometry).density_per_mm2)
    return found


def lost_at_borders(slide: nl.Slide) -> tuple[int, int, int]:
    """(within 2 µm of a border, of those lost, extra), against one pass over all four blocks."""
    pixels = slide.read(Box(2048, 3072, 1024, 1024)).pixels
    nuclei = nl.find_nuclei(nl.Slide.from_array(pixels).with_mpp(MPP), stain="he")
    at_once = measured(pixels, load_detector()(stains.without_black(pixels)), MPP, nuclei.search.palette)
    near = []
    for table in (at_once[at_once["is_haematoxylin"]], nuclei.table()):
        centres = np.c_[table["x"], table["y"]]
        near.append((centres[(abs(centres - 512) < 4).any(1)], KDTree(centres)))
    (true, all_true), (found, all_found) = near
    return len(true), int((all_found.query(true)[0] > 3).sum()), int((all_true.query(found)[0] > 3).sum())


def real_node(data: Path) -> None:
    with nl.open_slide(data / "lymph-nodes" / "node-he.tif") as slide:
        for name, each in node_densities(slide, node_regions.TEST).items():
            print(f"{name}, {len(each)} regions: {min(each):,.0f} to {max(each):,.0f} per mm²")
        print("At the borders of blocks: {} nuclei, {} lost, {} extra".format(*lost_at_borders(slide)))


def held_out(data: Path) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
    from train_nuclei import HELD_OUT

    fields = list(
        labelled([p for p in sorted(data.glob("nuclei/nuinsseg/*.jpg")) if p.name.startswith(HELD_OUT)])
    )
    for name, detect in (("network", load_detector()), ("watershed", watershed_detector)):
        find = partial(bare_labels, mpp=NUINSSEG_MPP, detect=detect)
        report_f1(
            f"{len(fields)} held-out fields, {name}",
            [matches(find(pixels), truth) for pixels, truth in fields],
        )


def on_test_sets(data: Path, detector: str) -> None:
    fields = list(labelled(sorted(data.glob("nuclei/monuseg/*.jpg"))))
    for title, find in {
        detector: partial(product_labels, mpp=MPP, detector=detector),
        f"{detector}, at 1 µm/px": partial(product_labels, mpp=MPP, coarser=2, detector=detector),
        "watershed": partial(bare_labels, mpp=MPP, detect=watershed_detector),
    }.items():
        report_f1(f"MoNuSeg, {title}", [matches(find(pixels), truth) for pixels, truth in fields])
    for name, mpp in KI67_MPP.items():
        for each, only_marked in ((detector, False), (detector, True), ("watershed", False)):
            errors = ki67_errors(data / "ki67" / name, mpp, each, only_marked)
            print(
                f"{name}, {each}{', marked' * only_marked}: off by {abs(errors).mean():.1f} points, "
                f"bias {errors.mean():+.1f}, worst {abs(errors).max():.0f}"
            )
    nia = [read_rgb(path) for path in sorted(data.glob("nia/**/*.jpg"))[::15]]
    for title, pictures in (("MoNuSeg", [pixels for pixels, _ in fields]), ("NIA", nia)):
        changes = np.array([median_area_change(pixels) for pixels in pictures])
        print(
            f"Half the stain, {len(changes)} {title} fields: "
            f"median area {changes.mean():+.1f}%, at most {abs(changes).max():.1f}%"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--detector", default=BUILT_IN)
    given = parser.parse_args()
    if given.held_out:
        held_out(given.data)
        real_node(given.data)
    else:
        on_test_sets(given.data, given.detector)
