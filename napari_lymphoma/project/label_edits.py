"""What a new label does to those that a slide already has."""

import uuid
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import shapely

from napari_lymphoma.slides.annotations import SLIVER, Annotation, resolve_nesting, valid_area

CRUMB = 0.3
"""Of the thickness of the stroke or the brush, whichever is thinner."""
ROUNDING = 0.1
"""Pixels. An export rounds its coordinates, and lists them from another corner."""


class Difference(NamedTuple):
    removed: tuple[Annotation, ...] = ()
    added: tuple[Annotation, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.removed or self.added)

    def reversed(self) -> "Difference":
        return Difference(self.added, self.removed)

    def applied_to(self, labels: Iterable[Annotation]) -> tuple[Annotation, ...]:
        keys = {label.key for label in (*self.removed, *self.added)}
        return (*(label for label in labels if label.key not in keys), *self.added)


def _pieces(label: Annotation, area: shapely.Geometry) -> list[Annotation]:
    """A label for each separate part, since the viewer edits one polygon at a time."""
    parts = [part for part in shapely.get_parts(valid_area(area)) if part.area > SLIVER]
    # The first keeps the key, so that an edit which is already on its way still finds it.
    return [
        replace(label, geometry=part, key=uuid.uuid4().hex if n else label.key)
        for n, part in enumerate(parts)
    ]


def _thickness(area: shapely.Geometry) -> float:
    return float(2 * area.area / area.length) if area.length else 0


def _without_crumbs(rest: shapely.Geometry, *sources: shapely.Geometry) -> shapely.Geometry:
    """Going over a stroke by hand leaves shavings of it along the edge, which would go on teaching."""
    least = CRUMB * min(map(_thickness, sources))
    return shapely.MultiPolygon(
        [part for part in shapely.get_parts(valid_area(rest)) if _thickness(part) > least]
    )


def _cut(
    labels: Sequence[Annotation],
    new: Sequence[Annotation],
    erased: shapely.Geometry | None,
    sweeps: bool = False,
) -> list[Annotation]:
    """What is left of the labels once other classes, and the eraser, have been over them."""
    tree, left = shapely.STRtree([label.geometry for label in new]), []
    for label in labels:
        near = (new[n] for n in tree.query(label.geometry))
        cuts = [other.geometry for other in near if label.label and other.label not in (None, label.label)]
        if erased is not None and erased.intersects(label.geometry):
            cuts.append(erased)
        rest = label.geometry.difference(shapely.union_all(cuts)) if cuts else label.geometry
        if rest.area >= label.geometry.area - SLIVER:
            left.append(label)
        else:
            left += _pieces(label, _without_crumbs(rest, label.geometry, *cuts) if sweeps else rest)
    return left


def _with_tiles(labels: list[Annotation], tiles: Annotation) -> list[Annotation]:
    """Painted tiles join those of their class that they touch, so that a patch has one outline."""
    painted = [label for label in labels if label.on_grid and label.label == tiles.label]
    touching = [label for label in painted if label.geometry.intersection(tiles.geometry).length > 0]
    before = shapely.union_all([label.geometry for label in touching])
    after = shapely.simplify(before.union(tiles.geometry), 0)
    if after.area <= before.area + SLIVER:
        return labels
    joined = {label.key for label in touching}
    return [label for label in labels if label.key not in joined] + _pieces(tiles, after)


def _is_same(one: Annotation, other: Annotation) -> bool:
    if (one.label, one.name) != (other.label, other.name):
        return False
    # The corners first, since comparing long outlines is slow.
    corners = zip(one.geometry.bounds, other.geometry.bounds, strict=True)
    are_near = all(abs(ours - theirs) <= ROUNDING for ours, theirs in corners)
    return are_near and one.geometry.boundary.hausdorff_distance(other.geometry.boundary) <= ROUNDING


def edited(
    labels: Sequence[Annotation],
    add: Iterable[Annotation] = (),
    remove: Collection[str] = (),
    erase: shapely.Geometry | None = None,
    sweeps: bool = False,
) -> Difference:
    """Remove labels by key, erase an area, and add labels, which replace other classes under them."""
    kept = [label for label in labels if label.key not in remove]
    tree = shapely.STRtree([label.geometry for label in kept])
    pieces = (piece for label in resolve_nesting(add) for piece in _pieces(label, label.geometry))
    new, keys = [], {label.key for label in kept}
    for piece in pieces:
        # The same file taken twice, or her own labels back from QuPath, change nothing.
        if not any(_is_same(piece, kept[n]) for n in tree.query(piece.geometry)):
            # Undo goes by key, so no two labels may share one.
            new.append(replace(piece, key=uuid.uuid4().hex) if piece.key in keys else piece)
            keys.add(new[-1].key)
    after = _cut(kept, new, erase, sweeps) + [piece for piece in new if not piece.on_grid]
    for piece in new:
        if piece.on_grid:
            after = _with_tiles(after, piece)
    was, now = ({(label.key, label) for label in state} for state in (labels, after))
    return Difference(
        removed=tuple(label for label in labels if (label.key, label) not in now),
        added=tuple(label for label in after if (label.key, label) not in was),
    )


def replaced_area(labels: Sequence[Annotation], add: Iterable[Annotation]) -> dict[str, float]:
    """By class, the square pixels that adding these would give to another class."""
    lost: dict[str, float] = {}
    for sign, state in ((1, labels), (-1, _cut(labels, resolve_nesting(add), None))):
        for label in state:
            if label.label:
                lost[label.label] = lost.get(label.label, 0) + sign * label.geometry.area
    return {name: area for name, area in lost.items() if area > 1}


def beside(labels: Sequence[Annotation], add: Iterable[Annotation]) -> list[Annotation]:
    """The parts of new labels that lie where there is no class yet."""
    taken = shapely.union_all([label.geometry for label in labels if label.label])
    return [piece for new in resolve_nesting(add) for piece in _pieces(new, new.geometry.difference(taken))]
