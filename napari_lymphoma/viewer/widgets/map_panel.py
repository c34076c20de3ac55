"""The t-SNE panel, linked to the slides."""

from typing import Any

import numpy as np
from matplotlib.widgets import LassoSelector
from qtpy.QtWidgets import QCheckBox, QLabel, QVBoxLayout, QWidget

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.reports.figure import save_figure
from napari_lymphoma.viewer.state.cloud import COLOURINGS, METHODS, Cloud, Series, make_cloud
from napari_lymphoma.viewer.state.explaining import SELECTION_COLOUR
from napari_lymphoma.viewer.state.session import CLICK_SLACK, Session
from napari_lymphoma.viewer.widgets.parts import (
    Follower,
    ProgressRow,
    ask_path,
    button,
    combo,
    pixmap,
    row,
    text,
)
from napari_lymphoma.viewer.widgets.plots import Canvas

THUMBNAIL = 96
HINT = "Hover to see a tile, click to go to it, or drag a lasso to select many."


class MapPanel(QWidget, Follower):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._task, self._colouring, self._hovering = (session.task() for _ in range(3))
        self.cancel_on_close(self._colouring, self._hovering)
        self.cloud: Cloud | None = None
        self.method, self.colouring = combo(*METHODS), combo(*COLOURINGS)
        self.with_training = QCheckBox("Over the model's training tiles")
        self.plot, self.save = button("Plot", self._plot), button("Save…", self._save, "As PNG or SVG")
        self.canvas, self.thumbnail, self.caption = Canvas(session.viewer, 230), QLabel(), text()
        self.thumbnail.setFixedSize(THUMBNAIL, THUMBNAIL)
        self.canvas.axes.set(position=(0.01, 0.2, 0.98, 0.79), xticks=[], yticks=[])
        self._lines: list[Any] = []
        self.marks = self.canvas.axes.plot([], [], "o", ms=6, mfc="none", mec=SELECTION_COLOUR, zorder=3)[0]
        self._lasso = LassoSelector(self.canvas.axes, self._on_lasso, props={"color": SELECTION_COLOUR})
        self.canvas.mpl_connect("motion_notify_event", self._on_hover)
        layout = QVBoxLayout(self)
        layout.addWidget(row(self.method, "Colour by", self.colouring, self.plot))
        layout.addWidget(row(self.with_training, None, self.save))
        layout.addWidget(ProgressRow(self._task))
        layout.addWidget(self.canvas, 1)
        layout.addWidget(row(self.thumbnail, self.caption))
        self.colouring.currentIndexChanged.connect(self._recolour)
        self.follow(session.result_changed, self._recolour)
        self.follow(session.labels_changed, self._recolour)
        self.follow(session.selection_changed, self._mark)
        self.follow(session.viewer.events.theme, self.canvas.repaint_themed)
        self._draw([])

    def _plot(self) -> None:
        session, results, method = self._session, self._session.results(), self.method.currentText()
        if not results or session.analysing.task.running:
            session.complain("Wait for the analysis to finish." if results else "Analyse a slide first.")
            return
        training, colours = (
            session.models.model if self.with_training.isChecked() else None,
            session.colours(),
        )

        def done(cloud: Cloud) -> None:
            self.cloud = cloud
            session.tell(
                ""
                if cloud.method == method
                else f"Only {len(cloud.points)} tiles, too few for t-SNE: this is PCA."
            )
            self._recolour()

        self._task.start(lambda run: make_cloud(results, method, training, colours, run), done)

    def _current(self) -> Cloud | None:
        if self.cloud and not self.cloud.is_current(self._session.documents):
            self.cloud = None
            self._colouring.cancel()
            self._draw([])
        return self.cloud

    def _recolour(self) -> None:
        if cloud := self._current():
            colouring, colours = self.colouring.currentText(), self._session.colours()
            self._colouring.start(lambda run: cloud.series(colouring, colours), self._draw)

    def _draw(self, series: list[Series]) -> None:
        axes, figure = self.canvas.axes, self.canvas.figure
        for artist in (*self._lines, *figure.legends):
            artist.remove()
        size = float(np.clip(150 / np.sqrt(1 + sum(len(each.points) for each in series)), 2, 8))
        self._lines = [
            axes.plot(
                *each.points.T,
                each.marker,
                color=each.colour,
                ms=size,
                alpha=0.3 if each.marker == "+" else 1,
            )[0]
            for each in series
        ]
        self.marks.set_data([], [])
        model = self._session.models.model
        # On the plot itself, so that a saved figure has it.
        axes.set_title(model.card.caution if model and series else "", fontsize=6, y=0.95)
        if series:
            axes.relim()
            axes.autoscale()
            captions = [each.text[:28] for each in series[:10]]
            figure.legend(
                self._lines[:10],
                captions,
                loc="lower center",
                ncols=2,
                fontsize=7,
                frameon=False,
                markerscale=9 / size,
            )
        self.caption.setText(HINT if series else "Analyse a slide, then press Plot.")
        self.thumbnail.clear()
        self.canvas.repaint_themed()
        self._mark()

    def _mark(self) -> None:
        if cloud := self._current():
            self.marks.set_data(*cloud.selected_points().T)
            self.canvas.draw_idle()

    def _on_hover(self, event: Any) -> None:
        cloud = self._current()
        if (
            cloud
            and event.inaxes
            and not event.button
            and (found := cloud.tile_near(event.xdata, event.ydata))
        ):
            document, tile = found
            result = cloud.results[document]
            self.caption.setText(f"{document.slide.name}\n{result.describe_tile(tile)}")
            self._hovering.start(
                lambda run: document.picture(result.boxes[tile], THUMBNAIL),
                lambda pixels: self.thumbnail.setPixmap(pixmap(pixels)),
            )

    def _on_lasso(self, outline: list[tuple[float, float]]) -> None:
        if not (cloud := self._current()):
            return
        if np.ptp(self.canvas.axes.transData.transform(outline), axis=0).max() > CLICK_SLACK:
            self._session.select(chosen := cloud.tiles_within(outline))
            self.caption.setText(
                f"{sum(map(len, chosen.values()))} tiles selected. Label selection, in Retrain, names them."
            )
        elif found := cloud.tile_near(*outline[0]):
            self._session.fly_to(*found)

    def _save(self) -> None:
        if path := ask_path(self, "Save the figure", "save", "Figures (*.png *.svg)", "tiles.png"):
            try:
                save_figure(
                    self.canvas.figure, path if path.suffix.lower() == ".svg" else path.with_suffix(".png")
                )
            except LymphomaError as error:
                self._session.complain(str(error))
