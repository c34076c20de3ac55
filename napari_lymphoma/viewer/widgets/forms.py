"""magicgui forms, fitted to a narrow dock and to values that the workspace owns."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from magicgui.widgets import ComboBox, Container, FloatSpinBox, LineEdit, Widget
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QComboBox, QLabel, QSizePolicy

from napari_lymphoma.project.index import Entry

Options = Iterable[tuple[str, Any]]
"""(caption, value)."""


def _numbered(options: Options) -> list[tuple[str, Any]]:
    """magicgui knows an option by its caption, and two slides or models may have one name."""
    seen: Counter[str] = Counter()
    numbered = []
    for caption, value in options:
        seen[caption] += 1
        numbered.append((caption if seen[caption] == 1 else f"{caption} ({seen[caption]})", value))
    return numbered


class Choice(ComboBox):
    """A drop-down whose `changed` comes only from the user."""

    def __init__(self, options: Options = (), **settings: Any) -> None:
        self._options = _numbered(options)
        super().__init__(choices=lambda _: self._options, **settings)
        self.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.native.setMinimumContentsLength(6)
        self.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def offer(self, options: Options, current: Any) -> None:
        options = _numbered(options)
        with self.changed.blocked():
            if options != self._options:
                self._options = options
                self.native.clear()  # magicgui would keep the old order.
                self.reset_choices()
            if current in self.choices:
                self.value = current


def choice_of(*captions: str, **settings: Any) -> Choice:
    return Choice([(caption, caption) for caption in captions], **settings)


def _line_up(labels: list[QLabel]) -> None:
    for label in labels:
        label.ensurePolished()
    widest = max((label.sizeHint().width() for label in labels), default=0)
    for label in labels:
        label.setMinimumWidth(widest)


def form(*fields: Widget) -> Container:
    container: Container = Container(widgets=fields)
    container.margins = 0, 0, 0, 0
    container.native.layout().setSpacing(4)
    # magicgui measures its labels before they have napari's font.
    once_styled = QTimer(container.native, singleShot=True)
    once_styled.timeout.connect(partial(_line_up, container.native.findChildren(QLabel)))
    once_styled.start()
    return container


def show_value(field: Any, value: Any) -> None:
    """Set a field without its taking that for the user's doing."""
    with field.changed.blocked():
        field.value = value


class PixelSize(FloatSpinBox):
    def __init__(self) -> None:
        super().__init__(label="Pixel size", max=100, step=0.05)
        self.tooltip = "Type the true size of a pixel. 0 goes back to what the file says."
        self.native.setDecimals(4)
        self.native.setSuffix(" µm")
        self.native.setSpecialValueText("not set")
        self.native.setKeyboardTracking(False)


class Typed(LineEdit):
    """A fact about a slide. What is typed goes to the slide that it was typed for, however she leaves."""

    def __init__(self, label: str, save: Callable[[str, str], object], hint: str = "") -> None:
        super().__init__(label=label)
        self._save, self._identity = save, ""
        self.native.setPlaceholderText(hint)
        self.native.editingFinished.connect(self.commit)

    def commit(self) -> None:
        if self.native.isModified() and self._identity:
            self.native.setModified(False)
            self._save(self._identity, self.value)

    def show_fact(self, entry: Entry | None, fact: str) -> None:
        identity, content = (entry.identity, getattr(entry, fact) or "") if entry else ("", "")
        if identity != self._identity:
            self.commit()
        elif self.native.isModified():  # She is typing.
            return
        self._identity, self.enabled = identity, bool(identity)
        if self.value != content:
            self.value = content
            self.native.setCursorPosition(0)
