"""Load a foundation model from its folder. No code that comes with the weights is run."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.extras import from_extra
from napari_lymphoma.features.foundation import describe_foundation, required_folder
from napari_lymphoma.features.networks import Network, as_map, last_block_input


def _from_timm(folder: Path, swiglu: bool) -> nn.Module:
    import timm

    options: dict[str, Any] = {"init_values": 1e-5}
    if swiglu:
        options = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": nn.SiLU}
    return timm.create_model(f"local-dir:{folder}", pretrained=True, **options)


def _from_transformers(folder: Path, registers: bool) -> nn.Module:
    transformers = from_extra("transformers", "foundation", "This encoder")
    kind: Any = transformers.Dinov2WithRegistersModel if registers else transformers.AutoModel
    model, loading = kind.from_pretrained(
        folder,
        local_files_only=True,
        trust_remote_code=False,
        output_loading_info=True,
        # By default, or if the folder's config names one, compiled kernels are fetched from the hub.
        use_kernels=False,
        attn_implementation="sdpa",
    )
    if missing := [key for key in loading["missing_keys"] if not key.startswith("pooler.")]:
        raise LymphomaError(f"The weights in {folder} lack {missing[0]}.")
    model.pooler = None  # Some checkpoints have none, and it would be filled at random.
    return model.float()


class FoundationNetwork(Network):
    def __init__(self, name: str) -> None:
        self.about = about = describe_foundation(name)
        folder = required_folder(name)
        super().__init__(about.mean, about.std, 224)
        self._timm = about.loader.startswith("timm")
        self.backbone: Any = (
            _from_timm(folder, about.loader == "timm-swiglu")
            if self._timm
            else _from_transformers(folder, about.loader == "registers")
        )

    def target_layer(self) -> nn.Module:
        return last_block_input(self.backbone)

    def _tokens(self, pixels: Tensor) -> Tensor:
        return self.backbone.forward_features(pixels) if self._timm else self.backbone(pixels)[0]

    def feature_map(self, pixels: Tensor) -> Tensor:
        return as_map(self._tokens(pixels))

    def embed(self, pixels: Tensor) -> Tensor:
        tokens = self._tokens(pixels)
        if self.about.with_patch_mean:
            return torch.cat([tokens[:, 0], as_map(tokens).mean((2, 3))], dim=1)
        return tokens[:, 0]
