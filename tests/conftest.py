import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import LINEAR, QUICK_ATTENTION, TWO, TWO_STROKES, patchwork, texture, write_cases, write_tiff
from hypothesis import settings
from made_archives import made_up_archive

import napari_lymphoma as nl
from napari_lymphoma.base.files import cache_folder

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    """Fixtures that outlive a test must not touch the user's own labels or cache either."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAPARI_LYMPHOMA_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("NAPARI_LYMPHOMA_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def real():
    folder = os.environ.get("NAPARI_LYMPHOMA_TEST_DATA")
    if not folder:
        pytest.skip("needs real images: set NAPARI_LYMPHOMA_TEST_DATA")
    return Path(folder)


@pytest.fixture(scope="session")
def bundled():
    return nl.load_model()


@pytest.fixture(scope="session")
def linear_start(bundled):
    """The bundled encoder under one quick classifier."""
    return replace(bundled, recipe=bundled.recipe.model_copy(update={"classifiers": LINEAR}))


@pytest.fixture
def exported_default_encoder(bundled, home):
    """Spare a test the seconds that exporting the default recipe's encoder to ONNX takes."""
    (encoder,) = bundled.extractor.encoders
    (cache_folder() / "graphs").mkdir(parents=True, exist_ok=True)
    (cache_folder() / "graphs" / f"{encoder.identity}.onnx").write_bytes(encoder.graph_for_file())


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    """Six drawn cases each of Follicle and Paracortex."""
    return write_cases(tmp_path_factory.mktemp("cases"), count=6)


@pytest.fixture(scope="session")
def drawn_model(cases, linear_start):
    return nl.train(nl.read_data(cases), linear_start, keep_old_data=False, name="drawn")


@pytest.fixture(scope="session")
def naming_model(linear_start):
    """Taught enough drawn cases to name its classes: 36 of each, a tile a case."""
    samples = []
    for kind in ("Follicle", "Paracortex"):
        for seed in range(500, 509):
            tiles = [np.hsplit(row, 2) for row in np.vsplit(texture(kind, 448, 448, seed), 2)]
            for tile in (*tiles[0], *tiles[1]):
                samples.append(nl.Sample(nl.Slide.from_array(tile), kind, str(len(samples))))
    return nl.train(samples, linear_start, keep_old_data=False, name="naming")


@pytest.fixture(scope="session")
def drawn_model_file(drawn_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "drawn.lymphoma"
    nl.save_model(drawn_model, path)
    return path


@pytest.fixture(scope="session")
def quick_choice():
    """The default's choice among the learners, with few folds and a single classifier in the ensemble."""
    return nl.make_recipe(
        "quick", base="default", classifiers=[{"kind": "logistic"}], learner="auto", **QUICK_ATTENTION
    )


@pytest.fixture(scope="session")
def mosaics(tmp_path_factory):
    """Feature files of 80 cases from two sites. A tenth of the tiles carry the diagnosis, FL or MCL."""
    return made_up_archive(tmp_path_factory.mktemp("mosaics"), 80, 50, 16, seed=1, sites=2)


@pytest.fixture(scope="session")
def mosaic_model(mosaics, quick_choice):
    return nl.train(nl.read_data(mosaics), quick_choice, name="mosaics")


@pytest.fixture(scope="session")
def drawn_archive(tmp_path_factory):
    """Slides of two tiles for four cases each of FL and MCL, drawn as Follicle and Paracortex.

    H24-0000 has a second slide, and an immunostain. H24-0001 is H24-0003's patient.
    """
    folder, rows = tmp_path_factory.mktemp("archive"), ["Case,Diagnosis,Patient"]
    for n in range(8):
        write_tiff(folder / f"H24_{n:04} A1 HE.tif", patchwork("FP"[n % 2] * 2, seed=20 + n))
        rows.append(f"H24-{n:04},{('FL', 'MCL')[n % 2]},p{1 if n == 3 else n}")
    write_tiff(folder / "H24_0000 A2 HE.tif", patchwork("FF", seed=30))
    write_tiff(folder / "H24_0000 A1 CD20.tif", patchwork("SS", seed=31))
    (folder / "cases.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="session")
def field():
    return texture("Paracortex", 448, 448, seed=99)


@pytest.fixture(scope="session")
def two(tmp_path_factory):
    """A slide whose left half is Follicle and whose right half is Paracortex."""
    return write_tiff(tmp_path_factory.mktemp("two") / "two.tif", patchwork(*TWO))


@pytest.fixture(scope="session")
def tissue_model(two):
    return nl.train([nl.Sample(two, annotations=TWO_STROKES)], nl.load_recipe("tissue-map"), name="halves")


@pytest.fixture(scope="session")
def tissue_model_file(tissue_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "map.lymphoma"
    nl.save_model(tissue_model, path)
    return path
