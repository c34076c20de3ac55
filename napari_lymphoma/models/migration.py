"""Parts of version 1 models and results, as version 2 has them."""

import re
from typing import Any

import numpy as np

from napari_lymphoma.models.intervals import exact_interval
from napari_lymphoma.models.memory import OUTLINES
from napari_lymphoma.slides.fingerprint import FINGERPRINT_BYTES

Stored = dict[str, Any]
SCORES = ("score", "inherited_score", "before", "after")
OLD_NAMING_NOTE = "To be validated and name a class"
NIA_CREDIT = re.compile(r"NIA / IICBU 2008 .*?s11517-008-0380-5\)\. ")
NOTE = "It was trained with version 0.1.0, so it names no class until it is trained again."


def _score(score: Stored) -> Stored:
    """Each case's own result was not kept, so each counts as wholly right or wrong: the widest interval."""
    right = score["accuracy"] * score["groups"]
    return score | {"interval": exact_interval(right, score["groups"] - right)}


def _credit(card: Stored) -> str:
    """Version 1 passed a parent's credit on even when none of its tiles were kept."""
    has_kept_nia = card["inherited_score"] and {"CLL", "FL", "MCL"} <= set(card["classes"])
    return card["credit"] if has_kept_nia or not card["parent"] else NIA_CREDIT.sub("", card["credit"])


def upgrade_card(card: Stored) -> Stored:
    kept = {key: value for key, value in card.items() if key != "validated"}
    notes = [note for note in card["notes"] if not note.startswith(OLD_NAMING_NOTE)]
    kept["credit"] = _credit(card)
    return kept | {key: _score(card[key]) for key in SCORES if card[key]} | {"notes": [*notes, NOTE]}


def upgrade_calibration(calibration: Stored) -> Stored:
    """Version 1 thresholds do not keep their promise, so they are dropped."""
    return calibration | {level: calibration[level] | {"thresholds": {}} for level in ("tile", "slide")}


def upgrade_memory(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    count = len(arrays["label"])
    return arrays | {
        "family": arrays["source"],
        "origin": np.full(count, OUTLINES),
        "is_fat": np.zeros(count, bool),
        "fingerprints": np.zeros((0, FINGERPRINT_BYTES), np.uint8),
    }
