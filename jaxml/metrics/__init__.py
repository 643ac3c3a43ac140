"""Weighted metrics, `metric(y_true, prediction, *, sample_weight=None)`.

Concrete input is scored in float64 on the host, and traced input in JAX's precision. A metric
that is undefined on its input is NaN, with a warning when the input is concrete.

Label and ranking metrics share three options:

- `classes`: every possible label. Traced labels without it must be 0/1, -1/+1 or boolean.
- `positive`: the positive class; by default the greater of two.
- `average`: "binary", "macro", "micro" or "weighted"; by default "binary" for two classes and
  "macro" for more. In an average of labels, a class with an empty denominator counts as 0.
"""

from jaxml.metrics._labels import (
    accuracy,
    balanced_accuracy,
    confusion_matrix,
    f1,
    false_negative_rate,
    false_positive_rate,
    matthews,
    precision,
    recall,
)
from jaxml.metrics._metric import Metric
from jaxml.metrics._ranking import (
    PrecisionRecallCurve,
    RocCurve,
    Threshold,
    average_precision,
    choose_threshold,
    precision_recall_curve,
    roc_auc,
    roc_curve,
)
from jaxml.metrics._regression import correlation, mean_absolute_error, mean_squared_error, r2
from jaxml.metrics._scores import log_loss, top_k_accuracy

__all__ = [
    "Metric",
    "PrecisionRecallCurve",
    "RocCurve",
    "Threshold",
    "accuracy",
    "average_precision",
    "balanced_accuracy",
    "choose_threshold",
    "confusion_matrix",
    "correlation",
    "f1",
    "false_negative_rate",
    "false_positive_rate",
    "log_loss",
    "matthews",
    "mean_absolute_error",
    "mean_squared_error",
    "precision",
    "precision_recall_curve",
    "r2",
    "recall",
    "roc_auc",
    "roc_curve",
    "top_k_accuracy",
]
