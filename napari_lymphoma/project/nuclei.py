"""What a project keeps of each slide's nuclei: where she counted, how she scores, and what was found."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import shapely
from shapely.geometry import shape

from napari_lymphoma.analysis.nuclei.scoring import Scoring
from napari_lymphoma.analysis.nuclei.store import BlockStore
from napari_lymphoma.base.files import write_text
from napari_lymphoma.base.schema import Record
from napari_lymphoma.features.nuclei.detectors import BUILT_IN
from napari_lymphoma.project.index import Index
from napari_lymphoma.project.stored import locked, read_json
from napari_lymphoma.slides.slide import Slide

FORMAT_VERSION = 1
REGIONS, SCORING = "regions.json", "scoring.json"


class Region(NamedTuple):
    """Somewhere that she has counted."""

    key: str
    name: str
    geometry: shapely.Geometry | None = None
    """None for the whole slide."""
    is_outline: bool = False
    """It is one of her marks, by its key, and takes its name and its shape from that."""
    tissue_map: str = ""
    """The identity of the map that it is a class of, by its name."""
    drawing: str = ""
    """Of that map, when this was counted."""


WHOLE_SLIDE = Region("whole", "Whole slide")


class Counted(NamedTuple):
    regions: tuple[Region, ...] = ()
    """The latest comes last."""
    detector: str = BUILT_IN


class _StoredRegion(Record):
    key: str
    name: str
    geometry: dict[str, Any] | None
    is_outline: bool
    tissue_map: str
    drawing: str


def _counted(stored: dict[str, Any]) -> Counted:
    regions = map(_StoredRegion.model_validate, stored["regions"])
    found = (
        Region(**dict(each))._replace(geometry=each.geometry and shape(each.geometry)) for each in regions
    )
    return Counted(tuple(found), str(stored["detector"]))


class NucleusCounts:
    """Slides are given by identity. Each edit is made under a lock, so two windows lose nothing."""

    def __init__(self, project: Path, index: Index) -> None:
        self._project, self._index = project, index

    def _folder(self, identity: str) -> Path:
        return self._project / "slides" / identity / "nuclei"

    def _write(self, identity: str, name: str, **contents: object) -> None:
        if identity in self._index.read().slides:  # One that has been removed stays removed.
            write_text(
                self._folder(identity) / name, json.dumps({"format_version": FORMAT_VERSION} | contents)
            )

    def counted(self, identity: str) -> Counted:
        path = self._folder(identity) / REGIONS
        return read_json(path, FORMAT_VERSION, _counted) if path.exists() else Counted()

    def edit_regions(
        self, identity: str, put: Iterable[Region] = (), remove: Iterable[str] = (), detector: str = ""
    ) -> None:
        """`remove` are keys. A region with the key of another takes its place, as the latest."""
        put = list(put)
        with locked(self._project / "nuclei.lock"):
            before, gone = self.counted(identity), {*remove, *(region.key for region in put)}
            stored = [
                region._asdict() | {"geometry": region.geometry and region.geometry.__geo_interface__}
                for region in (*(each for each in before.regions if each.key not in gone), *put)
            ]
            self._write(identity, REGIONS, regions=stored, detector=detector or before.detector)

    def scoring(self, identity: str) -> Scoring:
        if not (path := self._folder(identity) / SCORING).exists():
            return Scoring()
        return read_json(path, FORMAT_VERSION, lambda stored: Scoring.model_validate(stored["scoring"]))

    def edit_scoring(self, identity: str, change: Callable[[Scoring], Scoring]) -> Scoring:
        with locked(self._project / "nuclei.lock"):
            scoring = change(self.scoring(identity))
            self._write(identity, SCORING, scoring=scoring.model_dump())
        return scoring

    def store(self, slide: Slide, detector: str) -> BlockStore:
        """Of these pixels, at this size, by this detector."""
        given = slide.revision, slide.scale and (slide.scale.x, slide.scale.y), detector
        key = hashlib.sha256(json.dumps(given).encode()).hexdigest()[:16]
        return BlockStore(self._folder(slide.identity) / f"{key}.sqlite")

    def forget_other_stores(self, store: BlockStore) -> None:
        """They are large, and a count makes them again."""
        for path in set(store.path.parent.glob("*.sqlite")) - {store.path}:
            with suppress(OSError):  # Windows keeps a file that is in use.
                path.unlink()
