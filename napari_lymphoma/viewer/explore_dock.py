"""The Explore dock."""

from typing import Any

from qtpy.QtWidgets import QTabWidget

from napari_lymphoma.viewer.widgets.map_panel import MapPanel
from napari_lymphoma.viewer.widgets.parts import Dock, scrolling, text
from napari_lymphoma.viewer.widgets.review_panel import ReviewPanel
from napari_lymphoma.viewer.widgets.tile_panel import TilePanel


class ExploreDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.map, self.tile, self.review = (
            MapPanel(self.session),
            TilePanel(self.session),
            ReviewPanel(self.session),
        )
        self.tabs = QTabWidget()
        for name, panel in (("Map", self.map), ("Tile and Grad-CAM", self.tile), ("Review", self.review)):
            self.tabs.addTab(scrolling(panel), name)
        self.caution = text()
        self.layout().addWidget(self.caution)
        self.layout().addWidget(self.tabs)
        self.follow(self.session.models.changed, self._show_caution)
        self._show_caution()

    def _show_caution(self) -> None:
        model = self.session.models.model
        self.caution.setText(model.card.caution if model else "")
        self.caution.setVisible(bool(self.caution.text()))
