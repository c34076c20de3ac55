"""The classifiers whose graphs we build ourselves give what scikit-learn does."""

import numpy as np
import pytest

from napari_lymphoma.base.progress import silent
from napari_lymphoma.models.classifiers import Examples, fit_classifier
from napari_lymphoma.models.recipe import ClassifierSpec


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("kind", ["svm", "adaboost"])
@pytest.mark.parametrize("spread", [1, 0.01])
def test_the_graph_is_the_fitted_classifier(kind, classes, spread):
    rng, labels = np.random.default_rng(classes), np.arange(90) % classes
    inputs = (20 * (rng.normal(size=(classes, 6))[labels] + rng.normal(0, spread, (90, 6)))).astype(
        np.float32
    )
    examples = Examples(inputs, labels, np.ones(90), np.arange(90))
    fitted = fit_classifier(ClassifierSpec(kind=kind), examples, classes, silent)
    graph, new = fitted.as_onnx(), np.r_[inputs, rng.normal(0, 30, (200, 6))]
    assert not any(name in graph.fitted.data for name in (b"SVMClassifier", b"TreeEnsemble"))
    assert graph.predict_proba(new) == pytest.approx(fitted.predict_proba(new), abs=1e-4)
