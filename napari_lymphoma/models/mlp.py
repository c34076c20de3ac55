"""A small feed-forward network: trained with torch for its dropout, and run without it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.features.graphs import assemble
from napari_lymphoma.features.specs import Schedule

FEWEST_BATCHES = 20


def softmax(logits: np.ndarray) -> np.ndarray:
    raised = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(raised / raised.sum(-1, keepdims=True))


class MlpSettings(Schedule):
    hidden: tuple[PositiveInt, ...] = (128, 64)
    dropout: float = Field(0.3, ge=0, lt=1)
    l2: float = Field(1e-4, ge=0)
    epochs: int = Field(500, ge=1)
    patience: int = Field(5, ge=1)


@dataclass(frozen=True, eq=False)
class Mlp:
    layers: tuple[np.ndarray, ...]
    """(inputs + 1) x outputs each: the last row is the bias."""

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        split: tuple[np.ndarray, np.ndarray],
        settings: MlpSettings,
        progress: Progress,
    ) -> Self:
        """`targets` are probabilities; `split` is the rows to fit and the rows to stop on."""
        import torch
        from torch import nn

        from napari_lymphoma.features.learning import run_epochs
        from napari_lymphoma.models.mlp_network import MlpNetwork, as_array, one_thread

        network = MlpNetwork((inputs.shape[1], *settings.hidden, targets.shape[1]), settings.dropout)
        x = torch.tensor(inputs, dtype=torch.float32)
        y = torch.tensor(targets * weights[:, None], dtype=torch.float32)
        fit, validation = split
        # With a handful of tiles an epoch would be one step, and training would stop at once.
        fit = np.resize(fit, max(len(fit), FEWEST_BATCHES * settings.batch_size))

        def loss_of(rows: np.ndarray) -> torch.Tensor:
            return nn.functional.cross_entropy(network(x[rows]), y[rows])

        def heartbeat(step: Step) -> None:
            if step.done % 200 == 0:
                progress(Step(""))

        with one_thread():
            run_epochs(network, loss_of, fit, validation, settings, heartbeat, "", settings.l2)
        return cls(tuple(map(as_array, network.layers)))

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        for layer in self.layers[:-1]:
            inputs = np.maximum(inputs @ layer[:-1] + layer[-1], 0)
        return softmax(inputs @ self.layers[-1][:-1] + self.layers[-1][-1])

    def to_onnx(self) -> bytes:
        from onnx import helper

        nodes = []
        constants: dict[str, np.ndarray] = {}
        for n, layer in enumerate(self.layers):
            constants |= {f"w{n}": layer[:-1], f"b{n}": layer[-1]}
            activation = "Softmax" if n == len(self.layers) - 1 else "Relu"
            nodes.append(helper.make_node("Gemm", [f"x{n}", f"w{n}", f"b{n}"], [f"h{n}"]))
            nodes.append(helper.make_node(activation, [f"h{n}"], [f"x{n + 1}"]))
        return assemble("mlp", nodes, constants)
