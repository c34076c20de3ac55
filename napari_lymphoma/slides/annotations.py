"""Labelled regions of a slide, in level-0 pixels."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import shapely

LEAST_INSIDE = 0.8
"""The share of an inner outline that must lie within the outer class. Freehand outlines overshoot."""
LARGEST_INNER = 0.9
"""Its largest area, as a share of the outer one's. Above this, one place has been traced twice."""
SLIVER = 1e-3
"""Square pixels. Cutting leaves overlaps smaller than this, by rounding."""


@dataclass(frozen=True)
class Annotation:
    """A region of a slide, with its class.

    Parameters
    ----------
    geometry : shapely.Geometry
        A polygon or several, in level-0 pixels, x first.
    label : str, optional
        The class. A region without one teaches nothing.
    name : str, optional
        Its own name, as in QuPath.
    colour : str, optional
        The class's colour in the file that this came from, as ``#rrggbb``.
    predicted : bool, optional
        A model's region from an export, which must never come back as a label.
    on_grid : bool, optional
        Made of tiles, by painting or selecting, and not drawn as an outline.
    key : str, optional
        Identifies it through edits. The default is random.

    Examples
    --------
    >>> import shapely
    >>> import napari_lymphoma as nl
    >>> follicle = nl.Annotation(shapely.box(0, 0, 448, 224), "Follicle")
    >>> follicle.label, follicle.geometry.area
    ('Follicle', 100352.0)
    """

    geometry: shapely.Geometry
    label: str | None = None
    name: str = ""
    colour: str | None = field(default=None, compare=False)
    predicted: bool = False
    on_grid: bool = False
    key: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)


def valid_area(geometry: shapely.Geometry) -> shapely.Geometry:
    """A valid Polygon or MultiPolygon, perhaps empty. Freehand outlines often cross themselves."""
    mended = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    parts = [p for p in shapely.get_parts(shapely.get_parts(mended)) if p.area > 0]
    return shapely.union_all(parts) if parts else shapely.Polygon()


def _shared_area(inner: shapely.Geometry, outer: shapely.Geometry) -> float:
    # A prepared outline answers this at once; an intersection walks all of its vertices.
    shapely.prepare(outer)
    return inner.area if outer.covers(inner) else inner.intersection(outer).area


def _overlapping(outline: shapely.Geometry, others: Iterable[shapely.Geometry]) -> list[shapely.Geometry]:
    found = []
    for other in others:
        smaller, larger = sorted((outline, other), key=shapely.area)
        if _shared_area(smaller, larger) > SLIVER:
            found.append(other)
    return found


def _is_clearly_smaller(outline: shapely.Geometry, other: shapely.Geometry) -> bool:
    return outline.area <= LARGEST_INNER * other.area


def _lies_inside(outline: shapely.Geometry, rivals: Sequence[shapely.Geometry]) -> bool:
    """Whether the larger outlines of one class, together, hold nearly all of this one."""
    larger = [rival for rival in rivals if _is_clearly_smaller(outline, rival)]
    if not larger:
        return False
    around = larger[0] if len(larger) == 1 else shapely.union_all(larger)
    return _shared_area(outline, around) >= LEAST_INSIDE * outline.area


def _yielded_to(outline: shapely.Geometry, rivals: Iterable[shapely.Geometry]) -> list[shapely.Geometry]:
    """The polygons of one rival class that this polygon yields to: all that it is not nested in."""
    overlapping = _overlapping(outline, rivals)
    if _lies_inside(outline, overlapping):
        return [rival for rival in overlapping if not _is_clearly_smaller(outline, rival)]
    return overlapping


def _class_of(annotation: Annotation) -> str:
    """Empty for what teaches nothing. Names that differ only in letter case are one class."""
    return "" if annotation.predicted else (annotation.label or "").strip().casefold()


def _mended(area: shapely.Geometry) -> shapely.Geometry:
    return area if area.is_valid else valid_area(area)


class Rivals:
    """Labelled outlines, indexed by place, to be cut out of the outlines of other classes."""

    def __init__(self, annotations: Iterable[Annotation]) -> None:
        outlines, self._classes = [], []
        for annotation in filter(_class_of, annotations):
            for outline in shapely.get_parts(_mended(annotation.geometry)):
                outlines.append(outline)
                self._classes.append(_class_of(annotation))
        self._tree = shapely.STRtree(outlines)

    def _cuts(self, outline: shapely.Geometry, own_class: str) -> list[shapely.Geometry]:
        nearby = defaultdict(list)
        for index in self._tree.query(outline):
            if self._classes[index] != own_class:
                nearby[self._classes[index]].append(self._tree.geometries[index])
        return [cut for rivals in nearby.values() for cut in _yielded_to(outline, rivals)]

    def cut_from(self, annotation: Annotation) -> Annotation:
        """What is left of the annotation, perhaps nothing, by the rules of `resolve_nesting`."""
        # Each part of a merged annotation may be nested in something else, so each is judged alone.
        outlines = shapely.get_parts(_mended(annotation.geometry))
        cuts = [self._cuts(outline, _class_of(annotation)) for outline in outlines]
        if not any(cuts):
            return annotation
        rests = [
            outline.difference(shapely.union_all(cut)) for outline, cut in zip(outlines, cuts, strict=True)
        ]
        pieces = [piece for piece in shapely.get_parts(rests) if piece.area > SLIVER]
        return replace(annotation, geometry=valid_area(shapely.MultiPolygon(pieces)))


def resolve_nesting(annotations: Iterable[Annotation]) -> list[Annotation]:
    """Leave no place with two classes, whatever the order of the outlines.

    An outline inside a larger one of another class wins, and is cut out of it. It counts as inside
    if 80% of it is, and it is at least a tenth smaller. Where two classes overlap in any other way,
    the shared part belongs to neither.

    Parameters
    ----------
    annotations : iterable of Annotation
        Of one slide. Unlabelled and predicted ones neither cut nor are cut.

    Returns
    -------
    list of Annotation
        In the same order, with only their geometry changed. One with nothing left is dropped.

    Examples
    --------
    >>> node = Annotation(shapely.box(0, 0, 10, 10), "Paracortex")
    >>> follicle = Annotation(shapely.box(2, 2, 4, 4), "Follicle")
    >>> [each.geometry.area for each in resolve_nesting([follicle, node])]
    [4.0, 96.0]
    """
    annotations = list(annotations)
    rivals = Rivals(annotations)
    resolved = [rivals.cut_from(each) if _class_of(each) else each for each in annotations]
    return [each for each in resolved if not each.geometry.is_empty]
