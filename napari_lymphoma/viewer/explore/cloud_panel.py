"""The t-SNE panel, linked to the slides."""

from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from matplotlib.widgets import LassoSelector
from qtpy.QtWidgets import QLabel, QSizePolicy

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.reports.figure import save_figure
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.canvas.selection import CLICK_SLACK
from napari_lymphoma.viewer.canvas.selection import COLOUR as SELECTION_COLOUR
from napari_lymphoma.viewer.explore.cloud import COLOURINGS, METHODS, Cloud, Series, make_cloud
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.forms import choice_of, form
from napari_lymphoma.viewer.widgets.parts import Panel, ProgressRow, button, pixmap, row, text
from napari_lymphoma.viewer.widgets.plots import Plot

THUMBNAIL = 96
HINT = "Hover to see a tile, click to go to it, or drag a lasso to select many."
MOST_IN_LEGEND = 18


class CloudPanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        super().__init__()
        self._slides, self._models, self._messages = workspace.slides, workspace.models, workspace.messages
        self._camera, self._colours = canvas.camera, workspace.colours
        self._task, self._colouring, self._hovering = (self.own_task(workspace.jobs) for _ in range(3))
        self.cloud: Cloud | None = None
        self._caution = ""
        self.method = choice_of(*METHODS, label="Method")
        self.colouring = choice_of(*COLOURINGS, label="Colour by")
        self.with_training = CheckBox(text="Over the model's training tiles")
        self.plot, self.save = button("Plot", self._plot), button("Save…", self._save, "As PNG or SVG")
        self.canvas, self.thumbnail, self.caption = Plot(canvas.viewer, 280), QLabel(), text()
        self.canvas.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.thumbnail.setFixedSize(THUMBNAIL, THUMBNAIL)
        self.canvas.axes.set(position=(0.01, 0.2, 0.98, 0.79), xticks=[], yticks=[])
        self._lines: list[Any] = []
        self.marks = self.canvas.axes.plot([], [], "o", ms=6, mfc="none", mec=SELECTION_COLOUR, zorder=3)[0]
        self._lasso = LassoSelector(self.canvas.axes, self._on_lasso, props={"color": SELECTION_COLOUR})
        self.canvas.mpl_connect("motion_notify_event", self._on_hover)
        self._form = form(self.method, self.colouring)
        self.lay_out(
            self._form, self.with_training, row(self.plot, self.save), ProgressRow(self._task),
            self.canvas, row(self.thumbnail, self.caption),
        )  # fmt: skip
        self.colouring.changed.connect(self._recolour)
        self.follow(
            self._recolour, self._slides.tiles_changed, self._slides.closed, workspace.labelling.changed
        )
        self.follow(self._mark, self._slides.selection_changed)
        self.follow(self.canvas.repaint_themed, canvas.viewer.events.theme)
        self._draw([])

    def _plot(self) -> None:
        results, method = self._slides.comparable_tiles(), self.method.value
        if not results or any(state.is_filling_in for state in results):
            self._messages.complain(
                "Wait for the analysis to finish."
                if results
                else "Analyse a slide, or map its tissue, first."
            )
            return
        mapped, result, colours = self._slides.shown_map, self._slides.shown_diagnosis, self._colours()
        model = mapped.model if mapped else self._models.model
        training = model if self.with_training.value else None
        caution = result.about.card.caution if result else ""
        others = sum(state.tiles is not None for state in self._slides.all) - len(results)

        def done(cloud: Cloud) -> None:
            self.cloud, self._caution = cloud, caution
            notes = [f"Only {len(cloud.points)} tiles, too few for t-SNE: this is PCA."] * (
                cloud.method != method
            )
            notes += ["Open slides that show another model's map are left out."] * (others > 0)
            self._messages.tell(" ".join(notes))
            self._recolour()

        self._task.start(lambda run: make_cloud(results, method, training, colours, run), done)

    def _current(self) -> Cloud | None:
        if self.cloud and not self.cloud.is_current(self._slides.all):
            self.cloud = None
            self._colouring.cancel()
            self._draw([])
        return self.cloud

    def _recolour(self) -> None:
        if cloud := self._current():
            colouring, colours = self.colouring.value, self._colours()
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
                # A small class lies over a large one, and the training tiles behind them all.
                zorder=1 if each.marker == "+" else 2 + 1 / (2 + len(each.points)),
                alpha=0.3 if each.marker == "+" else 1,
            )[0]
            for each in series
        ]
        self.marks.set_data([], [])
        # On the plot itself, so that a saved figure has it.
        axes.set_title(self._caution if series else "", fontsize=6, y=0.95)
        if series:
            axes.relim()
            axes.autoscale()
            captions = [each.text[:28] for each in series[:MOST_IN_LEGEND]]
            room = max(0.2, 0.04 * ((len(captions) + 1) // 2))
            axes.set_position((0.01, room, 0.98, 0.99 - room))
            figure.legend(
                self._lines[:MOST_IN_LEGEND],
                captions,
                loc="lower center",
                ncols=2,
                fontsize=7,
                frameon=False,
                markerscale=9 / size,
            )
        self.caption.setText(HINT if series else "Analyse or map a slide, then press Plot.")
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
            state, tile = found
            result = cloud.tiles_of(state)
            self.caption.setText(f"{state.entry.title}\n{result.describe_tile(tile)}")
            self._hovering.start(
                lambda run: state.picture(result, tile, THUMBNAIL),
                lambda pixels: self.thumbnail.setPixmap(pixmap(pixels)),
            )

    def _on_lasso(self, outline: list[tuple[float, float]]) -> None:
        if not (cloud := self._current()):
            return
        if np.ptp(self.canvas.axes.transData.transform(outline), axis=0).max() > CLICK_SLACK:
            self._slides.select(chosen := cloud.tiles_within(outline))
            self.caption.setText(
                f"{sum(map(len, chosen.values()))} tiles selected. Label selection, in Retrain, names them."
            )
        elif found := cloud.tile_near(*outline[0]):
            self._camera.fly_to(*found)

    def _save(self) -> None:
        if path := dialogs.ask_path(self, "Save the figure", "save", "Figures (*.png *.svg)", "tiles.png"):
            try:
                save_figure(
                    self.canvas.figure, path if path.suffix.lower() == ".svg" else path.with_suffix(".png")
                )
            except LymphomaError as error:
                self._messages.complain(str(error))
