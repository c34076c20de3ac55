"""An SVM's graph with its kernel as matrix products. ONNX Runtime's own takes one pair at a time."""

from itertools import combinations
from typing import Any

import numpy as np


def _pair_weights(settings: dict[str, Any]) -> np.ndarray:
    """Support vector x pair of classes, from libsvm's layout: a row for each of the other classes."""
    counts = settings["vectors_per_class"]
    coefficients = np.reshape(settings["coefficients"], (len(counts) - 1, -1))
    owner = np.repeat(np.arange(len(counts)), counts)
    pairs = combinations(range(len(counts)), 2)
    return np.transpose(
        [coefficients[j - 1] * (owner == i) + coefficients[i] * (owner == j) for i, j in pairs]
    )


def with_matrix_kernel(data: bytes) -> bytes:
    """The same function, several times as quick. Any graph without a radial kernel is returned as it is."""
    from onnx import helper, load_from_string, numpy_helper

    model = load_from_string(data)
    graph = model.graph
    used = {name for node in graph.node for name in node.input} | {end.name for end in graph.output}
    place, svm = next(
        ((n, node) for n, node in enumerate(graph.node) if node.op_type == "SVMClassifier"), (0, None)
    )
    settings = {each.name: helper.get_attribute_value(each) for each in svm.attribute} if svm else {}
    if svm is None or settings.get("kernel_type") != b"RBF" or "prob_a" in settings or svm.output[0] in used:
        return data

    weights, offsets, gamma = _pair_weights(settings), np.array(settings["rho"]), settings["kernel_params"][0]
    if len(offsets) == 1:  # Two classes have one score, which the operator gives with both signs.
        weights, offsets = weights * (-1, 1), offsets * (-1, 1)
    vectors = np.reshape(settings["support_vectors"], (len(weights), -1))
    # -gamma |x - v|² = 2 gamma x.v - gamma |x|² - gamma |v|², which is linear in (x, |x|²).
    exponents = gamma * np.c_[2 * vectors, -np.ones(len(vectors))].T
    constants = {
        "exponents": exponents,
        "lengths": -gamma * (vectors**2).sum(1),
        "weights": weights,
        "offsets": offsets,
    }
    graph.initializer.extend(
        numpy_helper.from_array(values.astype(np.float32), f"svm_{name}")
        for name, values in constants.items()
    )
    (inputs,), (_, scores) = svm.input, svm.output
    steps = [
        helper.make_node("ReduceSumSquare", [inputs], ["svm_squares"], axes=[1]),
        helper.make_node("Concat", [inputs, "svm_squares"], ["svm_terms"], axis=1),
        helper.make_node("Gemm", ["svm_terms", "svm_exponents", "svm_lengths"], ["svm_logs"]),
        helper.make_node("Exp", ["svm_logs"], ["svm_kernel"]),
        helper.make_node("Gemm", ["svm_kernel", "svm_weights", "svm_offsets"], [scores]),
    ]
    del graph.node[place]
    for step in reversed(steps):
        graph.node.insert(place, step)
    return bytes(model.SerializeToString())
