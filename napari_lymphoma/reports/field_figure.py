"""Fields of view as a figure for print, with scale bars and a legend. It holds no name but those given."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from napari_lymphoma.analysis.pictures import ColourBar, Key, Overlay, field_picture
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.reports.fonts import families_for
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.marks import RULER, Mark, caption_places, scale_bar
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.slide import Slide

PRINT_DPI, PAGE_WIDTH = 300, 7.1
GAP, TITLE, LINE = 0.06, 0.22, 0.17
"""Inches."""
POINTS = 8
LETTERS_PER_INCH = 16
CAPTION: dict[str, Any] = {
    "fontsize": 7,
    "color": "white",
    "bbox": {"facecolor": "black", "alpha": 0.65, "lw": 0, "pad": 1.5},
}
CAUTION_COLOUR = "#b00000"


class Panel(NamedTuple):
    slide: Slide
    field: FieldOfView
    title: str = ""
    overlays: Sequence[Overlay] = ()
    marks: Sequence[Mark] = ()
    """Rulers and outlines."""
    frames: Sequence[tuple[str, shapely.Geometry]] = ()
    """Places to point out, each with its caption."""
    scale: Scale | None = None
    """For the scale bar of a slide that has none of its own."""


def _draw_captions(axes: Axes, field: FieldOfView, captions: list[tuple[str, shapely.Geometry]]) -> None:
    texts = [
        axes.text(0, 0, text, va="top", parse_math=False, family=families_for(text), **CAPTION)
        for text, _ in captions
    ]
    pad = 2 * axes.figure.dpi / 72
    sizes = [(box.width + 2 * pad, box.height + 2 * pad) for box in (t.get_window_extent() for t in texts)]
    for text, place in zip(texts, caption_places([area for _, area in captions], sizes, field), strict=True):
        if place is None:
            text.remove()
        else:
            text.set_position(tuple(place + pad))


def _draw_lines(axes: Axes, field: FieldOfView, geometry: shapely.Geometry, colour: str, style: str) -> None:
    lines = shapely.get_parts(geometry.boundary if geometry.area else geometry)
    points = [field.to_picture(shapely.get_coordinates(line)) for line in lines]
    edge = [withStroke(linewidth=1.8, foreground="white" if colour == "black" else "black", alpha=0.6)]
    axes.add_collection(
        LineCollection(points, colors=colour, linewidths=0.9, linestyles=style, path_effects=edge)
    )


def _draw_colour_bar(axes: Axes, bar: ColourBar) -> None:
    """On the panel itself, since each panel may have another."""
    axes.add_patch(
        Rectangle((0, 0), 0.5, 0.17, transform=axes.transAxes, facecolor="white", alpha=0.85, linewidth=0)
    )
    strip = axes.inset_axes((0.03, 0.07, 0.42, 0.035))
    strip.imshow(bar.colours[None], extent=(0, 1, 0, 1), aspect="auto")
    strip.set_xticks(list(bar.ticks()), list(bar.ticks().values()))
    strip.tick_params(labelsize=5, length=1.5, pad=1, left=False, labelleft=False)
    strip.set_title(bar.title, fontsize=6, pad=2, loc="left")
    strip.spines[:].set_linewidth(0.3)


def _draw_panel(axes: Axes, panel: Panel, pixels: int) -> None:
    field = panel.field.with_width(pixels)
    width, height = field.size
    axes.imshow(
        field_picture(panel.slide, field, panel.overlays), extent=(0, width, height, 0), aspect="auto"
    )
    for mark in panel.marks:
        _draw_lines(axes, field, mark.geometry, mark.colour, "solid")
        if mark.kind == RULER:
            ends = field.to_picture(shapely.get_coordinates(mark.geometry))
            axes.plot(
                *ends.T, "o", markersize=2.5, color=mark.colour, markeredgecolor="black", markeredgewidth=0.4
            )
    for bar in filter(None, (overlay.bar for overlay in panel.overlays)):
        _draw_colour_bar(axes, bar)
    for _, area in panel.frames:
        _draw_lines(axes, field, area, "black", "dashed")
    measured = [(mark.caption(panel.slide.scale), mark.geometry) for mark in panel.marks]
    _draw_captions(axes, field, [each for each in (*measured, *panel.frames) if each[0]])
    if scale := panel.slide.scale or panel.scale:
        length, caption = scale_bar(field, scale)
        font, thickness = {"size": POINTS}, width / 250
        bar = AnchoredSizeBar(
            axes.transData,
            length,
            caption,
            "lower right",
            0.3,
            0.4,
            2,
            size_vertical=thickness,
            fontproperties=font,
        )
        bar.patch.set(linewidth=0, alpha=0.85)
        axes.add_artist(bar)
    else:
        axes.text(
            0.98, 0.02, "pixel size not known", transform=axes.transAxes, ha="right", va="bottom", **CAPTION
        )
    axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
    axes.spines[:].set(linewidth=0.4, color="grey")
    room = LETTERS_PER_INCH * pixels / axes.figure.dpi / max(len(panel.title), 1)
    axes.set_title(panel.title, fontsize=min(POINTS + 1, POINTS * room), pad=3, loc="left")


def _add_legend(figure: Figure, keys: list[Key], columns: int, bottom: float) -> None:
    handles = [
        Patch(facecolor="none", edgecolor=key.colour, linewidth=1.5)
        if key.is_outline
        else Patch(facecolor=(key.colour, key.alpha), edgecolor="grey", linewidth=0.5)
        for key in keys
    ]
    figure.legend(
        handles, [key.caption for key in keys], loc="lower left", ncols=columns, frameon=False,
        fontsize=POINTS, borderaxespad=0, bbox_to_anchor=(GAP, bottom), bbox_transform=figure.dpi_scale_trans,
    )  # fmt: skip


def field_figure(
    panels: Sequence[Panel],
    *,
    width: float = PAGE_WIDTH,
    tallest: float = math.inf,
    dpi: int = PRINT_DPI,
    columns: int = 2,
    footnote: str = "",
    progress: Progress = silent,
) -> Figure:
    """`width` is the figure's and `tallest` a panel's, in inches. The slide is read afresh at that size."""
    rows = math.ceil(len(panels) / columns)
    cell = (width - GAP) / columns - GAP
    shapes = [panel.field.size[1] / panel.field.size[0] for panel in panels]
    cell = min(cell, tallest / max(shapes))
    row_height = cell * max(shapes) + GAP + TITLE * any(panel.title for panel in panels)

    overlays = [overlay for panel in panels for overlay in panel.overlays]
    keys = list(dict.fromkeys(key for overlay in overlays for key in overlay.keys))
    cautions = " ".join(dict.fromkeys(line for overlay in overlays for line in overlay.cautions))
    letters = int(LETTERS_PER_INCH * width)
    lines = [(line, CAUTION_COLOUR) for line in textwrap.wrap(cautions, letters)]
    lines += [(line, "dimgrey") for line in textwrap.wrap(footnote, letters)]
    key_columns = max(letters // (10 + max((len(key.caption) for key in keys), default=0)), 1)
    below = LINE * (len(lines) + math.ceil(len(keys) / key_columns)) + GAP * bool(keys or lines)

    height = rows * row_height + below + GAP
    figure = Figure((width, height), dpi=dpi)
    FigureCanvasAgg(figure)  # So that captions can be measured.
    for n, (panel, shape) in enumerate(zip(panels, shapes, strict=True)):
        progress(Step("Drawing the fields", n, len(panels)))
        row, column = divmod(n, columns)
        top = height - (row + 1) * row_height + cell * max(shapes)
        place = GAP + column * (cell + GAP), top - cell * shape, cell, cell * shape
        _draw_panel(figure.add_axes(tuple(np.divide(place, (width, height) * 2))), panel, round(cell * dpi))
    if keys:
        _add_legend(figure, keys, key_columns, GAP / 2 + LINE * len(lines))
    for n, (line, colour) in enumerate(reversed(lines)):
        figure.text(
            GAP, GAP + LINE * n, line, color=colour, fontsize=POINTS, transform=figure.dpi_scale_trans
        )
    return figure
