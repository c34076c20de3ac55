"""Slides, results and annotations as napari layer data. World coordinates are µm."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from napari.utils import Colormap, DirectLabelColormap
from shapely import affinity

from napari_lymphoma.analysis.pictures import (
    Key,
    Overlay,
    diagnosis_keys,
    raster_overlay,
    result_overlay,
    unseen_keys,
)
from napari_lymphoma.analysis.tiles.heatmap import heat_colours
from napari_lymphoma.analysis.tiles.overlay import (
    Colours,
    attention_image,
    class_colours,
    overlay_density,
    overlay_image,
    rgb,
    tile_image,
)
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.slides.annotations import Annotation, valid_area
from napari_lymphoma.slides.field import FieldOfView, Turn
from napari_lymphoma.slides.pyramid import levels
from napari_lymphoma.slides.slide import Slide

LayerData = tuple[Any, dict[str, Any], str]
Pair = Sequence[float] | np.ndarray
PLUGIN = "napari-lymphoma"
# Keys of layer.metadata.
SLIDE, ROLE, RESULT, ANNOTATIONS, WINDOW, CAUTIONS = MARKS = tuple(
    f"lymphoma_{key}" for key in ("slide", "role", "result", "annotations", "window", "cautions")
)
OVERLAY = "lymphoma_overlay"
"""The key of the layer as an `Overlay`, from which a figure draws it at any resolution."""
UNITS = ("µm", "µm")
# A slide of unknown scale is laid out at this one, with no scale bar: one layer without units
# would turn them off for all.
NOMINAL_MPP = 0.5
# The overlays, from the bottom up.
TISSUE, MAP, TISSUE_MAP, GRADCAM, NUCLEI, EXCLUDED, LABELS, REGIONS, SELECTION = ROLES = (
    "Tissue mask", "Map", "Tissue map", "Grad-CAM", "Nuclei", "Excluded", "Labels", "Regions",
    "Selected tiles",
)  # fmt: skip
ATTENTION = "\0attention"
"""In place of a class, which cannot have this name."""
UNLABELLED_COLOUR = "#ffffff"
NO_PROBABILITY = (25, 25, 25)
PROBABILITY_OPACITY = 0.8


class Dropped(NamedTuple):
    """What a dropped annotation file holds, in its own coordinates."""

    drawn: tuple[Annotation, ...]
    """Those that are not a model's regions."""
    counts_from_bounds: bool
    """QuPath counts from the corner of the scanned area."""


def display_mpp(slide: Slide) -> tuple[float, float]:
    return (slide.scale.x, slide.scale.y) if slide.scale else (NOMINAL_MPP, NOMINAL_MPP)


def placed(origin: Pair, step: Pair, mpp: Pair) -> dict[str, Any]:
    """For a raster whose corner and pixel size are in level-0 pixels, x first.

    napari puts a pixel's centre at its coordinate, so a larger pixel has to move by half the excess.
    """
    size, corner, microns = (np.array(pair[::-1], float) for pair in (step, origin, mpp))
    return {
        "scale": tuple(size * microns),
        "translate": tuple((corner + (size - 1) / 2) * microns),
        "units": UNITS,
    }


def placed_outlines(mpp: Pair, origin: Pair = (0, 0)) -> dict[str, Any]:
    """Outlines count from a pixel's corner, and napari from its centre."""
    return placed(np.subtract(origin, 0.5), (1, 1), mpp)


def to_pixels(world: Any, slide: Slide, turn: Turn) -> np.ndarray:
    """World (y, x) -> level-0 (x, y)."""
    return np.asarray(np.flip(np.asarray(world)[..., -2:], -1) @ turn.matrix / display_mpp(slide) + 0.5)


def to_world(pixels: Pair, slide: Slide, turn: Turn) -> np.ndarray:
    """Level-0 (x, y) -> world (y, x)."""
    return np.flip(np.subtract(pixels, 0.5) * display_mpp(slide) @ turn.matrix.T, -1)


def slide_layer(slide: Slide) -> LayerData:
    data = levels(slide)
    options = {"name": slide.name, "rgb": True, "multiscale": len(data) > 1, "metadata": {SLIDE: slide}}
    options |= {"contrast_limits": (0, 255), "interpolation2d": "linear"}
    return (
        data if len(data) > 1 else np.asarray(data[0]),
        options | placed((0, 0), (1, 1), display_mpp(slide)),
        "image",
    )


def probability_layer(values: np.ndarray, name: str, colour: str, place: dict[str, Any]) -> LayerData:
    ends = [(*np.divide(end, 255), 1) for end in (NO_PROBABILITY, rgb(colour))]
    options = {
        "name": f"Probability of {name}",
        "colormap": Colormap(ends, name=f"lymphoma {colour}"),
        "contrast_limits": (0, 1),
        "opacity": PROBABILITY_OPACITY,
    }
    return values, options | place, "image"


def _probability_image(result: TileMap, name: str, colour: str) -> np.ndarray:
    """RGBA, on the same fixed scale as `probability_layer`."""
    share = result.probabilities[:, [result.classes.index(name)]]
    tint = (1 - share) * NO_PROBABILITY + share * rgb(colour)
    alpha = 255 * PROBABILITY_OPACITY * (result.is_judged | result.is_guessed)
    return tile_image(result, (np.c_[tint, alpha] * (alpha > 0)[:, None]).round().astype(np.uint8))


def map_layer(result: TileMap, colours: Colours | None, mpp: Pair, shown: str | None = None) -> LayerData:
    """The leading class of each tile or, if one is `shown`, that class's probability; or the `ATTENTION`."""
    grid = result.grid
    place = placed((grid.x, grid.y), np.divide(grid.step, overlay_density(result)), mpp)
    if shown == ATTENTION:
        image, keys = attention_image(result), _heat_keys("more say in the answer", "the most say")
    elif shown:
        colour = class_colours(result.classes, colours)[shown]
        image = _probability_image(result, shown, colour)
        keys = [Key(f"{shown}: 0%", _as_hex(NO_PROBABILITY)), Key(f"{shown}: 100%", colour)]
    else:
        image, keys = overlay_image(result, colours), diagnosis_keys(result, colours)
    keys += unseen_keys(result) if shown else []
    return rgba_layer(image, MAP, place | {"metadata": {OVERLAY: result_overlay(result, image, keys)}})


def _as_hex(colour: Pair) -> str:
    return "#" + bytes(round(value) for value in colour[:3]).hex()


def _heat_keys(some: str, most: str) -> list[Key]:
    colours = heat_colours(np.array([0.5, 1]))
    return [
        Key(caption, _as_hex(255 * colour)) for caption, colour in zip((some, most), colours, strict=True)
    ]


def heat_overlay(values: np.ndarray, origin: Pair, step: Pair, name: str) -> Overlay:
    """What a `gradcam_layer` of that class shows."""
    keys = _heat_keys(f"Grad-CAM: speaks for {name}", f"Grad-CAM: speaks most for {name}")
    table = np.rint(255 * heat_colours(np.linspace(0, 1, 256))).astype(np.uint8)

    def paint(field: FieldOfView) -> np.ndarray:
        image = table[np.rint(255 * values.clip(0, 1)).astype(np.uint8)]
        return raster_overlay(image, origin, step, keys, smooth=True).paint(field)

    return Overlay(paint, keys)


def rgba_layer(image: np.ndarray, name: str, place: dict[str, Any]) -> LayerData:
    return image, {"name": name, "rgb": True, "contrast_limits": (0, 255)} | place, "image"


def outline_layer(area: shapely.Geometry, name: str, colour: str, mpp: Pair) -> LayerData:
    """The edges of an area as vectors, which napari draws far more quickly than shapes."""
    rings = shapely.get_rings(shapely.get_parts(shapely.simplify(area, 0)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    edges = np.stack([points[:-1], np.diff(points, axis=0)], axis=1)[np.diff(ring) == 0]
    options = {"name": name, "ndim": 2, "edge_color": colour, "vector_style": "line", "opacity": 1.0}
    return edges[..., ::-1], options | placed_outlines(mpp), "vectors"


def gradcam_layer(values: np.ndarray, place: dict[str, Any], name: str = GRADCAM) -> LayerData:
    colormap = Colormap(heat_colours(np.linspace(0, 1, 16)), name="lymphoma heat")
    options = {"name": name, "colormap": colormap, "contrast_limits": (0, 1), "opacity": 0.85}
    return values, options | {"interpolation2d": "linear"} | place, "image"


def labels_layer(
    values: np.ndarray, name: str, colours: Sequence[str], place: dict[str, Any], **options: Any
) -> LayerData:
    """Value n has `colours[n - 1]`."""
    colormap = DirectLabelColormap(
        color_dict={None: "transparent", 0: "transparent"} | dict(enumerate(colours, 1))
    )
    return values, {"name": name, "colormap": colormap} | options | place, "labels"


def vertices(polygon: shapely.Polygon) -> np.ndarray:
    """(y, x). napari takes a hole as a reversed ring, reached by an edge that is walked both ways."""
    polygon = shapely.orient_polygons(polygon)
    outline = np.array(polygon.exterior.coords)
    holes = [part for ring in polygon.interiors for part in (np.array(ring.coords), outline[:1])]
    # Rounded, since napari cannot triangulate an edge that is off by 1e-17, as a turned view leaves it.
    return np.concatenate([outline, *holes])[:-1, 1::-1].round(9)


def area_of(points: np.ndarray, kind: str) -> shapely.Geometry:
    """A napari shape as an area in its layer's coordinates, x first."""
    points = np.asarray(points, float)[:, :-3:-1]
    if kind == "ellipse":
        (a, d), (b, e) = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
        return affinity.affine_transform(shapely.Point(0, 0).buffer(1), [a, b, d, e, *points.mean(0)])
    if kind in ("line", "path") or len(points) < 3:
        return shapely.Polygon()
    return valid_area(shapely.Polygon(points))


def shapes_layer(annotations: Sequence[Annotation], name: str, mpp: Pair) -> LayerData:
    parts = [(part, a) for a in annotations for part in shapely.get_parts(a.geometry)]
    own = {a.label: a.colour for a in annotations if a.label and a.colour}
    palette = class_colours(sorted({a.label for a in annotations if a.label}), own)
    options = {
        "name": name,
        "ndim": 2,
        "shape_type": "polygon",
        "face_color": "transparent",
        "edge_color": [palette.get(a.label or "", UNLABELLED_COLOUR) for _, a in parts] or UNLABELLED_COLOUR,
        "opacity": 1.0,
        "features": {"class": np.array([a.label or "" for _, a in parts], object)},
    }
    return [vertices(part) for part, _ in parts], options | placed_outlines(mpp), "shapes"
