"""The colours of a result, the same in the viewer and in every export."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from napari_lymphoma.analysis.tiles.heatmap import heat_colours
from napari_lymphoma.analysis.tiles.sampling import nearest
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.models.calibration import EXCLUDED, UNCERTAIN, UNFAMILIAR
from napari_lymphoma.slides.grid import Grid

# Okabe and Ito's colour-blind-safe set, those that stand out best on H&E first; then Tol's.
PALETTE = ("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#d55e00", "#0072b2", "#cc79a7", "#999933", "#882255")
# For plots and outlines. These tiles are never filled in on the slide.
UNFAMILIAR_COLOUR, EXCLUDED_COLOUR, FAT_COLOUR = "#d8d8d8", "#585858", "#f5deb3"
# Opacity at chance and at certainty. A leaning is always fainter than a named class.
LEANING_ALPHA, NAMED_ALPHA = (0.25, 0.55), (0.6, 0.8)
# An overlay image has about this many pixels, and a tile at most this many a side.
FINE_PIXELS, FINEST = 500_000, 56
MOST_STRIPES = 100
FULL_ATTENTION = 8
ATTENTION_MEANS = (
    f"Orange tiles have more say in the answer than the average; yellow, {FULL_ATTENTION} times as much."
)
Colours = Mapping[str, str]


def class_colours(
    classes: Iterable[str], chosen: Colours | None = None, palette: Sequence[str] = PALETTE
) -> dict[str, str]:
    chosen = chosen or {}
    free = cycle([colour for colour in palette if colour not in chosen.values()] or palette)
    return {name: chosen.get(name) or next(free) for name in classes}


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:7]))


def tile_colours(result: TileMap, colours: Colours | None = None) -> np.ndarray:
    """RGBA for each tile: its leading class, stronger where it is surer; clear if there is nothing to say."""
    table = np.array([rgb(colour) for colour in class_colours(result.classes, colours).values()])
    sureness, span = result.probabilities.max(1), (1 / len(result.classes), 1)
    alpha = np.where(
        result.calls >= 0, np.interp(sureness, span, NAMED_ALPHA), np.interp(sureness, span, LEANING_ALPHA)
    )
    alpha = np.select([result.is_judged, result.is_guessed], [alpha, 1], 0)
    return np.asarray(np.c_[table[result.leading], 255 * alpha].round(), np.uint8)


def _has_estimates(result: TileMap) -> bool:
    """A smear's cells are not like their neighbours, and a guess is not spread."""
    return result.unseen is not None and result.grid.span == 1 and bool(result.is_judged.any())


def overlay_density(result: TileMap) -> int:
    """Pixels to a grid position: one, unless there are strips to cut short or a pattern to draw."""
    has_pattern = result.is_guessed.any() or _has_estimates(result)
    if not (any(result.grid.overhang) or has_pattern):
        return 1
    affordable = np.sqrt(FINE_PIXELS / np.prod(result.grid.shape))
    coarsest = 2 if has_pattern else 1  # A dot or a stripe needs a gap beside it.
    return int(np.clip(affordable, coarsest, FINEST))


def refined(values: np.ndarray, grid: Grid, density: int, fill: float) -> np.ndarray:
    """A raster with a pixel for each grid position -> one with several, which ends where the slide does."""
    fine = values.repeat(density, 0).repeat(density, 1)
    across, down = np.rint(np.divide(grid.overhang, grid.step) * density).astype(int)
    fine[len(fine) - down :] = fine[:, fine.shape[1] - across :] = fill
    return fine


def tile_image(result: TileMap, colours: np.ndarray) -> np.ndarray:
    """RGBA over the grid's extent, from RGBA for each tile.

    A guess is a dot, since a faint tint would take the stain's hue. An unseen tile is striped as its nearest.
    """
    grid, density = result.grid, overlay_density(result)
    image = refined(result.rasterised(colours, 0), grid, density, 0)
    if result.is_guessed.any():
        side = max(1, density // 3)
        across_dot = np.roll(np.arange(density) < side, (density - side) // 2)
        dots = np.tile(np.outer(across_dot, across_dot), grid.shape)
        image[refined(result.rasterised(result.is_guessed, False), grid, density, False) & ~dots] = 0
    if result.unseen is not None and _has_estimates(result):
        estimates = np.zeros((*grid.shape, 4), np.uint8)
        estimates[*result.unseen.T] = (colours * result.is_judged[:, None])[
            nearest(result.positions, result.unseen)
        ]
        height, width = image.shape[:2]
        # A stripe to a tile, and never so fine that they merge when the whole slide is in view.
        period = max(density, 2 * round(max(height, width) / MOST_STRIPES / 2))
        is_stripe = np.add.outer(np.arange(height), np.arange(width)) % period < period / 2
        image += refined(estimates, grid, density, 0) * is_stripe[..., None]
    return image


def overlay_image(result: TileMap, colours: Colours | None = None) -> np.ndarray:
    """Each tile's leading class, laid out by `tile_image`."""
    return tile_image(result, tile_colours(result, colours))


def attention_heat(relative_say: np.ndarray) -> np.ndarray:
    """From 0 for the slide's average or less, to 1 for `FULL_ATTENTION` times that."""
    return np.asarray(np.log(np.clip(relative_say, 1, FULL_ATTENTION)) / np.log(FULL_ATTENTION))


def attention_image(result: TileMap) -> np.ndarray:
    """As `overlay_image`, in Grad-CAM's colours."""
    colours = heat_colours(attention_heat(result.relative_say)) * (255, 255, 255, 255 * NAMED_ALPHA[1])
    return tile_image(result, colours.round().astype(np.uint8))


def probability_maps(result: TileMap) -> np.ndarray:
    """Class x row x column. NaN on glass, and on tiles that the model cannot judge."""
    shown = np.where((result.is_judged | result.is_guessed)[:, None], result.probabilities, np.nan)
    return np.ascontiguousarray(result.rasterised(shown, np.nan).transpose(2, 0, 1))


class LegendEntry(NamedTuple):
    text: str
    colour: str
    alpha: float
    """0 for tissue that is left in plain view."""
    tiles: np.ndarray
    mm2: float

    @property
    def caption(self) -> str:
        return self.text if self.alpha else f"{self.text}, not coloured"


def legend(result: TileMap, colours: Colours | None = None) -> list[LegendEntry]:
    """Every kind of tile that this result has."""
    kinds = []
    for n, (name, colour) in enumerate(class_colours(result.classes, colours).items()):
        leads = result.leading == n
        kinds.append((name, colour, 1.0, result.calls == n))
        kinds.append((f"uncertain (leans {name})", colour, 0.55, leads & (result.calls == UNCERTAIN)))
        kinds.append((f"unfamiliar (guess {name})", colour, 1.0, leads & result.is_guessed))
    plain = (result.calls == UNFAMILIAR) & ~result.is_guessed
    kinds.append(("unfamiliar", UNFAMILIAR_COLOUR, 0, plain & ~result.is_fat))
    kinds.append(("fatty tissue", FAT_COLOUR, 0, plain & result.is_fat))
    kinds.append(("excluded", EXCLUDED_COLOUR, 0, result.calls == EXCLUDED))
    return [
        LegendEntry(text, colour, alpha, tiles, float(result.mm2[tiles].sum()))
        for text, colour, alpha, tiles in kinds
        if tiles.any()
    ]


def unseen_legend(result: TileMap) -> list[LegendEntry]:
    """For a map's key: the tissue that a sample leaves out, if any. Its `tiles` are not the result's rows."""
    if result.unseen is None:
        return []
    scale, is_striped = result.about.scale, _has_estimates(result)
    mm2 = result.grid.boxes(result.unseen)[:, 2:].prod(1).sum() * scale.x * scale.y / 1e6
    text = "not analysed (stripes: estimate)" if is_striped else "not analysed"
    return [
        LegendEntry(text, EXCLUDED_COLOUR, 0.3 * is_striped, np.ones(len(result.unseen), bool), float(mm2))
    ]


def map_legend(result: TileMap, colours: Colours | None = None) -> list[LegendEntry]:
    return legend(result, colours) + unseen_legend(result)
