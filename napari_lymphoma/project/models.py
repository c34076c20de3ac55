"""A project's models, each known by its identity, and which of them is in use."""

import json
import logging
import re
from dataclasses import replace
from functools import cache, lru_cache
from importlib import resources
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import write_text
from napari_lymphoma.models.card import Card
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.model_file import (
    SUFFIX,
    Index,
    bundled_model,
    load_diagnosis_model,
    read_index,
    save_model,
)
from napari_lymphoma.project.index import IDENTITY
from napari_lymphoma.project.stored import read_json

FORMAT_VERSION = 1
SHORT_IDENTITY = 8
log = logging.getLogger(__name__)


@cache
def _bundled_index() -> Index:
    """Listing a project does not wait for the whole model to load."""
    with resources.as_file(resources.files("napari_lymphoma") / "weights" / f"default{SUFFIX}") as path:
        return read_index(path)


def bundled_identity() -> str:
    return _bundled_index().card.identity


def _version(path: Path) -> tuple[int, ...]:
    """The time alone would miss a renaming on a disk that counts whole seconds."""
    status = path.stat()
    return status.st_mtime_ns, status.st_ino, status.st_size


@lru_cache(2)
def _load(path: Path, version: tuple[int, ...]) -> Model:
    """Going from slide to slide, and analysing in the background, must not read the file each time."""
    _index(path, version)
    return load_diagnosis_model(path)


@lru_cache(256)
def _index(path: Path, version: tuple[int, ...]) -> Index:
    index = read_index(path)
    if index.card.identity != path.stem:
        raise LymphomaError(
            f"{path} is not filed under its own identity; move it out, and load it from there."
        )
    return index


class Models:
    """The bundled model, and those that were trained or loaded in a project."""

    def __init__(self, project: Path) -> None:
        self._folder = project / "models"
        self._choice = self._folder / "current.json"

    def _path(self, identity: str) -> Path:
        return self._folder / f"{identity}{SUFFIX}"

    def __contains__(self, identity: object) -> bool:
        if not (isinstance(identity, str) and re.fullmatch(IDENTITY, identity)):
            return False
        return self._path(identity).is_file() or identity == bundled_identity()

    def cards(self) -> dict[str, Card]:
        """By identity: the bundled model, then the others from the oldest."""
        return {identity: index.card for identity, index in self.indices().items()}

    def indices(self) -> dict[str, Index]:
        """As `cards`, with each model's recipe and calibration."""
        found = []
        for path in self._folder.glob(f"[!.]*{SUFFIX}"):
            try:
                found.append(_index(path, _version(path)))
            except (LymphomaError, FileNotFoundError) as error:
                log.warning("%s", error)
        found.sort(key=lambda index: index.card.created)
        return {index.card.identity: index for index in (_bundled_index(), *found)}

    def source(self, identity: str) -> str:
        """What `load_model` takes for it."""
        if identity not in self:
            raise LymphomaError("That model is no longer in the project; choose another.")
        return "default" if identity == bundled_identity() else str(self._path(identity))

    def load(self, identity: str | None = None) -> Model:
        """One of the models; by default, the one in use."""
        source = self.source(identity or self.current)
        return bundled_model() if source == "default" else _load(Path(source), _version(Path(source)))

    def find(self, given: str | Path) -> str:
        """What `load_model` takes for `default`, a file, or the name or identity of one of these."""
        if given == "default" or Path(given).is_file():
            return str(given)
        cards, text = self.cards().values(), " ".join(str(given).split()).casefold()
        found = [card for card in cards if card.name.casefold() == text]
        if not found and len(text) >= SHORT_IDENTITY:
            found = [card for card in cards if card.identity.startswith(text)]
        if len(found) == 1:
            return self.source(found[0].identity)
        listed = ", ".join(f"{card.name} ({card.identity[:SHORT_IDENTITY]})" for card in found or cards)
        if found:
            raise LymphomaError(f"{len(found)} models are called '{given}'; give a code instead: {listed}.")
        raise LymphomaError(f"'{given}' is neither a model file nor one of the project's models: {listed}.")

    def add(self, model: Model) -> str:
        """Keep a copy in the project, and return its identity."""
        if model.card.identity not in self:
            save_model(model, self._path(model.card.identity))
        return model.card.identity

    @property
    def current(self) -> str:
        """The identity of the model that new slides get."""
        if not self._choice.exists():
            return bundled_identity()
        try:
            chosen = read_json(self._choice, FORMAT_VERSION, lambda stored: Path(stored["model"]).stem)
        except LymphomaError as error:  # Choosing again mends it, so it must not keep the project shut.
            log.warning("%s The bundled model is used until another is chosen.", error)
            return bundled_identity()
        return chosen if chosen in self else bundled_identity()

    def choose(self, identity: str) -> None:
        stored = {"format_version": FORMAT_VERSION, "model": Path(self.source(identity)).name}
        write_text(self._choice, json.dumps(stored))

    def _own_path(self, identity: str) -> Path:
        if self.source(identity) == "default":
            raise LymphomaError("The bundled model cannot be renamed or deleted.")
        return self._path(identity)

    def rename(self, identity: str, name: str) -> None:
        path, name = self._own_path(identity), " ".join(name.split())
        if not name:
            raise LymphomaError("A model needs a name.")
        model = self.load(identity)
        save_model(replace(model, card=model.card.model_copy(update={"name": name})), path)

    def delete(self, identity: str) -> None:
        self._own_path(identity).unlink()
