"""The tiles of the open slides as points in a plane."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.path import Path as Outline

from napari_lymphoma.analysis.tiles import embedding
from napari_lymphoma.analysis.tiles.judged import JudgedTiles
from napari_lymphoma.analysis.tiles.overlay import class_colours, legend
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.patches import BORDERLINE, Patches
from napari_lymphoma.analysis.tissue_map.picture import tissue_colours
from napari_lymphoma.base.progress import Progress
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.viewer.state.labelling import label_numbers
from napari_lymphoma.viewer.state.slides import SlideState

TSNE, PCA = METHODS = ("t-SNE", "PCA")
ANSWER, CONFIDENCE, LABEL, SLIDE = COLOURINGS = ("model's answer", "confidence", "your label", "slide")
MOST_DRAWN = 20_000
MOST_TAUGHT = 2000
TENTHS = tuple(f"{10 * n}-{10 * n + 10}%" for n in range(10))
CLEARNESS: tuple[str, ...] = ("between two classes", "fairly clear", "clear")
SIMILAR = 20
GREY = "#808080"
Group = tuple[str, str, np.ndarray]
"""(caption, colour, which tiles)."""


class Series(NamedTuple):
    text: str
    colour: str
    points: np.ndarray
    marker: str = "."


def _by_answer(tiles: JudgedTiles, colours: dict[str, str]) -> list[Group]:
    if isinstance(tiles, TileMap):
        return [(entry.text, entry.colour, entry.tiles) for entry in legend(tiles, colours)]
    classes = enumerate(tissue_colours(tiles.classes, colours).items())
    return [
        *((name, colour, tiles.calls == n) for n, (name, colour) in classes),
        ("unfamiliar", GREY, ~tiles.is_judged),
    ]


def _by_confidence(tiles: JudgedTiles) -> list[Group]:
    if isinstance(tiles, Patches):  # It has no probabilities.
        captions, levels = CLEARNESS, np.digitize(tiles.lead, (BORDERLINE, 2 * BORDERLINE))
    else:
        captions, levels = TENTHS, np.minimum(tiles.support.max(1) * 10, 9).astype(int)
    shades = colormaps["viridis"](np.linspace(0, 1, len(captions)))
    groups = [(text, to_hex(shades[n]), tiles.is_judged & (levels == n)) for n, text in enumerate(captions)]
    return [*groups, ("not judged", GREY, ~tiles.is_judged)]


def _by_label(tiles: JudgedTiles, state: SlideState, colours: dict[str, str]) -> list[Group]:
    numbers = label_numbers(tiles.boxes, state.strokes if state.is_mapping else state.labels, list(colours))
    classes = [("no label", GREY), *colours.items()]
    return [(name, colour, numbers == n) for n, (name, colour) in enumerate(classes)]


def _slide_names(states: Iterable[SlideState]) -> dict[SlideState, str]:
    """Many laboratories call every slide HE.tif, so each has its case, or else a number."""
    seen: Counter[str] = Counter()
    names = {}
    for state in states:
        seen[title := state.entry.title] += 1
        names[state] = title if seen[title] == 1 else f"{title} ({seen[title]})"
    return names


def training_points(model: Model | TissueModel) -> tuple[np.ndarray, np.ndarray]:
    """(embedding, class) of what it was taught."""
    if isinstance(model, Model):
        return model.head.embed(model.memory.vectors), model.memory.rows.label
    cells = model.taught.thinned(MOST_TAUGHT)
    return model.head.embed(cells.smoothed), cells.label


@dataclass(frozen=True, eq=False)
class Cloud:
    method: str
    results: dict[SlideState, JudgedTiles]
    points: np.ndarray
    """Each result's tiles in turn."""
    training: list[Series]
    index: Any

    def _spans(self) -> dict[SlideState, slice]:
        ends = np.cumsum([len(result) for result in self.results.values()]).tolist()
        return {s: slice(end - len(r), end) for (s, r), end in zip(self.results.items(), ends, strict=True)}

    def is_current(self, states: list[SlideState]) -> bool:
        return all(
            state in states and state.tiles and state.tiles.has_points_of(plotted)
            for state, plotted in self.results.items()
        )

    def tiles_of(self, state: SlideState) -> JudgedTiles:
        """With their latest answers."""
        plotted, now = self.results[state], state.tiles
        return now if now and now.has_points_of(plotted) else plotted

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
        names = _slide_names(self.results)
        slide_colours = class_colours(names.values())
        stride = 1 + len(self.points) // MOST_DRAWN
        for state, span in self._spans().items():
            result, name = self.tiles_of(state), names[state]
            if colouring == ANSWER:
                groups = _by_answer(result, colours)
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
    results: dict[SlideState, JudgedTiles],
    method: str,
    training: Model | TissueModel | None,
    colours: dict[str, str],
    progress: Progress,
) -> Cloud:
    from scipy.spatial import KDTree

    parts = [result.embedding for result in results.values()]
    own = sum(map(len, parts))
    taught, labels = training_points(training) if training else (parts[0][:0], np.zeros(0))
    vectors = np.concatenate([*parts, taught])
    method = PCA if len(vectors) < embedding.FEWEST_FOR_TSNE else method
    points = embedding.tsne(vectors, progress=progress) if method == TSNE else embedding.pca(vectors)
    behind = [
        Series(f"trained {name}", colours[name], points[own:][labels == n], "+")
        for n, name in enumerate(training.classes if training else ())
    ]
    return Cloud(method, results, points[:own], behind, KDTree(points[:own]))


def similar_tiles(results: dict[SlideState, JudgedTiles], query: np.ndarray) -> dict[SlideState, np.ndarray]:
    found = embedding.nearest(
        np.concatenate([result.embedding for result in results.values()]), query, SIMILAR + 1
    )
    starts = np.cumsum([0, *(len(result) for result in results.values())])
    spans = zip(results, starts, starts[1:], strict=False)
    return {state: found[(found >= start) & (found < end)] - start for state, start, end in spans}
