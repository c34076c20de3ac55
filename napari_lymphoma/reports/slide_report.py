"""The report in a result's folder: one slide, by one model."""

from pathlib import Path

from napari_lymphoma.analysis.tiles.overlay import Colours
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.reports.document import Document, write_html
from napari_lymphoma.reports.evidence import card_parts, diagnosis_parts, tissue_map_parts
from napari_lymphoma.slides.slide import Slide


def write_slide_report(
    slide: Slide,
    model: Model | TissueModel,
    result: TileMap | TissueMap,
    path: Path,
    colours: Colours | None = None,
    device: str = "auto",
    case: str | None = None,
) -> None:
    """Write one self-contained HTML page: the answer, the slide without and with its map, and the card."""
    if isinstance(result, TissueMap):
        parts = tissue_map_parts(slide, result, colours)
    else:
        parts = diagnosis_parts(slide, model if isinstance(model, Model) else None, result, colours, device)
    title = f"Case {case}: {slide.name}" if case else slide.name
    write_html(Document.of(title, [*parts, *card_parts(model.facts())]), path)
