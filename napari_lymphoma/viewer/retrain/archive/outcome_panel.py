"""How a model did on its archive: its scores, its learning curve, and the cases that it disagrees with."""

from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_lymphoma.models.calibration import Calibration
from napari_lymphoma.models.card import curve_text
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.recipe import LEARNERS
from napari_lymphoma.project.casebook import Disagreement, disagreements
from napari_lymphoma.reports.evaluation_report import plot_learning_curve
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.parts import Panel, column, say, text
from napari_lymphoma.viewer.widgets.plots import Plot

DOUBTED = (
    "When it had not met them, it took these for something else. "
    "Some may be mislabelled: click one to look, and correct its diagnosis in Cases."
)


MOSTLY_WRONG = "It is no better than chance, so these are more likely its mistakes than yours."


def _names(model: Model, calibration: Calibration | None) -> str:
    named = [model.classes[n] for n in calibration.slide.thresholds] if calibration else []
    return f"It may name {', '.join(named)}." if named else "It gives leanings, and names no diagnosis."


def _paragraphs(model: Model) -> str:
    card, calibration = model.card, model.head.calibration
    paragraphs = [card.caution, f"New patients: {card.score}. {_names(model, calibration)}"]
    if card.site_score:
        paragraphs.append(f"New sites: {card.site_score}. {_names(model, calibration.by_site)}")
    paragraphs.append(" ".join([f"Learner: {LEARNERS[card.learner]}.", *card.notes]))
    return "\n\n".join(filter(None, paragraphs))


def _line(found: Disagreement) -> str:
    entry = found.entry
    now = f"; now {entry.diagnosis or 'left out'}" * (
        (entry.diagnosis or "").casefold() != found.taught.casefold()
    )
    taught, leaning = f"{found.taught} ({found.belief:.0%})", f"{found.leaning} ({found.confidence:.0%})"
    return f"{entry.case or entry.name}: {taught}, taken for {leaning}{now}"


class OutcomePanel(Panel):
    def __init__(self, workspace: Workspace, viewer: Any) -> None:
        super().__init__()
        self._models, self._catalogue, self._slides = workspace.models, workspace.catalogue, workspace.slides
        self._loading, self._listing = self.own_task(workspace.jobs), self.own_task(workspace.jobs)
        self._model: Model | None = None
        self._card: object = None
        self.title, self.scores, self.curve_text = text(bold=True), text(), text()
        self.why = text()
        self.curve, self.doubted = Plot(viewer, 150, "constrained"), QListWidget(wordWrap=True)
        self.curve.setFixedHeight(150)
        self.doubted.setFixedHeight(170)
        self._of_curve = column(text("Would more cases help?", bold=True), self.curve, self.curve_text)
        self._of_doubts = column(text("Cases that it disagrees with most", bold=True), self.why, self.doubted)
        self.lay_out(self.title, self.scores, self._of_doubts, self._of_curve)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.doubted.itemClicked.connect(self._open)
        self.doubted.itemActivated.connect(self._open)
        self.follow(self._follow_model, self._catalogue.models_changed)
        self.follow(self._list, self._catalogue.entries_changed)
        self._show(None)
        self._follow_model()

    def _open(self, item: QListWidgetItem) -> None:
        self._slides.asked_for.emit(item.data(Qt.ItemDataRole.UserRole))

    def _follow_model(self) -> None:
        """The project's model, and not the slide's: the list must stay as she goes through its slides."""
        project, card = self._catalogue.project, self._catalogue.cards.get(self._catalogue.current)
        if card != self._card:
            self._card = card
            self._loading.cancel()
            self._show(None)
            if card and card.score and card.score.unit == "case":
                self._loading.start(lambda run: project.models.load(card.identity), self._show)

    def _show(self, model: Model | None) -> None:
        self._model = model
        say(self.title, model.card.name if model else "")
        say(self.scores, _paragraphs(model) if model else "")
        say(self.why, DOUBTED if model and model.card.validated else MOSTLY_WRONG)
        points = model.card.curve if model else ()
        self._of_curve.setVisible(len(points) > 1)
        if len(points) > 1:
            self.curve.axes.clear()
            plot_learning_curve(self.curve.axes, points)
            self.curve.repaint_themed()
            self.curve_text.setText(curve_text(points))
        self._list()

    def _list(self) -> None:
        model, entries = self._model, list(self._catalogue.entries.values())
        if model and model.casebook:
            self._listing.start(lambda run: disagreements(model, entries), self._fill)
        else:
            self._listing.cancel()
            self._fill([])

    def _fill(self, found: list[Disagreement]) -> None:
        """In place, so that it keeps her place."""
        self._of_doubts.setVisible(bool(found))
        while self.doubted.count() > len(found):
            self.doubted.takeItem(self.doubted.count() - 1)
        for place, each in enumerate(found):
            if place == self.doubted.count():
                self.doubted.addItem(QListWidgetItem())
            self.doubted.item(place).setText(_line(each))
            self.doubted.item(place).setData(Qt.ItemDataRole.UserRole, each.entry.identity)
