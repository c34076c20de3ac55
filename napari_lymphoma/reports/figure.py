"""The overview figure. Figures are made without pyplot, so any thread may draw one."""

import base64
import io
import math
import textwrap
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.text import Text
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from PIL import Image

from napari_lymphoma.analysis.tiles.findings import GUESS_LABEL
from napari_lymphoma.analysis.tiles.overlay import (
    Colours,
    map_legend,
    overlay_image,
)
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.files import replacing
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.reports.fonts import families_for
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.marks import scale_bar
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.slide import Slide, resized

DRAWN_SIZE = (1200, 800)


def literal(figure: Figure) -> Figure:
    """Users' names stay text: `$` would start a formula, and another script needs another font."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
        if not text.get_text().isascii():
            text.set_fontfamily(families_for(text.get_text()))
    return figure


def figure_pixels(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(literal(figure))
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def save_figure(figure: Figure, path: Path, dpi: float | Literal["figure"] = 150) -> None:
    with replacing(path) as scratch:
        kind = path.suffix[1:].lower()
        # Tissue hardly compresses, and trying harder takes longer than drawing it.
        quickly: dict[str, Any] = {"pil_kwargs": {"compress_level": 1}} if kind == "png" else {}
        literal(figure).savefig(scratch, format=kind, dpi=dpi, **quickly)


def data_uri(picture: Figure | np.ndarray) -> str:
    buffer = io.BytesIO()
    if isinstance(picture, Figure):
        literal(picture).savefig(buffer, format="png", dpi=100)
    else:
        Image.fromarray(picture).save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def slide_figure(slide: Slide, scale: Scale) -> tuple[Figure, Axes]:
    """The scanned area with a scale bar, in level-0 pixels, for an overlay to be drawn on."""
    pixels, step = slide.overview(), slide.overview_step
    figure = Figure((9, 6), layout="constrained")
    axes = figure.subplots()
    height, width = pixels.shape[:2]
    # Shrunk here to about the size that it is drawn at, since matplotlib's own smoothing is slow.
    shrink = max(1, slide.bounds.width / step / DRAWN_SIZE[0], slide.bounds.height / step / DRAWN_SIZE[1])
    pixels = resized(pixels, math.ceil(width / shrink), math.ceil(height / shrink))
    axes.imshow(pixels, extent=(0, width * step, height * step, 0), interpolation="bilinear")
    x, y, width, height = slide.bounds
    axes.set(xlim=(x, x + width), ylim=(y + height, y), aspect=scale.y / scale.x, xticks=[], yticks=[])

    field = FieldOfView.around(slide.bounds, width, scale)
    length, caption = scale_bar(field, scale)
    bar = AnchoredSizeBar(
        axes.transData,
        length * field.across[0],
        caption,
        "lower right",
        0.4,
        0.4,
        3,
        size_vertical=height / 150,
    )
    axes.add_artist(bar)
    return figure, axes


def add_titles(figure: Figure, *lines: str) -> None:
    figure.supxlabel(RESEARCH_USE, fontsize=8)
    figure.suptitle("\n".join(textwrap.fill(line, 115) for line in lines if line), fontsize=9)


def _draw_on_grid(axes: Axes, result: TileMap, image: np.ndarray) -> None:
    x, y, width, height = result.grid.extent
    axes.imshow(
        image, extent=(x, x + width, y + height, y), aspect=axes.get_aspect(), interpolation="nearest"
    )


def overview_figure(slide: Slide, result: TileMap, colours: Colours | None = None) -> Figure:
    figure, axes = slide_figure(slide, result.about.scale)
    _draw_on_grid(axes, result, overlay_image(result, colours))
    for region in result.findings.regions[:1]:
        axes.add_patch(Rectangle(region.box[:2], *region.box[2:], fill=False, linestyle="--"))
    if result.is_guessed.any():
        axes.set_title(GUESS_LABEL, fontsize=9, color="#b00000")
    entries = map_legend(result, colours)
    handles = [Patch(facecolor=(entry.colour, entry.alpha), edgecolor="grey") for entry in entries]
    figure.legend(
        handles, [f"{e.caption}: {e.mm2:.3g} mm²" for e in entries], loc="outside right center", frameon=False
    )
    card = result.about.card
    said = " ".join([result.answer, *(line for line in result.details if line not in result.cautions)])
    add_titles(figure, slide.name, said, f"{card.name}: {card.headline}")
    return figure
