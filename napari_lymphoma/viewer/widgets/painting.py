"""Drawing on a pane with Qt."""

import numpy as np
import shapely
from numpy.typing import ArrayLike
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QPolygonF, QTransform

from napari_lymphoma.slides.field import FieldOfView

SHADE = QColor(0, 0, 0, 170)
PAD = 4
LOW_POWER_SIDE = 1536
"""Of the picture of a whole slide that stands in for what has not yet been read."""


def as_image(pixels: np.ndarray) -> QImage:
    """A copy of RGB pixels, in the form that Qt draws quickest."""
    height, width = pixels.shape[:2]
    image = QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888)
    return image.convertToFormat(QImage.Format.Format_RGB32)


def _transform(origin: np.ndarray, right: np.ndarray, below: np.ndarray) -> QTransform:
    """From where (0, 0), (1, 0) and (0, 1) go."""
    return QTransform(*(right - origin).tolist(), *(below - origin).tolist(), *origin.tolist())


def slide_transform(field: FieldOfView) -> QTransform:
    return _transform(*field.to_picture([(0, 0), (1, 0), (0, 1)]))


def draw_picture(painter: QPainter, image: QImage, shows: FieldOfView, field: FieldOfView) -> None:
    """A picture that was made of one field, where it lies in another."""
    painter.save()
    painter.setTransform(_transform(*field.to_picture(shows.to_slide([(0, 0), (1, 0), (0, 1)]))))
    painter.drawImage(0, 0, image)
    painter.restore()


def polyline(points: ArrayLike) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in np.asarray(points, float).tolist()])


def path_of(geometry: shapely.Geometry) -> QPainterPath:
    """A line, or the edges of an area."""
    path = QPainterPath()
    for line in shapely.get_parts(geometry.boundary if shapely.get_dimensions(geometry) == 2 else geometry):
        path.addPolygon(polyline(shapely.get_coordinates(line)))
    return path


def pen(colour: QColor | str, width: float) -> QPen:
    """As wide at any magnification."""
    made = QPen(QColor(colour), width)
    made.setCosmetic(True)
    return made


def draw_edged(painter: QPainter, path: QPainterPath, colour: str, width: float) -> None:
    """With a dark edge, so that it shows on glass and on tissue."""
    painter.strokePath(path, pen(SHADE, width + 2))
    painter.strokePath(path, pen(colour, width))


def caption_size(painter: QPainter, text: str, within: tuple[int, int]) -> tuple[float, float]:
    room = QRectF(0, 0, max(within[0] - 4 * PAD, 1), within[1])
    words = painter.boundingRect(room, int(Qt.TextFlag.TextWordWrap), text)
    return words.width() + 2 * PAD, words.height() + 2


def draw_caption(painter: QPainter, corner: ArrayLike, text: str, within: tuple[int, int]) -> None:
    """White on a dark ground, and kept within the pane."""
    size = caption_size(painter, text, within)
    ground = QRectF(*np.maximum(np.minimum(corner, np.subtract(within, size)), 0).tolist(), *size)
    painter.fillRect(ground, SHADE)
    painter.setPen(QColor("white"))
    painter.drawText(ground.adjusted(PAD, 1, 1 - PAD, 0), int(Qt.TextFlag.TextWordWrap), text)
