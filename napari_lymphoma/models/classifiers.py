"""Fit one classifier, and turn it into a graph that outlives the library that fitted it."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.extras import from_extra
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.base.threads import core_count
from napari_lymphoma.features.graphs import Graph
from napari_lymphoma.models.mlp import Mlp, MlpSettings
from napari_lymphoma.models.platt import PLATT_FOLDS, fit_with_platt_scaling
from napari_lymphoma.models.recipe import ClassifierSpec
from napari_lymphoma.models.stump_graph import boosted_stumps
from napari_lymphoma.models.svm_graph import with_matrix_kernel

FORESTS = ("random_forest", "extra_trees")
TREES_TO_SCORE = 50
# With fewer rows than this, handing a tree to another thread takes longer than growing it.
ROWS_WORTH_THREADS = 2000


class Examples(NamedTuple):
    inputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(*(column[rows] for column in self))


@dataclass(frozen=True, eq=False)
class Classifier:
    fitted: Any
    """A `Graph`, or anything with `predict_proba`."""
    known: np.ndarray
    """The classes it was shown. A fold may lack some."""
    class_count: int

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        predict = self.fitted if isinstance(self.fitted, Graph) else self.fitted.predict_proba
        probabilities = np.zeros((len(inputs), self.class_count), np.float32)
        probabilities[:, self.known] = predict(np.ascontiguousarray(inputs, np.float32))
        return probabilities.clip(0, 1)

    def as_onnx(self) -> Self:
        return replace(self, fitted=Graph(_to_onnx(self.fitted)))


def _xgboost() -> Any:
    try:
        return from_extra("xgboost", "xgboost", "The XGBoost classifier")
    except ValueError as error:  # Its own error for a library that does not load, many lines long.
        raise LymphomaError("XGBoost cannot load OpenMP. On macOS, run `brew install libomp`.") from error


def make_estimator(kind: str, params: dict[str, Any]) -> Any:
    from sklearn import ensemble, linear_model, svm

    if kind == "mlp":
        return MlpSettings(**params)
    if kind == "svm":
        return svm.SVC(**{"random_state": 0, **params})  # Unseeded, it draws on numpy's global generator.
    if kind == "logistic":
        return linear_model.LogisticRegression(**{"max_iter": 1000, **params})
    if kind == "xgboost":
        return _xgboost().XGBClassifier(**{"random_state": 0, "n_jobs": core_count(), **params})
    maker, defaults = {
        "random_forest": (ensemble.RandomForestClassifier, {"n_jobs": core_count()}),
        "extra_trees": (ensemble.ExtraTreesClassifier, {"n_jobs": core_count()}),
        "adaboost": (ensemble.AdaBoostClassifier, {}),
        "gradient_boosting": (ensemble.GradientBoostingClassifier, {}),
    }[kind]
    return maker(**{"random_state": 0, **defaults, **params})


def thinned(spec: ClassifierSpec) -> ClassifierSpec:
    """For a fit that is only scored. Further trees mostly steady the answer, and take most of the time."""
    trees = spec.params.get("n_estimators")
    if spec.kind not in (*FORESTS, "adaboost") or not isinstance(trees, int) or trees <= TREES_TO_SCORE:
        return spec
    return spec.model_copy(update={"params": spec.params | {"n_estimators": TREES_TO_SCORE}})


def _to_onnx(fitted: Any) -> bytes:
    if isinstance(fitted, Mlp):
        return fitted.to_onnx()
    if type(fitted).__name__ == "AdaBoostClassifier":
        return boosted_stumps(fitted)
    shape = [None, fitted.n_features_in_]
    if type(fitted).__name__ == "XGBClassifier":
        onnxmltools = from_extra("onnxmltools", "xgboost", "The XGBoost classifier")
        inputs = [("x", onnxmltools.convert.common.data_types.FloatTensorType(shape))]
        return bytes(onnxmltools.convert_xgboost(fitted, initial_types=inputs).SerializeToString())
    import skl2onnx

    inputs = [("x", skl2onnx.common.data_types.FloatTensorType(shape))]
    options, opsets = {id(fitted): {"zipmap": False}}, {"": 17, "ai.onnx.ml": 3}
    with warnings.catch_warnings(action="ignore"):  # skl2onnx reads every attribute, used or not.
        graph = skl2onnx.convert_sklearn(fitted, "classifier", inputs, options=options, target_opset=opsets)
    return with_matrix_kernel(graph.SerializeToString())


def _fit(kind: str, params: dict[str, Any], examples: Examples, progress: Progress) -> Any:
    inputs, labels, weights, groups = examples
    estimator = make_estimator(kind, params)
    if kind in FORESTS and len(labels) < ROWS_WORTH_THREADS:
        estimator.set_params(n_jobs=1)
    if kind == "svm":
        return fit_with_platt_scaling(estimator, inputs, labels, weights, groups)
    if kind != "mlp":
        return estimator.fit(inputs, labels, sample_weight=weights)
    from napari_lymphoma.features.learning import validation_split

    targets = np.eye(labels.max() + 1)[labels]
    return Mlp.fit(inputs, targets, weights, validation_split(groups, labels), estimator, progress)


def _best_params(spec: ClassifierSpec, examples: Examples, progress: Progress) -> dict[str, Any]:
    from sklearn.model_selection import ParameterGrid, ParameterSampler

    from napari_lymphoma.features.learning import validation_split

    fit, check = validation_split(examples.groups, examples.labels)
    if not spec.search or len(fit) == len(examples.labels):
        return spec.params
    validation = examples.take(check)

    def accuracy(params: dict[str, Any]) -> float:
        progress(Step(""))
        fitted = _fit(spec.kind, params, examples.take(fit), progress)
        is_right = fitted.predict_proba(validation.inputs).argmax(1) == validation.labels
        return float(np.average(is_right, weights=validation.weights))

    count = min(spec.trials, len(ParameterGrid(spec.search)))
    trials = [spec.params | trial for trial in ParameterSampler(spec.search, count, random_state=0)]
    return max([spec.params, *trials], key=accuracy)


def fit_classifier(
    spec: ClassifierSpec, examples: Examples, class_count: int, progress: Progress
) -> Classifier:
    known, labels, counts = np.unique(examples.labels, return_inverse=True, return_counts=True)
    # The SVM's probabilities are fitted in folds, each of which needs every class.
    repeats = np.ceil(PLATT_FOLDS / counts).astype(int)[labels]
    weights = examples.weights / repeats
    examples = examples._replace(labels=labels, weights=weights / weights.mean())
    examples = examples.take(np.repeat(np.arange(len(labels)), repeats))
    try:
        fitted = _fit(spec.kind, _best_params(spec, examples, progress), examples, progress)
    except (ValueError, TypeError) as error:
        raise LymphomaError(f"The {spec.name} classifier cannot be fitted: {error}") from error
    return Classifier(fitted, known, class_count)
