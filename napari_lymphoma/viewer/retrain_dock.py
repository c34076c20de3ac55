"""The Retrain dock."""

from typing import Any

from qtpy.QtWidgets import QTabWidget

from napari_lymphoma.viewer.widgets.history_panel import HistoryPanel
from napari_lymphoma.viewer.widgets.label_panel import LabelPanel
from napari_lymphoma.viewer.widgets.parts import Dock, scrolling
from napari_lymphoma.viewer.widgets.review_panel import NEXT, ReviewPanel
from napari_lymphoma.viewer.widgets.train_panel import TrainPanel


class RetrainDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        session = self.session
        self.label, self.train = LabelPanel(session), TrainPanel(session)
        self.next, self.history = ReviewPanel(session, (NEXT,)), HistoryPanel(session)
        self._outlines = session.explaining  # Outlines the selected tiles, with or without Explore.
        self.tabs = QTabWidget()
        for name, panel in (
            ("Label", self.label),
            ("Train", self.train),
            ("Label next", self.next),
            ("Models", self.history),
        ):
            self.tabs.addTab(scrolling(panel), name)
        self.layout().addWidget(self.tabs)
