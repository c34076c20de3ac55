"""What a click of the user's means."""

import shapely

from napari_lymphoma.analysis.nuclei.result import Nuclei
from napari_lymphoma.analysis.nuclei.scoring import ADDED_RADIUS_UM, Correction, row_at
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.features.nuclei.stains import DAB

ADD, REMOVE, FLIP = TOOLS = ("add nucleus", "remove nucleus", "flip nucleus")
SLACK = 1.4
"""A click may miss a nucleus by this many times its radius."""
NEAR_UM = 32


def correction_at(nuclei: Nuclei, tool: str, x: float, y: float) -> Correction:
    search, point = nuclei.search, shapely.Point(x, y)
    near = nuclei.table(point.buffer(NEAR_UM / search.scale.x))
    if tool == ADD:
        if not any(part.holds_point(x, y) for part in nuclei.parts(point)):
            raise LymphomaError("Nuclei have not been counted there.")
        if row_at(near, x, y, search.scale) is not None:
            raise LymphomaError("That nucleus is counted already.")
        return Correction(action="add", x=x, y=y, dab=search.dab_at(x, y, ADDED_RADIUS_UM))
    if (row := row_at(near, x, y, search.scale, SLACK)) is None:
        raise LymphomaError("No counted nucleus is there.")
    x, y, is_positive = near[row][["x", "y", "is_positive"]].tolist()
    if tool == REMOVE:
        return Correction(action="remove", x=x, y=y)
    if nuclei.stain != DAB:
        raise LymphomaError("On H&E no nucleus is positive.")
    return Correction(action="negative" if is_positive else "positive", x=x, y=y)
