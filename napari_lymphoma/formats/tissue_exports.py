"""A tissue map for other programs: its regions as GeoJSON and as a table, and its cells as OME-TIFF."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_lymphoma.analysis.tiles.heatmap import Heatmap
from napari_lymphoma.analysis.tiles.overlay import UNFAMILIAR_COLOUR, Colours
from napari_lymphoma.analysis.tissue_map import cells
from napari_lymphoma.analysis.tissue_map.heat import paint_heat
from napari_lymphoma.analysis.tissue_map.picture import colours_of
from napari_lymphoma.analysis.tissue_map.result import UNPAINTED, TissueMap
from napari_lymphoma.base.progress import Progress
from napari_lymphoma.formats.annotation_files import PREDICTED_BY
from napari_lymphoma.formats.geojson import Feature, feature
from napari_lymphoma.formats.maps import StoredMap, write_map
from napari_lymphoma.formats.table import write_table
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.slides.slide import Slide

TISSUE_KIND = "tissue"


def region_features(
    found: TissueMap, colours: Colours | None = None, unjudged: bool = False
) -> Iterator[Feature]:
    """Each region under its class's name. Unfamiliar tissue is left out, unless `unjudged` asks for it."""
    about = found.about
    metadata = {PREDICTED_BY: about.card.name, "model_identity": about.card.identity}
    palette = colours_of(found, colours) | ({UNPAINTED: UNFAMILIAR_COLOUR} if unjudged else {})
    for name, colour in palette.items():
        for region in found.regions(name):
            sizes = {"Area mm^2": region.mm2, "Diameter µm": region.diameter_um}
            yield feature(region.outline, about.origin, name, colour, measurements=sizes, metadata=metadata)


def write_regions(found: TissueMap, path: Path) -> None:
    rows = (
        [name, number, round(region.mm2, 6), round(region.diameter_um, 1), *map(round, region.middle)]
        for name in found.classes
        for number, region in enumerate(found.regions(name), 1)
    )
    write_table(path, ["class", "region", "area_mm2", "diameter_um", "x", "y"], rows)


def _placed(found: TissueMap, origin: tuple[int, int]) -> list[list[float]]:
    scale = found.about.scale
    return [[x * scale.x, y * scale.y] for x, y in (origin, found.grid.step)]


def write_tissue_classes(found: TissueMap, path: Path) -> None:
    """0 is glass or not mapped; then the classes; then unfamiliar."""
    count = len(found.classes)
    numbers = np.r_[np.zeros(cells.FIRST_CLASS), 1 : count + 1].astype(np.uint8)
    numbers[cells.UNFAMILIAR] = count + 1
    origin, step = _placed(found, (found.grid.x, found.grid.y))
    write_map(
        path, StoredMap(TISSUE_KIND, (*found.classes, UNPAINTED), numbers[found.labels][None], origin, step)
    )


def write_tissue_heat(found: TissueMap, heatmap: Heatmap, path: Path) -> None:
    origin, step = _placed(found, heatmap.origin)
    write_map(path, StoredMap("gradcam", found.classes, heatmap.values, origin, step))


def write_tissue_gradcam(
    slide: Slide, model: TissueModel, found: TissueMap, path: Path, device: str, progress: Progress
) -> None:
    """Of the whole slide, built on disk so that memory stays flat."""
    with tempfile.TemporaryFile(dir=path.parent) as file:
        values = np.memmap(file, np.float32, "w+", shape=(len(found.classes), *found.grid.shape))
        heatmap = Heatmap(values, found.grid, np.zeros(2, int), density=1)
        paint_heat(heatmap, slide, model, found, np.ones(found.grid.shape, bool), device, progress)
        write_tissue_heat(found, heatmap, path)
