"""report.html and metrics.json."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_lymphoma.analysis.tiles import embedding
from napari_lymphoma.analysis.tiles.overlay import PALETTE, class_colours
from napari_lymphoma.base.files import write_text
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.evaluation.metrics import ENSEMBLE, Outcome, outcomes, summarise
from napari_lymphoma.evaluation.record import Evaluation
from napari_lymphoma.models.card import CurvePoint, curve_text
from napari_lymphoma.reports.figure import data_uri
from napari_lymphoma.reports.pages import write_page
from napari_lymphoma.slides.source import Box
from napari_lymphoma.training.tiles import spread_evenly

MISTAKES = 8
PLOTTED_TILES = 1500


def _confusions(models: dict[str, Any], classes: tuple[str, ...]) -> Figure:
    across = min(len(models), 6 if len(classes) <= 4 else 3)
    down = math.ceil(len(models) / across)
    figure = Figure((12, down * min(4, 13 / across)), layout="constrained")
    for n, (name, figures) in enumerate(models.items()):
        axes, counts = figure.add_subplot(down, across, n + 1), np.array(figures["confusion"])
        axes.imshow(counts, cmap="Blues", vmin=0, vmax=2 * counts.max())
        for (row, column), count in np.ndenumerate(counts):
            axes.text(column, row, str(count), ha="center", va="center", fontsize=8)
        axes.set_xticks(range(len(classes)), classes, fontsize=8, rotation=45)
        axes.set_yticks(range(len(classes)), classes, fontsize=8)
        axes.set(title=name, xlabel="predicted class", ylabel="" if n % across else "true class")
    return figure


def _curves(outcome: Outcome) -> Figure:
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import precision_recall_curve, roc_curve

    figure = Figure((12, 3.6), layout="constrained")
    roc, recall, calibration = figure.subplots(1, 3)
    for n, (name, probabilities) in enumerate(outcome.probabilities.items()):
        truth = (outcome.labels[:, None] == np.arange(probabilities.shape[1])).ravel()
        scores = probabilities.ravel().clip(0, 1)
        style = (
            {"color": "black", "lw": 2} if name == ENSEMBLE else {"color": PALETTE[n % len(PALETTE)], "lw": 1}
        )
        false_positive_rates, sensitivities, _ = roc_curve(truth, scores)
        roc.plot(false_positive_rates, sensitivities, label=name, **style)
        precisions, recalls, _ = precision_recall_curve(truth, scores)
        recall.plot(recalls, precisions, **style)
        shares_right, probabilities_shown = calibration_curve(truth, scores, n_bins=8)
        calibration.plot(probabilities_shown, shares_right, marker=".", **style)
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], ":", color="grey")
    roc.set(title="ROC, all classes pooled", xlabel="1 - specificity", ylabel="sensitivity")
    recall.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(0, 1.02))
    calibration.set(title="Calibration", xlabel="probability shown", ylabel="share that was right")
    roc.legend(fontsize=8)
    return figure


def plot_losses(axes: Axes, runs: list[tuple[tuple[float, float], ...]]) -> None:
    for run in runs:
        epochs, (training, validation) = np.arange(1, len(run) + 1), np.transpose(run)
        lines = axes.plot(epochs, training, ".-", epochs, validation, ".-")
        for line, colour in zip(lines, PALETTE, strict=False):
            line.set_color(colour)
        axes.legend(lines, ["training", "validation"], fontsize=8)
    axes.set(xlabel="epoch", ylabel="encoder loss")


def plot_learning_curve(axes: Axes, points: Sequence[CurvePoint]) -> None:
    cases, accuracies = [point.cases for point in points], [100 * point.balanced_accuracy for point in points]
    axes.fill_between(
        cases, *(100 * np.array([point.interval for point in points]).T), color=PALETTE[1], alpha=0.3, lw=0
    )
    axes.plot(cases, accuracies, "o-", color=PALETTE[1])
    axes.set(xlabel="cases taught", ylabel="% right", ylim=(0, 103), xlim=(0, None))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]


def _learning_curve(evaluation: Evaluation) -> dict[str, str] | None:
    points = evaluation.archive.curve if evaluation.archive else ()
    if len(points) < 2:
        return None
    figure = Figure((6, 3.2), layout="constrained")
    plot_learning_curve(figure.subplots(), points)
    return {"picture": data_uri(figure), "text": curve_text(points)}


def _features(evaluation: Evaluation, tested: np.ndarray, progress: Progress) -> Figure:
    assert evaluation.embedding is not None
    labels = evaluation.tiles.rows.label
    rows = tested[spread_evenly(labels[tested], PLOTTED_TILES)]
    vectors, planes = evaluation.embedding[rows], {}
    if len(rows) >= 3:
        planes["PCA"] = embedding.pca(vectors)
    if len(rows) >= embedding.FEWEST_FOR_TSNE:
        planes["t-SNE"] = embedding.tsne(vectors, progress=progress)
    figure = Figure((12, 4), layout="constrained")
    panels = figure.subplots(1, max(1, len(planes) + bool(evaluation.losses)), squeeze=False)[0]
    colours = class_colours(evaluation.tiles.classes)
    for axes, (title, points) in zip(panels, planes.items(), strict=False):
        dots = [
            axes.plot(*points[labels[rows] == n].T, ".", ms=3, color=c)[0]
            for n, c in enumerate(colours.values())
        ]
        axes.set(title=title, xticks=[], yticks=[])
        axes.legend(dots, list(colours), fontsize=8, markerscale=3)
    if evaluation.losses:
        plot_losses(panels[-1], evaluation.losses)
    return figure


def _mistakes(evaluation: Evaluation, tested: np.ndarray) -> list[tuple[str, str]]:
    """The surest wrong tiles, one an image."""
    tiles, probabilities = evaluation.tiles, evaluation.probabilities
    wrong = tested[probabilities[tested].argmax(1) != tiles.rows.label[tested]]
    wrong = wrong[np.array([sample.has_pixels for sample in tiles.samples])[tiles.sample[wrong]]]
    wrong = wrong[np.argsort(-probabilities[wrong].max(1))]
    _, first_of_image = np.unique(tiles.sample[wrong], return_index=True)
    found = []
    for row in wrong[np.sort(first_of_image)][:MISTAKES]:
        sample = tiles.samples[tiles.sample[row]]
        with sample.opened() as slide:
            picture = slide.read(Box(*tiles.boxes[row].tolist()), (224, 224)).pixels
        truth, said = tiles.classes[tiles.rows.label[row]], tiles.classes[probabilities[row].argmax()]
        found.append(
            (data_uri(picture), f"{sample.name}: {truth}, taken for {said} ({probabilities[row].max():.0%})")
        )
    return found


def write_evaluation(
    evaluation: Evaluation, folder: str | Path, progress: Progress = silent
) -> dict[str, Any]:
    """Write an evaluation as ``report.html`` and ``metrics.json``.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate_recipe` or `evaluate_model`.
    folder : str or Path
        It is made if need be.
    progress : callable, optional
        Is given each step, and may raise to cancel.

    Returns
    -------
    dict
        The content of ``metrics.json``. Each figure has its value and its 95% interval.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> recipe = nl.make_recipe(
    ...     "quick", encoders=[{"kind": "handcrafted"}], classifiers=[{"kind": "logistic"}], folds=2
    ... )
    >>> evaluation = nl.evaluate_recipe(nl.read_data("cases"), recipe, folds=2)
    >>> metrics = nl.write_evaluation(evaluation, "report")
    >>> metrics["counts"]
    {'tile': 48, 'image': 12, 'case': 12}
    >>> sorted(metrics["levels"]["case"]["ensemble"]["accuracy"])
    ['interval', 'value']
    """
    progress(Step("Writing the report"))
    metrics, levels, classes = summarise(evaluation), outcomes(evaluation), evaluation.tiles.classes
    pictures = {
        level: [data_uri(_confusions(metrics["levels"][level], classes)), data_uri(_curves(outcome))]
        for level, outcome in levels.items()
    }
    write_page(
        Path(folder, "report.html"),
        "evaluation.html",
        title=f"Evaluation of {evaluation.subject}",
        m=metrics,
        pictures=pictures,
        features=data_uri(_features(evaluation, levels["tile"].rows, progress)),
        curve=_learning_curve(evaluation),
        mistakes=_mistakes(evaluation, levels["tile"].rows),
    )
    write_text(Path(folder, "metrics.json"), json.dumps(metrics, indent=1, allow_nan=False))
    return metrics
