"""The selected tile: its picture, its Grad-CAM and how each classifier voted."""

import numpy as np
from qtpy.QtWidgets import QLabel, QVBoxLayout, QWidget

from napari_lymphoma.analysis.tiles.heatmap import blended, tile_heatmaps
from napari_lymphoma.viewer.state.cloud import similar_tiles
from napari_lymphoma.viewer.state.explaining import SCOPES
from napari_lymphoma.viewer.state.session import Session
from napari_lymphoma.viewer.state.tasks import Run
from napari_lymphoma.viewer.widgets.parts import (
    Follower,
    ProgressRow,
    Table,
    button,
    column,
    combo,
    pixmap,
    refill,
    row,
    text,
)

SIDE = 152


class TilePanel(QWidget, Follower):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._explaining = session, session.explaining
        self._picturing, self._searching = session.task(), session.task()
        self.cancel_on_close(self._picturing, self._searching)
        self.scope, self.label = combo(*SCOPES), combo()
        self.plain, self.heat, self.caption, self.votes, self.note = (
            QLabel(),
            QLabel(),
            text(bold=True),
            Table(),
            text(),
        )
        self.no_heat = text()
        self._follows_tile = True
        for picture in (self.plain, self.heat):
            picture.setFixedSize(SIDE, SIDE)
        self.similar = button(
            "Find similar", self._find_similar, "Select the nearest tiles in the open slides"
        )
        content = column(
            row("Grad-CAM of", self.scope),
            row("For the class", self.label),
            ProgressRow(self._explaining.task),
            self.no_heat,
            self.caption,
            row(self.plain, self.heat, None),
            self.votes,
            self.similar,
            self.note,
            None,
        )
        QVBoxLayout(self).addWidget(content)
        self.scope.currentIndexChanged.connect(self._configure)
        self.label.activated.connect(self._on_class_chosen)
        self.follow(session.models.changed, self._show_model)
        self.follow(session.selection_changed, self._show_tile)
        self.follow(self._explaining.noted, self._show_why_no_heat)
        self._show_model()
        self._show_why_no_heat("")

    def _show_why_no_heat(self, reason: str) -> None:
        self.no_heat.setText(reason)
        self.no_heat.setVisible(bool(reason))

    def showEvent(self, event: object) -> None:
        self._show_tile()

    def _on_class_chosen(self) -> None:
        self._follows_tile = False
        self._configure()

    def _follow_leaning(self, label: int) -> None:
        """Until she picks a class, heat is for the one that the caption names, which she takes it to be."""
        if self._follows_tile and label != self.label.currentIndex():
            self.label.setCurrentIndex(label)
            self._explaining.label = label
            self._explaining.refresh()

    def _configure(self) -> None:
        self._explaining.configure(self.scope.currentText(), self.label.currentIndex())
        self._show_tile()

    def _show_model(self) -> None:
        if model := self._session.models.model:
            refill(self.label, [(name, name) for name in model.classes], self.label.currentData())
            self._explaining.label = self.label.currentIndex()
            self.note.setText(
                f"Yellow is the strongest evidence for the class, on one scale for all tiles. "
                f"{model.gradcam_note}"
            )

    def _show_tile(self) -> None:
        document, model = self._session.active, self._session.models.model
        self._picturing.cancel()
        self.plain.clear()
        self.heat.clear()
        self.similar.setEnabled(bool(document and len(document.selection)))
        if not (document and document.result and model and len(document.selection)):
            self.caption.setText("Click a tile on an analysed slide.")
            self.votes.fill([], [])
            return
        result, tile = document.result, document.selection[0]
        if result.is_judged[tile]:
            self._follow_leaning(int(result.leading[tile]))
        label = self.label.currentIndex()
        first = f"First of {len(document.selection)}. " * (len(document.selection) > 1)
        self.caption.setText(first + result.describe_tile(tile))
        voters = [
            ("ensemble, calibrated", result.probabilities[tile]),
            *zip(result.about.voters, result.votes[tile], strict=True),
        ]
        if not (result.is_judged[tile] or result.is_guessed[tile]):
            voters = []
        self.votes.fill(
            ["", *result.classes], [[name, *(f"{p:.0%}" for p in vote.tolist())] for name, vote in voters]
        )

        def show(place: QLabel, pixels: np.ndarray) -> None:
            place.setPixmap(pixmap(pixels))

        def work(run: Run) -> None:
            picture = document.picture(result.boxes[tile], SIDE)
            run.post(show, self.plain, picture)
            if model.explainer and result.is_judged[tile]:
                window = result.grid.windows(result.boxes[[tile]])
                heat = tile_heatmaps(document.slide, model, window, self._session.models.device)
                run.post(show, self.heat, blended(picture, heat[0, label]))

        if self.isVisible():  # Grad-CAM loads torch, which a click with this tab hidden should not.
            self._picturing.start(work)

    def _find_similar(self) -> None:
        session, document, results = self._session, self._session.active, self._session.results()
        if document and document.result and len(document.selection):
            query = document.result.embedding[document.selection[0]]

            def done(found: dict) -> None:
                if results == session.results():
                    session.select(found)

            self._searching.start(lambda run: similar_tiles(results, query), done)
