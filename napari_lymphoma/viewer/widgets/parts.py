"""Small widgets that every dock uses."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QColor, QIcon, QImage, QPixmap
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from napari_lymphoma.viewer.state.session import Session, session_for
from napari_lymphoma.viewer.state.tasks import Task

DOCK_WIDTH = 390


def text(content: str = "", bold: bool = False) -> QLabel:
    """Plain text, so that a name such as <b> is shown as it is."""
    label = QLabel(content, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setMinimumWidth(1)  # A long file name must not widen the dock.
    label.setStyleSheet("font-weight: bold" if bold else "")
    return label


def button(caption: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    widget = QPushButton(caption, toolTip=tip)
    widget.clicked.connect(lambda: action())
    return widget


def combo(*items: str) -> QComboBox:
    widget = QComboBox(minimumContentsLength=3)
    widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    widget.setMinimumWidth(80)
    widget.addItems(items)
    return widget


def refill(widget: QComboBox, items: list[tuple[str, Any]], current: Any) -> None:
    widget.clear()
    for caption, value in items:
        widget.addItem(caption, value)
    values = [value for _, value in items]
    widget.setCurrentIndex(values.index(current) if current in values else 0)


def _laid_out(layout: Any, parts: tuple[QWidget | str | None, ...]) -> QWidget:
    """A string becomes a caption, and None a stretch."""
    widget = QWidget()
    widget.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        if part is None:
            layout.addStretch()
        else:
            layout.addWidget(QLabel(part) if isinstance(part, str) else part)
    return widget


def row(*parts: QWidget | str | None) -> QWidget:
    return _laid_out(QHBoxLayout(), parts)


def column(*parts: QWidget | str | None) -> QWidget:
    return _laid_out(QVBoxLayout(), parts)


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
    area.setWidget(content)
    return area


def pixmap(pixels: np.ndarray) -> QPixmap:
    height, width = pixels.shape[:2]
    return QPixmap.fromImage(
        QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()
    )


def swatch(colour: str, alpha: float = 1) -> QIcon:
    patch, fill = QPixmap(14, 14), QColor(colour)
    fill.setAlphaF(alpha)
    patch.fill(fill)
    return QIcon(patch)


def ask_path(parent: QWidget, title: str, kind: str, pattern: str = "", name: str = "") -> Path | None:
    """`kind` is `open`, `save` or `folder`."""
    if kind == "folder":
        chosen = QFileDialog.getExistingDirectory(parent, title)
    else:
        ask = QFileDialog.getSaveFileName if kind == "save" else QFileDialog.getOpenFileName
        chosen = ask(parent, title, name, pattern)[0]
    return Path(chosen) if chosen else None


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
        self.resizeColumnsToContents()
        scroll = self.horizontalScrollBar().sizeHint().height() * (len(header) > 5)
        self.setFixedHeight(self.horizontalHeader().sizeHint().height() + self.ROW * len(rows) + scroll + 4)


class Follower:
    """For widgets that show the session: their connections end when they are destroyed."""

    destroyed: Any

    def follow(self, signal: Any, slot: Callable[..., object]) -> None:
        signal.connect(slot)
        self.destroyed.connect(partial(_disconnect, signal, slot))

    def cancel_on_close(self, *tasks: Task) -> None:
        for task in tasks:
            self.destroyed.connect(partial(_abandon, task))


def _abandon(task: Task, *_: object) -> None:
    task.abandon()


def _disconnect(signal: Any, slot: Callable[..., object], *_: object) -> None:
    signal.disconnect(slot)


class ProgressRow(QWidget, Follower):
    """Shown only while its task runs. The task is cancelled if the dock is closed."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self._task, self.caption, self._bar = task, text(), QProgressBar(textVisible=False)
        self.cancel = button("Cancel", task.cancel)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(column(self.caption, row(self._bar, self.cancel)))
        self.follow(task.changed, self._refresh)
        self.cancel_on_close(task)
        self.hide()

    def _refresh(self) -> None:
        step, left = self._task.step, self._task.seconds_left
        self.setVisible(self._task.running)
        self._bar.setRange(0, step.total)
        self._bar.setValue(step.done)
        remaining = (
            "" if left is None else f", {left / 60:.0f} min left" if left > 90 else f", {left:.0f} s left"
        )
        self.caption.setText(
            f"{step.stage}: {step.done} of {step.total}{remaining}" if step.total else step.stage
        )


class Dock(QWidget, Follower):
    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.session: Session = session_for(viewer)
        self.session.take_foreign_layers()
        self.message = text()
        self.message.hide()
        QVBoxLayout(self).setContentsMargins(6, 4, 6, 4)
        self.layout().addWidget(self.message)
        self.follow(self.session.told, self._show_message)

    def _show_message(self, message: str, error: bool) -> None:
        self.message.setStyleSheet(
            f"border-left: 4px solid {'#d55e00' if error else '#009e73'}; padding: 4px"
        )
        self.message.setText(message)
        self.message.setVisible(bool(message))

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by disowning its widget, which would go on listening, unseen.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.deleteLater()
        super().changeEvent(event)

    def sizeHint(self) -> QSize:
        return QSize(DOCK_WIDTH, 560)
