"""Plots of a classifier's predictions. Options such as `sample_weight` go to the metric."""

from typing import Any

import numpy as np

from jaxml import metrics
from jaxml._inputs import labels
from jaxml.plot._axes import AS_TYPED, Axes, legend, prepare


def _titled(label: Any, summary: str) -> str:
    return summary if label is None else f"{label}, {summary}"


def roc(y_true: Any, scores: Any, *, label: Any = None, ax: Axes = None, **options: Any) -> Axes:
    """The ROC curve, and the diagonal of chance."""
    ax = prepare(ax, "false-positive rate", "true-positive rate")
    ax.plot([0, 1], [0, 1], color="0.8", linewidth=1)
    line = ax.plot(*metrics.roc_curve(y_true, scores, **options)[:2])[0]
    area = metrics.roc_auc(y_true, scores, **options)
    return legend(ax, [(line, _titled(label, f"AUC {area:.3f}"))], loc="lower right")


def precision_recall(
    y_true: Any, scores: Any, *, label: Any = None, ax: Axes = None, **options: Any
) -> Axes:
    """The steps whose area is the average precision."""
    ax = prepare(ax, "recall", "precision")
    curve = metrics.precision_recall_curve(y_true, scores, **options)
    line = ax.step(curve.recall, curve.precision, where="post")[0]
    ax.set_ylim(0, 1.03)
    area = metrics.average_precision(y_true, scores, **options)
    return legend(ax, [(line, _titled(label, f"average precision {area:.3f}"))], loc="lower left")


def confusion_matrix(
    y_true: Any, prediction: Any, *, classes: Any = None, ax: Axes = None, **options: Any
) -> Axes:
    """Counts of true against predicted labels, shaded by their share of the true class."""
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
