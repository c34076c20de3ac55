"""The one-page case report."""

from pathlib import Path

import numpy as np

from napari_lymphoma.analysis.tiles import review
from napari_lymphoma.analysis.tiles.findings import UNFAMILIAR_MEANS
from napari_lymphoma.analysis.tiles.heatmap import blended, stream_heatmaps
from napari_lymphoma.analysis.tiles.overlay import Colours, legend
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.models.model import Model
from napari_lymphoma.reports.figure import attention_figure, data_uri, overview_figure
from napari_lymphoma.reports.pages import write_page
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box


def _shown_size(box: np.ndarray) -> tuple[int, int]:
    width, height = np.maximum(224 * box[2:] // box[2:].max(), 1).tolist()
    return width, height


def _typical_tiles(slide: Slide, model: Model, result: TileMap, device: str) -> list[tuple[str, str]]:
    """(picture, caption) of each class's most typical tile, beside its Grad-CAM if the model has one."""
    rows = np.concatenate([review.typical(result, label, 1) for label in range(len(result.classes))])
    heatmaps: dict[int, np.ndarray] = {}
    if model.explainer:
        for batch, maps in stream_heatmaps(slide, model, result, rows, device):
            heatmaps.update(zip(batch.tolist(), maps, strict=True))
    examples = []
    for row in rows.tolist():
        box = result.boxes[row]
        tile = slide.read(Box(*box.tolist()), _shown_size(box)).pixels
        if row in heatmaps:
            tile = np.hstack([tile, blended(tile, heatmaps[row][result.leading[row]])])
        examples.append((data_uri(tile), result.describe_tile(row)))
    return examples


def write_case_report(
    slide: Slide,
    model: Model,
    result: TileMap,
    path: Path,
    colours: Colours | None = None,
    device: str = "auto",
) -> None:
    """Write one self-contained HTML page: the answer, the map, typical tiles and the model's card."""
    write_page(
        path,
        "case.html",
        title=slide.name,
        result=result,
        unfamiliar_means=UNFAMILIAR_MEANS,
        overview=data_uri(overview_figure(slide, result, colours, titled=False)),
        attention=None if result.attention is None else data_uri(attention_figure(slide, result)),
        legend=legend(result, colours),
        examples=[] if slide.description.problem else _typical_tiles(slide, model, result, device),
        has_gradcam=model.explainer is not None,
        facts=model.facts(),
    )
