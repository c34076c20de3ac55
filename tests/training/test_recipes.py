"""Every recipe is trained, saved, loaded, applied and explained, at a small size."""

import json

import cv2
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from helpers import LINEAR, texture

import napari_lymphoma as nl
from napari_lymphoma.analysis.tiles.embedding import pca
from napari_lymphoma.training.recipes import BUILTIN, check_classifiers

BRIEF = {"epochs": 1, "max_steps": 2, "batch_size": 4}
TESTED_APART = {"blood-cells", "cae-stack", "nuclear", "tissue-map"}
PRETRAINED = sorted({path.stem for path in BUILTIN.iterdir()} - TESTED_APART)


def shrunk(name):
    settings = nl.load_recipe(name).model_dump() | {"folds": 2}
    if not settings["tiling"]["cells"]:
        settings["tiling"] |= {"size": 64, "parts": settings["tiling"]["parts"] and (1, 2)}
    for encoder in settings["encoders"]:
        encoder.update({key: encoder[key] | BRIEF for key in ("schedule", "finetune") if encoder.get(key)})
        encoder.update({"input_size": 96} if settings["tiling"]["cells"] else {})
    for spec in (*settings["classifiers"], *filter(None, [settings["combiner"]])):
        spec["params"] |= {
            key: 10
            for key in ("n_estimators", "epochs")
            if key in spec["params"] or (key, spec["kind"]) == ("epochs", "mlp")
        }
        spec["trials"] = 1
    settings["augmentation"]["copies"] = min(settings["augmentation"]["copies"], 1)
    return nl.make_recipe(**settings)


def drawn(count=5, width=128, height=64):
    return [
        nl.Sample(nl.Slide.from_array(texture(kind, width, height, n)), kind, f"{kind} {n}")
        for kind in ("Paracortex", "Sinus")
        for n in range(count)
    ]


def round_trip(samples, recipe, folder):
    nl.save_model(nl.train(samples, recipe), folder / "model")
    return nl.load_model(folder / "model")


def check_on_new_tissue(model, width=128, height=64):
    slide = nl.Slide.from_array(texture("Sinus", 2 * width, height, 50))
    result = nl.analyse(slide, model)
    assert (result.leading == 1).all()
    heat = nl.tile_heatmaps(slide, model, result.boxes, unfamiliar=True)
    assert heat.shape[:2] == (len(result), 2)
    assert heat[:, 1].mean() > heat[:, 0].mean()
    assert np.isfinite(pca(model.head.embed(model.memory.vectors))).all()


@pytest.mark.parametrize(
    "name", ["cae-stack", *(pytest.param(name, marks=pytest.mark.download) for name in PRETRAINED)]
)
@pytest.mark.slow
def test_tissue_recipes(name, tmp_path):
    model = round_trip(drawn(), shrunk(name), tmp_path)
    check_on_new_tissue(model, 64 if model.recipe.tiling.parts else 128)
    assert ("handcrafted" in model.gradcam_note) == ("fusion" in name)


@pytest.mark.slow
@pytest.mark.download
def test_blood_cells(real, tmp_path):
    files = {kind: sorted((real / "blood-cells" / kind).iterdir()) for kind in ("myeloblast", "neutrophil")}
    samples = [nl.Sample(path, kind) for kind, paths in files.items() for path in paths[:8]]
    model = round_trip(samples, shrunk("blood-cells"), tmp_path)
    cells = [cv2.imread(str(sample.source))[..., ::-1] for sample in (samples[0], samples[-1], samples[1])]
    smear = nl.Slide.from_array(np.hstack(cells))
    result = nl.analyse(smear, model)
    under = [result.row_at(x, 200) for x in (200, 600, 1000)]
    assert (len(result), result.leading[under].tolist()) == (3, [0, 1, 0])
    summary = nl.write_result(smear, model, result, tmp_path / "out", gradcam=True)
    assert summary["tiles"]["excluded"] == 0


@pytest.mark.slow
@pytest.mark.download
def test_a_foundation_model_is_named_and_not_copied(tmp_path, monkeypatch):
    recipe = nl.make_recipe("dino", base="facebook/dinov2-small", classifiers=LINEAR, folds=2)
    stages = []
    nl.save_model(
        nl.train(drawn(2, 224, 224), recipe, progress=lambda step: stages.append(step.stage)), tmp_path / "m"
    )
    assert any("licensed as: Apache-2.0" in stage for stage in stages)
    assert (tmp_path / "m").stat().st_size < 2 << 20
    check_on_new_tissue(nl.load_model(tmp_path / "m"), 224, 224)
    monkeypatch.setenv("NAPARI_LYMPHOMA_HOME", str(tmp_path / "another computer"))
    with pytest.raises(nl.LymphomaError, match="napari-lymphoma fetch facebook/dinov2-small"):
        check_on_new_tissue(nl.load_model(tmp_path / "m"), 224, 224)


@pytest.mark.parametrize(
    ("name", "width"), [("MahmoodLab/UNI", 32), ("paige-ai/Virchow2", 64), ("histai/hibou-b", 32)]
)
@pytest.mark.slow
def test_other_foundation_loaders_on_small_stand_ins(tmp_path, name, width):
    """Random weights in each publisher's layout; the real ones are gated."""
    if "hibou" in name:
        import transformers

        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 14}
        config = transformers.Dinov2WithRegistersConfig(**sizes)
        transformers.Dinov2WithRegistersModel(config).save_pretrained(tmp_path)
    else:
        sizes = {"embed_dim": 32, "depth": 2, "num_heads": 2, "init_values": 1e-5, "num_classes": 0}
        swiglu = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
        sizes |= {"reg_tokens": 4} if "Virchow" in name else {}
        network = timm.create_model("vit_tiny_patch16_224", **sizes, **(swiglu if "Virchow" in name else {}))
        config = {"architecture": "vit_tiny_patch16_224", "model_args": sizes, "pretrained_cfg": {}}
        (tmp_path / "config.json").write_text(json.dumps(config))
        safetensors.torch.save_file(network.state_dict(), tmp_path / "model.safetensors")
    encoders = [{"kind": "foundation", "name": name, "weights": str(tmp_path)}]
    recipe = nl.make_recipe("local", base=name, encoders=encoders, classifiers=LINEAR, folds=2)
    model = nl.train(drawn(2, 256, 256), recipe)
    assert model.memory.vectors.shape[1] == width
    assert model.explainer.baselines[0].shape[0] == 32


@pytest.mark.slow
def test_a_yaml_recipe_with_a_transformer_from_a_local_file(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_lymphoma.features.encoder.LARGEST_EMBEDDED_GRAPH", 0)
    safetensors.torch.save_file(timm.create_model("test_vit").state_dict(), tmp_path / "private.safetensors")
    (tmp_path / "mine.yaml").write_text(
        "tiling: {size: 64}\nfolds: 2\nclassifiers: [{kind: logistic}]\n"
        "encoders: [{kind: timm, name: test_vit, weights: private.safetensors}]"
    )
    model = round_trip(drawn(), nl.load_recipe(tmp_path / "mine.yaml"), tmp_path)
    check_on_new_tissue(model)
    assert "private" not in model.recipe.model_dump_json()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('base = "default"\nfold = 3', "fold: Extra inputs"),
        ('base = "nothing"', "not built in"),
        ('base = "default"\ntiling = { size = 5 }', "tiling.size"),
        (
            'base = "default"\nclassifiers = [{ kind = "svm", params = { Q = 1 } }]',
            "unexpected keyword argument 'Q'",
        ),
        ("base = ", "Cannot read the recipe"),
    ],
)
def test_bad_recipes(tmp_path, content, cause):
    (tmp_path / "mine.toml").write_text(content)
    with pytest.raises(nl.LymphomaError, match=cause):
        check_classifiers(nl.load_recipe(tmp_path / "mine.toml"))
