import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import napari_lymphoma as nl
from napari_lymphoma.base.progress import silent
from napari_lymphoma.models.calibration import UNCERTAIN
from napari_lymphoma.models.classifiers import Examples, fit_classifier
from napari_lymphoma.models.recipe import ClassifierKind, ClassifierSpec

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ClassifierKind.__args__)
def test_every_classifier_gives_the_same_as_a_graph(kind, classes):
    rng, labels = np.random.default_rng(0), np.arange(90) % classes
    inputs = (rng.normal(size=(90, 4)) + labels[:, None]).astype(np.float32)
    params = {"n_estimators": 8} if kind not in ("svm", "mlp", "logistic") else {}
    examples = Examples(inputs, labels, np.ones(90), np.arange(90))
    fitted = fit_classifier(ClassifierSpec(kind=kind, params=params), examples, classes, silent)
    new = rng.normal(1, 1.5, (200, 4))
    assert abs(fitted.as_onnx().predict_proba(new) - fitted.predict_proba(new)).max() < 1e-4


def test_a_saved_model_gives_the_same_and_holds_nothing_private(drawn_model, drawn_model_file, field, cases):
    slide, loaded = nl.Slide.from_array(field), nl.load_model(drawn_model_file)
    vectors = drawn_model.memory.vectors
    assert np.array_equal(
        loaded.head.judge(vectors).probabilities, drawn_model.head.judge(vectors).probabilities
    )
    assert nl.analyse(slide, loaded).leading.tolist() == [1] * 4
    assert loaded.card == drawn_model.card
    with zipfile.ZipFile(drawn_model_file) as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".onnx", ".safetensors"}
        content = b"".join(map(archive.read, archive.namelist()))
    assert not [
        word for word in (b"secret", b"patient-", str(cases).encode(), b"site-packages") if word in content
    ]


def test_a_saved_model_keeps_the_stored_names(drawn_model_file):
    with zipfile.ZipFile(drawn_model_file) as archive:
        assert {"territories/000.safetensors", "gradcam/twin.safetensors"} <= set(archive.namelist())
        assert set(json.loads(archive.read("model.json"))["calibration"]["tile"]) == {"power", "thresholds"}
        assert {"cohort", "family"} <= set(safetensors.numpy.load(archive.read("memory.safetensors")))


def test_format_1_still_gives_what_it_gave():
    model = nl.load_model(FIXTURES / "model-v1.lymphoma")
    expected = json.loads((FIXTURES / "model-v1.json").read_text())
    result = nl.analyse(nl.open_slide(FIXTURES / "field.png"), model)
    assert np.allclose(result.probabilities, expected["probabilities"], atol=1e-3)
    assert nl.tile_heatmaps(nl.open_slide(FIXTURES / "field.png"), model, result.boxes).max() > 0


@pytest.mark.slow
def test_format_1_names_no_class_and_can_be_taught_further(tmp_path, cases):
    with zipfile.ZipFile(FIXTURES / "model-v1.lymphoma") as archive:
        index = json.loads(archive.read("model.json"))
    for level in ("tile", "slide"):
        index["calibration"][level]["thresholds"] = {"0": 0.5, "1": 0.5}
    lucky = {"split": "case", "unit": "image", "accuracy": 0.8, "groups": 10, "confusion": [[4, 1], [1, 4]]}
    index["card"] |= {"validated": True, "score": lucky | {"interval": [0.6, 1]}}
    rewritten(FIXTURES / "model-v1.lymphoma", tmp_path / "old.lymphoma", **{"model.json": json.dumps(index)})
    old = nl.load_model(tmp_path / "old.lymphoma")
    result = nl.analyse(nl.open_slide(FIXTURES / "field.png"), old)
    assert (result.calls == UNCERTAIN).all()
    assert (old.card.validated, np.round(old.card.score.interval, 2).tolist()) == (False, [0.44, 0.97])

    nl.save_model(old, tmp_path / "saved.lymphoma")
    assert nl.load_model(tmp_path / "saved.lymphoma").card == old.card
    taught = nl.train(nl.read_data(cases)[5:7], old)
    assert len(taught.memory.met) - len(taught.memory.fingerprints) == len(old.memory.met)
    assert len(taught.memory.rows) > len(old.memory.rows)


def rewritten(source, target, **entries):
    with (
        zipfile.ZipFile(source) as old,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name, data in ({name: old.read(name) for name in old.namelist()} | entries).items():
            new.writestr(name, data)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_bad_models_are_refused(tmp_path):
    good, bad = FIXTURES / "model-v1.lymphoma", tmp_path / "bad.lymphoma"

    def refused(cause):
        with pytest.raises(nl.LymphomaError, match=f"bad.lymphoma.*{cause}"):
            nl.load_model(bad)

    refused("No such file")
    bad.write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    refused("pickle")
    assert not (tmp_path / "ran").exists()
    bad.write_bytes(good.read_bytes()[:5000])
    refused("damaged")
    rewritten(good, bad, **{"model.json": '{"format_version": 3}'})
    refused("newer")
    rewritten(good, bad, **{"classifiers/0.onnx": b"rubbish"})
    refused("damaged")
    rewritten(good, bad, padding=bytes(200 << 20))
    refused("past the limit")
