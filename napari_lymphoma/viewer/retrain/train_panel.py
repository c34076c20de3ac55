"""The training data, the Retrain button and how the model did."""

from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, LineEdit
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_lymphoma.models.card import Card
from napari_lymphoma.reports.evaluation_report import plot_losses
from napari_lymphoma.training.recipes import recipe_names
from napari_lymphoma.viewer.retrain.report_window import ReportWindow
from napari_lymphoma.viewer.retrain.teaching import Teaching
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.forms import Choice, form
from napari_lymphoma.viewer.widgets.parts import (
    TICK_BOXES,
    Panel,
    ProgressRow,
    Table,
    advanced,
    button,
    main_button,
    row,
    say,
    text,
)
from napari_lymphoma.viewer.widgets.plots import Plot

NO_RECIPE, FROM_FILE = "", "\0"
CONFUSION = "Each row is a true class, and each column the class that the model leaned to."


def _comparison(card: Card, cards: dict[str, Card]) -> str:
    if not (card.before and card.after):
        return ""
    parent = next((other for other in cards.values() if other.name == card.parent), None)
    tested = [name for name, found in zip(card.classes, card.after.confusion, strict=False) if any(found)]
    if parent and (new := [name for name in tested if name not in parent.classes]):
        return f"The model that it started from did not know {', '.join(new)}, so the two are not compared."
    before, after = card.before.accuracy, card.after.accuracy
    return f"On held-out data that neither has met: {before:.0%} before, {after:.0%} after."


class TrainPanel(Panel):
    def __init__(self, workspace: Workspace, viewer: Any, teaching: Teaching) -> None:
        super().__init__()
        self._models, self._catalogue, self._teaching = workspace.models, workspace.catalogue, teaching
        self._recipes, self._epochs_drawn = recipe_names(), 0
        self._listed: object = None
        self._counted: object = None
        self._start_is_chosen = False
        self.sources, self.counts, self.note = QListWidget(), Table(), text()
        self.sources.setFixedHeight(96)
        self.sources.setStyleSheet(TICK_BOXES)
        self.tick_all = button("Tick all", self._tick_all)
        self.add_folder = button(
            "Add folder…", self._add_folder, "A manifest.csv, or a folder for each class"
        )
        self.start, self.name = Choice(label="Start from"), LineEdit(label="Name")
        self.name.native.setPlaceholderText("of the new model")
        self.keep = CheckBox(text="Keep what that model was taught", value=True)
        self.recipe = Choice(label="Recipe")
        self.retrain = main_button("Retrain", self._retrain)
        self.evaluate = button("Evaluate…", self._evaluate, "Cross-validate on this data, and write a report")
        self.progress, self.losses = ProgressRow(teaching.task), Plot(viewer, 140, "constrained")
        self.outcome, self.confusion, self._confusion_means = text(), Table(), text()
        self.report = ReportWindow(self)
        self._forms = form(self.start, self.name), form(self.recipe)
        self.lay_out(
            row("Train on", None, self.tick_all, self.add_folder),
            self.sources, self.counts, self.note,
            self._forms[0], self.keep, advanced(self._forms[1]), row(self.evaluate, self.retrain),
            self.progress, self.losses, self.outcome, self._confusion_means, self.confusion, None,
        )  # fmt: skip
        self.losses.hide()
        self.sources.itemChanged.connect(self._on_tick)
        self.start.changed.connect(self._on_start)
        self.recipe.changed.connect(self._on_recipe)
        self.follow(self._count, workspace.labelling.changed, workspace.slides.opened, self._models.changed)
        self.follow(self._on_entries, self._catalogue.entries_changed)
        self.follow(self._show_inventory, teaching.inventory_changed)
        self.follow(self._show_progress, teaching.task.changed)
        self.follow(self.report.show_report, teaching.evaluated)
        self.follow(self._show_model, self._models.changed, self._catalogue.models_changed)
        self._on_recipe(NO_RECIPE)
        self._show_inventory()
        self._show_model()

    def showEvent(self, event: object) -> None:
        self._count()

    def _count(self) -> None:
        if self.isVisible() and self._catalogue.current:
            self._teaching.count()

    def _on_entries(self) -> None:
        """Not for the answers that Analyse all brings in."""
        entries = self._catalogue.entries.values()
        facts = [(e.identity, e.case, e.diagnosis, e.stain, e.mpp, e.mask_digest, e.path) for e in entries]
        if facts != self._counted:
            self._counted = facts
            self._count()

    def _add_folder(self) -> None:
        if folder := dialogs.ask_path(self, "Add a data folder", "folder"):
            self._teaching.add_folder(folder)

    def _on_tick(self, item: QListWidgetItem) -> None:
        self._listed = None
        self._teaching.tick({item.data(Qt.ItemDataRole.UserRole): item.checkState() == Qt.CheckState.Checked})

    def _tick_all(self) -> None:
        sources = self._teaching.inventory.sources
        are_ticked = all(source.ticked for source in sources)
        self._teaching.tick({source.key: not are_ticked for source in sources})

    def _show_inventory(self) -> None:
        inventory = self._teaching.inventory
        if inventory.sources != self._listed:
            self._listed, place = inventory.sources, self.sources.verticalScrollBar().value()
            self.sources.clear()
            for source in inventory.sources:
                item = QListWidgetItem(source.text)
                item.setData(Qt.ItemDataRole.UserRole, source.key)
                item.setCheckState(Qt.CheckState.Checked if source.ticked else Qt.CheckState.Unchecked)
                self.sources.addItem(item)
            self.sources.doItemsLayout()
            self.sources.verticalScrollBar().setValue(place)
        are_ticked = inventory.sources and all(source.ticked for source in inventory.sources)
        self.tick_all.setText("Untick all" if are_ticked else "Tick all")
        self.counts.fill(["Class", "Tiles", "Cases"], [list(map(str, counts)) for counts in inventory.counts])
        say(self.note, inventory.note or ("" if inventory.sources else "Nothing is labelled yet."))

    def _on_start(self) -> None:
        self._start_is_chosen = True

    def _on_recipe(self, chosen: str) -> None:
        if chosen == FROM_FILE:
            path = dialogs.ask_path(self, "Open a recipe", "open", "Recipes (*.toml *.yaml *.yml)")
            chosen = str(path) if path else NO_RECIPE
            self._recipes += [chosen] if path else []
        recipes = [(Path(name).name, name) for name in self._recipes]
        self.recipe.offer(
            [("None: start from the model", NO_RECIPE), *recipes, ("From a file…", FROM_FILE)], chosen
        )
        self.start.enabled = self.keep.enabled = chosen == NO_RECIPE

    def _retrain(self) -> None:
        if dialogs.agrees_to_download(self, self.recipe.value):
            self.losses.hide()
            self._start_is_chosen = True  # The next run starts where this one did, and not from its result.
            self._teaching.retrain(self.start.value, self.recipe.value, self.keep.value, self.name.value)
            self.name.value = ""

    def _evaluate(self) -> None:
        if dialogs.agrees_to_download(self, self.recipe.value) and (
            folder := dialogs.ask_path(self, "Folder for the report", "folder")
        ):
            self._teaching.evaluate(self.start.value, self.recipe.value, folder)

    def _show_progress(self) -> None:
        task = self._teaching.task
        for widget in (self.retrain, self.evaluate):
            widget.setEnabled(not task.running and bool(self._catalogue.cards))
        if task.step.losses and len(task.step.losses) != self._epochs_drawn:
            self._epochs_drawn = len(task.step.losses)
            self.losses.axes.clear()
            plot_losses(self.losses.axes, [task.step.losses])
            self.losses.repaint_themed()
            self.losses.show()

    def _show_model(self) -> None:
        cards, model = self._catalogue.cards, self._models.model
        start = (
            self.start.value if self._start_is_chosen and self.start.value in cards else self._models.chosen
        )
        self.start.offer([(card.name, identity) for identity, card in cards.items()], start)
        self._show_progress()
        card = model.card if model else cards.get(self._models.chosen)
        lines = [f"{card.name}: {card.headline}", _comparison(card, cards), *card.notes] if card else []
        self.outcome.setText("\n".join(filter(None, lines)))
        classes, counts = (card.classes, card.score.confusion) if card and card.score else ((), ())
        rows = [[name, *map(str, found)] for name, found in zip(classes, counts, strict=False) if any(found)]
        self.confusion.fill(["Truly", *classes], rows)
        say(self._confusion_means, CONFUSION if rows else "")
