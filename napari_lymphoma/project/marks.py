"""A project's rulers, outlines and bookmarks, and what has been seen at high power: files for each slide."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import shapely
from pydantic import Field
from shapely.geometry import shape

from napari_lymphoma.base.files import write_text
from napari_lymphoma.base.schema import Record
from napari_lymphoma.project.index import Identity, Index
from napari_lymphoma.project.labels import COLOUR
from napari_lymphoma.project.stored import locked, read_json
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.marks import FIELD, Kind, Mark, edited_marks

MARKS, SEEN = "marks.json", "seen.json"
FORMAT_VERSION = 1


class _Stored(Record):
    key: Identity
    kind: Kind
    name: str
    geometry: dict[str, Any]
    note: str
    origin: str
    source: str
    colour: str = Field(pattern=f"^{COLOUR}$")
    fields: dict[Identity, FieldOfView]


def _mark(stored: dict[str, Any], identity: str) -> Mark:
    mark = Mark(**dict(_Stored.model_validate(stored)) | {"geometry": shape(stored["geometry"])})
    if identity not in mark.fields if mark.kind == FIELD else mark.geometry.is_empty:
        raise ValueError(f"{mark.name} is nowhere on its slide")
    return mark


class Marks:
    """Slides are given by identity. Each edit is made under a lock, so two windows lose nothing."""

    def __init__(self, project: Path, index: Index) -> None:
        self._project, self._index = project, index

    def _path(self, identity: str, name: str) -> Path:
        return self._project / "slides" / identity / name

    def _write(self, identity: str, name: str, **contents: object) -> None:
        if identity in self._index.read().slides:  # One that has been removed stays removed.
            write_text(self._path(identity, name), json.dumps({"format_version": FORMAT_VERSION} | contents))

    def read(self, identity: str) -> tuple[Mark, ...]:
        if not (path := self._path(identity, MARKS)).exists():
            return ()
        return read_json(
            path, FORMAT_VERSION, lambda stored: tuple(_mark(each, identity) for each in stored["marks"])
        )

    def edit(self, identity: str, put: Iterable[Mark] = (), remove: Iterable[Mark] = ()) -> None:
        """Add or replace marks, and remove others. A bookmark changes on each of its slides."""
        put, remove = list(put), list(remove)
        with locked(self._project / "marks.lock"):
            slides = {slide for mark in (*put, *remove) for slide in mark.fields or [identity]}
            found = {slide: edited_marks(self.read(slide), slide, identity, put, remove) for slide in slides}
            for slide, marks in found.items():
                stored = [asdict(mark) | {"geometry": mark.geometry.__geo_interface__} for mark in marks]
                self._write(slide, MARKS, marks=stored)

    def seen(self, identity: str) -> shapely.Geometry:
        """The area that has been looked at under high power."""
        path = self._path(identity, SEEN)
        if not path.exists():
            return shapely.Polygon()
        return read_json(path, FORMAT_VERSION, lambda stored: shape(stored["area"]))

    def add_seen(self, identity: str, area: shapely.Geometry) -> shapely.Geometry:
        """Returns all that has been seen."""
        with locked(self._project / "marks.lock"):
            seen = shapely.union(self.seen(identity), area, grid_size=1)
            self._write(identity, SEEN, area=seen.__geo_interface__)
        return seen

    def forget_seen(self, identity: str) -> None:
        self._path(identity, SEEN).unlink(missing_ok=True)
