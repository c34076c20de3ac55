"""Changing the magnification and the turn of the view."""

from functools import partial

from napari_lymphoma.slides.field import Turn
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.workspace import Workspace

# With Ctrl, since the digits alone choose classes and napari's tools.
KEYS = {2: "Ctrl+1", 4: "Ctrl+2", 10: "Ctrl+3", 20: "Ctrl+4", 40: "Ctrl+5"}
TURN_KEYS = {-15: "Ctrl+,", 15: "Ctrl+."}
NO_SCALE = "This slide does not give its pixel size, so it has no magnification. Type the size in Analyse."


class Objectives:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._slides, self._messages, self.camera = workspace.slides, workspace.messages, canvas.camera
        for power, key in KEYS.items():
            canvas.keys.bind(key, partial(self.choose, power), lambda: self._slides.active, while_typing=True)
        for degrees, key in TURN_KEYS.items():
            canvas.keys.bind(key, partial(self.turn_by, degrees), lambda: self._slides.active)

    @property
    def power(self) -> float | None:
        state, field = self._slides.active, self.camera.field
        return field.magnification(state.slide.scale) if state and field else None

    def choose(self, power: float) -> None:
        if (field := self.camera.field) and self.power:
            self.camera.show(field.zoomed(power / self.power))
        elif field:
            self._messages.tell(NO_SCALE)

    def turn_to(self, degrees: float) -> None:
        self.camera.set_turn(Turn(degrees % 360, self.camera.turn.is_flipped))

    def turn_by(self, degrees: float) -> None:
        self.turn_to(self.camera.turn.degrees + degrees)

    def flip(self) -> None:
        """Left for right, as it is on the screen."""
        self.camera.set_turn(Turn(-self.camera.turn.degrees % 360, not self.camera.turn.is_flipped))

    def straighten(self) -> None:
        self.camera.set_turn(Turn())
