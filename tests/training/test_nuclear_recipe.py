import json

import numpy as np
import pytest
from helpers import write_tiff
from made_nuclei import drawn, lattice

import napari_lymphoma as nl
from napari_lymphoma.analysis.tiles.nuclear_evidence import nuclear_evidence
from napari_lymphoma.features.nuclei.encoding import MEASURES, nuclear_measures

RADII = {"Small cell": 5, "Large cell": 8.5}


def field(label, seed):
    rng, centres = np.random.default_rng(seed), lattice(448, 224, 22)
    radii = RADII[label] * rng.uniform(0.92, 1.08) * rng.uniform(0.9, 1.1, len(centres))
    return drawn((448, 224), centres + rng.uniform(-2, 2, centres.shape), "he", radii)


@pytest.mark.slow
def test_it_learns_from_the_size_of_nuclei_and_says_so(tmp_path):
    samples = [
        nl.Sample(write_tiff(tmp_path / f"{n}.tif", field(label, n).pixels), label, case=str(n))
        for n, label in enumerate([*RADII] * 6)
    ]
    nl.save_model(nl.train(samples, nl.load_recipe("nuclear")), tmp_path / "m.lymphoma")
    model = nl.load_model(tmp_path / "m.lymphoma")
    for label, word in (("Large cell", "larger"), ("Small cell", "smaller")):
        slide = field(label, 99).slide
        result = nl.analyse(slide, model)
        assert nuclear_evidence(model, result).startswith(f"For {label}: {word}")
        assert nuclear_evidence(model, result, [0]).startswith(f"For {label}: {word}")
    nl.write_result(slide, model, result, tmp_path / "out", report=True)
    words = json.loads((tmp_path / "out/summary.json").read_text("utf-8"))["nuclear_evidence"]
    assert words in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_tile_with_no_nuclei_has_a_vector_too():
    assert nuclear_measures(np.full((224, 224, 3), 240, np.uint8)).tolist() == [0] * len(MEASURES) == [0] * 16


def test_the_encoder_is_refused_at_another_scale():
    with pytest.raises(nl.LymphomaError, match="0.5 µm/px"):
        nl.make_recipe("coarse", base="nuclear", tiling={"mpp": 2})
