"""Write down what a model is to keep of each slide in its archive."""

import numpy as np

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.models.bag_model import BagModel
from napari_lymphoma.models.calibration import rows_by_unit
from napari_lymphoma.models.casebook import KEY_TILES, Casebook, slide_number, telling
from napari_lymphoma.models.model import Head
from napari_lymphoma.models.pooling import tile_shares
from napari_lymphoma.training.archive.bags import Bags
from napari_lymphoma.training.archive.trials import JUDGED_BY_ENSEMBLE

MOST_TELLING = KEY_TILES // 2
"""The rest of a slide's key tiles are drawn at random, so that its ordinary tissue can be matched too."""


def write_casebook(
    bags: Bags, head: Head, is_spoilt: np.ndarray, held_out: np.ndarray, progress: Progress
) -> Casebook:
    """`held_out` has each bag's probabilities."""
    slides = rows_by_unit(bags.tiles.sample)
    most = len(bags.rows) if isinstance(head.ensemble, BagModel) else 1 + JUDGED_BY_ENSEMBLE // len(slides)
    summaries, boxes, embeddings = [], [], []
    for done, rows in enumerate(slides):
        progress(Step("Indexing the cases", done, len(slides)))
        # In the order of the draw, with fat and spoilt tiles only if there is nothing else.
        is_good = ~(is_spoilt[rows] | bags.rows.is_fat[rows])
        rows = rows[is_good] if is_good.any() else rows
        rows = rows[np.argsort(bags.ranks[rows])][:most]
        scores, embedded = (
            head.ensemble.score(head.ensemble.projection(bags.vectors[rows])),
            head.embed(bags.vectors[rows]),
        )
        first = telling(scores.probabilities, scores.attention, bags.rows.label[rows[0]])[:MOST_TELLING]
        key = np.resize(np.r_[first, np.delete(np.arange(len(rows)), first)], KEY_TILES)
        summaries.append(tile_shares(np.ones(len(rows)), scores.attention) @ embedded)
        boxes.append(bags.tiles.boxes[rows[key]])
        embeddings.append(embedded[key])
    first_rows = np.array([rows[0] for rows in slides])
    each = bags.rows.take(first_rows)
    return Casebook(
        slide=np.array([slide_number(slide.identity) for slide in bags.slides.inspected]),
        source=each.source,
        patient=each.group,
        label=each.label,
        held_out=held_out[bags.bag[first_rows]].astype(np.float32),
        summary=np.array(summaries, np.float32),
        boxes=np.array(boxes, np.int32),
        embeddings=np.array(embeddings),
    )
