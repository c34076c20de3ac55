"""The one-page case report."""

from pathlib import Path

import numpy as np

from napari_lymphoma.analysis.tiles import review
from napari_lymphoma.analysis.tiles.findings import UNFAMILIAR_MEANS
from napari_lymphoma.analysis.tiles.heatmap import blended, tile_heatmaps
from napari_lymphoma.analysis.tiles.overlay import Colours, legend
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.models.model import Model
from napari_lymphoma.reports.figure import data_uri, overview_figure
from napari_lymphoma.reports.pages import write_page
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box


def _shown_size(box: np.ndarray) -> tuple[int, int]:
    width, height = np.maximum(224 * box[2:] // box[2:].max(), 1).tolist()
    return width, height


def write_case_report(
    slide: Slide,
    model: Model,
    result: TileMap,
    path: Path,
    colours: Colours | None = None,
    device: str = "auto",
) -> None:
    examples = []
    for label in range(len(result.classes)):
        for row in review.typical(result, label, 1):
            tile = slide.read(Box(*result.boxes[row].tolist()), _shown_size(result.boxes[row])).pixels
            if model.explainer:
                heat = tile_heatmaps(slide, model, result.boxes[[row]], device)[0, label]
                tile = np.hstack([tile, blended(tile, heat)])
            examples.append((data_uri(tile), result.describe_tile(row)))
    write_page(
        path,
        "case.html",
        title=slide.name,
        result=result,
        unfamiliar_means=UNFAMILIAR_MEANS,
        overview=data_uri(overview_figure(slide, result, colours, titled=False)),
        legend=legend(result, colours),
        examples=examples,
        facts=model.facts(),
    )
