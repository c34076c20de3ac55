"""The docks that napari.yaml names."""

from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt, QTimer
from qtpy.QtWidgets import QDockWidget, QSizePolicy, QTabBar, QVBoxLayout, QWidget

from napari_lymphoma.viewer.analyse.panel import AnalysePanel
from napari_lymphoma.viewer.canvas.qt_window import main_window
from napari_lymphoma.viewer.cases.panel import CasesPanel
from napari_lymphoma.viewer.compare.panel import ComparePanel
from napari_lymphoma.viewer.explore.panel import ExplorePanel
from napari_lymphoma.viewer.navigate.measure_panel import MeasurePanel
from napari_lymphoma.viewer.navigate.objectives_panel import ObjectivesPanel
from napari_lymphoma.viewer.nuclei.panel import NucleiPanel
from napari_lymphoma.viewer.plugin.assembly import plugin_for
from napari_lymphoma.viewer.report.panel import ReportPanel
from napari_lymphoma.viewer.retrain.panel import RetrainPanel
from napari_lymphoma.viewer.widgets.parts import Panel, button, column, row, scrolling, tabs, text

WIDTH = 360
NARROW_TABS = "QTabBar::tab { padding-left: 2px; padding-right: 2px }"
"""With napari's own padding, the six names would be cut short."""
ERROR_COLOUR, NEWS_COLOUR = "#d55e00", "#009e73"


class Dock(Panel):
    """A panel, and a line for the latest message."""

    title = ""
    shows_nuclei: bool | None = None
    """What the slide shows when this dock comes to the front: nuclei, the other overlays, or as before."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.plugin = plugin_for(viewer)
        self.plugin.canvas.slides.take_foreign_layers()
        self.message = text()
        dismiss = button("×", lambda: self.plugin.workspace.messages.tell(""), "Dismiss")
        dismiss.setFixedWidth(24)
        self._banner = row(self.message, dismiss)
        self.follow(self._show_message, self.plugin.workspace.messages.told)
        self._settling = QTimer(self, singleShot=True, interval=0)
        self._settling.timeout.connect(self._join_the_others)
        self._settling.start()

    def fill(self, content: QWidget, is_message_below: bool = False) -> None:
        self._content = content
        # Or napari would put a stretch under it.
        content.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.addWidget(content)
        layout.insertWidget(int(is_message_below), self._banner)
        self._banner.hide()

    def _join_the_others(self) -> None:
        """As tabs of one dock, which fits a laptop's screen. napari would stack them."""
        window, own = main_window(self.plugin.canvas.viewer), self.parent()
        if not (window and isinstance(own, QDockWidget)):
            return
        own.setWindowTitle(self.title)
        # Qt takes a dock behind another's tab for visible, so its panels would not know that they are not.
        own.visibilityChanged.connect(self._set_in_front)
        self._set_in_front(not own.visibleRegion().isEmpty() or not window.tabifiedDockWidgets(own))
        docks = [dock.parent() for dock in window.findChildren(Dock) if dock is not self]
        others = [dock for dock in docks if isinstance(dock, QDockWidget) and not dock.isFloating()]
        if others and not own.isFloating() and not window.tabifiedDockWidgets(own):
            window.tabifyDockWidget(others[0], own)
            own.show()
            own.raise_()
        for bar in window.findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
            bar.setStyleSheet(NARROW_TABS)

    def _set_in_front(self, is_in_front: bool) -> None:
        self._content.setVisible(is_in_front)
        if is_in_front and self.shows_nuclei is not None:
            self.plugin.workspace.stage.show_nuclei(self.shows_nuclei)

    def _show_message(self, message: str, error: bool) -> None:
        colour = ERROR_COLOUR if error else NEWS_COLOUR
        self.message.setStyleSheet(f"border-left: 4px solid {colour}; padding: 4px")
        self.message.setText(message)
        self._banner.setVisible(bool(message))

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by disowning its widget, which would go on listening, unseen.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.deleteLater()
        super().changeEvent(event)

    def sizeHint(self) -> QSize:
        return QSize(WIDTH, 560)


class CasesDock(Dock):
    title = "Cases"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.panel = CasesPanel(self.plugin.workspace, self.plugin.cases)
        self.fill(scrolling(self.panel))


class MicroscopeDock(Dock):
    title = "Microscope"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        plugin, workspace = self.plugin, self.plugin.workspace
        self.measure = MeasurePanel(workspace, plugin.navigate)
        self.compare = ComparePanel(workspace, plugin.compare)
        self.report = ReportPanel(workspace, plugin.reporting)
        self.tabs = tabs({"Measure": self.measure, "Side by side": self.compare, "Report": self.report})
        self.panel = column(ObjectivesPanel(workspace, plugin.navigate), self.tabs)
        self.fill(self.panel, is_message_below=True)  # Or each message would move the objectives.


class NucleiDock(Dock):
    title, shows_nuclei = "Nuclei", True

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.panel = NucleiPanel(self.plugin.workspace, self.plugin.canvas, self.plugin.nuclei)
        self.fill(scrolling(self.panel), is_message_below=True)  # Or a message would move the tools.


class AnalyseDock(Dock):
    title, shows_nuclei = "Analyse", False

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.panel = AnalysePanel(self.plugin.workspace, self.plugin.canvas, self.plugin.analyse)
        self.fill(scrolling(self.panel))


class ExploreDock(Dock):
    title, shows_nuclei = "Explore", False

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.panel = ExplorePanel(self.plugin.workspace, self.plugin.canvas, self.plugin.gradcam)
        self.fill(self.panel)


class RetrainDock(Dock):
    title, shows_nuclei = "Retrain", False

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.panel = RetrainPanel(self.plugin.workspace, self.plugin.canvas, self.plugin.retrain)
        self.fill(self.panel)
