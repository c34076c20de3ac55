"""A tissue map's overview figure."""

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from napari_lymphoma.analysis.tiles.overlay import Colours
from napari_lymphoma.analysis.tissue_map.picture import colours_of, fitted, overlay_picture
from napari_lymphoma.analysis.tissue_map.result import UNPAINTED, TissueMap, share_text
from napari_lymphoma.reports.figure import add_titles, slide_figure
from napari_lymphoma.slides.slide import Slide

OVERLAY_SIDE = 1400
MOST_BELOW = 12
"""Classes. A longer legend goes beside the slide."""
FILL = 0.5
"""Stronger than on screen, since no one can zoom in on an outline here."""


def tissue_figure(slide: Slide, found: TissueMap, colours: Colours | None = None) -> Figure:
    figure, axes = slide_figure(slide, found.about.scale)
    x, y, width, height = box = slide.bounds
    overlay = overlay_picture(found, box, fitted(box, OVERLAY_SIDE), colours, FILL)
    axes.imshow(overlay, extent=(x, x + width, y + height, y), aspect=axes.get_aspect())
    areas, shares, palette = found.areas(), found.shares(), colours_of(found, colours) | {UNPAINTED: "none"}
    captions = [f"{name}: {areas[name]:.3g} mm² ({share_text(shares[name])})" for name in palette]
    handles = [Patch(facecolor=colour, edgecolor="grey") for colour in palette.values()]
    if width > height and len(handles) <= MOST_BELOW:
        axes.legend(handles, captions, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)
    else:
        figure.legend(handles, captions, loc="outside right center", frameon=False)
    card = found.about.card
    add_titles(figure, slide.name, " ".join(found.details), f"{card.name}: {card.headline}")
    return figure
