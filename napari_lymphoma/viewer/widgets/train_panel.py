"""The training data, the Retrain button and how the new model did."""

from pathlib import Path

from qtpy.QtCore import Qt, QUrl
from qtpy.QtWidgets import (
    QCheckBox,
    QListWidget,
    QListWidgetItem,
    QMessageBox,
    QTextBrowser,
    QVBoxLayout,
    QWidget,
)

from napari_lymphoma.features import foundation
from napari_lymphoma.reports.evaluation_report import plot_losses
from napari_lymphoma.training.recipes import recipe_names
from napari_lymphoma.viewer.state.session import Session
from napari_lymphoma.viewer.state.teaching import Start
from napari_lymphoma.viewer.widgets.parts import (
    Follower,
    ProgressRow,
    Table,
    ask_path,
    button,
    column,
    combo,
    refill,
    row,
    text,
)
from napari_lymphoma.viewer.widgets.plots import Canvas

FROM_FILE = Start("", is_model=False)


class TrainPanel(QWidget, Follower):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._teaching = session, session.teaching
        self._recipes = recipe_names()
        self.sources, self.counts, self.note = QListWidget(), Table(), text()
        self.sources.setFixedHeight(72)
        self.start, self.keep = combo(), QCheckBox("Keep what that model was taught", checked=True)
        self.retrain = button("Retrain", self._retrain)
        self.retrain.setStyleSheet("font-weight: bold; padding: 6px 18px")
        self.evaluate = button(
            "Evaluate…", self._evaluate, "Cross-validate the recipe on this data, and write a report"
        )
        self.progress, self.losses = (
            ProgressRow(self._teaching.task),
            Canvas(session.viewer, 140, "constrained"),
        )
        self.losses.hide()
        self._epochs_drawn = 0
        self.outcome, self.confusion = text(), Table()
        self.report = QTextBrowser(
            self, windowTitle="Evaluation", styleSheet="background: white; color: black"
        )
        self.report.setWindowFlag(Qt.WindowType.Window)
        self.add_folder = button(
            "Add folder…", self._add_folder, "A manifest.csv, or a folder for each class"
        )
        content = column(
            row("Train on", None, self.add_folder),
            self.sources, self.counts, self.note,
            row("Start from", self.start), self.keep, row(self.evaluate, self.retrain),
            self.progress, self.losses, self.outcome, self.confusion, None,
        )  # fmt: skip
        QVBoxLayout(self).addWidget(content)
        self.sources.itemChanged.connect(self._on_tick)
        self.start.activated.connect(self._on_start)
        self.follow(self._teaching.inventory_changed, self._show_inventory)
        self.follow(self._teaching.task.changed, self._show_progress)
        self.follow(self._teaching.evaluated, self._show_report)
        self.follow(session.models.changed, self._show_model)
        self._show_inventory()
        self._show_model()

    def _add_folder(self) -> None:
        if folder := ask_path(self, "Add a data folder", "folder"):
            self._teaching.add_folder(folder)

    def _on_tick(self, item: QListWidgetItem) -> None:
        self._teaching.choose(item.data(Qt.ItemDataRole.UserRole), item.checkState() == Qt.CheckState.Checked)

    def _show_inventory(self) -> None:
        inventory = self._teaching.inventory
        self.sources.clear()
        for source in inventory.sources:
            item = QListWidgetItem(source.text)
            item.setData(Qt.ItemDataRole.UserRole, source.key)
            item.setCheckState(Qt.CheckState.Checked if source.used else Qt.CheckState.Unchecked)
            self.sources.addItem(item)
        self.counts.fill(
            ["class", "tiles", "known cases"], [list(map(str, counts)) for counts in inventory.counts]
        )
        self.note.setText(inventory.note or ("" if inventory.sources else "Nothing is labelled yet."))
        self.note.setVisible(bool(self.note.text()))

    def _fill_starts(self, current: Start | None) -> None:
        starts = [
            (f"Model: {card.name}", Start(source, True))
            for source, card in self._session.models.cards.items()
        ]
        starts += [(f"Recipe: {Path(name).name}", Start(name, False)) for name in self._recipes]
        refill(self.start, [*starts, ("Recipe from a file…", FROM_FILE)], current)
        self.keep.setEnabled(self.start.currentData().is_model)

    def _on_start(self) -> None:
        chosen = self.start.currentData()
        if chosen == FROM_FILE:
            path = ask_path(self, "Open a recipe", "open", "Recipes (*.toml *.yaml *.yml)")
            self._recipes += [str(path)] if path else []
            chosen = Start(str(path), False)
        self._fill_starts(chosen)

    def _agreed_start(self) -> Start | None:
        start: Start = self.start.currentData()
        if start.source in foundation.FOUNDATIONS and not foundation.local_folder(start.source):
            question = f"{foundation.licence_notice(start.source)} Download it?"
            if QMessageBox.question(self, "Download", question) != QMessageBox.StandardButton.Yes:
                return None
        return start

    def _retrain(self) -> None:
        if start := self._agreed_start():
            self.losses.hide()
            self._teaching.retrain(start, self.keep.isChecked())

    def _evaluate(self) -> None:
        if (start := self._agreed_start()) and (folder := ask_path(self, "Folder for the report", "folder")):
            self._teaching.evaluate(start, folder)

    def _show_report(self, path: Path) -> None:
        self.report.setSource(QUrl.fromLocalFile(str(path)))
        self.report.reload()
        self.report.resize(1040, 700)
        self.report.show()

    def _show_progress(self) -> None:
        task = self._teaching.task
        for widget in (self.retrain, self.evaluate):
            widget.setEnabled(not task.running and self._session.models.model is not None)
        if task.step.losses and len(task.step.losses) != self._epochs_drawn:
            self._epochs_drawn = len(task.step.losses)
            self.losses.axes.clear()
            plot_losses(self.losses.axes, [task.step.losses])
            self.losses.repaint_themed()
            self.losses.show()

    def _show_model(self) -> None:
        models = self._session.models
        self._show_progress()
        if models.model is None:
            return
        card = models.model.card
        self._fill_starts(self.start.currentData() or Start(models.source, True))
        lines = [f"{card.name}: {card.headline}", *card.notes]
        if card.before and card.after:
            lines.insert(
                1,
                f"On held-out data that neither has met: "
                f"{card.before.accuracy:.0%} before, {card.after.accuracy:.0%} after.",
            )
        self.outcome.setText("\n".join(lines))
        counts = card.score.confusion if card.score else ()
        rows = [
            [name, *map(str, found)] for name, found in zip(card.classes, counts, strict=False) if any(found)
        ]
        self.confusion.fill(["true \\ leading", *card.classes], rows)
