"""A drawn lymph node, for the sample slide and for tests. It is not tissue."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely
import tifffile
from shapely import affinity

from napari_lymphoma.slides.annotations import Annotation

MPP = 0.5
BRUSH = 20
WIDTH, HEIGHT = 4480, 3360


@dataclass(frozen=True)
class Compartment:
    spacing: float
    radius: float
    elongation: float
    nucleus: tuple[int, int, int]
    cytoplasm: tuple[int, int, int]
    vesicular: bool = False


COMPARTMENTS = {
    "Follicle": Compartment(21, 8.0, 1.35, (112, 72, 158), (222, 184, 218), vesicular=True),
    "Paracortex": Compartment(14, 5.2, 1.1, (72, 42, 128), (218, 166, 204)),
    "Sinus": Compartment(30, 5.0, 2.0, (124, 88, 164), (238, 184, 206)),
}
MANTLE = Compartment(11, 4.8, 1.1, (58, 34, 116), (196, 150, 200))
CAPSULE = Compartment(38, 2.6, 3.5, (110, 70, 150), (232, 146, 180))


def _noise(rng: np.random.Generator, width: int, height: int, grain: int) -> np.ndarray:
    coarse = rng.standard_normal((height // grain + 2, width // grain + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]


def draw_cells(kind: Compartment, width: int, height: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    pixels = np.clip(kind.cytoplasm + 11 * _noise(rng, width, height, 7), 0, 255).astype(np.uint8)
    centres = np.mgrid[0 : width : kind.spacing, 0 : height : kind.spacing].reshape(2, -1).T
    centres = (centres + rng.normal(0, kind.spacing / 5, centres.shape)).astype(int)
    radii = kind.radius * rng.lognormal(0, 0.14, len(centres))
    colours = np.clip(kind.nucleus + rng.normal(0, 13, (len(centres), 1)), 0, 255)
    for centre, radius, colour in zip(centres.tolist(), radii, colours, strict=True):
        axes = round(radius * kind.elongation**0.5), round(radius / kind.elongation**0.5)
        outline = (centre, axes, rng.uniform(0, 180), 0, 360)
        cv2.ellipse(pixels, *outline, (colour + 45 * kind.vesicular).tolist(), -1, cv2.LINE_AA)
        cv2.ellipse(pixels, *outline, (colour * 0.85).tolist(), 1, cv2.LINE_AA)
        if kind.vesicular:
            cv2.circle(pixels, centre, 2, (colour * 0.7).tolist(), -1, cv2.LINE_AA)
    grainy = pixels + 6 * _noise(rng, width, height, 2) + 3 * _noise(rng, width, height, 150)
    return cv2.GaussianBlur(np.clip(grainy, 0, 255).astype(np.uint8), (0, 0), 0.6)


def _blob(rng: np.random.Generator, x: float, y: float, rx: float, ry: float) -> shapely.Polygon:
    angle = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    wobble = 1 + sum(rng.uniform(0, 0.03) * np.sin(k * angle + rng.uniform(0, 6)) for k in (2, 3, 5))
    return shapely.Polygon(np.c_[x + rx * wobble * np.cos(angle), y + ry * wobble * np.sin(angle)])


class _Plan(NamedTuple):
    """Each part is drawn over those before it."""

    node: shapely.Polygon
    cortex: shapely.Polygon
    sinus: shapely.Polygon
    mantles: shapely.Geometry
    follicles: list[shapely.Polygon]


def _plan(rng: np.random.Generator, width: int, height: int) -> _Plan:
    node = _blob(rng, width / 2, height / 2, 0.46 * width, 0.45 * height)
    cortex = node.buffer(-0.015 * width)
    sinus = _blob(rng, 0.5 * width, 0.74 * height, 0.2 * width, 0.15 * height) & cortex
    radius = 0.075 * width
    places = [(0.2, 0.55), (0.29, 0.3), (0.51, 0.26), (0.72, 0.31), (0.8, 0.57)]
    follicles = [_blob(rng, x * width, y * height, radius, radius) for x, y in places]
    mantles = shapely.union_all([affinity.scale(f, 1.22, 1.22) for f in follicles]) & cortex
    return _Plan(node, cortex, sinus, mantles, follicles)


def true_regions(seed: int = 0, width: int = WIDTH, height: int = HEIGHT) -> dict[str, shapely.Geometry]:
    """Where `draw_node` puts each of its five kinds of tissue."""
    node, cortex, sinus, mantles, follicles = _plan(np.random.default_rng(seed), width, height)
    centres = shapely.union_all(follicles)
    return {
        "Follicle": centres,
        "Mantle zone": mantles - centres,
        "Paracortex": cortex - mantles - sinus,
        "Capsule": node - cortex - centres,
        "Sinus": sinus - mantles,
    }


def draw_node(seed: int = 0, width: int = WIDTH, height: int = HEIGHT) -> tuple[np.ndarray, list[Annotation]]:
    rng = np.random.default_rng(seed)
    node, cortex, sinus, mantles, follicles = _plan(rng, width, height)
    pixels = np.full((height, width, 3), (243, 242, 245), np.uint8)
    for kind, region in [
        (CAPSULE, node),
        (COMPARTMENTS["Paracortex"], cortex),
        (COMPARTMENTS["Sinus"], sinus),
        (MANTLE, mantles),
        (COMPARTMENTS["Follicle"], shapely.union_all(follicles)),
    ]:
        mask = np.zeros((height, width), np.float32)
        outlines = [np.array(part.exterior.coords, np.int32) for part in shapely.get_parts(region)]
        mask = cv2.blur(cv2.fillPoly(mask, outlines, (1,)), (13, 13))
        cells = draw_cells(kind, width, height, int(rng.integers(2**31)))
        pixels = cv2.blendLinear(cells, pixels, mask, 1 - mask)
    regions = [(follicle, "Follicle") for follicle in follicles]
    regions += [(cortex - mantles - sinus, "Paracortex"), (sinus - mantles, "Sinus")]
    return pixels, [Annotation(shapely.set_precision(area, 1), label) for area, label in regions]


def random_strokes(
    regions: dict[str, shapely.Geometry], share: float, count: int = 3, seed: int = 0
) -> list[Annotation]:
    """`count` brush strokes in each region, at random, which together cover at most `share` of them all."""
    rng, strokes = np.random.default_rng(seed), []
    most = share * sum(region.area for region in regions.values()) / (count * len(regions))
    for name, region in regions.items():
        paths = region.buffer(-BRUSH - 4)
        for _ in range(count):
            start = shapely.Point()
            while not paths.contains(start):
                start = shapely.Point(rng.uniform(region.bounds[:2], region.bounds[2:]))
            turn, stroke = rng.uniform(0, np.pi), start.buffer(BRUSH)
            for reach in range(BRUSH, 20 * BRUSH, BRUSH // 2):
                along = reach * np.array([np.cos(turn), np.sin(turn)])
                line = shapely.LineString([start.coords[0] - along, start.coords[0] + along])
                pieces = shapely.get_parts(line.buffer(2 * BRUSH) & paths)
                longer = min(pieces, key=start.distance).buffer(BRUSH)
                if longer.area > most:
                    break
                stroke = longer
            strokes.append(Annotation(shapely.set_precision(stroke.simplify(1), 1), name))
    return strokes


def write_pyramid(path: Path, pixels: np.ndarray, mpp: float = MPP) -> None:
    with tifffile.TiffWriter(path) as tiff:
        for step in (1, 4, 16):
            tiff.write(
                cv2.resize(pixels, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA),
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 70},
                subfiletype=int(step > 1),
                resolution=(1e4 / mpp / step,) * 2,
                resolutionunit="CENTIMETER",
                description="Synthetic lymph node, drawn by napari-lymphoma",
                metadata=None,
            )
