"""The Report tab: the case's report, and figures of the view."""

from itertools import zip_longest
from pathlib import Path

from magicgui.widgets import CheckBox
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from napari_lymphoma.base.files import safe_name
from napari_lymphoma.base.text import counted, some
from napari_lymphoma.viewer.report.reporting import Reporting
from napari_lymphoma.viewer.state.stage import MOST_PANES
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.forms import Typed
from napari_lymphoma.viewer.widgets.parts import (
    Panel,
    ProgressRow,
    button,
    main_button,
    one_line,
    row,
    say,
    text,
)

CONTENTS = "It has your bookmarked fields, measurements and notes, and the models' answers."
FIGURES = "PNG (*.png);;TIFF (*.tif *.tiff);;JPEG (*.jpg *.jpeg);;PDF (*.pdf)"


class ReportPanel(Panel):
    def __init__(self, workspace: Workspace, reporting: Reporting) -> None:
        super().__init__()
        self._stage, self._slides, self._reporting = workspace.stage, workspace.slides, reporting
        self.about, self.strangers = text(), text()
        self.strangers.setStyleSheet("color: #ff9040")
        self.join = button("Put them in one case…", self._join)
        self.stains = [Typed("", self._set_stain, "Stain") for _ in range(MOST_PANES)]
        self._stain_names = [one_line() for _ in self.stains]
        self._stain_rows = list(map(row, self._stain_names, self.stains))
        self.anonymous = CheckBox(text="Leave out case and file names")
        self.save = main_button("Save report…", self._save, "As PDF and HTML")
        self.open = button("Open the PDF", self._open)
        self.copy = button("Copy view", reporting.copy_view, "To paste into a talk")
        self.figure = button("Save figure…", self._save_figure)
        for name in self._stain_names:
            name.setFixedWidth(170)
        for field in self.stains:  # Or her next M would be added to the stain.
            field.native.returnPressed.connect(field.native.clearFocus)
        self.lay_out(
            text("Report of the case", bold=True),
            self.about,
            self.strangers,
            self.join,
            *self._stain_rows,
            self.anonymous,
            row(self.save, self.open),
            ProgressRow(reporting.task),
            text("Figure of the view", bold=True),
            text("At print resolution, with a legend and a scale bar, and no file name."),
            row(self.copy, self.figure),
            ProgressRow(reporting.drawing),
            None,
        )
        changes = (
            self._stage.panes_changed,
            workspace.catalogue.entries_changed,
            workspace.slides.entry_changed,
        )
        self.follow(self._show, *changes, reporting.saved)
        self._show()

    def _set_stain(self, identity: str, stain: str) -> None:
        if state := self._slides.find(identity):
            self._slides.describe(state, stain=stain.strip() or None)

    def _show_stains(self) -> None:
        """They are the titles of the pictures."""
        rows = zip_longest(self._stage.states, self._stain_names, self.stains, self._stain_rows)
        for state, name, field, line in rows:
            field.show_fact(state.entry if state else None, "stain")
            name.setText(state.entry.name if state else "")
            line.setVisible(state is not None)

    def _join(self) -> None:
        """Slides that do not align may be two patients', so their case is never offered ready to accept."""
        entries, doubted = [state.entry for state in self._stage.states], self._stage.unaligned
        known = next(filter(None, (entry.case for entry in entries)), "")
        loose = " and ".join(entry.name for entry in entries if entry.case is None)
        name = (dialogs.ask_name(self, f"The case of {loose}", "" if doubted else known) or "").strip()
        warning = (
            f"{' and '.join(state.entry.title for state in doubted)} is not aligned with the rest, "
            f"so they may be different patients'. Put {loose} in case {name}?"
        )
        if name and (not doubted or dialogs.confirm(self, warning, "One patient")):
            self._reporting.join(name)

    def _save(self) -> None:
        if (case := self._reporting.case()) is None:
            return
        name = "Case" if self.anonymous.value else safe_name(case.name or Path(case.slides[0].name).stem)
        offered = str(self._reporting.last_folder / f"{name} report.pdf")
        if path := dialogs.ask_path(self, "Save the report, as PDF and HTML", "save", "PDF (*.pdf)", offered):
            page = path.with_suffix(".html")
            # She has already agreed to replace a PDF of that name, and with it its page.
            if (
                path.exists()
                or not page.exists()
                or dialogs.confirm(self, f"{page.name} already exists.", "Replace")
            ):
                self._reporting.save_report(path.with_suffix(""), self.anonymous.value)

    def _report(self) -> Path | None:
        return self._reporting.reports.get(self._slides.active.identity) if self._slides.active else None

    def _open(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._report())))

    def _save_figure(self) -> None:
        offered = str(self._reporting.last_folder / "figure.png")
        if path := dialogs.ask_path(self, "Save the figure", "save", FIGURES, offered):
            self._reporting.save_figure(path)

    def _show(self) -> None:
        case, strangers = self._reporting.case(), self._reporting.strangers()
        if case is None:
            self.about.setText("Open a slide first.")
        elif case.name:
            self.about.setText(f"Case {case.name}, with {counted(len(case.slides), 'slide')}. {CONTENTS}")
        else:
            self.about.setText(f"{case.slides[0].name} alone, since it has no case. {CONTENTS}")
        names = some([state.entry.title for state in strangers])
        say(self.strangers, f"Not of this case, so not in the report: {names}." * bool(strangers))
        cases = {state.entry.case.casefold() for state in self._stage.states if state.entry.case}
        self.join.setVisible(bool(strangers) and len(cases) <= 1)
        self._show_stains()
        self.open.setVisible(self._report() is not None)
        for each in (self.save, self.copy, self.figure):
            each.setEnabled(case is not None)
