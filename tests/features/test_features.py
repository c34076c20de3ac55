import json

import cv2
import numpy as np
import pytest
import torch
from helpers import patchwork

import napari_lymphoma as nl
from napari_lymphoma.base.progress import silent
from napari_lymphoma.features import cells, colour, foundation
from napari_lymphoma.features import encoder as encoder_module
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.graphs import Graph
from napari_lymphoma.features.handcrafted import handcrafted
from napari_lymphoma.features.runner import Runner
from napari_lymphoma.features.specs import FoundationSpec, TimmSpec
from napari_lymphoma.features.unet import train_unet


@pytest.fixture(scope="module")
def tiles(field):
    return field.reshape(2, 224, 2, 224, 3).swapaxes(1, 2).reshape(4, 224, 224, 3)


@pytest.mark.parametrize("path", ["onnx", "half", "cuda", "mps"])
def test_fast_paths_agree_with_plain_float32(bundled, tiles, path):
    if path in ("cuda", "mps") and not getattr(torch, path).is_available():
        pytest.skip(f"needs a {path} device")
    (encoder,) = bundled.extractor.encoders
    fast = (
        Runner(encoder.network(), "cpu", half=True)
        if path == "half"
        else encoder.runner(path.replace("onnx", "cpu"))
    )
    vectors, plain = fast(tiles), encoder.network()(torch.from_numpy(tiles)).numpy()
    # Single precision loses at most a rounding for each of a sum's 3 x 3 x 128 terms. Half precision
    # sums in single, and rounds the input, weights and output of each of ten convolutions.
    rounding = 3 * 3 * 128 * np.finfo("f4").eps if path == "onnx" else 3 * 10 * np.finfo("f2").eps / 2
    assert np.linalg.norm(vectors - plain) <= rounding * np.linalg.norm(plain)
    change = bundled.head.judge(vectors).probabilities - bundled.head.judge(plain).probabilities
    assert abs(change).max() < 0.02  # The promise in docs/speed.md.


def test_running_out_of_memory_halves_the_batch():
    class Small(torch.nn.Module):
        def forward(self, batch):
            if len(batch) > 3:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return batch.flatten(1).float()

    batch = np.arange(13 * 3, dtype=np.uint8).reshape(13, 1, 1, 3)
    runner = Runner(Small(), "cpu")
    assert np.array_equal(runner(batch), batch.reshape(13, 3))
    assert runner.batching.size == 3


def test_handcrafted_features(tiles):
    vector = handcrafted(tiles[0])
    assert vector.shape == (244,)
    assert vector[13:29].sum() == pytest.approx(1, abs=1e-3)
    assert vector[41:].sum() == pytest.approx(1, abs=1e-3)
    assert handcrafted(cv2.blur(tiles[0], (7, 7)))[1] < vector[1] / 2
    assert np.isfinite(handcrafted(np.zeros_like(tiles[0]))).all()


@pytest.mark.parametrize("kind", ["turns", "mild"])
def test_copies_differ_and_repeat(tiles, kind):
    copies = [colour.augmented(tiles[0], kind, n).tobytes() for n in (0, 1, 2, 3, 4, 5, 5)]
    assert len(set(copies)) == 6


def test_poor_tiles_are_excluded_and_can_be_overruled(drawn_model):
    pixels = patchwork("PPPPPP", "PPPPPP", "PPPPPP")
    pixels[:224, :224] = cv2.GaussianBlur(pixels[:224, :224], (0, 0), 4)
    pixels[60:160, 224:448] = pixels[60:160, 224:448] * np.array([0.2, 0.9, 0.5])
    pixels[60:160, 448:672] = pixels[60:160, 448:672] * (pixels[300:400, :224] / 255)  # Two layers.
    pixels[:224, 672:896] = 243
    tissue = nl.slides.tissue.Tissue(np.ones((3, 6), np.uint8), 224)
    result = nl.analyse(nl.Slide.from_array(pixels), drawn_model, tissue=tissue)
    assert [result.describe_tile(n) for n in range(4)] == [
        f"Excluded: {fault}" for fault in ("blurred", "pen mark", "fold", "nearly empty")
    ]
    assert result.counts()["excluded"] == 4
    assert result.overruling(np.array([0])).counts()["excluded"] == 3


def test_weights_while_offline(monkeypatch, tmp_path):
    import huggingface_hub.constants

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(nl.LymphomaError, match="Cannot download the weights of resnet10t"):
        Encoder.pretrained(TimmSpec(name="resnet10t.c3_in1k"), 224, silent)
    with pytest.raises(nl.LymphomaError, match="Cannot download owkin/phikon"):
        foundation.fetch("owkin/phikon")


@pytest.mark.parametrize("download", ["snapshot_download", "hf_hub_download"])
def test_a_download_that_breaks_off(download, monkeypatch, tmp_path):
    import huggingface_hub

    def breaking(*given, **options):
        raise RuntimeError("CAS service error")  # From the storage library. It is no OSError.

    monkeypatch.setattr(huggingface_hub, download, breaking)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    spec = TimmSpec(name="resnet10t.c3_in1k") if "hf" in download else FoundationSpec(name="histai/hibou-b")
    said = []
    with pytest.raises(nl.LymphomaError, match="Cannot download .*RuntimeError.*check the connection"):
        Encoder.pretrained(spec, 224, lambda step: said.append(step.stage))
    assert ("gated" in said[0]) == ("hibou" in spec.name)


def test_a_foundation_model_is_known_by_its_files(tmp_path, monkeypatch):
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 14}

    def save_weights():
        transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(tmp_path)
        config = json.loads((tmp_path / "config.json").read_text())
        (tmp_path / "config.json").write_text(
            json.dumps(config | {"attn_implementation": "some-one/a-kernel"})
        )

    save_weights()
    monkeypatch.setattr(transformers.integrations.hub_kernels, "get_kernel", pytest.fail)
    spec = FoundationSpec(name="facebook/dinov2-small", weights=str(tmp_path))
    new = Encoder.pretrained(spec, 224, silent)
    released = Encoder(new.spec, 224, encoder_module._parameter_checksum(new.network()))
    assert not released.network().backbone.use_kernels
    # As after an upgrade that renames or joins the parameters.
    monkeypatch.setattr(encoder_module, "_parameter_checksum", lambda network: b"another")
    assert new.network() and released.network()
    save_weights()
    for stale in (new, released):
        with pytest.raises(nl.LymphomaError, match="not the one this model was trained on"):
            stale.network()


@pytest.mark.slow
def test_the_bundled_unet_scores_what_the_docs_say(real):
    from train_unet import held_out_dice

    dice = held_out_dice(cells.bundled_unet(), real / "blood-masks")
    assert {name: round(score, 2) for name, score in dice.items()} == {
        "bccd, last fifth": 0.94,
        "cellavision": 0.89,
    }


@pytest.mark.slow
def test_a_trained_unet_takes_any_size(tiles):
    graph = Graph(train_unet([tiles[0]], [np.ones((224, 224), np.float32)], 8, silent))
    assert cells.segment(tiles[0][:50, :99], graph).shape == (50, 99)
