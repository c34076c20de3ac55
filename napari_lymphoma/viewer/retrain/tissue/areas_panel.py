"""The active slide's areas, and the separate regions of the ticked classes."""

from statistics import median

from magicgui.widgets import FloatSpinBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget

from napari_lymphoma.analysis.tissue_map.result import Region, Tally, TissueMap, share_text
from napari_lymphoma.base.text import counted
from napari_lymphoma.models.tissue_map.recipe import LARGEST_SMALLEST_UM
from napari_lymphoma.viewer.retrain.tissue.feature import MapTissue
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.forms import form, show_value
from napari_lymphoma.viewer.widgets.parts import (
    TICK_BOXES,
    Panel,
    ProgressRow,
    Table,
    button,
    row,
    say,
    swatch,
    text,
)

HEADER = ["Class", "mm²", "Share", "Regions"]
MOST_LISTED = 500
NO_MAP = "There is no map of this slide yet."
TICK = "Tick several classes to count them as one, such as the two parts of a follicle."


def _cells(line: Tally) -> list[str]:
    return [line.name, f"{line.mm2:.3g}", share_text(line.share), str(line.regions)]


def _summary(found: TissueMap, names: list[str], regions: list[Region]) -> str:
    areas = {name: found.areas()[name] for name in names}
    total, sentences = sum(areas.values()), []
    if len(names) > 1 and total:
        shares = ", ".join(f"{name} {share_text(area / total)}" for name, area in areas.items())
        sentences.append(f"Together {total:.3g} mm², in {counted(len(regions), 'region')}: {shares}.")
    else:
        sentences.append(TICK)
    if regions:
        listed = f"one of the {MOST_LISTED} largest" if len(regions) > MOST_LISTED else "one"
        middling = median(region.diameter_um for region in regions)
        sentences.append(f"The median region is {middling:.0f} µm across. Click {listed} to go to it.")
    return " ".join(sentences)


class AreasPanel(Panel):
    def __init__(self, workspace: Workspace, feature: MapTissue) -> None:
        super().__init__()
        self._slides, self._catalogue = workspace.slides, workspace.catalogue
        self._shelf, self._guide, self._mapping = feature.shelf, feature.guide, feature.mapping
        self._regions: list[Region] = []
        self.table, self.details, self.sizes, self.scores = Table(), text(), text(), text()
        self.smallest = FloatSpinBox(label="Smallest region", min=0, max=LARGEST_SMALLEST_UM, step=25)
        self.smallest.tooltip = "A smaller one joins the tissue around it, and is not counted"
        self.smallest.native.setDecimals(0)
        self.smallest.native.setSuffix(" µm across")
        self.smallest.native.setKeyboardTracking(False)
        self._ticked: set[str] = set()
        self._counting = self.own_task(workspace.jobs)
        self.table.setStyleSheet(TICK_BOXES)
        self.regions = QListWidget()
        self.regions.setMinimumHeight(90)
        self.export = button("Export…", self._export, "GeoJSON for QuPath, a table of regions and a report")
        self._form = form(self.smallest)
        self.lay_out(
            ProgressRow(self._mapping.task, is_automatic=True), self.table, self.details,
            self._form, self.sizes, self.regions, self.scores,
            row(None, self.export), ProgressRow(self._shelf.exporting),
        )  # fmt: skip
        self.smallest.changed.connect(self._shelf.set_smallest)
        self.table.itemChanged.connect(self._on_tick)
        self.regions.currentRowChanged.connect(self._visit)
        self.follow(self._show, self._slides.tiles_changed, self._catalogue.maps_changed)
        self.follow(self._show_whether_behind, self._mapping.changed)
        self._show()

    def _show_whether_behind(self) -> None:
        for widget in (self.table, self.regions, self.sizes):
            widget.setEnabled(not self._mapping.is_behind)

    def _show(self) -> None:
        state, catalogue = self._slides.active, self._catalogue
        found = state.mapped.found if state and state.mapped else None
        if settings := catalogue.maps.get(catalogue.current_map):
            show_value(self.smallest, settings.recipe.smallest_um)
        lines, colours = found.tally() if found else [], catalogue.map_classes
        icons = [swatch(colours.get(line.name, "#ffffff"), line.name in colours) for line in lines]
        if self._ticked.isdisjoint(line.name for line in lines) and lines:
            self._ticked = {lines[0].name}
        self.table.blockSignals(True)
        self.table.fill(HEADER, list(map(_cells, lines)), icons)
        for place, line in enumerate(lines):
            tick = Qt.CheckState.Checked if line.name in self._ticked else Qt.CheckState.Unchecked
            self.table.item(place, 0).setCheckState(tick)
        self.table.blockSignals(False)
        self.table.resizeColumnToContents(0)
        say(self.details, " ".join(found.details) if found else NO_MAP)
        say(self.scores, found.about.card.by_class if found else "")
        self.export.setEnabled(found is not None)
        self._list([])  # They were another map's.
        self._count()

    def _on_tick(self) -> None:
        items = (self.table.item(place, 0) for place in range(self.table.rowCount()))
        self._ticked = {item.text() for item in items if item.checkState() == Qt.CheckState.Checked}
        self._count()

    def _count(self) -> None:
        state = self._slides.active
        found = state.mapped.found if state and state.mapped else None
        names = [name for name in found.areas() if name in self._ticked] if found else []

        def done(regions: list[Region]) -> None:
            say(self.sizes, _summary(found, names, regions) if found else "")
            self._list(regions)

        if found and names:
            self._counting.start(lambda run: found.regions(*names), done)
        else:
            self._counting.cancel()
            done([])

    def _list(self, regions: list[Region]) -> None:
        if regions[:MOST_LISTED] != self._regions:
            self._regions = regions[:MOST_LISTED]
            self.regions.blockSignals(True)
            self.regions.clear()
            numbered = enumerate(self._regions, 1)
            self.regions.addItems(
                [f"{n}.  {r.diameter_um:.0f} µm across, {r.mm2:.3g} mm²" for n, r in numbered]
            )
            self.regions.blockSignals(False)

    def _visit(self, place: int) -> None:
        if place >= 0:
            self._guide.visit(self._regions[place])

    def _export(self) -> None:
        if folder := dialogs.ask_path(self, "Folder to export into", "folder"):
            self._shelf.export(folder)
