"""The Archive tab: what there is to learn from, what could mislead, and the button that learns."""

from functools import partial
from typing import Any

from magicgui.widgets import LineEdit

from napari_lymphoma.evaluation.cross_validation import Split
from napari_lymphoma.features.foundation import FOUNDATIONS
from napari_lymphoma.viewer.retrain.archive.learning import Checked, Learning
from napari_lymphoma.viewer.retrain.archive.outcome_panel import OutcomePanel
from napari_lymphoma.viewer.retrain.report_window import ReportWindow
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.archive.review import ask_for_archive
from napari_lymphoma.viewer.widgets.forms import Choice, form
from napari_lymphoma.viewer.widgets.parts import (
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

RECIPES = {
    "default": "Choose the best for me",
    "attention": "Attention",
    "pooled": "Pooled features",
}
EMPTY = (
    "Point it at a folder of slides and a spreadsheet with a diagnosis for each case. "
    "You check the matches before anything is learned."
)
REMEDY = "Where you can, add cases so that each diagnosis comes from each site, scanner and batch."


class ArchivePanel(Panel):
    def __init__(self, workspace: Workspace, viewer: Any, learning: Learning) -> None:
        super().__init__()
        self._learning = learning
        self.add = button(
            "Add an archive…", partial(ask_for_archive, self, workspace), "Again, when it has grown"
        )
        self.check = button("Check the slides", partial(learning.check, again=True))
        self.counts, self.notes, self.warnings, self.others = Table(), text(), text(), text()
        self.warnings.setStyleSheet("border-left: 4px solid #d55e00; padding: 4px")
        self.name = LineEdit()
        self.name.native.setPlaceholderText("Name of the new model")
        self.learn = main_button("Learn", self._learn, "From every slide that has a diagnosis")
        options = [
            *((caption, name) for name, caption in RECIPES.items()),
            *((name, name) for name in FOUNDATIONS),
        ]
        self.recipe = Choice(options, label="Recipe", value=learning.recipe)
        self.by_case = button("Report by case…", partial(self._evaluate, "case"), "A full cross-validation")
        self.by_site = button("Report by site…", partial(self._evaluate, "site"), "With whole sites held out")
        self.outcome, self.report = OutcomePanel(workspace, viewer), ReportWindow(self)
        self._form = form(self.recipe)
        self.lay_out(
            row(self.add, self.check, None), ProgressRow(learning.checking),
            self.counts, self.notes, self.warnings, self.others,
            row(self.name, self.learn), ProgressRow(learning.task),
            advanced(self._form, row(self.by_case, self.by_site)), self.outcome, None,
        )  # fmt: skip
        self.recipe.changed.connect(learning.choose_recipe)
        self.follow(self._check, learning.checked_changed, workspace.catalogue.models_changed)
        self.follow(self._show, learning.checked_changed)
        self.follow(self._show_whether_ready, learning.task.changed, learning.checking.changed)
        self.follow(self.report.show_report, learning.evaluated)
        self._show()

    def showEvent(self, event: object) -> None:
        self._check()

    def _check(self) -> None:
        if self.isVisible():
            self._learning.check()

    def _learn(self) -> None:
        if dialogs.agrees_to_download(self, self.recipe.value):
            self._learning.learn(self.name.value)

    def _evaluate(self, split: Split) -> None:
        if dialogs.agrees_to_download(self, self.recipe.value) and (
            folder := dialogs.ask_path(self, "Folder for the report", "folder")
        ):
            self._learning.evaluate(split, folder)

    def _show_whether_ready(self) -> None:
        learning = self._learning
        checked = learning.checked or Checked()
        is_ready = checked.is_enough and not learning.task.running
        self.learn.setEnabled(is_ready)
        self.by_case.setEnabled(is_ready)
        self.by_site.setEnabled(is_ready and checked.sites > 1)
        self.check.setVisible(learning.checked is None and not learning.checking.running)

    def _show(self) -> None:
        checked = self._learning.checked or Checked()
        self.counts.fill(
            ["Diagnosis", "Patients", "Slides"], [list(map(str, each)) for each in checked.counts]
        )
        is_empty = self._learning.checked is not None and not (checked.counts or checked.notes)
        say(self.notes, EMPTY if is_empty else " ".join(checked.notes))
        found = [str(each) for each in checked.confounds if each.is_found]
        say(self.warnings, " ".join([*found, REMEDY]) if found else "")
        say(self.others, " ".join(str(each) for each in checked.confounds if not each.is_found))
        self._show_whether_ready()
