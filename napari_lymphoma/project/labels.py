"""A project's classes and labels, saved as they are made: a file for each slide.

Every edit is applied under a lock to what is on disk, so two windows lose nothing.
"""

import json
import re
import uuid
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry import shape

from napari_lymphoma.analysis.tiles.overlay import PALETTE, class_colours
from napari_lymphoma.analysis.tissue_map import picture
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import write_text
from napari_lymphoma.project.label_edits import Difference, edited
from napari_lymphoma.project.stored import locked, read_json
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.training.samples import check_class_name

LABELS, LABELS_VERSION = "labels.json", 2
CLASSES_VERSION = STORE_VERSION = 1
COLOUR = "#[0-9a-fA-F]{6}"


@dataclass(frozen=True, eq=False)
class _Change:
    """One step of undo."""

    slides: dict[str, Difference]
    classes: tuple[dict[str, str], dict[str, str]] | None = None
    """The class list before and after, if a class was renamed or removed."""

    def reversed(self) -> "_Change":
        slides = {identity: difference.reversed() for identity, difference in self.slides.items()}
        return _Change(slides, (self.classes[1], self.classes[0]) if self.classes else None)

    def changes_a_class_of(self, other: "_Change") -> bool:
        """Whether it adds or drops a class that the other's labels have."""
        names = self.classes[0].keys() ^ self.classes[1].keys() if self.classes else set()
        steps = other.slides.values()
        return any(label.label in names for step in steps for label in (*step.removed, *step.added))


def _next_change(changes: list[_Change], identity: str) -> _Change | None:
    """The latest on this slide. A change of classes is on every slide, while nothing has followed it."""
    if changes and changes[-1].classes:
        return changes[-1]
    own = next((change for change in reversed(changes) if identity in change.slides), None)
    if own is None:
        return None
    # To step past a class's renaming would bring its other name back.
    later = changes[changes.index(own) + 1 :]
    return next((change for change in later if change.changes_a_class_of(own)), own)


def _classes(stored: dict[str, Any]) -> dict[str, str]:
    classes = dict(stored["classes"])
    for colour in classes.values():
        if not re.fullmatch(COLOUR, colour):
            raise ValueError(f"{colour} is not a colour")
    return classes


def _annotations(stored: dict[str, Any]) -> tuple[Annotation, ...]:
    found = []
    for each in stored["annotations"]:
        # Version 1 kept all the tiles of a stroke as one label, however far apart.
        for n, part in enumerate(shapely.get_parts(shape(each["geometry"]))):
            found.append(Annotation(**each | {"geometry": part, "key": each["key"] + f"-{n}" * (n > 0)}))
    return tuple(found)


class Labels:
    """Slides are given by identity. Undo and redo are for each slide, and last as long as this object."""

    def __init__(self, project: Path, are_strokes: bool = False) -> None:
        """A tissue map keeps its strokes in the same way, in a folder of its own."""
        self._project, self._are_strokes = project, are_strokes
        self._palette = picture.PALETTE if are_strokes else PALETTE
        self._done: list[_Change] = []
        self._undone: list[_Change] = []

    def _path(self, identity: str) -> Path:
        return self._project / "slides" / identity / LABELS

    def _locked(self) -> AbstractContextManager[None]:
        return locked(self._project / "labels.lock")

    def identity(self) -> str:
        """Marks these labels in a model, so that retraining can take back those since deleted."""
        path = self._project / "store.json"
        if not path.exists():
            with self._locked():
                if not path.exists():
                    stored = {"format_version": STORE_VERSION, "identity": uuid.uuid4().hex}
                    write_text(path, json.dumps(stored))
        return read_json(path, STORE_VERSION, lambda stored: str(stored["identity"]))

    def read(self, identity: str) -> tuple[Annotation, ...]:
        """A slide's labels, each one polygon."""
        path = self._path(identity)
        return read_json(path, LABELS_VERSION, _annotations) if path.exists() else ()

    def labelled(self) -> list[str]:
        """The slides that have a file of labels."""
        return sorted(path.parent.name for path in self._project.glob(f"slides/*/{LABELS}"))

    def _save(self, identity: str, labels: tuple[Annotation, ...]) -> None:
        if not labels:
            self._path(identity).unlink(missing_ok=True)
            return
        annotations = [
            {
                "key": label.key,
                "label": label.label,
                "name": label.name,
                "on_grid": label.on_grid,
                "geometry": label.geometry.__geo_interface__,
            }
            for label in labels
        ]
        stored = {"format_version": LABELS_VERSION, "annotations": annotations}
        write_text(self._path(identity), json.dumps(stored))

    def classes(self) -> dict[str, str]:
        """Name -> colour."""
        path = self._project / "classes.json"
        return read_json(path, CLASSES_VERSION, _classes) if path.exists() else {}

    def _save_classes(self, classes: dict[str, str]) -> None:
        stored = {"format_version": CLASSES_VERSION, "classes": classes}
        write_text(self._project / "classes.json", json.dumps(stored))

    def _with_known_classes(self, labels: Iterable[Annotation]) -> list[Annotation]:
        """The labels with each class as it is already spelt. New classes are added to the list."""
        labels = list(labels)
        colours = {label.label: label.colour for label in labels if label.label}
        spelt = {name: self._ensure_class(name, colour) for name, colour in colours.items()}
        return [replace(label, label=spelt.get(label.label or "")) for label in labels]

    def _ensure_class(self, name: str, colour: str | None = None) -> str:
        check_class_name(name)
        classes, name = self.classes(), name.strip()
        if known := next((known for known in classes if known.casefold() == name.casefold()), None):
            return known
        if not re.fullmatch(COLOUR, colour or "") or colour in classes.values():
            colour = class_colours([name], classes, self._palette)[name]
        self._save_classes(classes | {name: str(colour)})
        return name

    def add_class(self, name: str, colour: str | None = None) -> str:
        """Returns the name as the project spells it."""
        with self._locked():
            return self._ensure_class(name, colour)

    def recolour_class(self, name: str, colour: str) -> None:
        if not re.fullmatch(COLOUR, colour):
            raise LymphomaError(f"'{colour}' is not a colour such as #e69f00.")
        with self._locked():
            name = self._ensure_class(name)
            self._save_classes(self.classes() | {name: colour})

    def rename_class(self, old: str, new: str | None) -> None:
        """On every slide. An existing name merges the two; None removes the class and its labels."""
        with self._locked():
            before = self.classes()
            others = {name: colour for name, colour in before.items() if name != old}
            if new is not None:
                check_class_name(new)
                new = {name.casefold(): name for name in others}.get(new.strip().casefold(), new.strip())
            if new == old:
                return
            slides = {}
            for identity in self.labelled():
                if affected := tuple(label for label in self.read(identity) if label.label == old):
                    renamed = tuple(replace(label, label=new) for label in affected) if new else ()
                    slides[identity] = Difference(affected, renamed)
            is_new_name = new is not None and new not in others
            after = {str(new) if name == old else name: colour for name, colour in before.items()}
            self._record(_Change(slides, (before, after if is_new_name else others)))

    def edit(
        self,
        identity: str,
        add: Iterable[Annotation] = (),
        remove: Iterable[str] = (),
        erase: shapely.Geometry | None = None,
    ) -> None:
        """Remove labels by key, erase an area, and add labels, which replace other classes under them."""
        add = [label for label in add if not label.predicted]
        with self._locked():
            stored, add = self.read(identity), self._with_known_classes(add)
            if difference := edited(stored, add, set(remove), erase, sweeps=self._are_strokes):
                self._record(_Change({identity: difference}))

    def rename(self, identity: str, key: str, name: str) -> None:
        """Give one label a name of its own, as in QuPath."""
        with self._locked():
            for label in (label for label in self.read(identity) if label.key == key):
                self._record(_Change({identity: Difference((label,), (replace(label, name=name),))}))

    def _apply(self, change: _Change) -> None:
        if change.classes:
            before, after = change.classes
            now = self.classes()
            # Both names are listed meanwhile, so that a program that is killed leaves no label unlisted.
            self._save_classes(after | now)
        for identity, difference in change.slides.items():
            added = tuple(self._with_known_classes(difference.added))
            self._save(identity, Difference(difference.removed, added).applied_to(self.read(identity)))
        if change.classes:
            # Another window may have used a class since.
            used = {label.label for identity in self.labelled() for label in self.read(identity)}
            dropped = before.keys() - after.keys() - used
            self._save_classes(
                {name: colour for name, colour in (after | now).items() if name not in dropped}
            )

    def _record(self, change: _Change) -> None:
        self._apply(change)
        self._done.append(change)
        if change.classes or any(undone.classes for undone in self._undone):
            self._undone = []
        self._undone = [undone for undone in self._undone if undone.slides.keys().isdisjoint(change.slides)]

    def _reverse(self, identity: str, source: list[_Change], target: list[_Change]) -> None:
        with self._locked():
            if (change := _next_change(source, identity)) is None:
                return
            if change.classes and change is not source[-1]:
                raise LymphomaError(
                    "The next step changed a class on every slide, and another slide has been edited since. "
                    "Take that slide to the same step first."
                )
            self._apply(change.reversed())
            source.remove(change)
            target.append(change.reversed())

    def undo(self, identity: str) -> None:
        self._reverse(identity, self._done, self._undone)

    def redo(self, identity: str) -> None:
        self._reverse(identity, self._undone, self._done)

    def can_undo(self, identity: str) -> bool:
        """It takes no lock, and looks at a copy, so that a window can ask while an edit is being saved."""
        return _next_change(self._done.copy(), identity) is not None

    def can_redo(self, identity: str) -> bool:
        return _next_change(self._undone.copy(), identity) is not None

    def forget(self, identity: str) -> None:
        """Drop a removed slide's steps, so that no undo brings its labels back."""
        for change in (*self._done, *self._undone):
            change.slides.pop(identity, None)
