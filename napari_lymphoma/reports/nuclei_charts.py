"""Histograms that compare the nuclei of some regions, the same in the dock and in a report."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from napari_lymphoma.analysis.nuclei.result import Nuclei
from napari_lymphoma.analysis.nuclei.tally import AREA_STEPS, AREAS, DABS

COLOURS = ("#0080d0", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#b0a000", "#888888")
BARS = 40
DAB_BAR = 3
"""Steps of density."""


def region_colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _draw(axes: Axes, counts: np.ndarray, values: np.ndarray, bar: int, bars: int, colour: str) -> None:
    """As shares, so that a small region can be set against a large one. The last bar has all beyond it."""
    heights = np.bincount(np.minimum(np.arange(len(counts)) // bar, bars - 1), counts)
    edges = values[0] + (values[1] - values[0]) * bar * np.arange(len(heights) + 1)
    axes.stairs(100 * heights / max(counts.sum(), 1), edges, color=colour, linewidth=1.5)


def draw_histograms(axes: Axes, regions: Mapping[int, Nuclei], of_dab: bool = False) -> None:
    """Each in the `region_colour` of its number, with a dotted line at the threshold."""
    scoring = next(iter(regions.values())).scoring
    widest = max(1.3 * scoring.large_um2, *(each.tally.area_quantile(0.99) or 0 for each in regions.values()))
    for number, each in regions.items():
        if of_dab:
            _draw(axes, each.tally.dabs, DABS, DAB_BAR, len(DABS), region_colour(number))
        else:
            bar = int(np.ceil(widest / BARS)) * AREA_STEPS
            _draw(axes, each.tally.areas, AREAS, bar, BARS, region_colour(number))
    axes.axvline(scoring.threshold if of_dab else scoring.large_um2, color="grey", linestyle=":")
    axes.set_xlabel("DAB density" if of_dab else "Nuclear area, µm²", fontsize=8)
    axes.set_ylabel("% of nuclei", fontsize=8)
    axes.margins(x=0)
    if of_dab:  # The negative nuclei are all in a bar or two, which would flatten the rest.
        axes.set_yscale("symlog", linthresh=3)
        axes.set_yticks([0, 3, 10, 30, 100], ["0", "3", "10", "30", "100"])
