"""Which tiles are spoilt, and which are fat: their measures, judged against their own slide."""

import hashlib
from typing import NamedTuple, Self

import cv2
import numpy as np

from napari_lymphoma.base.schema import Record
from napari_lymphoma.features.measures import INK_TINT, Measures, optical_density
from napari_lymphoma.slides.background import Rgb, Survey, disc, survey
from napari_lymphoma.slides.slide import Slide, from_overview
from napari_lymphoma.slides.tissue import Tissue

# Results store indices into this, so it only grows. "tissue edge" is found in old results only.
FAULTS = ("", "unreadable", "nearly empty", "pen mark", "blurred", "fold", "tissue edge", "dark border")
PATCH_UM = 16
WIDEST_FOLD_UM = 200
PALEST_STAIN = 0.2
PALEST_FOLD = 0.9
SAME_STAIN_DEGREES = 12
MOST_BORDER = 0.01


class Reference(NamedTuple):
    """What is usual on one slide, which its tiles are judged against. Colours are optical densities."""

    glass: Rgb = (0.0, 0.0, 0.0)
    """Bare glass; white if the slide shows none."""
    dense: Rgb = (1.0, 1.0, 1.0)
    """The densest tissue that is too broad or too common to be a fold."""
    has_border: bool = False


def slide_reference(slide: Slide, tissue: Tissue) -> Reference:
    key = "reference", hashlib.sha256(tissue.mask.tobytes()).digest(), tissue.step
    return from_overview(slide, key, lambda: _reference(survey(slide), tissue))


def _reference(view: Survey, tissue: Tissue) -> Reference:
    glass = optical_density(np.array(view.glass or (255, 255, 255)))
    return Reference(
        tuple(glass.tolist()), tuple(_dense_tissue(view, tissue, glass).tolist()), bool(view.border.any())
    )


def _dense_tissue(view: Survey, tissue: Tissue, glass: np.ndarray) -> np.ndarray:
    shrink = max(1, PATCH_UM / view.mpp)
    size = tuple(max(1, round(side / shrink)) for side in view.pixels.shape[1::-1])
    colours = optical_density(cv2.resize(view.pixels, size, interpolation=cv2.INTER_AREA))
    masked, border = (
        cv2.resize((mask > 0).astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA)
        for mask in (tissue.mask, view.border)
    )
    # Fat is left out, or any tissue that lay in much of it would be unusually dense. Ink is too.
    stain = colours - glass
    is_stained = (stain.mean(-1) > PALEST_STAIN) & (stain[..., 0] - stain[..., 1] <= INK_TINT)
    inside = (masked > 127) & (border == 0) & is_stained
    if not inside.any():
        return np.ones(3)
    density = colours.mean(-1) * inside
    # A tile is judged by its densest patches, so each patch stands for the densest beside it.
    peaks = cv2.dilate(density, np.ones((3, 3), np.uint8))
    wide = disc(round(WIDEST_FOLD_UM / (view.mpp * shrink) / 2))
    broad = cv2.erode(peaks, wide, borderType=cv2.BORDER_CONSTANT, borderValue=0).max()
    level = max(broad, np.quantile(density[inside], 0.9, method="lower"))
    alike = inside & (abs(density - level) <= 0.1 * level)
    return np.asarray(colours[alike].mean(0))


def _has_fat_cells(tiles: Measures) -> np.ndarray:
    # A ragged edge or debris in a lumen passes for a little membrane: the more tissue, the more is asked.
    has_solid_tissue = (tiles.dense - tiles.light).mean(1) > 0.25
    has_walls = tiles.membranes >= np.select([has_solid_tissue, tiles.space < 0.7], [0.06, 0.04], 0.02)
    return np.asarray(has_walls & (tiles.space + tiles.membranes >= 0.45) & (tiles.widest >= 0.3))


def _shows_glass(tiles: Measures, reference: Reference) -> np.ndarray:
    """Whether each tile's lightest part has the colour of the glass, allowing for uneven lighting."""
    absorbed = np.maximum(tiles.light - reference.glass, 0)
    return np.asarray((absorbed.max(1) < 0.3) & (np.ptp(absorbed, axis=1) < 0.07))


def is_fat(measures: np.ndarray, reference: Reference) -> np.ndarray:
    """Tiles that are mostly adipose tissue: wide, empty spaces with thin walls between them."""
    tiles = Measures(*measures.T)
    return np.asarray(_has_fat_cells(tiles) & _shows_glass(tiles, reference))


def _is_folded(tiles: Measures, reference: Reference, ratio: float) -> np.ndarray:
    """A fold is the slide's own stain twice over. Pigment, DAB and blood are other colours."""
    dense, usual = tiles.dense - reference.glass, np.subtract(reference.dense, reference.glass)
    lengths = np.linalg.norm(dense, axis=1) * np.linalg.norm(usual)
    same_stain = dense @ usual > lengths * np.cos(np.radians(SAME_STAIN_DEGREES))
    # A second layer deepens the colour, where soot only darkens it.
    deeper_colour = np.ptp(dense, axis=1) > np.ptp(usual)
    # Where DAB is the slide's usual stain, more of it is a finding.
    _, green, blue = dense.T
    is_brown = blue > 1.05 * green
    denser = dense.mean(1) > max(ratio * usual.mean(), PALEST_FOLD)
    return np.asarray(denser & same_stain & deeper_colour & ~is_brown)


class QualityLimits(Record):
    empty: float = 0.7
    """The most of a tile that may be bare glass."""
    ink: float = 0.15
    """The most that may be inked."""
    sharpness: float = 0.42
    fold: float = 1.5
    """How many times denser than the slide's dense tissue a fold is."""

    def admitting(self, measures: np.ndarray) -> Self:
        """Widened so that tiles like these are kept: what a model is taught, it may judge."""
        # Fat is kept anyway, and would widen the limits until they admitted bare glass.
        measures = measures[~_has_fat_cells(Measures(*measures.T))]
        if not len(measures):
            return self
        tiles = Measures(*measures.T)
        return self.model_copy(
            update={
                "empty": max(self.empty, float(np.quantile(tiles.space, 0.9))),
                "ink": max(self.ink, float(np.quantile(np.maximum(tiles.ink, tiles.solid_ink), 0.9))),
                "sharpness": min(self.sharpness, 0.85 * float(np.quantile(tiles.sharpness, 0.1))),
            }
        )

    def faults(self, measures: np.ndarray, reference: Reference) -> np.ndarray:
        """For each tile, an index into `FAULTS`; 0 is a good tile."""
        tiles, fat = Measures(*measures.T), is_fat(measures, reference)
        glass_red, glass_green, _ = reference.glass
        coloured_ink = (tiles.ink > self.ink) & (tiles.ink_tint > INK_TINT + glass_red - glass_green)
        found = {  # The first that applies is given.
            "unreadable": tiles.damaged > 0,
            "dark border": reference.has_border & (tiles.unlit > MOST_BORDER),
            "pen mark": coloured_ink | (tiles.solid_ink > self.ink),
            "nearly empty": ~fat & (tiles.space > self.empty) & _shows_glass(tiles, reference),
            "blurred": ~fat & (tiles.sharpness < self.sharpness),
            "fold": _is_folded(tiles, reference, self.fold),
        }
        return np.select(list(found.values()), [FAULTS.index(name) for name in found], 0).astype(np.uint8)
