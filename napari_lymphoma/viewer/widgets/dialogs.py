"""Questions that stop the window until they are answered."""

import re
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QWidget

from napari_lymphoma.features import foundation


def ask_path(parent: QWidget, title: str, kind: str, pattern: str = "", name: str = "") -> Path | None:
    """`kind` is `open`, `save` or `folder`."""
    if kind == "folder":
        chosen = QFileDialog.getExistingDirectory(parent, title)
    else:
        ask = QFileDialog.getSaveFileName if kind == "save" else QFileDialog.getOpenFileName
        chosen = ask(parent, title, name, pattern)[0]
    if not chosen:
        return None
    suffixes = tuple(re.findall(r"\*(\.\w+)", pattern))
    if kind != "save" or not suffixes or chosen.lower().endswith(suffixes):
        return Path(chosen)
    path = Path(chosen + suffixes[0])  # Without one, Load… would not list the file.
    return path if not path.exists() or confirm(parent, f"{path.name} already exists.", "Replace") else None


def ask_paths(parent: QWidget, title: str) -> list[Path]:
    return [Path(name) for name in QFileDialog.getOpenFileNames(parent, title)[0]]


def ask_name(parent: QWidget, title: str, name: str = "") -> str | None:
    typed, accepted = QInputDialog.getText(parent, title, "Name", text=name)
    return typed if accepted else None


def confirm(parent: QWidget, question: str, action: str) -> bool:
    """The safe answer is the default. The question is plain text, since it may hold the user's."""
    box = QMessageBox(QMessageBox.Icon.Question, action, question, QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    agree = box.addButton(action, QMessageBox.ButtonRole.DestructiveRole)
    box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    box.exec()
    agreed = box.clickedButton() is agree
    box.deleteLater()
    return agreed


def agrees_to_download(parent: QWidget, recipe: str) -> bool:
    """True without asking, unless the recipe is a foundation model that is not here yet."""
    if recipe not in foundation.FOUNDATIONS or foundation.local_folder(recipe):
        return True
    return confirm(parent, foundation.licence_notice(recipe), "Download")


def confirm_stopping(parent: QWidget | None, unfinished: list[str], action: str) -> bool:
    """Before leaving a project. `unfinished` names the jobs whose work would be lost."""
    if parent and (focused := parent.window().focusWidget()) is not None:
        focused.clearFocus()  # Saves a note that she is still typing, in the project that it belongs to.
    if not unfinished:
        return True
    question = f"{' and '.join(unfinished).capitalize()} will be stopped, and lost. Your labels are saved."
    return confirm(parent, question, action)
