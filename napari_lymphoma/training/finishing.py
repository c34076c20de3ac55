"""The parts of a new model that are the same however it was taught."""

import uuid
from datetime import UTC, datetime

import numpy as np

from napari_lymphoma.base.versions import versions
from napari_lymphoma.models.card import Card
from napari_lymphoma.models.memory import Memory, Rows
from napari_lymphoma.models.model import Model
from napari_lymphoma.training.remembering import remember
from napari_lymphoma.training.tiles import TileSet, spread_evenly

MOST_REMEMBERED = 8000


def new_card(classes: tuple[str, ...], rows: Rows, parent: Model | None) -> Card:
    return Card(
        name="model",
        identity=uuid.uuid4().hex,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        classes=classes,
        tiles=np.bincount(rows.label[rows.copy == 0], minlength=len(classes)).tolist(),
        cases=rows.case_counts(len(classes)).tolist(),
        parent=parent.card.name if parent else None,
        versions=versions(),
    )


def new_memory(
    rows: Rows, vectors: np.ndarray, tiles: TileSet, parent: Model | None, is_worthy: np.ndarray
) -> Memory:
    """An even sample of the worthy rows, by case and class."""
    worthy = np.flatnonzero(is_worthy)
    case_and_class = rows.group[worthy] * (rows.label.max() + 1) + rows.label[worthy]
    kept = worthy[spread_evenly(case_and_class, MOST_REMEMBERED)]
    return remember(rows.take(kept), vectors[kept], tiles, parent.memory if parent else None)
