"""An evaluation's report, in a window of its own."""

from pathlib import Path

from qtpy.QtCore import Qt, QUrl
from qtpy.QtWidgets import QTextBrowser, QWidget


class ReportWindow(QTextBrowser):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="Evaluation", styleSheet="background: white; color: black")
        self.setWindowFlag(Qt.WindowType.Window)

    def show_report(self, path: Path) -> None:
        self.setSource(QUrl.fromLocalFile(str(path)))
        self.reload()
        self.resize(1040, 700)
        self.show()
