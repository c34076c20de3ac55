"""The part of a report that shows one slide's nuclei."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from napari_lymphoma.analysis.nuclei import maps
from napari_lymphoma.analysis.nuclei.picture import map_overlay, outline_overlay, with_frames
from napari_lymphoma.analysis.nuclei.result import HOTTEST_MEANS, Nuclei, percent_text
from napari_lymphoma.features.nuclei.stains import DAB
from napari_lymphoma.project.nuclei_work import SlideCounts
from napari_lymphoma.reports.document import Draft, Drawing, Table, Text
from napari_lymphoma.reports.evidence import DPI, picture
from napari_lymphoma.reports.field_figure import PAGE_WIDTH, POINTS, Panel
from napari_lymphoma.reports.nuclei_charts import COLOURS, draw_histograms, region_colour
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.source import Box

SAMPLE_UM = 160, 110
"""The width and height of the field that shows outlines."""


def _table(named: list[tuple[str, Nuclei]], is_dab: bool) -> Table:
    rows = []
    for name, nuclei in named:
        median = f"{nuclei.median_area_um2:.1f}" if nuclei.median_area_um2 else "-"
        row = [name, f"{nuclei.count:,}", f"{nuclei.area_mm2:.3g}", f"{nuclei.density_per_mm2:,.0f}", median]
        row.append(percent_text(nuclei.large_percent))
        if is_dab:
            interval, field = nuclei.positive_interval, nuclei.hottest
            row.append(
                percent_text(nuclei.positive_percent)
                + (" ({:.1f}-{:.1f})".format(*interval) if interval else "")
            )
            row.append(f"{percent_text(field.percent)} of {field.nuclei}" if field else "-")
        rows.append(row)
    header = ["Region", "Nuclei", "mm²", "Per mm²", "Median, µm²", "Large"]
    return Table(rows, header + ["Positive (95% interval)", "Hottest field"] * is_dab)


def _densest(nuclei: Nuclei) -> list[float]:
    fullest = max((part.nuclei for part in nuclei.parts()), key=len)
    return [float(np.median(fullest[axis])) for axis in "xy"]


def _sample(nuclei: Nuclei) -> tuple[str, FieldOfView]:
    """The hottest field, or else where the nuclei are densest: what most wants checking by eye."""
    scale, hottest = nuclei.search.scale, nuclei.hottest
    x, y = hottest.outline.centroid.coords[0] if hottest else _densest(nuclei)
    width, height = round(SAMPLE_UM[0] / scale.x), round(SAMPLE_UM[1] / scale.y)
    box = Box(round(x - width / 2), round(y - height / 2), width, height)
    return "In the hottest field" if hottest else "Among the densest nuclei", FieldOfView.around(
        box, 700, scale
    )


def _pictures(found: SlideCounts, named: list[tuple[str, Nuclei]]) -> list[Draft]:
    together = found.together
    name, latest = max(named[::-1], key=lambda pair: pair[1].hottest is not None)
    slide = together.search.slide
    whole = FieldOfView.around(slide.bounds, 1000, slide.scale)
    field = whole if together.region is None else whole.fitted(together.region, 0.8)
    frames = [(name, nuclei.region) for name, nuclei in named if nuclei.region is not None]
    kinds = (maps.DENSITY, maps.POSITIVE if together.stain == DAB else maps.MEDIAN_AREA)
    hottest = latest.hottest.outline if latest.hottest else None
    overlays = [with_frames(map_overlay(maps.nuclear_map(together, kind)), (), hottest) for kind in kinds]
    panels = [
        Panel(slide, field, kind, [each], frames=frames) for kind, each in zip(kinds, overlays, strict=True)
    ]
    parts: list[Draft] = [picture(panels, "Maps of the nuclei")]
    if latest.count:
        title, close = _sample(latest)
        pair = [
            Panel(slide, close, f"{title} ({name})"),
            Panel(slide, close, "As counted", [outline_overlay(together)]),
        ]
        parts.append(picture(pair, title))
    return parts


def _histograms(named: list[tuple[str, Nuclei]], is_dab: bool) -> Drawing:
    named = named[-len(COLOURS) :]
    figure = Figure((PAGE_WIDTH, 1.9), dpi=DPI, layout="constrained")
    for n, axes in enumerate(figure.subplots(1, 1 + is_dab, squeeze=False)[0]):
        draw_histograms(axes, dict(enumerate(nuclei for _, nuclei in named)), of_dab=bool(n))
        axes.tick_params(labelsize=POINTS)
    lines = [Line2D([], [], color=region_colour(n)) for n in range(len(named))]
    figure.legend(
        lines, [name[:30] for name, _ in named], loc="outside right upper", fontsize=POINTS, frameon=False
    )
    return Drawing(figure, "Histograms of the nuclei")


def index_text(found: SlideCounts, hide: Callable[[str], str]) -> str:
    """Each region's positive share, with all that must be known to read it; empty on H&E."""
    lines = [
        " ".join([f"{hide(region.name)}: {nuclei.positive_text}", *nuclei.cautions])
        for region, nuclei in found.counts
        if nuclei.positive_text
    ]
    return " ".join([*lines, *found.together.method]) if lines else ""


def nuclei_parts(found: SlideCounts, hide: Callable[[str], str]) -> list[Draft]:
    """`hide` is for the names that she has typed."""
    named = [(hide(region.name), nuclei) for region, nuclei in found.counts]
    stale = ", ".join(hide(region.name) for region in found.waiting)
    parts: list[Draft] = [Text(f"Out of date, and so not shown: {stale}.")] * bool(stale)
    if not named:
        return parts
    together = found.together
    is_dab, search = together.stain == DAB, together.search
    cautions = [f"{name}: {caution}" for name, nuclei in named for caution in nuclei.cautions]
    large = f"Large is {found.scoring.large_um2:g} µm² or more."
    method = [*together.method, large, *[HOTTEST_MEANS] * any(nuclei.hottest for _, nuclei in named)]
    return [
        _table(named, is_dab),
        Text(" ".join([*method, *cautions])),
        *parts,
        *_pictures(found, named),
        _histograms(named, is_dab),
        Text(f"By the {search.detector} detector, at {search.scale}.", "small"),
    ]
