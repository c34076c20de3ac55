"""The regions that have been counted, in a table and in histograms."""

from qtpy.QtCore import QItemSelectionModel, QTimer
from qtpy.QtWidgets import QTableWidget

from napari_lymphoma.analysis.nuclei.result import percent_text
from napari_lymphoma.features.nuclei.stains import DAB
from napari_lymphoma.project.nuclei_work import Count
from napari_lymphoma.reports.nuclei_charts import draw_histograms, region_colour
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.nuclei.counting import Counting
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.forms import choice_of
from napari_lymphoma.viewer.widgets.parts import Panel, ProgressRow, Table, button, row, swatch
from napari_lymphoma.viewer.widgets.plots import Plot

SIZES, DAB_DENSITIES = "Sizes", "DAB"
WHOLE_ROW_ALONE = QItemSelectionModel.SelectionFlag.ClearAndSelect | QItemSelectionModel.SelectionFlag.Rows
PLOT_AFTER_MS = 400
SHARE_OF_CANVAS, LONGEST_NAME = 0.9, 14


def _cells(count: Count) -> list[str]:
    name, nuclei = count.region.name, count.nuclei
    median = f"{nuclei.median_area_um2:.1f}" if nuclei.median_area_um2 else "-"
    last = nuclei.positive_percent if nuclei.stain == DAB else nuclei.large_percent
    short = name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"
    return [short, f"{nuclei.count:,}", f"{nuclei.density_per_mm2:,.0f}", median, percent_text(last)]


class RegionsPanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas, counting: Counting) -> None:
        super().__init__()
        self._counting, self._camera = counting, canvas.camera
        self._counts: tuple[Count, ...] = ()
        self._plotted: object = None
        self._plotting = QTimer(self, singleShot=True, interval=PLOT_AFTER_MS)
        self._plotting.timeout.connect(self._draw)
        self.table, self.plot = Table(), Plot(canvas.viewer, 125, "constrained")
        self.table.setSelectionMode(QTableWidget.SelectionMode.ExtendedSelection)
        self.table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.table.setToolTip(
            "Click for its figures, double-click to go there, Ctrl+click to compare only some"
        )
        self.measure = choice_of(SIZES, DAB_DENSITIES)
        self.rename = button("Name…", self._rename)
        self.forget = button("Forget", self._forget, "Its outline and your corrections stay")
        self.export = button("Export…", self._export, "A table, and detections for QuPath")
        buttons = row(self.measure, self.rename, self.forget, self.export)
        self.lay_out(buttons, ProgressRow(counting.exporting), self.table, self.plot)
        self.table.cellClicked.connect(self._choose)
        self.table.cellDoubleClicked.connect(self._go_to)
        self.table.itemSelectionChanged.connect(self._draw_soon)
        self.measure.changed.connect(self._draw)
        self.follow(self._show, counting.changed)
        self._show()

    def showEvent(self, event: object) -> None:
        self._draw_soon()

    def _draw_soon(self) -> None:
        """matplotlib is slow, and would hold up the outlines and a threshold that is being dragged."""
        self._plotting.start()

    def _choose(self, line: int) -> None:
        self._counting.choose(self._counts[line].region.key)

    def _go_to(self, line: int) -> None:
        area, view = self._counts[line].nuclei.region, self._camera.field
        if area is None:
            self._camera.show_whole()
        elif view:
            self._camera.show(view.fitted(area, SHARE_OF_CANVAS))

    def _forget(self) -> None:
        if shown := self._counting.active and self._counting.active.shown:
            self._counting.remove([shown.region.key])

    def _rename(self) -> None:
        shown = self._counting.active and self._counting.active.shown
        if shown and (name := dialogs.ask_name(self, "Name the region", shown.region.name)):
            self._counting.rename(shown.region, name)

    def _selected(self) -> list[int]:
        return sorted(index.row() for index in self.table.selectionModel().selectedRows())

    def _export(self) -> None:
        if folder := dialogs.ask_path(self, "Folder for the nuclei", "folder"):
            self._counting.export(folder)

    def _show(self) -> None:
        tracked = self._counting.active
        counts = tracked.counts.counts if tracked else ()
        if counts is not self._counts:
            self._counts, is_dab = counts, any(each.nuclei.stain == DAB for each in counts)
            header = ["Region", "Nuclei", "/mm²", "µm²", "Positive" if is_dab else "Large"]
            self.table.fill(
                header, list(map(_cells, counts)), [swatch(region_colour(n)) for n in range(len(counts))]
            )
            self.measure.visible = is_dab
            self._draw_soon()
        if tracked and tracked.shown:
            region = tracked.shown.region
            self.rename.setEnabled(region.geometry is not None and not region.tissue_map)
            if (line := counts.index(tracked.shown)) not in self._selected():
                self.table.setCurrentCell(line, 0, WHOLE_ROW_ALONE)

    def _draw(self) -> None:
        lines = self._selected()
        regions = {n: each.nuclei for n, each in enumerate(self._counts) if n in lines or len(lines) < 2}
        of_dab = self.measure.value == DAB_DENSITIES and any(each.stain == DAB for each in regions.values())
        if regions and self.isVisible() and (regions, of_dab) != self._plotted:
            self._plotted = regions, of_dab
            self.plot.axes.clear()
            draw_histograms(self.plot.axes, regions, of_dab)
            self.plot.repaint_themed()
