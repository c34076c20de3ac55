"""The active slide's areas, and the separate regions of a class."""

from magicgui.widgets import FloatSpinBox
from qtpy.QtWidgets import QListWidget

from napari_lymphoma.analysis.tissue_map.result import Region, Tally, share_text
from napari_lymphoma.models.tissue_map.recipe import LARGEST_SMALLEST_UM
from napari_lymphoma.viewer.retrain.tissue.feature import MapTissue
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.forms import Choice, form, show_value
from napari_lymphoma.viewer.widgets.parts import Panel, ProgressRow, Table, button, row, say, swatch, text

HEADER = ["Class", "mm²", "Share", "Regions"]
MOST_LISTED = 500
NO_MAP = "There is no map of this slide yet."


def _cells(line: Tally) -> list[str]:
    return [line.name, f"{line.mm2:.3g}", share_text(line.share), str(line.regions)]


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
        self.chosen, self.regions = Choice(label="Regions of"), QListWidget()
        self.regions.setMinimumHeight(90)
        self.export = button("Export…", self._export, "GeoJSON for QuPath, a table of regions and a report")
        self._form = form(self.smallest, self.chosen)
        self.lay_out(
            ProgressRow(self._mapping.task, is_automatic=True), self.table, self.details,
            self._form, self.sizes, self.regions, self.scores,
            row(None, self.export), ProgressRow(self._shelf.exporting),
        )  # fmt: skip
        self.smallest.changed.connect(self._shelf.set_smallest)
        self.chosen.changed.connect(self._show_regions)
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
        self.table.fill(HEADER, list(map(_cells, lines)), icons)
        say(self.details, " ".join(found.details) if found else NO_MAP)
        score = found.about.card.scores[0] if found and found.about.card.scores else None
        by_class = ", ".join(f"{name} {share:.0%}" for name, share in score.right.items()) if score else ""
        say(self.scores, f"Right on held-out {score.split}: {by_class}." if score else "")
        self.chosen.offer([(line.name, line.name) for line in lines], self.chosen.value)
        self.export.setEnabled(found is not None)
        self._show_regions()

    def _show_regions(self) -> None:
        state, name = self._slides.active, self.chosen.value
        found = state.mapped.found if state and state.mapped and name else None
        regions = found.regions(name) if found else []
        line = next((line for line in found.tally() if line.name == name), None) if found else None
        median = f"The median is {line.median_diameter_um:.0f} µm across. " if line and regions else ""
        listed = f"Click one of the {MOST_LISTED} largest" if len(regions) > MOST_LISTED else "Click one"
        say(self.sizes, f"{median}{listed} to go to it." if regions else "")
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
