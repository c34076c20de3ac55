"""The user's labels, saved as they are made: a file for each slide, found by its content.

Every edit is a change applied under a lock to what is on disk, so two windows lose nothing.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import shapely
from filelock import FileLock
from shapely.geometry import shape

from napari_lymphoma.analysis.tiles.overlay import class_colours
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import check_version, data_folder, read_text, write_text
from napari_lymphoma.slides.annotations import Annotation, resolve_nesting, valid_area
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.training.samples import case_from_name, check_class_name

FORMAT_VERSION = 1
MAX_BYTES = 512 << 20
LABELS = "labels.json"


@dataclass(frozen=True)
class SlideRecord:
    identity: str
    name: str
    path: str | None = None
    """Where the slide was last seen."""
    case: str | None = None
    mpp: float | None = None
    annotations: tuple[Annotation, ...] = ()


@dataclass
class _Change:
    classes: dict[str, str]
    """The class list as it was before."""
    slides: dict[str, tuple[list[Annotation], list[Annotation]]] = field(default_factory=dict)
    """(removed, added) for each slide."""
    new_classes: set[str] = field(default_factory=set)


def _read(path: Path, build: Callable[[dict[str, Any]], Any]) -> Any:
    try:
        stored = json.loads(read_text(path, MAX_BYTES))
        check_version(stored.pop("format_version"), FORMAT_VERSION, str(path))
        return build(stored)
    except (ValueError, LookupError, TypeError, AttributeError, shapely.errors.ShapelyError) as error:
        raise LymphomaError(f"{path} is damaged ({error!r}); it has been left as it is.") from error


def _record(stored: dict[str, Any]) -> SlideRecord:
    annotations = [
        Annotation(**each | {"geometry": shape(each["geometry"])}) for each in stored["annotations"]
    ]
    return replace(SlideRecord(**stored), annotations=tuple(annotations))


def _pieces(annotation: Annotation, area: shapely.Geometry) -> list[Annotation]:
    """An outline for each separate part, since the viewer edits one polygon at a time."""
    area = valid_area(area)
    parts = [] if area.is_empty else [area] if annotation.on_grid else shapely.get_parts(area)
    # The first keeps the key, so that an edit which is already on its way still finds it.
    return [
        replace(annotation, geometry=p, key=uuid.uuid4().hex if n else annotation.key)
        for n, p in enumerate(parts)
    ]


class LabelStore:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or data_folder()
        self._undo: list[_Change] = []

    def folder(self, identity: str) -> Path:
        return self.root / "slides" / identity

    def identity(self) -> str:
        """Marks this store's labels in a model, so that retraining can take back those since deleted."""
        path = self.root / "store.json"
        with self._locked():
            if not path.exists():
                write_text(path, json.dumps({"format_version": FORMAT_VERSION, "identity": uuid.uuid4().hex}))
            return str(_read(path, lambda stored: stored["identity"]))

    def classes(self) -> dict[str, str]:
        """Name -> colour."""
        path = self.root / "classes.json"
        return _read(path, lambda stored: dict(stored["classes"])) if path.exists() else {}

    def find(self, identity: str) -> SlideRecord | None:
        path = self.folder(identity) / LABELS
        return _read(path, _record) if path.exists() else None

    def record(self, slide: Slide) -> SlideRecord:
        found = self.find(slide.identity) or SlideRecord(slide.identity, "", case=case_from_name(slide.name))
        return replace(found, name=slide.name, path=str(slide.path.resolve()) if slide.path else found.path)

    def records(self) -> list[SlideRecord]:
        return [_read(path, _record) for path in sorted(self.root.glob(f"slides/*/{LABELS}"))]

    def _save(self, record: SlideRecord) -> None:
        annotations = [
            {
                "key": a.key,
                "label": a.label,
                "name": a.name,
                "on_grid": a.on_grid,
                "geometry": a.geometry.__geo_interface__,
            }
            for a in record.annotations
        ]
        stored = {"format_version": FORMAT_VERSION, **vars(record), "annotations": annotations}
        write_text(self.folder(record.identity) / LABELS, json.dumps(stored))

    def _save_classes(self, classes: dict[str, str]) -> None:
        write_text(
            self.root / "classes.json", json.dumps({"format_version": FORMAT_VERSION, "classes": classes})
        )

    def _locked(self) -> FileLock:
        self.root.mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "labels.lock", timeout=30)

    @contextmanager
    def _changing(self) -> Iterator[_Change]:
        with self._locked():
            change = _Change(self.classes())
            try:
                yield change
            finally:
                now = self.classes()
                change.new_classes = set(now) - set(change.classes)
                if change.slides or now != change.classes:
                    self._undo.append(change)

    def _swap(self, record: SlideRecord, removed: list[Annotation], added: list[Annotation]) -> None:
        keys = {annotation.key for annotation in (*removed, *added)}
        self._save(
            replace(record, annotations=(*(a for a in record.annotations if a.key not in keys), *added))
        )

    def _apply(
        self, change: _Change, record: SlideRecord, removed: list[Annotation], added: list[Annotation]
    ) -> None:
        if removed or added:
            self._swap(record, removed, added)
            change.slides[record.identity] = removed, added

    def _ensure_class(self, name: str, colour: str | None = None) -> str:
        """The class's name as it is already spelt, adding it if it is new."""
        check_class_name(name)
        classes, name = self.classes(), name.strip()
        if known := next((known for known in classes if known.casefold() == name.casefold()), None):
            return known
        if not re.fullmatch("#[0-9a-fA-F]{6}", colour or "") or colour in classes.values():
            colour = class_colours([name], classes)[name]
        self._save_classes(classes | {name: str(colour)})
        return name

    def describe(self, slide: Slide, **facts: Any) -> None:
        """Set the slide's `case` or `mpp`, and note where it now is."""
        with self._locked():
            self._save(replace(self.record(slide), **facts))

    def offer_classes(self, names: Iterable[str]) -> None:
        """Add a model's classes to the list. This is not an edit, so it is not undone."""
        with self._locked():
            for name in names:
                self._ensure_class(name)

    def add_class(self, name: str) -> str:
        with self._changing():
            return self._ensure_class(name)

    def recolour_class(self, name: str, colour: str) -> None:
        with self._changing() as change:
            self._save_classes(change.classes | {name: colour})

    def rename_class(self, old: str, new: str | None) -> None:
        """On every slide. An existing name merges the two; None removes the class and its labels."""
        with self._changing() as change:
            others = {name.casefold(): name for name in change.classes if name != old}
            if new is not None:
                check_class_name(new)
                new = others.get(new.strip().casefold(), new.strip())
            for record in self.records():
                affected = [a for a in record.annotations if a.label == old]
                self._apply(change, record, affected, [replace(a, label=new) for a in affected if new])
            renamed = {new if name == old else name: colour for name, colour in change.classes.items()}
            self._save_classes({name: colour for name, colour in renamed.items() if name})

    def edit(
        self,
        slide: Slide,
        add: Iterable[Annotation] = (),
        remove: Iterable[str] = (),
        erase: shapely.Geometry | None = None,
    ) -> None:
        """Remove annotations by key, and add others. What is added replaces other classes under it."""
        with self._changing() as change:
            record, keys = self.record(slide), set(remove)
            add = [replace(a, label=a.label and self._ensure_class(a.label, a.colour)) for a in add]
            added = [
                piece
                for annotation in resolve_nesting(add)
                for piece in _pieces(annotation, annotation.geometry)
            ]
            removed, kept = [a for a in record.annotations if a.key in keys], []
            for old in (a for a in record.annotations if a.key not in keys):
                # The same file dropped twice, or the same tiles painted twice, changes nothing.
                added = [new for new in added if new != old]
                over = [new.geometry for new in added if new.label and old.label and new.label != old.label]
                over = [area for area in (*over, erase) if area and area.intersects(old.geometry)]
                if (
                    over
                    and (rest := old.geometry.difference(shapely.union_all(over))).area
                    < old.geometry.area - 1e-6
                ):
                    removed.append(old)
                    kept += _pieces(old, rest)
            self._apply(change, record, removed, kept + added)

    @property
    def can_undo(self) -> bool:
        return bool(self._undo)

    def undo(self) -> None:
        if not self._undo:
            return
        with self._locked():
            change = self._undo[-1]
            for identity, (removed, added) in change.slides.items():
                if record := self.find(identity):
                    self._swap(record, added, removed)
            later = {
                n: c for n, c in self.classes().items() if n not in change.new_classes | set(change.classes)
            }
            self._save_classes(change.classes | later)
            self._undo.pop()
