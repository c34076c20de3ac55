"""The project's tissue maps, and what the current one makes of each slide."""

from qtpy.QtWidgets import QListWidget

from napari_lymphoma.analysis.tissue_map.result import UNPAINTED, share_text
from napari_lymphoma.base.files import safe_name
from napari_lymphoma.base.text import counted
from napari_lymphoma.features import foundation
from napari_lymphoma.models.model_file import SUFFIX
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import KIND
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.retrain.tissue.feature import MapTissue
from napari_lymphoma.viewer.retrain.tissue.shelf import SlideAreas, slide_areas
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.forms import Choice, form
from napari_lymphoma.viewer.widgets.parts import Panel, ProgressRow, advanced, button, row, text

PATTERN = f"Tissue maps (*{SUFFIX});;All files (*)"
BUNDLED = ""
SLOW = "Without a graphics card, a foundation model takes minutes on each slide."


def _summary(line: SlideAreas, model: TissueModel | None, problem: str) -> str:
    if line.areas is None:
        return f"Not mapped. {problem}".strip()
    if not (model and line.areas.is_current(line.entry, model)):
        return f"Out of date. {problem}".strip()
    total = sum(line.areas.mm2.values()) or 1
    # What is unpainted comes first, since it says how far to trust the rest.
    names = sorted(line.areas.mm2, key=lambda name: name != UNPAINTED)
    return ", ".join(
        f"{name} {share_text(line.areas.mm2[name] / total)}" for name in names if line.areas.mm2[name]
    )


class MapsPanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas, feature: MapTissue) -> None:
        super().__init__()
        self._catalogue, self._layers = workspace.catalogue, canvas.slides
        self._shelf, self._mapping = feature.shelf, feature.mapping
        self._reading = self.own_task(workspace.jobs)
        self._lines: list[SlideAreas] = []
        self.chosen, self.encoder = Choice(label="Map"), Choice(label="Encoder")
        self.new, self.rename = button("New…", self._new), button("Rename…", self._rename)
        self.delete = button("Delete", self._delete)
        self.save = button("Save…", self._save, "One file, with no pixels, paths or case names")
        self.load = button("Load…", self._load, "A saved map, which your strokes then extend")
        self.map_all = button("Map all slides", self._shelf.map_all, "Every slide of the project")
        self.export_all = button("Export all…", self._export_all, "Each slide's regions, and one table")
        self.slides, self.card = QListWidget(wordWrap=True, spacing=3), text()
        self.slides.setMinimumHeight(150)
        self._forms = form(self.chosen), form(self.encoder)
        self.lay_out(
            self._forms[0], row(self.new, self.rename, self.delete), row(self.save, self.load),
            row(self.map_all, self.export_all), ProgressRow(self._shelf.running),
            ProgressRow(self._shelf.exporting), self.slides, ProgressRow(self._shelf.fetching),
            advanced(self._forms[1], self.card),
        )  # fmt: skip
        self.chosen.changed.connect(self._shelf.choose)
        self.encoder.changed.connect(self._on_encoder)
        self.slides.itemClicked.connect(
            lambda item: self._layers.open(self._lines[self.slides.row(item)].entry.identity)
        )
        self.follow(
            self._show, self._catalogue.maps_changed, self._mapping.changed, self._shelf.fetching.changed
        )
        self.follow(
            self._read, self._shelf.slide_mapped, self._catalogue.entries_changed, self._mapping.settled
        )
        self._show()

    def showEvent(self, event: object) -> None:
        self._read()

    @property
    def _name(self) -> str:
        return self._catalogue.maps[self._catalogue.current_map].name

    def _show(self) -> None:
        maps, current, model = self._catalogue.maps, self._catalogue.current_map, self._mapping.model
        self.chosen.offer([(settings.name, identity) for identity, settings in maps.items()], current)
        encoder = maps[current].recipe.encoder if current else None
        encoders = [("The bundled one", BUNDLED), *((name, name) for name in foundation.FOUNDATIONS)]
        self.encoder.offer(encoders, encoder.name if encoder else BUNDLED)
        self.encoder.enabled = bool(current) and not maps[current].inherited
        for widget in (self.rename, self.delete, self.save, self.map_all, self.export_all):
            widget.setEnabled(bool(current))
        self.card.setText(
            "\n".join(f"{key}: {value}" for key, value in model.facts().items()) if model else ""
        )

    def _read(self) -> None:
        project, identity = self._catalogue.project, self._catalogue.current_map
        if identity and self.isVisible():
            self._reading.start(lambda run: slide_areas(project, identity), self._show_slides)

    def _show_slides(self, lines: list[SlideAreas]) -> None:
        """In place, so that the list does not jump as maps come in."""
        self._lines = lines
        while self.slides.count() > len(lines):
            self.slides.takeItem(self.slides.count() - 1)
        self.slides.addItems([""] * (len(lines) - self.slides.count()))
        for place, line in enumerate(lines):
            summary = _summary(line, self._mapping.model, self._shelf.problems.get(line.entry.identity, ""))
            self.slides.item(place).setText(f"{line.entry.title}\n{summary}")

    def _on_encoder(self, name: str) -> None:
        notice = name and f"{foundation.licence_notice(name)} {SLOW}"
        if not name or dialogs.confirm(
            self, notice, "Use it" if foundation.local_folder(name) else "Download"
        ):
            self._shelf.set_recipe(f"{KIND}:{name}" if name else KIND)
        else:
            self._show()

    def _new(self) -> None:
        if (name := dialogs.ask_name(self, "A new tissue map")) is not None:
            self._shelf.create(name)

    def _rename(self) -> None:
        if (name := dialogs.ask_name(self, "Rename the tissue map", self._name)) is not None:
            self._shelf.rename(name)

    def _delete(self) -> None:
        slides = len(self._catalogue.stored_map.strokes.labelled())
        question = (
            f"Delete {self._name}, with its strokes on {counted(slides, 'slide')}? This cannot be undone."
        )
        if dialogs.confirm(self, question, "Delete"):
            self._shelf.delete()

    def _save(self) -> None:
        if path := dialogs.ask_path(
            self, "Save the tissue map", "save", PATTERN, safe_name(self._name) + SUFFIX
        ):
            self._shelf.save(path)

    def _load(self) -> None:
        if path := dialogs.ask_path(self, "Load a tissue map", "open", PATTERN):
            self._shelf.load(path)

    def _export_all(self) -> None:
        if folder := dialogs.ask_path(self, "Folder for the results", "folder"):
            self._shelf.export_all(folder)
