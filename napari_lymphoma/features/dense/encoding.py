"""Run an encoder over a picture of any size, for a vector every 8 pixels."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.graphs import Graph
from napari_lymphoma.features.winograd import undo_winograd

STRIDE = 8
TILE, TILE_MARGIN = 224, 32
Encode = Callable[[np.ndarray], np.ndarray]


def _without_pooling(data: bytes) -> bytes:
    """A tile encoder's graph, less its resizing at the start and its averaging at the end."""
    import onnx

    model = onnx.load_from_string(data)
    undo_winograd(model)
    graph = model.graph
    for node in graph.node:
        if node.op_type == "Resize":
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output))
        elif node.op_type == "ReduceMean":
            node.CopyFrom(onnx.helper.make_node("Transpose", node.input[:1], node.output, perm=[0, 2, 3, 1]))
    del graph.value_info[:]
    for end in (graph.input[0], graph.output[0]):
        end.type.tensor_type.ClearField("shape")
    return bytes(model.SerializeToString())


def _whole(run: Encode, pixels: np.ndarray) -> np.ndarray:
    """A strided convolution centres each vector on the first of its 8 pixels, so the picture is moved."""
    half = STRIDE // 2
    return np.asarray(run(np.pad(pixels[half:, half:], ((0, half), (0, half), (0, 0)), "edge")[None])[0])


def _tile_by_tile(run: Encode, pixels: np.ndarray) -> np.ndarray:
    """A transformer takes one size. Its tiles overlap, since a token at the edge sees only half around it."""
    step = TILE - 2 * TILE_MARGIN
    count = -(-len(pixels) // step)
    padding = TILE_MARGIN, count * step - len(pixels) + TILE_MARGIN
    padded = np.pad(pixels, (padding, padding, (0, 0)), "reflect")
    starts, kept = range(0, count * step, step), slice(TILE_MARGIN // STRIDE, -TILE_MARGIN // STRIDE)
    rows = [run(np.stack([padded[y : y + TILE, x : x + TILE] for x in starts])) for y in starts]
    side = len(pixels) // STRIDE
    return np.vstack([np.hstack(list(row[:, kept, kept])) for row in rows])[:side, :side]


@lru_cache(2)
def dense_runner(encoder: Encoder, device: str) -> Encode:
    """Square pixels -> Y x X x channel. Any thread may call it."""
    is_transformer = encoder.spec.kind == "foundation"
    if device == "cpu" and not is_transformer:
        return partial(_whole, Graph(_without_pooling(encoder.graph_for_file())))
    return torch_runner(encoder, device)


def torch_runner(encoder: Encoder, device: str) -> Encode:
    from napari_lymphoma.features.dense.network import DenseNetwork
    from napari_lymphoma.features.runner import Runner

    if encoder.spec.kind == "foundation":
        network = DenseNetwork(encoder.network(), TILE // STRIDE, encoder.spec.components)
        return partial(_tile_by_tile, Runner(network, device))
    return partial(_whole, Runner(DenseNetwork(encoder.network()), device))
