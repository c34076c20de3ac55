"""Small widgets that every dock uses."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from magicgui.widgets import Widget
from qtpy.QtCore import QEvent, QObject, QSize, Qt, QTimer
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QListWidget,
    QListWidgetItem,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QTableWidget,
    QTableWidgetItem,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible, QElidingLabel

from napari_lymphoma.viewer.state.jobs import Jobs, Task
from napari_lymphoma.viewer.widgets.painting import as_image

PATIENCE_SECONDS = 1.5
NO_MAP = "There is no tissue map yet. Draw one under Map tissue in Retrain."
TICK_BOXES = "QAbstractItemView::indicator:unchecked { border: 1px solid gray }"
"""A style sheet. In napari's dark theme an empty box cannot be seen."""
Part: TypeAlias = QWidget | Widget | str | None
"""A string becomes a caption, and None a stretch."""


def text(content: str = "", bold: bool = False) -> QLabel:
    """Plain text, so that a name such as <b> is shown as it is."""
    label = QLabel(content, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setMinimumWidth(1)  # A long file name must not widen the dock.
    label.setStyleSheet("font-weight: bold" if bold else "")
    return label


def one_line() -> QLabel:
    """Plain text that is cut short where there is no room for it."""
    label = QElidingLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setElideMode(Qt.TextElideMode.ElideMiddle)
    return label


def say(label: QLabel, content: str) -> None:
    """An empty label would leave a gap."""
    label.setText(content)
    label.setVisible(bool(content))


def button(caption: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    widget = QPushButton(caption, toolTip=tip)
    widget.clicked.connect(lambda: action())
    return widget


def main_button(caption: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    widget = button(caption, action, tip)
    widget.setStyleSheet("font-weight: bold; padding: 6px 18px")
    return widget


def _laid_out(layout: Any, parts: tuple[Part, ...]) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        if part is None:
            layout.addStretch()
        elif isinstance(part, str):
            layout.addWidget(QLabel(part))
        else:
            layout.addWidget(part.native if isinstance(part, Widget) else part)
    return widget


def row(*parts: Part) -> QWidget:
    return _laid_out(QHBoxLayout(), parts)


def column(*parts: Part) -> QWidget:
    return _laid_out(QVBoxLayout(), parts)


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
    area.setWidget(content)
    return area


def tabs(panels: dict[str, QWidget]) -> QTabWidget:
    widget = QTabWidget()
    for name, panel in panels.items():
        widget.addTab(scrolling(panel), name)
    return widget


def advanced(*parts: Part, on_unfold: Callable[[], object] = int) -> QCollapsible:
    """What most users never need, folded away."""
    section = QCollapsible("Advanced")
    section.layout().setContentsMargins(0, 0, 0, 0)
    section.content().layout().setContentsMargins(0, 4, 0, 0)
    section.addWidget(column(*parts))
    section.collapse(animate=False)
    section.toggled.connect(lambda is_unfolded: is_unfolded and on_unfold())
    return section


def pixmap(pixels: np.ndarray) -> QPixmap:
    return QPixmap.fromImage(as_image(pixels))


def _untinted(picture: QPixmap) -> QIcon:
    """Qt would change the colours of a selected item."""
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)
    return icon


def picture_icon(pixels: np.ndarray) -> QIcon:
    return _untinted(pixmap(pixels))


def swatch(colour: str, alpha: float = 1) -> QIcon:
    patch, fill = QPixmap(14, 14), QColor(colour)
    fill.setAlphaF(alpha)
    patch.fill(fill)
    return _untinted(patch)


class Table(QTableWidget):
    """Read-only, and as tall as its rows."""

    ROW = 20

    def __init__(self) -> None:
        super().__init__(showGrid=False, frameShape=QFrame.Shape.NoFrame, wordWrap=False)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(self.ROW)
        self.verticalHeader().setDefaultSectionSize(self.ROW)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.hide()

    def fill(self, header: list[str], rows: list[list[str]], icons: list[QIcon] | None = None) -> None:
        self.setVisible(bool(rows))
        self.setColumnCount(len(header))
        self.setRowCount(len(rows))
        self.setHorizontalHeaderLabels(header)
        for n, cells in enumerate(rows):
            for place, cell in enumerate(cells):
                self.setItem(n, place, QTableWidgetItem(cell))
            if icons:
                self.item(n, 0).setIcon(icons[n])
        scroll = self.horizontalScrollBar().sizeHint().height() * (len(header) > 5)
        self.setFixedHeight(self.horizontalHeader().sizeHint().height() + self.ROW * len(rows) + scroll + 4)


class TickList(QListWidget):
    """Classes to tick, as tall as its rows."""

    def __init__(self) -> None:
        super().__init__(styleSheet=TICK_BOXES)

    def ticked(self) -> list[str]:
        items = map(self.item, range(self.count()))
        return [item.text() for item in items if item.checkState() == Qt.CheckState.Checked]

    def offer(self, colours: dict[str, str]) -> None:
        ticked = self.ticked()
        self.clear()
        for name, colour in colours.items():
            item = QListWidgetItem(swatch(colour), name)
            item.setCheckState(Qt.CheckState.Checked if name in ticked else Qt.CheckState.Unchecked)
            self.addItem(item)
        self.setFixedHeight(max(self.sizeHintForRow(0), 0) * min(len(colours), 6) + 8)

    def offer_if(self, is_wanted: bool, colours: dict[str, str]) -> None:
        """Hidden unless it is wanted, and has something to tick."""
        self.offer(colours)
        self.setVisible(is_wanted and bool(colours))


class PictureList(QListWidget):
    """Square pictures in rows, each with a short caption."""

    def __init__(self, side: int) -> None:
        super().__init__(viewMode=QListWidget.ViewMode.IconMode, iconSize=QSize(side, side))
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setGridSize(QSize(side + 8, side + 26))


class Follower:
    """For widgets that show the workspace: their connections end when they are destroyed."""

    destroyed: Any

    def follow(self, slot: Callable[..., object], *signals: Any) -> None:
        for signal in signals:
            signal.connect(slot)
            self.destroyed.connect(partial(_disconnect, signal, slot))

    def own_task(self, jobs: Jobs) -> Task:
        """A task that only fills this widget, and so ends with it."""
        task = jobs.task()
        self.destroyed.connect(partial(_abandon, task))
        return task


def _abandon(task: Task, *_: object) -> None:
    task.abandon()


def _disconnect(signal: Any, slot: Callable[..., object], *_: object) -> None:
    signal.disconnect(slot)


class Panel(QWidget, Follower):
    def lay_out(self, *parts: Part) -> None:
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addWidget(column(*parts))


class Sheet(Panel):
    """It lies over the whole of its host, and is clear to the eye and to the mouse."""

    def __init__(self, host: QWidget) -> None:
        super().__init__(host)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent; font-size: 9pt")
        host.installEventFilter(self)
        self.resize(host.size())

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.resize(event.size())
        return False


class Tools(QWidget):
    """A button for each tool, of which one is down. Pressing that one again goes back to `resting`."""

    def __init__(self, use: Callable[[str], object], resting: str, **captions: str) -> None:
        super().__init__()
        self._use, self._resting = use, resting
        self.buttons = {tool: button(name, partial(self._on_press, tool)) for tool, name in captions.items()}
        for each in self.buttons.values():
            each.setCheckable(True)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(row(*self.buttons.values()))

    def _on_press(self, tool: str) -> None:
        self._use(tool if self.buttons[tool].isChecked() else self._resting)

    def show_tool(self, tool: str) -> None:
        for name, each in self.buttons.items():
            each.setChecked(name == tool)


class ProgressRow(Panel):
    """Shown only while its task runs. An automatic one, which she did not start, only if it takes a while."""

    def __init__(
        self, task: Task | None = None, cancel: Callable[[], object] | None = None, is_automatic: bool = False
    ) -> None:
        super().__init__()
        self._task: Task | None = None
        self.caption, self._bar = text(), QProgressBar(textVisible=False)
        self.cancel = button("Cancel", cancel or self._cancel)
        self.lay_out(self.caption, row(self._bar, self.cancel))
        self.layout().setContentsMargins(0, 0, 0, 0)
        self._patience = PATIENCE_SECONDS * is_automatic
        self.cancel.setVisible(not is_automatic)
        self.hide()
        # Later, because a widget that is shown before it has a parent becomes a window.
        QTimer.singleShot(0, self._refresh)
        self._watch(task)

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _watch(self, task: Task | None) -> None:
        if task and self._refresh not in task.changed:
            self.follow(self._refresh, task.changed)
        self._task = task

    def watch(self, task: Task | None) -> None:
        self._watch(task)
        self._refresh()

    def _refresh(self) -> None:
        if not (self._task and self._task.running and self._task.seconds_running >= self._patience):
            self.hide()
            return
        step, left = self._task.step, self._task.seconds_left
        self._bar.setRange(0, step.total)
        self._bar.setValue(step.done)
        count = f": {step.done} of {step.total}" if step.total else ""
        self.caption.setText(step.stage + count + _time_left(left if step.total else None))
        self.show()


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f", {seconds / 60:.0f} min left" if seconds > 90 else f", {seconds:.0f} s left"
