"""Labelled regions of a slide, in level-0 pixels."""

import uuid
from dataclasses import dataclass, field

import shapely


@dataclass(frozen=True)
class Annotation:
    geometry: shapely.Geometry
    label: str | None = None
    name: str = ""
    colour: str | None = field(default=None, compare=False)
    """The class's colour in the file that this came from, as #rrggbb."""
    predicted: bool = False
    """A model's region from an export, which must never come back as a label."""
    on_grid: bool = False
    """Made of tiles, by painting or selecting, and not drawn as an outline."""
    key: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)


def valid_area(geometry: shapely.Geometry) -> shapely.Geometry:
    """A valid Polygon or MultiPolygon, perhaps empty. Freehand outlines often cross themselves."""
    mended = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    parts = [p for p in shapely.get_parts(shapely.get_parts(mended)) if p.area > 0]
    return shapely.union_all(parts) if parts else shapely.Polygon()
