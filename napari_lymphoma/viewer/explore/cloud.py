"""The tiles of the open slides as points in a plane."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.path import Path as Outline

from napari_lymphoma.analysis.tiles import embedding
from napari_lymphoma.analysis.tiles.overlay import class_colours, legend
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.progress import Progress
from napari_lymphoma.models.model import Model
from napari_lymphoma.viewer.state.labelling import label_numbers
from napari_lymphoma.viewer.state.slides import SlideState

TSNE, PCA = METHODS = ("t-SNE", "PCA")
ANSWER, CONFIDENCE, LABEL, SLIDE = COLOURINGS = ("model's answer", "confidence", "your label", "slide")
MOST_DRAWN = 20_000
SIMILAR = 20
GREY = "#808080"
Group = tuple[str, str, np.ndarray]
"""(caption, colour, which tiles)."""


class Series(NamedTuple):
    text: str
    colour: str
    points: np.ndarray
    marker: str = "."


def _by_confidence(result: TileMap) -> list[Group]:
    tenths = np.minimum(result.probabilities.max(1) * 10, 9).astype(int)
    tenths[~result.is_judged] = -1
    groups = [
        (f"{10 * n}-{10 * n + 10}%", to_hex(colormaps["viridis"](n / 9)), tenths == n) for n in range(10)
    ]
    return [*groups, ("not judged", GREY, ~result.is_judged)]


def _by_label(result: TileMap, state: SlideState, colours: dict[str, str]) -> list[Group]:
    numbers = label_numbers(result.boxes, state.labels, list(colours))
    classes = [("no label", GREY), *colours.items()]
    return [(name, colour, numbers == n) for n, (name, colour) in enumerate(classes)]


@dataclass(frozen=True, eq=False)
class Cloud:
    method: str
    results: dict[SlideState, TileMap]
    points: np.ndarray
    """Each result's tiles in turn."""
    training: list[Series]
    index: Any

    def _spans(self) -> dict[SlideState, slice]:
        ends = np.cumsum([len(result) for result in self.results.values()]).tolist()
        return {s: slice(end - len(r), end) for (s, r), end in zip(self.results.items(), ends, strict=True)}

    def is_current(self, states: list[SlideState]) -> bool:
        # Overruling makes a new result of the same tiles, which leaves the points as they are.
        return all(
            state in states and state.result and state.result.embedding is plotted.embedding
            for state, plotted in self.results.items()
        )

    def tile_near(self, x: float, y: float) -> tuple[SlideState, int] | None:
        distance, point = self.index.query((x, y))
        if distance > 0.03 * (self.index.maxes - self.index.mins).max():
            return None
        return next((s, int(point - span.start)) for s, span in self._spans().items() if point < span.stop)

    def tiles_within(self, outline: list[tuple[float, float]]) -> dict[SlideState, np.ndarray]:
        inside = Outline(outline).contains_points(self.points)
        return {state: np.flatnonzero(inside[span]) for state, span in self._spans().items()}

    def selected_points(self) -> np.ndarray:
        points = np.concatenate([self.points[span][s.selection] for s, span in self._spans().items()])
        return points[:: 1 + len(points) // (MOST_DRAWN // 10)]

    def series(self, colouring: str, colours: dict[str, str]) -> list[Series]:
        """One for each colour, since a `plot` each is far quicker than `scatter`."""
        found: dict[tuple[str, str], list[np.ndarray]] = {}
        slide_colours = class_colours(state.slide.name for state in self.results)
        stride = 1 + len(self.points) // MOST_DRAWN
        for state, span in self._spans().items():
            result, name = state.result or self.results[state], state.slide.name
            if colouring == ANSWER:
                groups = [(entry.text, entry.colour, entry.tiles) for entry in legend(result, colours)]
            elif colouring == CONFIDENCE:
                groups = _by_confidence(result)
            elif colouring == LABEL:
                groups = _by_label(result, state, colours)
            else:
                groups = [(name, slide_colours[name], np.ones(len(result), bool))]
            for caption, colour, members in groups:
                if members.any():
                    found.setdefault((caption, colour), []).append(self.points[span][members][::stride])
        return self.training + [Series(*named, np.concatenate(parts)) for named, parts in found.items()]


def make_cloud(
    results: dict[SlideState, TileMap],
    method: str,
    training: Model | None,
    colours: dict[str, str],
    progress: Progress,
) -> Cloud:
    from scipy.spatial import KDTree

    parts = [result.embedding for result in results.values()]
    own = sum(map(len, parts))
    vectors = np.concatenate(parts + ([training.head.embed(training.memory.vectors)] if training else []))
    method = PCA if len(vectors) < embedding.FEWEST_FOR_TSNE else method
    points = embedding.tsne(vectors, progress=progress) if method == TSNE else embedding.pca(vectors)
    behind = [
        Series(f"trained {name}", colours[name], points[own:][training.memory.rows.label == n], "+")
        for n, name in enumerate(training.classes if training else ())
        if training
    ]
    return Cloud(method, results, points[:own], behind, KDTree(points[:own]))


def similar_tiles(results: dict[SlideState, TileMap], query: np.ndarray) -> dict[SlideState, np.ndarray]:
    found = embedding.nearest(
        np.concatenate([result.embedding for result in results.values()]), query, SIMILAR + 1
    )
    starts = np.cumsum([0, *(len(result) for result in results.values())])
    spans = zip(results, starts, starts[1:], strict=False)
    return {state: found[(found >= start) & (found < end)] - start for state, start, end in spans}
