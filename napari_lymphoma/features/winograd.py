"""Rewrite an encoder's graph so that its 3 x 3 convolutions take a quarter of the multiplications.

ONNX Runtime already runs them at the processor's limit, so only less arithmetic is quicker. This is
Winograd's F(4 x 4, 3 x 3) (Lavin and Gray 2016): each patch of 6 x 6 pixels and the kernel are transformed,
multiplied point by point, and transformed back to 4 x 4 pixels. The result differs only by rounding.
"""

import base64
from typing import Any, NamedTuple

import numpy as np

INTO = [
    [4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1],
]  # fmt: skip
KERNEL_INTO = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
BACK = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
# Outside these, the transformed weights or pixels no longer stay in the processor's cache.
SIDES, CHANNELS = range(20, 57), range(32, 129)
PLAIN_3_BY_3 = {"strides": [1, 1], "pads": [1, 1, 1, 1], "dilations": [1, 1], "group": 1}
PREFIX, PLAIN_STEPS = "winograd_", "plain steps"


class _Table(NamedTuple):
    """A feature map as pixel x channel, with its pixels in whatever order was handy."""

    name: str
    rows: np.ndarray
    """Y x X: each pixel's row."""
    channels: int


class _Rewriter:
    def __init__(self, graph: Any) -> None:
        self._graph, self.steps = graph, list[Any]()
        self._shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in graph.value_info}
        self._shapes |= {stored.name: list(stored.dims) for stored in graph.initializer}
        self._tables: dict[str, _Table] = {}
        self._only_as_table: set[str] = set()

    def _step(self, kind: str, *inputs: Any, **settings: Any) -> str:
        """An input is a name, or a constant."""
        from onnx import helper, numpy_helper

        output, names = f"{PREFIX}{len(self.steps)}", []
        for n, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{output}_{n}")
            if not isinstance(given, str):
                self._graph.initializer.append(numpy_helper.from_array(np.asarray(given), names[-1]))
        self.steps.append(helper.make_node(kind, names, [settings.pop("name", output)], **settings))
        return str(self.steps[-1].output[0])

    def _reshaped(self, source: str, *shape: int, **settings: Any) -> str:
        return self._step("Reshape", source, np.array(shape, np.int64), **settings)

    def _table(self, name: str) -> _Table:
        if name not in self._tables:
            _, channels, height, width = self._shapes[name]
            table = self._step("Transpose", self._reshaped(name, channels, height * width))
            self._tables[name] = _Table(table, np.arange(height * width).reshape(height, width), channels)
        return self._tables[name]

    def as_image(self, name: str) -> None:
        """For a step that was not rewritten."""
        if name in self._only_as_table:
            self._only_as_table.remove(name)
            table, rows, channels = self._tables[name]
            in_order = self._step("Gather", table, rows.ravel())
            self._reshaped(self._step("Transpose", in_order), 1, channels, *rows.shape, name=name)

    def _down_and_across(self, matrix: list[list[int]], name: str) -> str:
        values = np.array(matrix, np.float32)
        down = self._step("MatMul", values, self._reshaped(name, 6, -1))
        return self._step("MatMul", values, self._reshaped(down, len(matrix), 6, -1))

    def _convolved(self, source: _Table, kernel: str, *bias: str) -> _Table:
        (height, width), outputs = source.rows.shape, self._shapes[kernel][0]
        down, across = -(-height // 4), -(-width // 4)
        # Row -1 is one of zeros, for the padding.
        table = self._step("Concat", source.name, np.zeros((1, source.channels), np.float32), axis=0)
        padded = np.pad(source.rows, ((1, 1 - height % -4), (1, 1 - width % -4)), constant_values=-1)
        patches = np.lib.stride_tricks.sliding_window_view(padded, (6, 6))[::4, ::4].transpose(2, 3, 0, 1)
        pixels = self._down_and_across(INTO, self._step("Gather", table, patches.ravel()))

        # ONNX Runtime works these steps out once, as it loads the graph.
        both_ways = np.kron(KERNEL_INTO, KERNEL_INTO).T.astype(np.float32)
        weights = self._step("MatMul", self._reshaped(kernel, outputs, source.channels, 9), both_ways)
        weights = self._step("Transpose", weights, perm=[2, 1, 0])

        products = self._step("MatMul", self._reshaped(pixels, 36, -1, source.channels), weights)
        result = self._down_and_across(BACK, products)
        if bias:  # Repeated for every patch, since adding it to many short rows is slow.
            result = self._step("Add", result, self._step("Tile", *bias, np.array([down * across], np.int64)))
        rows = np.arange(16 * down * across).reshape(4, 4, down, across).transpose(2, 0, 3, 1)
        return _Table(
            self._reshaped(result, -1, outputs),
            rows.reshape(4 * down, 4 * across)[:height, :width],
            outputs,
        )

    def _suits(self, step: Any) -> bool:
        from onnx.helper import get_attribute_value

        settings = {each.name: get_attribute_value(each) for each in step.attribute}
        pixels, kernel = (self._shapes.get(name, []) for name in step.input[:2])
        return (
            kernel[2:] == [3, 3]
            and all(settings.get(key) == value for key, value in PLAIN_3_BY_3.items())
            and all(count in CHANNELS for count in kernel[:2])
            and len(pixels) == 4
            and all(side in SIDES for side in pixels[2:])
        )

    def _summed(self, first: str, second: str) -> _Table:
        one, other = sorted((first, second), key=lambda name: name not in self._only_as_table)
        table, added = self._tables[one], self._table(other)
        aligned = added.name
        if not np.array_equal(table.rows, added.rows):
            # The table has a row for every pixel of its last patches, inside the map or not.
            sources = np.zeros(np.prod(-(-np.array(table.rows.shape) // 4) * 4), np.int64)
            sources[table.rows] = added.rows
            aligned = self._step("Gather", added.name, sources)
        return table._replace(name=self._step("Add", table.name, aligned))

    def rewrite(self, step: Any) -> None:
        inputs, is_after_one = list(step.input), not self._only_as_table.isdisjoint(step.input)
        shapes = [self._shapes.get(name) for name in inputs]
        if step.op_type == "Conv" and self._suits(step):
            table = self._convolved(self._table(inputs[0]), *inputs[1:])
        elif step.op_type == "Relu" and is_after_one:
            table = self._tables[inputs[0]]
            table = table._replace(name=self._step("Relu", table.name))
        elif step.op_type == "Add" and is_after_one and shapes[0] and shapes[0] == shapes[1]:
            table = self._summed(*inputs)
        else:
            for name in inputs:
                self.as_image(name)
            self.steps.append(step)
            return
        self._tables[step.output[0]] = table
        self._only_as_table.add(step.output[0])


def with_winograd(data: bytes) -> bytes:
    """The graph for one tile at a time, of the size that it was exported for. `undo_winograd` goes back."""
    import onnx

    model = onnx.load_from_string(data)
    graph = model.graph
    plain, rewriter = onnx.GraphProto(node=graph.node), _Rewriter(graph)
    for step in plain.node:
        rewriter.rewrite(step)
    for end in graph.output:
        rewriter.as_image(end.name)
    model.metadata_props.add(key=PLAIN_STEPS, value=base64.b64encode(plain.SerializeToString()))
    del graph.node[:], graph.value_info[:]
    graph.node.extend(rewriter.steps)
    return bytes(model.SerializeToString())


def undo_winograd(model: Any) -> None:
    """Give an `onnx.ModelProto` its plain convolutions again, which take a picture of any size."""
    import onnx

    for kept in (each for each in model.metadata_props if each.key == PLAIN_STEPS):
        del model.graph.node[:]
        model.graph.node.extend(onnx.GraphProto.FromString(base64.b64decode(kept.value)).node)
