"""ONNX graphs: portable, free of code, and quick on a CPU."""

from typing import Any

import numpy as np


class Graph:
    """Runs on the calling thread alone: one batch a core beats all cores on one batch."""

    def __init__(self, data: bytes) -> None:
        import onnxruntime

        # The builds that are part of Windows ignore the switch that `base.privacy` sets.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self.data = data
        self._session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name
        self._output = self._session.get_outputs()[-1].name

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return np.asarray(self._session.run([self._output], {self._input: batch})[0])


def export(network: Any, example: np.ndarray, free_axes: tuple[int, ...] = (0,)) -> bytes:
    import torch

    shapes = (dict.fromkeys(free_axes, torch.export.Dim.DYNAMIC),)
    program = torch.onnx.export(
        network.eval(), (torch.from_numpy(example),), dynamic_shapes=shapes, verbose=False
    )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter records stack traces, which hold the paths of the user's machine.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    return bytes(model.SerializeToString())


def assemble(name: str, steps: list[Any], constants: dict[str, np.ndarray]) -> bytes:
    """A graph from ONNX nodes. It takes the first one's first input and gives the last one's output."""
    from onnx import TensorProto, helper, numpy_helper

    first, last = (
        [helper.make_tensor_value_info(end, TensorProto.FLOAT, [None, None])]
        for end in (steps[0].input[0], steps[-1].output[0])
    )
    stored = [numpy_helper.from_array(values, key) for key, values in constants.items()]
    graph = helper.make_graph(steps, name, first, last, stored)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())
