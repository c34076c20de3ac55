"""The window in which she checks an archive's matches and diagnoses, before anything is added or trained."""

from collections import Counter
from functools import partial
from pathlib import Path

from magicgui.widgets import FloatSpinBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QTabWidget, QVBoxLayout, QWidget

from napari_lymphoma.base.files import readable
from napari_lymphoma.base.text import counted, some
from napari_lymphoma.formats.archive.case_table import spreadsheets_in
from napari_lymphoma.formats.archive.matches import Match
from napari_lymphoma.formats.archive.matching import Matching
from napari_lymphoma.training.stains import HE, commonest_stain, stain_key
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.archive.importing import Importing
from napari_lymphoma.viewer.widgets.archive.sheet import LEFT_OUT, Editable, Line, Sheet
from napari_lymphoma.viewer.widgets.forms import Choice, show_value
from napari_lymphoma.viewer.widgets.parts import (
    Follower,
    ProgressRow,
    button,
    column,
    main_button,
    row,
    say,
    text,
)

SPREADSHEETS = "Spreadsheets (*.csv *.tsv *.txt *.xlsx *.xlsm)"
ROLES = {
    "case": ("Case", "The number that is in the names of its slides"),
    "diagnosis": ("Diagnosis", "What the model is to learn"),
    "site": ("Site", "The hospital or laboratory, and not the site of the biopsy"),
    "stain": ("Stain", "A stain in a slide's name is found without this"),
    "patient": ("Patient", "If one patient can have several cases"),
}
HINT = "Click a cell under ▾ to correct it. Your spreadsheet and your slides are not changed."
CORRECTED = "As you corrected it in Cases"
SUGGESTED = "A guess: please check it"
MOST_DOUBTS_SHOWN = 3
WRITTEN_AS, LEARNED_AS = 0, 2
"""Columns of the sheet of diagnoses."""


def _summary(matching: Matching, in_project: dict[str, str]) -> str:
    taught = [match for match in matching.matches if match.case and match.case.diagnosis]
    stain = commonest_stain((match.stain, match.case) for match in taught)
    used = [match.case for match in taught if match.case and stain_key(match.stain) == stain_key(stain)]
    counts = Counter(in_project.get(case.name, case.diagnosis) for case in set(used))
    del counts[""]
    if not counts:
        return "No case has both a slide and a diagnosis yet."
    each = some([f"{name} {count}" for name, count in sorted(counts.items(), key=lambda n: (-n[1], n[0]))], 8)
    cases, slides = counted(counts.total(), "case"), counted(len(used), f"{stain} slide")
    others = len(taught) - len(used)
    rest = f" Slides of other stains ({others}) are added too, and are not learned from." if others else ""
    return f"A model can learn from {cases} on {slides}: {each}.{rest}"


class ArchiveReview(QDialog, Follower):
    def __init__(self, parent: QWidget | None, workspace: Workspace) -> None:
        super().__init__(parent, windowTitle="Add an archive")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.importing = importing = Importing(workspace)
        self.title, self.summary, self.doubts = text("Looking for slides…", bold=True), text(), text()
        self.doubts.setStyleSheet("border-left: 4px solid #d55e00; padding: 4px")
        self.columns = {role: Choice(tooltip=tip) for role, (_, tip) in ROLES.items()}
        case = Editable(self._case_names, lambda match, name: self._set_case(match.path, name))
        stain = Editable(
            self._stains, lambda match, name: importing.correct("stains", match.path, name or HE)
        )
        own = Editable(
            partial(self._diagnoses, LEARNED_AS),
            lambda match, name: importing.correct("diagnoses", match.case.name, name),
        )
        spelling = Editable(
            partial(self._diagnoses, WRITTEN_AS, LEARNED_AS), partial(importing.correct, "spellings")
        )
        self.diagnoses = Sheet(["Written as", "Cases", "Learned as", ""], {LEARNED_AS: spelling})
        self.matched = Sheet(["Slide", "Case", "Stain", "Diagnosis", "Site", ""], {1: case, 2: stain, 3: own})
        self.lone_slides = Sheet(["Slide", "Case", ""], {1: case})
        self.lone_cases = Sheet(["Case", "Diagnosis", "In the spreadsheet"])
        self._sheets = {
            "Diagnoses": self.diagnoses,
            "Matched slides": self.matched,
            "Slides with no case": self.lone_slides,
            "Cases with no slide": self.lone_cases,
        }
        self.tabs = QTabWidget()
        for name, sheet in self._sheets.items():
            self.tabs.addTab(sheet, name)
        self.mpp = FloatSpinBox(max=100, step=0.05)
        self.mpp.native.setDecimals(4)
        self.mpp.native.setSuffix(" µm")
        self.mpp.native.setSpecialValueText("not set")
        self.add, cancel = main_button("Add to the project", self._add), button("Cancel", self.reject)
        progress = ProgressRow(importing.task, is_automatic=True)
        for each in (self.add, cancel, progress.cancel):
            each.setAutoDefault(False)  # Enter finishes a correction, and must not also add the archive.
        QVBoxLayout(self).addWidget(
            column(
                self.title,
                row(*(column(ROLES[role][0] + " column", choice) for role, choice in self.columns.items())),
                self.summary, self.doubts, self.tabs, text(HINT), progress,
                row("Pixel size, for slides whose files give none", self.mpp, None, cancel, self.add),
            )
        )  # fmt: skip
        for role, choice in self.columns.items():
            choice.changed.connect(partial(importing.correct, "columns", role))
        self.finished.connect(lambda _: importing.task.abandon())
        self.follow(self._show, importing.changed)
        self.follow(self._show_whether_ready, importing.task.changed)
        self.follow(self._end, importing.ended, workspace.catalogue.project_changed)
        self.follow(self._show_message, workspace.messages.told)
        self._doubts: list[str] = []
        self.doubts.hide()
        self.resize(940, 600)

    def _end(self) -> None:
        self.close()

    def _case_names(self) -> list[str]:
        """Those that still lack a slide come first."""
        matching = self.importing.matching
        cases = [*matching.cases_without_slides, *matching.found_cases] if matching else []
        return [LEFT_OUT, *(case.name for case in cases)]

    def _stains(self) -> list[str]:
        return sorted({HE, *(line.key.stain for line in self.matched.lines if line.key.stain)})

    def _diagnoses(self, *columns: int) -> list[str]:
        names = {line.cells[column] for line in self.diagnoses.lines for column in columns}
        return [*sorted(names - {LEFT_OUT}, key=str.casefold), LEFT_OUT]

    def _set_case(self, path: str, name: str) -> None:
        matching = self.importing.matching
        if name and matching and not matching.case_named(name):
            self._show()
            self._show_message(f"The spreadsheet has no case {name}.", True)
        else:
            self.importing.correct("cases", path, name)

    def _show_message(self, message: str, error: bool) -> None:
        if error and self.isVisible():
            say(self.doubts, message)

    def _add(self) -> None:
        self.tabs.setEnabled(False)
        self.importing.add(self.mpp.value or None)

    def _show_whether_ready(self) -> None:
        matching, is_busy = self.importing.matching, self.importing.task.running
        self.add.setEnabled(bool(matching and matching.found_cases) and not (self._doubts or is_busy))
        self.tabs.setEnabled(self.tabs.isEnabled() or not is_busy)

    def _matched_line(self, match: Match) -> Line:
        assert match.case
        remark = match.doubt or match.case.doubt or SUGGESTED * (match.path in self.importing.suggested)
        stain = match.stain or ("" if match.doubt else HE)
        kept = self.importing.in_project.get(match.case.name)
        diagnosis = (match.case.diagnosis if kept is None else kept) or ("" if match.case.doubt else LEFT_OUT)
        cells = readable(match.path), match.case.name, stain, diagnosis, match.sample().site or ""
        return Line(match, [*cells, remark or CORRECTED * (kept is not None)], bool(remark))

    def _fill(self, matching: Matching) -> None:
        suggested, lines = self.importing.suggested, []
        for spelling, where in sorted(matching.spellings.items(), key=lambda each: each[0].casefold()):
            cells = (
                spelling,
                str(len({line.case for line in where})),
                matching.diagnosis_of(spelling) or LEFT_OUT,
            )
            lines.append(Line(spelling, [*cells, SUGGESTED * (spelling in suggested)], spelling in suggested))
        self.diagnoses.fill(lines)
        matched = [self._matched_line(match) for match in matching.matches if match.case]
        self.matched.fill(sorted(matched, key=lambda line: not line.is_marked))
        alone = sorted(
            (match for match in matching.matches if not match.case), key=lambda match: not match.doubt
        )
        self.lone_slides.fill(
            [Line(m, [readable(m.path), "" if m.doubt else LEFT_OUT, m.doubt], bool(m.doubt)) for m in alone]
        )
        self.lone_cases.fill(
            [Line(c.name, [c.name, c.diagnosis, c.rows]) for c in matching.cases_without_slides]
        )

    def _show(self) -> None:
        if (matching := self.importing.matching) is None:
            return
        if not self.diagnoses.lines:
            show_value(self.mpp, matching.corrections.mpp or self.mpp.value)
        cases, slides = counted(len(matching.cases), "case"), counted(len(matching.matches), "slide")
        self.title.setText(f"{matching.table.name}: {cases}, and {slides} to match them to")
        for role, choice in self.columns.items():
            choice.offer(
                [("none", ""), *((name, name) for name in matching.table.header)], matching.columns[role]
            )
        self._fill(matching)
        for place, (name, sheet) in enumerate(self._sheets.items()):
            marked = sum(line.is_marked for line in sheet.lines)
            self.tabs.setTabText(
                place, f"{name} ({len(sheet.lines)}" + f", {marked} to check" * bool(marked) + ")"
            )
        self.summary.setText(" ".join([_summary(matching, self.importing.in_project), *matching.remarks()]))
        self._doubts = matching.doubts(needs_diagnoses=False)
        more = [f"And {len(self._doubts) - MOST_DOUBTS_SHOWN} more."] * (
            len(self._doubts) > MOST_DOUBTS_SHOWN
        )
        say(
            self.doubts,
            "\n".join(["Settle these first:", *self._doubts[:MOST_DOUBTS_SHOWN], *more]) * bool(self._doubts),
        )
        self._show_whether_ready()


def review_archive(
    parent: QWidget | None, workspace: Workspace, table: Path, folder: Path | None
) -> ArchiveReview:
    """Open the review, and return at once."""
    review = ArchiveReview(parent and parent.window(), workspace)
    review.open()
    review.importing.read(table, folder)
    return review


def ask_for_archive(parent: QWidget, workspace: Workspace, folder: Path | None = None) -> None:
    """Ask for its folder, and for its spreadsheet unless the folder holds exactly one."""
    if folder := folder or dialogs.ask_path(parent, "The archive's folder of slides", "folder"):
        sheets = spreadsheets_in(folder)
        title = "The spreadsheet of cases and diagnoses"
        if (
            table := sheets[0]
            if len(sheets) == 1
            else dialogs.ask_path(parent, title, "open", SPREADSHEETS, str(folder))
        ):
            review_archive(parent, workspace, table, folder)
