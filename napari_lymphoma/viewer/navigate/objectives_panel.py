"""The objectives and the turn of the view, above the Microscope dock's tabs."""

from functools import partial

from qtpy.QtWidgets import QSpinBox

from napari_lymphoma.viewer.navigate.feature import Navigate
from napari_lymphoma.viewer.navigate.objectives import KEYS, TURN_KEYS
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.parts import Panel, button, row


class ObjectivesPanel(Panel):
    def __init__(self, workspace: Workspace, feature: Navigate) -> None:
        super().__init__()
        self._objectives = objectives = feature.objectives
        self.whole = button("Whole", objectives.camera.show_whole, "Ctrl+0")
        self.powers = {n: button(f"{n}x", partial(objectives.choose, n), key) for n, key in KEYS.items()}
        self.degrees = QSpinBox(maximum=359, singleStep=15, wrapping=True, suffix="°", keyboardTracking=False)
        self.degrees.setToolTip(f"Clockwise. {' and '.join(TURN_KEYS.values())} turn by 15°")
        self.flip = button("Flip", objectives.flip, "Left for right")
        self.straighten = button("As scanned", objectives.straighten)
        for each in (*self.powers.values(), self.flip):
            each.setCheckable(True)
        for each in self.powers.values():
            each.clicked.connect(self._show)  # One that changed nothing must not stay down.
        self.lay_out(
            row(self.whole, *self.powers.values()), row("Turn", self.degrees, self.flip, self.straighten)
        )
        self.degrees.valueChanged.connect(objectives.turn_to)
        self.follow(self._show, objectives.camera.moved, workspace.slides.active_changed)
        self._show()

    def _show(self) -> None:
        camera, now = self._objectives.camera, self._objectives.power or 0
        self.setEnabled(camera.field is not None)
        for power, each in self.powers.items():
            each.setChecked(abs(now / power - 1) < 0.02)
        self.flip.setChecked(camera.turn.is_flipped)
        self.degrees.blockSignals(True)
        self.degrees.setValue(round(camera.turn.degrees) % 360)
        self.degrees.blockSignals(False)
