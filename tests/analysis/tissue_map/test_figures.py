"""What docs/tissue-maps.md promises of tissue maps."""

import node_regions
import numpy as np
import pytest
import tissue_maps as benchmark

import napari_lymphoma as nl
from napari_lymphoma.slides import samples, synthetic

pytestmark = pytest.mark.slow


def test_every_class_of_the_synthetic_slide_reaches_a_dice_of_85_from_5_percent():
    with nl.open_slide(samples.synthetic_slide()[0]) as slide:
        assert np.min([benchmark.synthetic_dice(slide, seed) for seed in benchmark.SEEDS[:5]]) >= 0.85


def test_a_capsule_that_was_not_taught_is_not_given_to_another_class():
    truth = synthetic.true_regions()
    taught = {name: truth[name] for name in ("Follicle", "Paracortex", "Sinus")}
    with nl.open_slide(samples.synthetic_slide()[0]) as slide:
        strokes = tuple(synthetic.random_strokes(taught, share=0.05, seed=benchmark.SEEDS[0]))
        found = nl.analyse(
            slide, nl.train([nl.Sample(slide, annotations=strokes)], nl.load_recipe("tissue-map"))
        )
    assert min(benchmark.dice(found.within(name).outline, truth[name]) for name in taught) >= 0.85
    assert found.within("unfamiliar").outline.contains(truth["Capsule"].buffer(-24))


def test_the_real_node(real):
    regions = node_regions.annotations(node_regions.TEST)
    with nl.open_slide(real / "lymph-nodes/node-he.tif") as slide:
        model = benchmark.node_model(slide, "tissue-map")
        classes = benchmark.by_class(benchmark.shares(nl.analyse(slide, model), regions), regions)
        restained = benchmark.right_and_wrong(slide, model, benchmark.STAINS["20% less red absorbed"])
    published = dict(zip(node_regions.CLASSES, (0.75, 0.92, 0.97, 0.85, 1), strict=True))
    assert {name: right for name, (right, _) in classes.items()} == pytest.approx(published, abs=0.02)
    assert restained.sum() < 0.01
    with nl.open_slide(real / "slides/CMU-1-Small-Region.svs") as skin:
        assert nl.analyse(skin, model).shares()["unfamiliar"] == pytest.approx(0.93, abs=0.02)
