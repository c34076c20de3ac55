"""The folders of a project's tissue maps. A map's strokes are the truth, and its model is made from them."""

import hashlib
import json
import logging
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from napari_lymphoma.base.errors import LymphomaError, first_problem
from napari_lymphoma.base.files import write_text
from napari_lymphoma.base.schema import Record
from napari_lymphoma.models.model_file import SUFFIX, load_tissue_model, save_model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import KIND, TissueRecipe
from napari_lymphoma.project.labels import Labels
from napari_lymphoma.project.stored import locked, read_json

FORMAT_VERSION = 1
FOLDER, SETTINGS = "tissue-maps", "map.json"
FIRST_NAME = "Tissue map"
log = logging.getLogger(__name__)


class MapSettings(Record):
    format_version: int = FORMAT_VERSION
    name: str
    created: str
    recipe: TissueRecipe
    inherited: tuple[str, ...] = ()
    """The classes of the loaded map that this one extends."""


@lru_cache(1)
def _load(path: Path) -> TissueModel:
    """It never changes, and every stroke needs it."""
    return load_tissue_model(path)


class ProjectMap:
    def __init__(self, folder: Path) -> None:
        self.folder, self.identity = folder, folder.name
        self.strokes = Labels(folder, are_strokes=True)
        self._inherited = folder / f"inherited{SUFFIX}"

    def slide_folder(self, identity: str) -> Path:
        return self.folder / "slides" / identity

    def settings(self) -> MapSettings:
        if not (self.folder / SETTINGS).exists():
            raise LymphomaError("That tissue map is no longer in the project; choose another.")
        return read_json(self.folder / SETTINGS, FORMAT_VERSION, MapSettings.model_validate)

    def start(self, settings: MapSettings, inherited: TissueModel | None) -> None:
        if inherited:
            save_model(inherited, self._inherited)
            for name in inherited.classes:
                self.strokes.add_class(name, inherited.card.colours.get(name))
        write_text(self.folder / SETTINGS, settings.model_dump_json())  # Last: this makes it a map.

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        with locked(self.folder / "map.lock"):
            yield (settings := self.settings().model_dump())
            try:
                write_text(self.folder / SETTINGS, MapSettings.model_validate(settings).model_dump_json())
            except ValidationError as error:
                raise LymphomaError(f"{settings['name']}: {first_problem(error)}.") from error

    def rename(self, name: str) -> None:
        if not name.strip():
            raise LymphomaError("A tissue map needs a name.")
        with self._changing() as settings:
            settings["name"] = " ".join(name.split())

    def set_smallest(self, microns: float) -> None:
        with self._changing() as settings:
            settings["recipe"]["smallest_um"] = microns

    def set_recipe(self, recipe: TissueRecipe) -> None:
        """All of it but its smallest region, which she has set herself."""
        with self._changing() as settings:
            if settings["inherited"]:
                raise LymphomaError("A loaded map keeps its encoder, as it has no strokes to read again.")
            settings["recipe"] = recipe.model_dump() | {"smallest_um": settings["recipe"]["smallest_um"]}

    def rename_class(self, old: str, new: str | None) -> None:
        if old.casefold() in map(str.casefold, self.settings().inherited):
            raise LymphomaError(f"{old} came with the loaded map, so it cannot be renamed or removed.")
        self.strokes.rename_class(old, new)

    def drawing(self) -> str:
        """It changes with any stroke or setting that would change the map, and needs no model."""
        digest = hashlib.sha256(self.settings().recipe.model_dump_json().encode())
        strokes = (stroke for slide in self.strokes.labelled() for stroke in self.strokes.read(slide))
        for stroke in sorted(repr(each.label).encode() + each.geometry.wkb for each in strokes):
            digest.update(stroke)
        return digest.hexdigest()[:16]

    def inherited(self) -> TissueModel | None:
        return _load(self._inherited) if self.settings().inherited else None


class TissueMaps:
    def __init__(self, project: Path) -> None:
        self._folder = project / FOLDER
        self._choice = self._folder / "current.json"
        self._opened: dict[str, ProjectMap] = {}

    def __getitem__(self, identity: str) -> ProjectMap:
        """Always the same object, which remembers what can be undone."""
        return self._opened.setdefault(identity, ProjectMap(self._folder / identity))

    def _identities(self) -> list[str]:
        return [path.parent.name for path in self._folder.glob(f"*/{SETTINGS}")]

    def listed(self) -> dict[str, MapSettings]:
        """By identity, from the oldest."""
        found = {}
        for identity in self._identities():
            try:
                found[identity] = self[identity].settings()
            except LymphomaError as error:  # One damaged map must not keep the project shut.
                log.warning("%s", error)
        return dict(sorted(found.items(), key=lambda pair: pair[1].created))

    @property
    def current(self) -> str | None:
        """The one that was last chosen, or else the newest; None if there is none."""
        listed, chosen = list(self.listed()), None
        if self._choice.exists():
            try:
                chosen = read_json(self._choice, FORMAT_VERSION, lambda stored: str(stored["map"]))
            except LymphomaError as error:  # Choosing again mends it.
                log.warning("%s", error)
        return chosen if chosen in listed else next(reversed(listed), None)

    def choose(self, identity: str) -> None:
        write_text(self._choice, json.dumps({"format_version": FORMAT_VERSION, "map": identity}))

    def create(self, name: str = FIRST_NAME, inherited: TissueModel | None = None) -> str:
        """An empty map, or one that extends a model. A name that is taken gets a number."""
        name, taken = (
            " ".join(name.split()) or FIRST_NAME,
            {s.name.casefold() for s in self.listed().values()},
        )
        names = (name if n == 1 else f"{name} {n}" for n in count(1))
        settings = MapSettings(
            name=next(each for each in names if each.casefold() not in taken),
            created=datetime.now(UTC).isoformat(),
            recipe=inherited.recipe if inherited else TissueRecipe(name=KIND),
            inherited=inherited.classes if inherited else (),
        )
        identity = uuid.uuid4().hex
        self[identity].start(settings, inherited)
        return identity

    def named(self, name: str) -> str | None:
        wanted = " ".join(name.split()).casefold()
        found = [identity for identity, each in self.listed().items() if each.name.casefold() == wanted]
        if len(found) > 1:
            raise LymphomaError(f"{len(found)} tissue maps are called '{name}'; rename one in Retrain.")
        return next(iter(found), None)

    def delete(self, identity: str) -> None:
        """With its strokes and results."""
        (self[identity].folder / SETTINGS).unlink(missing_ok=True)
        shutil.rmtree(self._opened.pop(identity).folder)

    def forget_slide(self, slide: str) -> None:
        for stored in map(self.__getitem__, self._identities()):
            stored.strokes.forget(slide)
            if stored.slide_folder(slide).exists():
                shutil.rmtree(stored.slide_folder(slide))
