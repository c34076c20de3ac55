"""The torch side of an encoder: uint8 tiles in, vectors out."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.privacy import without_hub_telemetry
from napari_lymphoma.features.hub import downloading
from napari_lymphoma.features.specs import TimmSpec


class Network(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(1, 3, 1, 1))
        self.marker = nn.Identity()

    def target_layer(self) -> nn.Module:
        """The layer whose output Grad-CAM reads."""
        return self.marker

    def normalised(self, tiles: Tensor) -> Tensor:
        pixels = tiles.permute(0, 3, 1, 2)
        if self.training and pixels.device.type == "mps":  # Its backward pass fails on channels-last.
            pixels = pixels.contiguous()
        return (pixels.float() - self.mean) / self.std

    def scaled(self, tiles: Tensor) -> Tensor:
        pixels = self.normalised(tiles)
        if pixels.shape[-1] != self.size:
            pixels = nn.functional.interpolate(pixels, self.size, mode="bilinear", antialias=True)
        return pixels

    def embed(self, pixels: Tensor) -> Tensor:
        raise NotImplementedError

    def feature_map(self, pixels: Tensor) -> Tensor:
        """Batch x channel x Y x X, before it is averaged into a vector."""
        raise NotImplementedError

    def forward(self, tiles: Tensor) -> Tensor:
        return self.embed(self.scaled(tiles))


def as_map(activations: Tensor) -> Tensor:
    """Batch x channel x Y x X. A transformer's class and register tokens come first and are dropped."""
    if activations.ndim == 4:
        return activations
    side = math.isqrt(activations.shape[1])
    return activations[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))


def last_block_input(transformer: nn.Module) -> nn.Module:
    """Patch tokens leaving the last block no longer reach the class token, so read the one before."""
    stacks: list[Any] = [m for m in transformer.modules() if isinstance(m, nn.ModuleList | nn.Sequential)]
    return max(stacks, key=len)[-2]


def _hub_weights(name: str) -> str | None:
    """A backbone's file, downloaded if need be. Left to itself, timm asks the hub at every load."""
    import huggingface_hub as hub
    import timm

    source = timm.models.get_pretrained_cfg(name)
    # The few backbones with a loader of their own need the hub's file in its own format.
    if source is None or not source.hf_hub_id or source.custom_load == "hf":
        return None
    repository, _, revision = source.hf_hub_id.partition("@")
    pickled = source.hf_hub_filename or "pytorch_model.bin"
    safe = pickled.replace("pytorch_model.bin", "model.bin").replace(".bin", ".safetensors")
    for file_name in (safe, pickled):
        found = hub.try_to_load_from_cache(repository, file_name, revision=revision or None)
        if isinstance(found, str):
            return found
    with downloading(f"the weights of {name}", "give a local file as `weights` in the recipe"):
        try:
            return hub.hf_hub_download(repository, safe, revision=revision or None)
        except hub.errors.EntryNotFoundError:
            return hub.hf_hub_download(repository, pickled, revision=revision or None)


class TimmNetwork(Network):
    def __init__(self, spec: TimmSpec, tile_size: int, pretrained: bool) -> None:
        import timm

        if not timm.is_model(spec.name):
            raise LymphomaError(f"timm has no backbone called '{spec.name}'.")
        options: dict[str, Any] = {"num_classes": 0}
        if spec.stage is not None:
            options = {"features_only": True, "out_indices": [spec.stage]}
        if spec.weights:
            options["pretrained_cfg_overlay"] = {"file": spec.weights}
        elif pretrained and (downloaded := _hub_weights(spec.name)):
            # `custom_load` describes the authors' original file, not the hub's copy of it.
            options["pretrained_cfg_overlay"] = {"file": downloaded, "custom_load": False}
        with without_hub_telemetry():
            backbone: Any = timm.create_model(spec.name, pretrained=pretrained, **options)
        config = backbone.pretrained_cfg
        fixed = config["input_size"][-1] if config.get("fixed_input_size") else None
        super().__init__(config["mean"], config["std"], fixed or spec.input_size or tile_size)
        self._staged = spec.stage is not None
        self._pools_itself = isinstance(backbone, timm.models.VisionTransformer | timm.models.Eva)
        self._channels_last = str(getattr(backbone, "output_fmt", "")).endswith("NHWC")
        if hasattr(backbone, "pre_logits") and not self._pools_itself:
            backbone.pre_logits = nn.Identity()  # VGG's dense layers: 480 MB that are never run.
        self.backbone = backbone

    def target_layer(self) -> nn.Module:
        return last_block_input(self.backbone) if self._pools_itself else self.marker

    def embed(self, pixels: Tensor) -> Tensor:
        if self._pools_itself:
            return self.backbone(pixels)
        return self.marker(self.feature_map(pixels)).mean((2, 3))

    def feature_map(self, pixels: Tensor) -> Tensor:
        maps = self.backbone(pixels)[0] if self._staged else self.backbone.forward_features(pixels)
        return maps.permute(0, 3, 1, 2) if self._channels_last else as_map(maps)


class ConvolutionalEncoder(Network):
    """The autoencoder's first half, then z-score and PCA as one linear layer.

    The latent has 32,768 values a tile; reducing it here keeps caches and model files small.
    """

    centre: Tensor
    axes: Tensor

    def __init__(self, size: int, components: int) -> None:
        super().__init__((0, 0, 0), (1, 1, 1), size - size % 8)
        layers: list[nn.Module] = []
        for before, after in ((3, 32), (32, 64), (64, 128)):
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.ReLU()]
        self.convolutions = nn.Sequential(*layers)
        latent = 128 * (size // 8) ** 2
        self.register_buffer("centre", torch.zeros(latent))
        self.register_buffer("axes", torch.zeros(latent, components))

    def embed(self, pixels: Tensor) -> Tensor:
        latent = self.marker(self.convolutions(pixels)).flatten(1)
        # A sum of 32,768 terms needs full precision, even on a GPU.
        with torch.autocast(pixels.device.type, enabled=False):
            return (latent.float() - self.centre) @ self.axes
