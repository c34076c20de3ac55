"""Keys that work wherever the focus is in one window, and that leave napari's own bindings as they are."""

from collections.abc import Callable
from typing import Any, NamedTuple

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import QApplication, QDockWidget, QLineEdit, QPlainTextEdit, QTextEdit, QWidget

# napari gets a key only if the widget with the focus has no use for it, and lists and drop-downs take
# every letter for their search.
TYPING = (QLineEdit, QTextEdit, QPlainTextEdit)
MODIFIERS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
MODIFIERS |= Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.MetaModifier


class _Binding(NamedTuple):
    action: Callable[[], object]
    applies: Callable[[], object]
    while_typing: bool


def press_on(widget: QWidget, key: Qt.Key) -> None:
    """It takes the focus, and so gets the key's release too."""
    widget.setFocus()
    if widget.hasFocus():
        QApplication.sendEvent(widget, QKeyEvent(QEvent.Type.KeyPress, key, Qt.KeyboardModifier.NoModifier))


class Keys(QObject):
    def __init__(self, window: QWidget | None) -> None:
        super().__init__(window)
        self._bindings: dict[str, list[_Binding]] = {}
        if window:
            window.installEventFilter(self)
            QApplication.instance().focusChanged.connect(self._on_focus)
            self._on_focus(None, window.focusWidget())

    def bind(
        self,
        key: str,
        action: Callable[[], object],
        applies: Callable[[], object],
        while_typing: bool = False,
    ) -> None:
        """Where no binding of the key `applies`, it goes to napari."""
        self._bindings.setdefault(key, []).append(_Binding(action, applies, while_typing))

    def _on_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        top = new.window() if new else None
        if isinstance(top, QDockWidget):  # It is floating.
            top = top.parent()
        if new and top is self.parent():
            new.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() not in (QEvent.Type.KeyPress, QEvent.Type.ShortcutOverride):
            return False
        key = QKeySequence(int(event.key()) | (event.modifiers() & MODIFIERS).value).toString()
        is_typing = isinstance(QApplication.focusWidget(), TYPING)
        for binding in self._bindings.get(key, ()):
            if (binding.while_typing or not is_typing) and binding.applies():
                event.accept()  # For a ShortcutOverride, this keeps the key from napari's menus.
                if event.type() == QEvent.Type.KeyPress:
                    binding.action()
                return True
        return False
