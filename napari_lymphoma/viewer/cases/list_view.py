"""The list of slides, with a thumbnail each."""

from contextlib import suppress
from html import escape

import numpy as np
from qtpy.QtCore import QPoint, QSize, Qt, QTimer
from qtpy.QtGui import QIcon, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.project.thumbnails import thumbnail
from napari_lymphoma.viewer.cases.browsing import Browsing
from napari_lymphoma.viewer.cases.listing import Listing, Row
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.parts import Follower, picture_icon

SIDE = 60
LINES = 4
SETTLE_MS = 100
WHITE = 245


def _lines(row: Row, current_model: str) -> list[str]:
    entry = row.entry
    facts = " · ".join(filter(None, [entry.case or "No case", entry.stain, entry.diagnosis]))
    # The answer has a line to itself, and comes first on it, so that it is never cut off.
    answer = row.answer
    if answer and row.model != current_model:
        answer += f" (by {entry.answers[row.model].model_name})"
    last = [entry.problem, row.case_line, entry.nuclei_text, entry.note]
    lines = facts, f"{row.status}: {entry.name}", answer, " · ".join(filter(None, last))
    return [" ".join(line.split()) for line in lines]


def _squared(pixels: np.ndarray) -> np.ndarray:
    """So that the text of every row starts in one place."""
    spare = max(pixels.shape[:2]) - np.array(pixels.shape[:2])
    return np.pad(pixels, [*((n // 2, n - n // 2) for n in spare), (0, 0)], constant_values=WHITE)


class SlideList(QListWidget, Follower):
    def __init__(self, workspace: Workspace, listing: Listing, browsing: Browsing) -> None:
        super().__init__()
        self._catalogue, self._listing, self._browsing = workspace.catalogue, listing, browsing
        self._picturing = self.own_task(workspace.jobs)
        self._rows: list[Row] = []
        self._model = ""
        self._icons: dict[str, QIcon] = {}
        self._failed: set[tuple[str, str | None]] = set()
        """Slides, with the place at which no thumbnail could be made."""
        blank = QPixmap(SIDE, SIDE)
        blank.fill(Qt.GlobalColor.transparent)
        self._no_icon = QIcon(blank)
        self.setIconSize(QSize(SIDE, SIDE))
        self.setUniformItemSizes(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumHeight(2 * SIDE)
        self._timer = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._timer.timeout.connect(self._fetch_thumbnails)
        self.verticalScrollBar().valueChanged.connect(self._fetch_later)
        self.currentRowChanged.connect(self._on_row)
        self.follow(self._show, listing.changed)
        self.follow(self._show_current, browsing.changed)
        self._show()

    def showEvent(self, event: object) -> None:
        self._fetch_later()

    def _on_row(self, place: int) -> None:
        if place >= 0:
            self._browsing.open(self._rows[place].entry.identity)

    def _show(self) -> None:
        """In place, so that the list does not jump as answers come in."""
        old, self._rows = self._rows, self._listing.rows
        is_same_model, self._model = self._model == self._catalogue.current, self._catalogue.current
        size = QSize(0, max(SIDE, LINES * self.fontMetrics().lineSpacing()) + 6)
        self.blockSignals(True)
        while self.count() > len(self._rows):
            self.takeItem(self.count() - 1)
        for place, row in enumerate(self._rows):
            if place == self.count():
                self.addItem(QListWidgetItem())
            elif is_same_model and old[place] == row:
                continue
            item, lines = self.item(place), _lines(row, self._catalogue.current)
            item.setText("\n".join(lines))
            item.setToolTip("<br>".join(escape(line) for line in (*lines, row.entry.last_seen) if line))
            item.setIcon(self._icons.get(row.entry.identity, self._no_icon))
            item.setSizeHint(size)
        self.blockSignals(False)
        self._show_current()
        self._fetch_later()

    def _show_current(self) -> None:
        identities, current = [row.entry.identity for row in self._rows], self._browsing.current
        place = identities.index(current) if current in identities else -1
        if place != self.currentRow():
            self.blockSignals(True)
            self.setCurrentRow(place)
            self.blockSignals(False)

    def _fetch_later(self) -> None:
        self._timer.start()

    def _fetch_thumbnails(self) -> None:
        """Only those on screen, since each one that is new opens its slide."""
        first = max(self.indexAt(QPoint(1, 1)).row(), 0)
        on_screen = self._rows[first : first + self.height() // SIDE + 2] if self.isVisible() else []
        lacking = (row for row in on_screen if row.entry.identity not in self._icons)
        wanted = [row for row in lacking if (row.entry.identity, row.entry.path) not in self._failed]
        if not wanted or self._picturing.running:
            return
        project = self._catalogue.project

        def work(run: Run) -> None:
            for row in wanted:
                pixels = None
                with suppress(LymphomaError, OSError):  # Opening the slide says what is wrong with it.
                    pixels = _squared(thumbnail(project, row.entry, run))
                run.post(self._set_icon, row, pixels)

        self._picturing.start(work, lambda _: self._fetch_later())

    def _set_icon(self, row: Row, pixels: np.ndarray | None) -> None:
        identity = row.entry.identity
        if pixels is None:
            self._failed.add((identity, row.entry.path))
            return
        self._icons[identity] = picture_icon(pixels)
        for place, each in enumerate(self._rows):
            if each.entry.identity == identity:
                self.item(place).setIcon(self._icons[identity])
