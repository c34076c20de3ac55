"""An encoder: its settings and weights, and the quickest way to run them on each device."""

import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import cache_folder, data_folder, replacing, write_text
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.features import foundation, graphs
from napari_lymphoma.features.specs import EncoderSpec, NetworkSpec, is_learned
from napari_lymphoma.features.winograd import with_winograd

if TYPE_CHECKING:
    from napari_lymphoma.features.networks import Network

Encode = Callable[[np.ndarray], np.ndarray]
LARGEST_GRAPH = 130 << 20
LARGEST_EMBEDDED_GRAPH = 12 << 20
# Exporting takes seconds, which only this many tiles or more pay back.
TILES_WORTH_A_GRAPH = 300


def _handcrafted(tiles: np.ndarray) -> np.ndarray:
    from napari_lymphoma.features.handcrafted import handcrafted

    return np.stack([handcrafted(tile) for tile in tiles])


def _nuclear(tiles: np.ndarray) -> np.ndarray:
    from napari_lymphoma.features.nuclei.encoding import nuclear_measures

    return np.stack([nuclear_measures(tile) for tile in tiles])


MEASURING: dict[str, Encode] = {"handcrafted": _handcrafted, "nuclear": _nuclear}
"""The encoders that have no weights of their own, and that Grad-CAM cannot see into."""


def build_network(spec: NetworkSpec, tile_size: int, pretrained: bool) -> "Network":
    from napari_lymphoma.features.foundation_network import FoundationNetwork
    from napari_lymphoma.features.networks import ConvolutionalEncoder, TimmNetwork

    if spec.kind == "autoencoder":
        return ConvolutionalEncoder(tile_size, spec.components)
    if spec.kind == "foundation":
        return FoundationNetwork(spec.name)
    if spec.weights and not Path(spec.weights).is_file():
        raise LymphomaError(f"The weights file {spec.weights} does not exist.")
    try:
        return TimmNetwork(spec, tile_size, pretrained)
    except (OSError, RuntimeError, IndexError) as error:
        raise LymphomaError(f"Cannot build {spec.name}: {str(error).splitlines()[0]}") from error


def _parameter_checksum(network: "Network") -> bytes:
    digest = hashlib.sha256()
    for parameter in network.parameters():
        digest.update(parameter.detach().flatten()[:64].cpu().numpy().tobytes())
    return digest.digest()


def _is_the_same(name: str, network: "Network", checksum: bytes) -> bool:
    """Whether the local copy of a foundation model is the one that a model file's checksum is of."""
    of_files = foundation.files_checksum(name)
    if checksum.startswith(foundation.OF_FILES):
        return checksum == of_files
    # A match with a checksum of parameters is noted, so that it outlives the next version of the library.
    note = data_folder() / "encoder-matches" / hashlib.sha256(checksum + of_files).hexdigest()
    if note.exists():
        return True
    if is_the_same := _parameter_checksum(network) == checksum:
        with suppress(LymphomaError, OSError):  # A folder that cannot be written loses only that.
            write_text(note, "")
    return is_the_same


class Encoder:
    def __init__(self, spec: EncoderSpec, tile_size: int, weights: bytes = b"", graph: bytes = b"") -> None:
        """`weights` is a safetensors file; for a foundation model, only its checksum."""
        self.spec, self.tile_size, self.weights, self._graph = spec, tile_size, weights, graph
        self._runners: dict[str, Encode] = {}
        self._lock, self._exportable = threading.Lock(), True

    def __reduce__(self) -> tuple[object, ...]:
        """For sending to a worker process, which builds its network once for all its slides."""
        return _received, (self.spec, self.tile_size, self.weights, self._graph)

    @classmethod
    def of(cls, spec: NetworkSpec, tile_size: int, network: "Network") -> "Encoder":
        import safetensors.torch

        if spec.kind != "autoencoder":
            spec = spec.model_copy(update={"weights": None})  # A model file holds no paths.
        if spec.kind == "foundation":
            return cls(spec, tile_size, foundation.files_checksum(spec.name))
        state = {key: value.cpu().contiguous().clone() for key, value in network.state_dict().items()}
        return cls(spec, tile_size, safetensors.torch.save(state))

    @classmethod
    def pretrained(cls, spec: EncoderSpec, tile_size: int, progress: Progress) -> "Encoder":
        if not isinstance(spec, NetworkSpec):
            return cls(spec, tile_size)
        if spec.kind == "foundation" and (spec.weights or not foundation.local_folder(spec.name)):
            progress(Step(foundation.licence_notice(spec.name)))
            foundation.fetch(spec.name, spec.weights)
        progress(Step("Loading the encoder"))
        from napari_lymphoma.features.seeding import restoring_torch_random

        with restoring_torch_random():
            return cls.of(spec, tile_size, build_network(spec, tile_size, pretrained=True))

    @cached_property
    def identity(self) -> str:
        spec = self.spec
        settings = spec.model_dump_json(exclude={"components"})
        return hashlib.sha256(f"{settings}{self.tile_size}".encode() + self.weights).hexdigest()[:32]

    def network(self) -> "Network":
        """A new copy, which the caller may move to any device."""
        import safetensors.torch

        from napari_lymphoma.features.seeding import restoring_torch_random

        assert isinstance(self.spec, NetworkSpec)
        with restoring_torch_random():
            network = build_network(self.spec, self.tile_size, pretrained=False)
        if self.spec.kind != "foundation":
            network.load_state_dict(safetensors.torch.load(self.weights))
        elif not _is_the_same(self.spec.name, network, self.weights):
            raise LymphomaError(f"The local {self.spec.name} is not the one this model was trained on.")
        return network.eval().requires_grad_(False)

    def _exported(self, make: bool) -> bytes:
        if self._graph or self.spec.kind != "timm" or is_learned(self.spec):
            return self._graph
        stored = cache_folder() / "graphs" / f"{self.identity}.onnx"
        if stored.exists():
            return stored.read_bytes()
        if not make or len(self.weights) > LARGEST_GRAPH:
            return b""
        import torch

        example = np.zeros((2, self.tile_size, self.tile_size, 3), np.uint8)
        try:
            graph = with_winograd(graphs.export(self.network(), example))
        except torch.onnx.OnnxExporterError:
            self._exportable = False  # Not every backbone exports; torch runs those.
            return b""
        with replacing(stored) as scratch:
            scratch.write_bytes(graph)
        return graph

    @property
    def is_small(self) -> bool:
        return self.spec.kind == "timm" and len(self.weights) <= LARGEST_EMBEDDED_GRAPH

    def graph_for_file(self) -> bytes:
        """A small encoder travels with its graph, so that a CPU can run it without torch."""
        return self._exported(make=True) if self.is_small else b""

    def runner(self, device: str, tiles: int = 0) -> Encode:
        """A function that any thread may call. `tiles` is how many it is about to be given."""
        if self.spec.kind in MEASURING:
            return MEASURING[self.spec.kind]
        if self.spec.kind == "imported":
            raise LymphomaError("This model was trained on feature files, and cannot read a slide's pixels.")
        with self._lock:
            wanted = device == "cpu" and "graph" not in self._runners and self._exportable
            if wanted and (data := self._exported(make=tiles >= TILES_WORTH_A_GRAPH)):
                self._runners["graph"] = _tile_by_tile(graphs.Graph(data))
            if device == "cpu" and "graph" in self._runners:
                return self._runners["graph"]
            if device not in self._runners:
                from napari_lymphoma.features.runner import Runner

                self._runners[device] = Runner(self.network(), device)
            return self._runners[device]


@lru_cache(8)
def _received(spec: EncoderSpec, tile_size: int, weights: bytes, graph: bytes) -> Encoder:
    return Encoder(spec, tile_size, weights, graph)


def _tile_by_tile(graph: graphs.Graph) -> Encode:
    """One tile's activations stay in the processor's cache; a batch's do not."""
    return lambda tiles: np.concatenate([graph(tile[None]) for tile in tiles])
