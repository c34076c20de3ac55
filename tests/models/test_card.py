"""What a model says about itself is in plain words."""

import re
from dataclasses import replace

from napari_lymphoma.models.card import Score


def test_the_card_has_no_private_words(bundled):
    text = " ".join(f"{heading}: {fact}" for heading, fact in bundled.facts().items())
    assert "Grad-CAM goes through" in text
    assert not re.findall(r"\b(?:calls?|twin|surrogate|auto)\b|P\(", text, re.IGNORECASE)


def test_one_of_a_thing_is_singular(bundled):
    card = bundled.card.model_copy(update={"tiles": (1, 2, 2), "cases": (1, 0, 2)})
    assert replace(bundled, card=card).facts()["Classes"] == (
        "CLL: 1 tile, 1 known case; FL: 2 tiles, 0 known cases; MCL: 2 tiles, 2 known cases"
    )
    score = Score(
        split="case", unit="tile", accuracy=1, interval=(0, 1), groups=1, confusion=[[4, 0], [0, 0]]
    )
    assert str(score) == "100% of tiles right on 1 unseen case; 95% interval 0-100%"
