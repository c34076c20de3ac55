"""What to export, and where."""

from pathlib import Path
from typing import Any

from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, Dialog, FileEdit
from qtpy.QtWidgets import QWidget


def ask_export(parent: QWidget, folder: Path) -> dict[str, Any] | None:
    into = FileEdit(name="into", label="Into folder", value=folder, mode=FileDialogMode.EXISTING_DIRECTORY)
    fields = [
        into,
        CheckBox(name="gradcam", text="Grad-CAM of the whole slide (slow)"),
        CheckBox(name="tile_objects", text="Every tile as a QuPath object"),
        CheckBox(name="unjudged", text="Unfamiliar, fatty and excluded areas as QuPath objects"),
    ]
    dialog: Any = Dialog(widgets=fields, parent=parent)
    dialog.native.setWindowTitle("Export")
    into.line_edit.native.setFocus()
    into.line_edit.native.selectAll()
    answers = dialog.asdict() if dialog.exec() else None
    dialog.native.deleteLater()
    return answers
