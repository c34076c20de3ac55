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
from napari_lymphoma.viewer.state.document import Document
from napari_lymphoma.viewer.state.labelling import label_numbers

TSNE, PCA = METHODS = ("t-SNE", "PCA")
CALL, CONFIDENCE, LABEL, SLIDE = COLOURINGS = ("call", "confidence", "label", "slide")
MOST_DRAWN = 20_000
SIMILAR = 20
GREY = "#808080"


class Series(NamedTuple):
    text: str
    colour: str
    points: np.ndarray
    marker: str = "."


@dataclass(frozen=True, eq=False)
class Cloud:
    method: str
    results: dict[Document, TileMap]
    points: np.ndarray
    """Each result's tiles in turn."""
    training: list[Series]
    index: Any

    def _spans(self) -> dict[Document, slice]:
        ends = np.cumsum([len(result) for result in self.results.values()]).tolist()
        return {d: slice(end - len(r), end) for (d, r), end in zip(self.results.items(), ends, strict=True)}

    def is_current(self, documents: list[Document]) -> bool:
        # Overruling makes a new result of the same tiles, which leaves the points as they are.
        return all(
            d in documents and d.result and d.result.embedding is r.embedding for d, r in self.results.items()
        )

    def tile_near(self, x: float, y: float) -> tuple[Document, int] | None:
        distance, point = self.index.query((x, y))
        if distance > 0.03 * (self.index.maxes - self.index.mins).max():
            return None
        return next((d, int(point - span.start)) for d, span in self._spans().items() if point < span.stop)

    def tiles_within(self, outline: list[tuple[float, float]]) -> dict[Document, np.ndarray]:
        inside = Outline(outline).contains_points(self.points)
        return {document: np.flatnonzero(inside[span]) for document, span in self._spans().items()}

    def selected_points(self) -> np.ndarray:
        points = np.concatenate([self.points[span][d.selection] for d, span in self._spans().items()])
        return points[:: 1 + len(points) // (MOST_DRAWN // 10)]

    def series(self, colouring: str, colours: dict[str, str]) -> list[Series]:
        """One for each colour, since a `plot` each is far quicker than `scatter`."""
        found: dict[tuple[str, str], list[np.ndarray]] = {}
        slide_colours = class_colours(document.slide.name for document in self.results)
        stride = 1 + len(self.points) // MOST_DRAWN
        for document, span in self._spans().items():
            result = document.result or self.results[document]
            if colouring == CALL:
                groups = [(e.text, e.colour, e.tiles) for e in legend(result, colours)]
            elif colouring == CONFIDENCE:
                tenths = np.minimum(result.probabilities.max(1) * 10, 9).astype(int)
                tenths[~result.is_judged] = -1
                groups = [
                    (f"{n}0-{n + 1}0%", to_hex(colormaps["viridis"](n / 9)), tenths == n) for n in range(10)
                ]
                groups.append(("not judged", GREY, ~result.is_judged))
            elif colouring == LABEL:
                numbers = label_numbers(result.boxes, document.record, list(colours))
                groups = [
                    (*named, numbers == n) for n, named in enumerate([("no label", GREY), *colours.items()])
                ]
            else:
                groups = [
                    (document.slide.name, slide_colours[document.slide.name], np.ones(len(result), bool))
                ]
            for name, colour, members in groups:
                if members.any():
                    found.setdefault((name, colour), []).append(self.points[span][members][::stride])
        return self.training + [Series(*named, np.concatenate(parts)) for named, parts in found.items()]


def make_cloud(
    results: dict[Document, TileMap],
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


def similar_tiles(results: dict[Document, TileMap], query: np.ndarray) -> dict[Document, np.ndarray]:
    found = embedding.nearest(
        np.concatenate([result.embedding for result in results.values()]), query, SIMILAR + 1
    )
    starts = np.cumsum([0, *(len(result) for result in results.values())])
    spans = zip(results, starts, starts[1:], strict=False)
    return {document: found[(found >= start) & (found < end)] - start for document, start, end in spans}
