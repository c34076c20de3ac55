"""AdaBoost as one matrix product. The usual converter gives each stump five steps, and is far slower."""

from typing import Any

import numpy as np

from napari_lymphoma.features.graphs import assemble


def _votes(stump: Any, weight: float, classes: int) -> np.ndarray:
    """(left, right) x class: for the leaf's class and against the others, as SAMME has it."""
    leaves = stump.tree_.value[-2:, 0].argmax(1)  # A stump that found no split has one leaf, for both.
    return np.asarray(weight * np.where(np.eye(classes)[leaves[[0, -1]]], 1, -1 / (classes - 1)))


def boosted_stumps(fitted: Any) -> bytes:
    """The graph of an `AdaBoostClassifier`'s `predict_proba`."""
    from onnx import TensorProto, helper

    stumps, classes = fitted.estimators_, len(fitted.classes_)
    weights = fitted.estimator_weights_ / fitted.estimator_weights_.sum() / (classes - 1)
    left, right = np.stack([_votes(*pair, classes) for pair in zip(stumps, weights, strict=False)], axis=1)
    exact = np.array([stump.tree_.threshold[0] for stump in stumps])
    limits = exact.astype(np.float32)
    constants = {
        "features": np.array([max(stump.tree_.feature[0], 0) for stump in stumps], np.int64),
        # Rounded down, so that a value in single precision falls on the same side as it did in training.
        "limits": np.where(limits > exact, np.nextafter(limits, np.float32(-np.inf)), limits),
        "if_left": (left - right).astype(np.float32),
        "if_none": right.sum(0).astype(np.float32),
    }
    steps = [
        helper.make_node("Gather", ["x", "features"], ["values"], axis=1),
        helper.make_node("LessOrEqual", ["values", "limits"], ["is_left"]),
        helper.make_node("Cast", ["is_left"], ["lefts"], to=TensorProto.FLOAT),
        helper.make_node("Gemm", ["lefts", "if_left", "if_none"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["probabilities"]),
    ]
    return assemble("adaboost", steps, constants)
