import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from napari_lymphoma.features.graphs import Graph
from napari_lymphoma.features.winograd import undo_winograd, with_winograd


def residual_network(height, width, rng):
    """A block with a shortcut, a strided convolution that reads its output, and that output itself."""

    def convolution(source, name, stride=1, bias=()):
        settings = {"strides": [stride] * 2, "pads": [1] * 4, "dilations": [1, 1], "group": 1}
        return helper.make_node("Conv", [source, f"w{name}", *bias], [name], **settings)

    steps = [
        helper.make_node("Abs", ["x"], ["start"]),
        convolution("start", "a", bias=["bias"]),
        helper.make_node("Relu", ["a"], ["positive"]),
        convolution("positive", "b"),
        helper.make_node("Add", ["start", "b"], ["sum"]),
        convolution("sum", "c", stride=2),
        helper.make_node("GlobalAveragePool", ["c"], ["mean"]),
        helper.make_node("Add", ["sum", "mean"], ["y"]),
    ]
    arrays = {f"w{name}": rng.normal(0, 0.05, (32, 32, 3, 3)) for name in "abc"} | {
        "bias": rng.normal(size=32)
    }
    ends = ([helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1, 32, height, width])] for n in "xy")
    stored = [numpy_helper.from_array(array.astype("f4"), name) for name, array in arrays.items()]
    graph = helper.make_graph(steps, "residual", *ends, stored)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    return onnx.shape_inference.infer_shapes(model).SerializeToString()


def convolutions(data):
    return sum(step.op_type == "Conv" for step in onnx.load_from_string(data).graph.node)


@pytest.mark.parametrize(("height", "width", "left"), [(20, 20, 1), (21, 26, 1), (27, 24, 1), (8, 8, 3)])
def test_the_rewritten_graph_is_the_same_function(height, width, left):
    rng = np.random.default_rng(height)
    plain, pixels = residual_network(height, width, rng), rng.normal(size=(1, 32, height, width)).astype("f4")
    quick = with_winograd(plain)
    assert convolutions(quick) == left
    assert Graph(quick)(pixels) == pytest.approx(Graph(plain)(pixels), abs=1e-4)
    undo_winograd(model := onnx.load_from_string(quick))
    assert np.array_equal(Graph(model.SerializeToString())(pixels), Graph(plain)(pixels))


def test_the_bundled_model_has_the_quick_graphs(bundled):
    assert convolutions(bundled.extractor.encoders[0].graph_for_file()) == 3
    graphs = [member.fitted.data for member in bundled.head.ensemble.members]
    assert [data.count(b"TreeEnsembleClassifier") > 0 for data in graphs] == [True, False, False, False, True]
    assert not any(b"SVMClassifier" in data for data in graphs)
