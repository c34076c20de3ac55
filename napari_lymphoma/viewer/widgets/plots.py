"""A matplotlib canvas that follows napari's theme."""

from typing import Any

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from napari.utils.theme import get_theme


class Plot(FigureCanvasQTAgg):
    def __init__(self, viewer: Any, height: int, layout: Any = None) -> None:
        super().__init__(Figure((3, 2), layout=layout))
        self._viewer, self.axes = viewer, self.figure.subplots()
        self.setMinimumHeight(height)

    def repaint_themed(self) -> None:
        theme = get_theme(self._viewer.theme)
        background, ink = theme.background.as_hex(), theme.text.as_hex()
        self.figure.set_facecolor(background)
        self.axes.set_facecolor(background)
        self.axes.tick_params(colors=ink, labelsize=8)
        self.axes.spines[:].set_color(theme.foreground.as_hex())
        for label in self.figure.findobj(Text):
            label.set(color=ink, parse_math=False)
        self.draw_idle()
