"""One region's figures, the DAB threshold, and the tools that correct them."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSlider

from napari_lymphoma.analysis.nuclei import maps
from napari_lymphoma.analysis.nuclei.correcting import ADD, FLIP, REMOVE
from napari_lymphoma.analysis.nuclei.picture import LOWEST_POWER
from napari_lymphoma.analysis.nuclei.result import ALL_NUCLEI, HOTTEST_MEANS, Nuclei, percent_text
from napari_lymphoma.analysis.nuclei.scoring import DAB_STEPS, HIGHEST_THRESHOLD, THRESHOLD
from napari_lymphoma.base.text import counted, some
from napari_lymphoma.features.nuclei.stains import DAB
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.nuclei.feature import NucleiFeature
from napari_lymphoma.viewer.nuclei.showing import NO_MAP
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.forms import Choice, form
from napari_lymphoma.viewer.widgets.parts import Panel, Tools, button, column, row, say, text

FIELD_SHARE_OF_CANVAS = 0.85
TIPS = {
    ADD: "Click a nucleus that was missed",
    REMOVE: "Click what is not a nucleus, or should not count",
    FLIP: "Click a nucleus to change it between positive and negative",
}


class ResultPanel(Panel):
    def __init__(
        self, workspace: Workspace, canvas: Canvas, feature: NucleiFeature, detector: Callable[[], str]
    ) -> None:
        super().__init__()
        self._stage, self._camera = workspace.stage, canvas.camera
        self._counting, self._showing = feature.counting, feature.showing
        self.waiting = text()
        again = button("Count again", lambda: self._counting.count_waiting(detector()))
        self._waiting_row = row(self.waiting, again, button("Forget", self._forget_waiting))
        self.headline, self.details = text(bold=True), text()
        self.hottest = button("", self._go_to_hottest, f"Go there. {HOTTEST_MEANS}")
        self.threshold = QSlider(
            Qt.Orientation.Horizontal, maximum=round(HIGHEST_THRESHOLD * DAB_STEPS), pageStep=5
        )
        self.threshold.setToolTip(
            f"The DAB density from which a nucleus is positive. The default is {THRESHOLD}."
        )
        self._threshold_value = QLabel()
        self._threshold_row = row("Positive from", self.threshold, self._threshold_value)
        self.tools = Tools(feature.correcting.use, "", **{ADD: "Add", REMOVE: "Remove", FLIP: "Flip"})
        for tool, tip in TIPS.items():
            self.tools.buttons[tool].setToolTip(f"{tip}. Esc puts the tool down.")
        self.undo = button("Undo", feature.correcting.undo)
        self.map = Choice(label=f"Below {LOWEST_POWER + 1}x, map")
        self._form = form(self.map)
        # The controls come first, so that they stay under the mouse as the sentences grow and shrink.
        self._counted = column(
            self._form,
            self._threshold_row,
            row(self.tools, self.undo),
            self.headline,
            self.details,
            self.hottest,
        )
        self.lay_out(self._waiting_row, self._counted)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.threshold.valueChanged.connect(self._on_threshold)
        self.map.changed.connect(self._showing.set_kind)
        self.follow(self._show, self._counting.changed, self._showing.changed, self._stage.tool_changed)
        self._show()

    def _on_threshold(self, steps: int) -> None:
        self._counting.set_threshold(threshold=steps / DAB_STEPS)

    def _forget_waiting(self) -> None:
        if tracked := self._counting.active:
            self._counting.remove([region.key for region in tracked.counts.waiting])

    def _go_to_hottest(self) -> None:
        shown = self._counting.active and self._counting.active.shown
        if shown and (field := shown.nuclei.hottest_if_ready) and (view := self._camera.field):
            self._stage.show_nuclei(True)
            self._camera.show(view.fitted(field.outline, FIELD_SHARE_OF_CANVAS))

    def _show(self) -> None:
        tracked = self._counting.active
        waiting, shown = (tracked.counts.waiting, tracked.shown) if tracked else ((), None)
        self.waiting.setText(f"Out of date: {some([region.name for region in waiting])}.")
        self._waiting_row.setVisible(bool(waiting))
        self._counted.setVisible(shown is not None)
        self.tools.show_tool(self._stage.tool)
        if shown:
            nuclei = shown.nuclei
            self.headline.setText(f"{shown.region.name}: {nuclei.positive_text or nuclei.size_text}")
            sentences = [nuclei.size_text * bool(nuclei.positive_text), *nuclei.cautions, ALL_NUCLEI]
            say(self.details, " ".join(filter(None, sentences)))
            self._show_controls(nuclei)

    def _show_controls(self, nuclei: Nuclei) -> None:
        is_dab, field, scoring = nuclei.stain == DAB, nuclei.hottest_if_ready, nuclei.scoring
        self.hottest.setVisible(is_dab)
        self.hottest.setEnabled(field is not None)
        self.hottest.setText(
            "Hottest field: " + (f"{percent_text(field.percent)} of {field.nuclei} nuclei" if field else "-")
        )
        self._threshold_row.setVisible(is_dab)
        self.threshold.blockSignals(True)
        self.threshold.setValue(round(scoring.threshold * DAB_STEPS))
        self.threshold.blockSignals(False)
        self._threshold_value.setText(f"{scoring.threshold:.2f}")
        self.tools.buttons[FLIP].setVisible(is_dab)
        self.undo.setEnabled(bool(scoring.corrections))
        self.undo.setToolTip(f"The last of this slide's {counted(len(scoring.corrections), 'correction')}")
        kinds = [kind for kind in (*maps.KINDS, NO_MAP) if is_dab or kind != maps.POSITIVE]
        self.map.offer([(kind, kind) for kind in kinds], self._showing.kind_for(nuclei))
