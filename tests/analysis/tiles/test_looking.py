import numpy as np
from helpers import patchwork, texture

import napari_lymphoma as nl
from napari_lymphoma.analysis.tiles import embedding, review


def test_gradcam_finds_the_evidence_and_shares_one_scale(drawn_model):
    pixels = patchwork("PP")
    pixels[:112, 112:224] = texture("Follicle", 112, 112)
    slide, boxes = nl.Slide.from_array(pixels), np.array([[0, 0, 224, 224], [224, 0, 224, 224]])
    mixed, pure = nl.tile_heatmaps(slide, drawn_model, boxes, unfamiliar=True)[:, 0]
    # The follicle is an eighth of the two tiles, and has more heat than all the rest.
    assert mixed[:10, 10:].sum() > (mixed.sum() + pure.sum()) / 2
    assert np.allclose(nl.tile_heatmaps(slide, drawn_model, boxes[1:])[0, 0], pure, atol=1e-4)


def test_tsne_is_seeded_and_places_what_it_did_not_fit(monkeypatch):
    monkeypatch.setattr(embedding, "MOST_FITTED", 90)
    labels = np.arange(600) % 3
    vectors = np.random.default_rng(0).normal(size=(600, 8)) + 12 * np.eye(8)[labels]
    points = embedding.tsne(vectors)
    centres = np.stack([points[labels == n].mean(0) for n in range(3)])
    assert (np.linalg.norm(points[:, None] - centres, axis=2).argmin(1) == labels).all()
    assert np.array_equal(points, embedding.tsne(vectors))


def test_review_finds_the_small_focus(drawn_model):
    result = nl.analyse(nl.Slide.from_array(patchwork("PPPP", "PFPP", "PPPS")), drawn_model)
    assert review.dissenting(result, 5).tolist() == review.typical(result, 0, 5).tolist() == [5]
    suggested = review.to_label_next(result, np.arange(12) < 4, 4).tolist()
    assert (11 in suggested, len(set(suggested)), min(suggested) >= 4) == (True, 4, True)
