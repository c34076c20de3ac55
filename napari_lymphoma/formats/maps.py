"""Maps as OME-TIFF, with their pixel size and their place on the slide."""

import json
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from defusedxml import ElementTree

from napari_lymphoma.analysis.tiles.heatmap import Heatmap, stream_heatmaps
from napari_lymphoma.analysis.tiles.overlay import probability_maps
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import check_version, replacing
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.models.calibration import NON_CLASSES
from napari_lymphoma.models.model import Model
from napari_lymphoma.slides.slide import Slide

FORMAT_VERSION = 2
MARK = "napari-lymphoma map"
MAX_VALUES = 2**29


class StoredMap(NamedTuple):
    kind: str
    names: Sequence[str]
    """Of the channels; for a map of classes, of the values from 1 up."""
    values: np.ndarray
    origin: Sequence[float]
    step: Sequence[float]
    """Both in µm, x first."""
    caution: str = ""


def write_map(path: Path, stored: StoredMap) -> None:
    count = len(stored.values)
    x, y = stored.origin
    step_x, step_y = stored.step
    about = {key: value for key, value in stored._asdict().items() if key != "values"}
    metadata = {
        "axes": "CYX",
        "Name": stored.kind,
        "UUID": str(uuid.uuid4()),  # tifffile's own would hold the computer's network address.
        "Description": json.dumps({"format_version": FORMAT_VERSION, **about}),
        "PhysicalSizeX": step_x,
        "PhysicalSizeY": step_y,
        "Channel": {"Name": list(stored.names) if stored.kind not in ("class", "tissue") else ["call"]},
        "Plane": {"PositionX": [x] * count, "PositionY": [y] * count}
        | {f"Position{axis}Unit": ["µm"] * count for axis in "XY"},
    }
    with replacing(path) as scratch:
        tifffile.imwrite(
            scratch, stored.values, ome=True, bigtiff=stored.values.nbytes > 2**31, photometric="minisblack",
            tile=(256, 256), compression="zlib", software=MARK, metadata=metadata,
            resolution=(1e4 / step_x, 1e4 / step_y), resolutionunit="CENTIMETER",
        )  # fmt: skip


def _microns(result: TileMap, pixels: Sequence[float]) -> tuple[float, float]:
    return pixels[0] * result.about.scale.x, pixels[1] * result.about.scale.y


def _on_grid(result: TileMap, kind: str, names: Sequence[str], values: np.ndarray) -> StoredMap:
    grid = result.grid
    place = _microns(result, (grid.x, grid.y)), _microns(result, grid.step)
    return StoredMap(kind, names, values, *place, " ".join(result.cautions))


def write_probability_map(result: TileMap, path: Path) -> None:
    write_map(path, _on_grid(result, "probability", result.classes, probability_maps(result)))


def write_class_map(result: TileMap, path: Path) -> None:
    """0 is glass; then the classes; then uncertain, unfamiliar and excluded."""
    values = np.where(result.calls >= 0, result.calls + 1, len(result.classes) - result.calls)
    names = (*result.classes, *NON_CLASSES.values())
    write_map(path, _on_grid(result, "class", names, result.rasterised(values.astype(np.uint16), 0)[None]))


def write_attention_map(result: TileMap, path: Path) -> None:
    values = result.rasterised(
        np.where(result.say > 0, result.relative_say, np.nan).astype(np.float32), np.nan
    )
    write_map(path, _on_grid(result, "attention", ["attention"], values[None]))


def write_heatmap(result: TileMap, heatmap: Heatmap, path: Path) -> None:
    place = _microns(result, heatmap.origin), _microns(result, heatmap.step)
    write_map(path, StoredMap("gradcam", result.classes, heatmap.values, *place, result.about.card.caution))


def write_gradcam(
    slide: Slide, model: Model, result: TileMap, path: Path, device: str = "auto", progress: Progress = silent
) -> None:
    """Grad-CAM of every tile that was judged, built on disk so that memory stays flat."""
    if model.explainer is None:
        raise LymphomaError(f"{model.card.name} has no Grad-CAM.")
    grid, side = result.grid, max(baseline.shape[-1] for baseline in model.explainer.baselines)
    corner, density, shape = Heatmap.layout(
        grid, np.array([(0, 0), np.subtract(grid.shape, grid.span)]), side
    )
    with tempfile.TemporaryFile(dir=path.parent) as file:
        heatmap = Heatmap(
            np.memmap(file, np.float32, "w+", shape=(len(model.classes), *shape)), grid, corner, density
        )
        for batch, maps in stream_heatmaps(slide, model, result, np.arange(len(result)), device, progress):
            heatmap.paint(result.positions[batch], maps)
        write_heatmap(result, heatmap, path)


def is_map(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK.encode() in file.read(4096)


def read_map(path: Path) -> StoredMap:
    try:
        with tifffile.TiffFile(path) as tiff:
            about = json.loads(ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Description").text)
            check_version(about.pop("format_version"), FORMAT_VERSION, path.name)
            if tiff.series[0].size > MAX_VALUES:
                raise LymphomaError(
                    f"{path.name} is too large to show whole; open the result's folder instead."
                )
            values = tiff.asarray()
            return StoredMap(values=values.reshape(-1, *tiff.pages.first.shape), **about)
    except (
        ValueError,
        TypeError,
        RuntimeError,
        LookupError,
        AttributeError,
        ElementTree.ParseError,
    ) as error:
        raise LymphomaError(f"{path.name} is damaged or cut short ({error}).") from error
