"""Plots of a classifier's predictions. Options such as `sample_weight` go to the metric."""

from typing import Any

import numpy as np

from jaxml import metrics
from jaxml._inputs import labels
from jaxml.plot._axes import AS_TYPED, Axes, legend, prepare
from jaxml.typing import Labels, Vector


def _titled(label: str | None, summary: str) -> str:
    return summary if label is None else f"{label}, {summary}"


def roc(
    y_true: Vector,
    scores: Vector,
    *,
    label: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The ROC curve, and the diagonal of chance.

    Args:
        y_true: The true label of each row.
        scores: As for `metrics.roc_auc`.
        label: The curve's name in the legend.
        ax: The axes to draw on. By default those of a new figure.
        **options: For the metric: `sample_weight`, `classes` and `positive`.

    Returns:
        The axes, with the AUC in the legend.

    >>> from matplotlib.figure import Figure
    >>> ax = roc([0, 0, 1, 1], [1, 3, 2, 4], label="ridge", ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['ridge, AUC 0.750']
    """
    ax = prepare(ax, "false-positive rate", "true-positive rate")
    ax.plot([0, 1], [0, 1], color="0.8", linewidth=1)
    curve = metrics.roc_curve(y_true, scores, **options)
    line = ax.plot(curve.false_positive_rate, curve.true_positive_rate)[0]
    area = metrics.roc_auc(y_true, scores, **options)
    return legend(ax, [(line, _titled(label, f"AUC {area:.3f}"))], loc="lower right")


def precision_recall(
    y_true: Vector,
    scores: Vector,
    *,
    label: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Precision against recall, as the steps whose area is the average precision.

    Args:
        y_true: The true label of each row.
        scores: As for `metrics.roc_auc`.
        label: The curve's name in the legend.
        ax: The axes to draw on. By default those of a new figure.
        **options: For the metric: `sample_weight`, `classes` and `positive`.

    Returns:
        The axes, with that area in the legend.

    >>> from matplotlib.figure import Figure
    >>> ax = precision_recall([0, 0, 1, 1], [1, 3, 2, 4], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['average precision 0.833']
    """
    ax = prepare(ax, "recall", "precision")
    curve = metrics.precision_recall_curve(y_true, scores, **options)
    line = ax.step(curve.recall, curve.precision, where="post")[0]
    ax.set_ylim(0, 1.03)
    area = metrics.average_precision(y_true, scores, **options)
    return legend(ax, [(line, _titled(label, f"average precision {area:.3f}"))], loc="lower left")


def confusion_matrix(
    y_true: Vector,
    prediction: Vector,
    *,
    classes: Labels | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Counts of true against predicted labels, shaded by their share of the true class.

    Args:
        y_true: The true label of each row.
        prediction: The predicted label of each row.
        classes: Every label, in the order to draw. By default those that occur, sorted.
        ax: The axes to draw on. By default those of a new figure.
        **options: For the metric: `sample_weight`.

    Returns:
        The axes. The counts are written in for up to 20 classes.

    >>> from matplotlib.figure import Figure
    >>> ax = confusion_matrix([0, 0, 0, 1], [0, 0, 1, 1], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.texts]
    ['2', '1', '0', '1']
    """
    if classes is None:
        given = {"y_true": y_true, "prediction": prediction}
        classes = np.union1d(
            *labels.comparable({k: labels.as_labels(v, k) for k, v in given.items()})
        )
    classes = labels.as_classes(classes)
    counts = np.asarray(metrics.confusion_matrix(y_true, prediction, classes=classes, **options))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-30)
    ax = prepare(ax, "predicted", "true")
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for set_ticks in (ax.set_xticks, ax.set_yticks):
        set_ticks(range(len(classes)), [str(name) for name in classes], **AS_TYPED)
    for row, column in np.ndindex(counts.shape if len(classes) <= 20 else (0, 0)):
        colour = "white" if shares[row, column] > 0.5 else "black"
        ax.text(column, row, f"{counts[row, column]:g}", ha="center", va="center", color=colour)
    return ax
