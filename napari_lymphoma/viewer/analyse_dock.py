"""The Analyse dock."""

from pathlib import Path
from typing import Any

from magicgui.widgets import request_values
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox

from napari_lymphoma.analysis.tiles.findings import UNFAMILIAR_MEANS
from napari_lymphoma.analysis.tiles.overlay import legend
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.features import cache
from napari_lymphoma.features.devices import gpus
from napari_lymphoma.models.calibration import UNFAMILIAR
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.state import regions
from napari_lymphoma.viewer.state.analysing import SCOPES
from napari_lymphoma.viewer.state.session import TOGGLE_KEY
from napari_lymphoma.viewer.widgets.parts import (
    Dock,
    ProgressRow,
    Table,
    ask_path,
    button,
    column,
    combo,
    refill,
    row,
    scrolling,
    swatch,
    text,
)


class AnalyseDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        session = self.session
        analysing = session.analysing
        self.slides, self.models, self.devices, self.scope = (
            combo(),
            combo(),
            combo("auto", "cpu"),
            combo(*SCOPES),
        )
        self.mpp = QDoubleSpinBox(decimals=4, maximum=100, singleStep=0.05, keyboardTracking=False)
        self.mpp.setSpecialValueText("not set")
        self.mpp.setToolTip("Type the true size of a pixel. 0 goes back to what the file says.")
        self.mpp_source, self.accuracy, self.readout, self.verdict = text(), text(), text(), text(bold=True)
        self.tissue = QCheckBox("Tissue mask", toolTip="Paint or erase it with napari's brush, then Analyse.")
        self.start = button("Analyse", lambda: analysing.analyse(self.scope.currentText()))
        self.start.setStyleSheet("font-weight: bold; padding: 6px 18px")
        self.legend, self.progress = Table(), ProgressRow(analysing.task)
        self.overrule = QCheckBox(
            "Use excluded tiles anyway", toolTip="The selected ones, or all if none is selected."
        )
        self.details = text()
        self.go_to_region = button("Go to that region", session.show_disagreement)
        self.guesses = QCheckBox(
            "Show its guesses anyway", toolTip="On unfamiliar tissue. They do not count towards the answer."
        )
        self.outline = QCheckBox("Outline excluded areas", toolTip="Blur, ink, folds and near-empty tiles")
        self.export = button("Export…", self._export, "Tables, GeoJSON for QuPath, maps and a report")
        self.clear_cache = button(
            "Clear cache", lambda: self._measure_cache(clear=True), "Features kept to make reruns quick"
        )
        self.open = button("Open…", self._open)
        self.folder = button("Folder…", self._folder, "Analyse every slide in a folder")
        content = column(
            row("Slide", self.slides, self.open),
            row("Pixel size", self.mpp, "µm", None, self.tissue),
            self.mpp_source,
            row("Model", self.models),
            self.accuracy,
            row(self.scope, self.devices, self.start),
            ProgressRow(session.masking.task),
            self.progress,
            self.verdict,
            self.guesses,
            self.details,
            self.go_to_region,
            self.legend,
            self.outline,
            self.overrule,
            self.readout,
            None,
            ProgressRow(session.exporting.task),
            ProgressRow(session.exporting.batch),
            row(
                self.export,
                self.folder,
                self.clear_cache,
            ),
            text(f"{TOGGLE_KEY} hides and shows the overlays. {RESEARCH_USE}"),
        )
        self.layout().addWidget(scrolling(content))

        self.slides.activated.connect(lambda n: session.activate(session.documents[n]))
        self.models.activated.connect(lambda: session.models.choose(self.models.currentData()))
        self.devices.currentTextChanged.connect(lambda name: setattr(session.models, "device", name))
        self.scope.activated.connect(lambda n: SCOPES[n] == regions.DRAWN and regions.start_drawing(session))
        self.mpp.valueChanged.connect(lambda value: session.set_mpp(value or None))
        self.tissue.clicked.connect(self._show_tissue)
        self.overrule.clicked.connect(lambda: analysing.overrule(self.overrule.isChecked()))
        self.guesses.clicked.connect(lambda: analysing.show_guesses(self.guesses.isChecked()))
        self.outline.clicked.connect(lambda: session.exclusions.show(self.outline.isChecked()))
        self.follow(session.slides_changed, self._show_slide)
        self.follow(session.models.changed, self._show_model)
        self.follow(session.result_changed, self._show_result)
        self.follow(session.labels_changed, self._show_result)
        self.follow(session.viewer.cursor.events.position, self._show_readout)
        self._finding_devices, self._measuring = session.task(), session.task()
        self._finding_devices.start(lambda run: gpus(), self.devices.addItems)
        self.cancel_on_close(self._finding_devices, self._measuring)
        self.follow(analysing.task.changed, self._measure_cache)
        for refresh in (self._show_model, self._show_result, self._measure_cache):
            refresh()

    def _open(self) -> None:
        if path := ask_path(self, "Open a slide", "open"):
            try:
                self.session.viewer.open(str(path), plugin="napari-lymphoma")
            except LymphomaError as error:
                self.session.complain(str(error))

    def _show_slide(self) -> None:
        session, document, model = self.session, self.session.active, self.session.models.model
        refill(self.slides, [(d.slide.name, id(d)) for d in session.documents], id(document))
        scale, about = None, "Drop a slide on the window, or press Open."
        if document and model:
            try:
                scale = document.slide.scale_or(model.recipe.tiling.mpp)
                about = str(scale)
            except LymphomaError:
                about = "The file does not give its pixel size. Type it above."
        about = "\n".join([about, *(document.slide.description.notes if document else ())])
        self.mpp.blockSignals(True)
        self.mpp.setValue(scale.x if scale else 0)
        self.mpp.blockSignals(False)
        self.mpp_source.setText(about)
        self.tissue.setChecked(False)
        for widget in (self.mpp, self.tissue, self.start):
            widget.setEnabled(bool(document and model))

    def _show_tissue(self) -> None:
        if layer := self.session.overlays.get(layers.TISSUE):
            layer.visible = self.tissue.isChecked()
            if self.session.active:
                self.session.viewer.layers.selection.active = (
                    layer if layer.visible else self.session.active.layer
                )

    def _show_model(self) -> None:
        models = self.session.models
        refill(self.models, [(card.name, source) for source, card in models.cards.items()], models.source)
        if model := models.model:
            self.accuracy.setText(
                "Preview of the model in training. " * model.is_preview + model.card.headline
            )
        self._show_slide()

    def _show_result(self) -> None:
        result = self.session.active.result if self.session.active else None
        self.export.setEnabled(bool(result))
        self.verdict.setText(result.answer if result else "")
        self.verdict.setToolTip(UNFAMILIAR_MEANS if result and result.call == "unfamiliar" else "")
        above = (result.about.card.caution, *result.about.notes) if result else ()
        details = [line for line in result.details if line not in above] if result else []
        self.details.setText(" ".join(details))
        self.details.setVisible(bool(details))
        self.go_to_region.setVisible(bool(result and result.findings.regions))
        entries = legend(result, self.session.colours()) if result else []
        rows = [[entry.caption, f"{entry.mm2:.3g}", str(entry.tiles.sum())] for entry in entries]
        heading = "Colour (stronger is surer)" if result and result.is_judged.any() else "Tissue"
        self.legend.fill([heading, "mm²", "tiles"], rows, [swatch(e.colour, e.alpha) for e in entries])
        self.guesses.setVisible(bool(result and ((result.calls == UNFAMILIAR) & ~result.is_fat).any()))
        self.guesses.setChecked(bool(result and result.about.guesses))
        self.outline.setVisible(bool(result and result.faults.any()))
        self.outline.setChecked(self.session.exclusions.shown)
        self.overrule.setVisible(bool(result and result.faults.any()))
        self.overrule.setChecked(bool(result and result.overruled.any()))
        self.readout.setText("")

    def _show_readout(self) -> None:
        document, found = self.session.active, self.session.row_at(self.session.viewer.cursor.position)
        described = (
            document and document.result and found is not None and document.result.describe_tile(found)
        )
        self.readout.setText(f"Under the cursor: {described}" if described else "")

    def _export(self) -> None:
        answers = request_values(
            into={"annotation": Path, "label": "Into folder", "value": Path.home(), "options": {"mode": "d"}},
            gradcam={"annotation": bool, "label": "Grad-CAM of the whole slide (slow)"},
            tile_objects={"annotation": bool, "label": "Every tile as a QuPath object"},
            unjudged={"annotation": bool, "label": "Unfamiliar, fatty and excluded areas as QuPath objects"},
            title="Export",
        )
        if answers:
            self.session.exporting.export(**answers)

    def _folder(self) -> None:
        folder = ask_path(self, "Folder of slides", "folder")
        if folder and (out := ask_path(self, "Folder for the results", "folder")):
            self.session.exporting.analyse_folder(folder, out)

    def _measure_cache(self, clear: bool = False) -> None:
        def work(run: object) -> int:
            if clear:
                cache.prune(0)
            return cache.size_bytes()

        if clear or not self.session.analysing.task.running:
            self._measuring.start(
                work, lambda size: self.clear_cache.setText(f"Clear cache ({size / 2**20:.0f} MB)")
            )
