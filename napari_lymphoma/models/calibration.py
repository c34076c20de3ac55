"""Honest probabilities for tiles, slides and cases. `training/calibrating.py` fits them."""

import re
from typing import Self

import numpy as np
from pydantic import AliasChoices, Field, PositiveFloat, model_serializer

from napari_lymphoma.base.files import readable
from napari_lymphoma.base.schema import Record
from napari_lymphoma.models.memory import hashed_number
from napari_lymphoma.models.mlp import softmax
from napari_lymphoma.models.naming import Evidence
from napari_lymphoma.models.pooling import Pool, logits_of

UNCERTAIN, UNFAMILIAR, EXCLUDED = -1, -2, -3
NON_CLASSES = {UNCERTAIN: "uncertain", UNFAMILIAR: "unfamiliar", EXCLUDED: "excluded"}


def call_name(call: int, classes: tuple[str, ...]) -> str:
    return NON_CLASSES[call] if call < 0 else classes[call]


def site_number(site: str | None) -> int:
    """-1 for none. Letter case, spaces and punctuation make no other site."""
    return hashed_number(readable(re.sub(r"[\W_]", "", site.casefold()) or site).encode()) if site else -1


def temperature_scaled(probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Surer probabilities for an inverse temperature above 1, and flatter ones for one below."""
    return softmax(inverse_temperature * logits_of(probabilities))


def pooled(probabilities: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over each unit's rows, and the first row of each unit."""
    _, first, units, sizes = np.unique(units, return_index=True, return_inverse=True, return_counts=True)
    sums = np.zeros((len(first), probabilities.shape[1]))
    np.add.at(sums, units, probabilities)
    return sums / sizes[:, None], first


def commonest_labels(labels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The truth about a slide or a case: the label that most of its tiles have."""
    one_hot = np.eye(labels.max() + 1)[labels]
    shares, _ = pooled(one_hot, units)
    return np.asarray(shares.argmax(1))


def rows_by_unit(units: np.ndarray) -> list[np.ndarray]:
    """The row numbers of each slide, case or other unit, in the order of the units."""
    order = np.argsort(units, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(units[order])) + 1) if len(units) else []


class Level(Record):
    """The calibration of tiles, slides or cases."""

    inverse_temperature: PositiveFloat = Field(
        default=1.0, validation_alias=AliasChoices("inverse_temperature", "power")
    )
    thresholds: dict[int, float] = {}
    """By class index. A class that is not here is never named."""

    @model_serializer
    def _as_stored(self) -> dict[str, object]:
        """Model and result files have the inverse temperature under the key `power`."""
        return {"power": self.inverse_temperature, "thresholds": self.thresholds}

    def unnamed(self) -> Self:
        return self.model_copy(update={"thresholds": {}})

    def no_surer(self) -> Self:
        """It names nothing, and may only make probabilities flatter."""
        return type(self)(inverse_temperature=min(1, self.inverse_temperature))

    def allowing(self, calls: np.ndarray) -> np.ndarray:
        """Calls that were made elsewhere, with the names that this level does not give taken back."""
        return np.where((calls < 0) | np.isin(calls, list(self.thresholds)), calls, UNCERTAIN)

    def calls(self, probabilities: np.ndarray) -> np.ndarray:
        needed = np.array([self.thresholds.get(n, np.inf) for n in range(probabilities.shape[-1])])
        leading = probabilities.argmax(-1)
        return np.where(probabilities.max(-1) >= needed[leading], leading, UNCERTAIN)


class Calibration(Record):
    tile: Level = Level()
    slide: Level = Level()
    case: Level | None = None
    """For several slides together. A model from before there was one uses the slides'."""
    usual_tiles: PositiveFloat = 1.0
    evidence: Evidence | None = None
    case_evidence: Evidence | None = None
    sites: tuple[int, ...] = ()
    """The `site_number` of each site that its cases came from."""
    by_site: "Calibration | None" = None
    """The same again, found with whole sites held out."""

    def is_new_site(self, site: str | None) -> bool:
        """A slide of no stated site is taken to be from the model's own, if it has just the one."""
        return site_number(site) not in self.sites and len(self.sites) > (0 if site else 1)

    def for_site(self, site: str | None) -> "Calibration":
        """What holds for a slide from that site. With nothing found by site, nothing is named."""
        if not self.is_new_site(site):
            return self
        return (self.by_site or self.untested()).model_copy(update={"tile": self.tile.unnamed()})

    def untested(self) -> "Calibration":
        """For a slide unlike any that it was tested on: the temperatures, with no thresholds or evidence."""
        return Calibration(tile=self.tile.unnamed(), slide=self.slide.unnamed(), usual_tiles=self.usual_tiles)

    def probabilities(self, pool: Pool, level: Level) -> np.ndarray:
        inverse_temperature = level.inverse_temperature
        if inverse_temperature > 1:  # What pooling gains is not owed to an image of one or two tiles.
            inverse_temperature = 1 + (inverse_temperature - 1) * min(1, pool.area / self.usual_tiles)
        return softmax(inverse_temperature * pool.logits)
