"""Plots of results, with matplotlib. Each function draws on `ax`, or a new one, and returns it."""

from jaxml.plot._classification import confusion_matrix, precision_recall, roc
from jaxml.plot._structure import dendrogram, pca_scatter, scree
from jaxml.plot._studies import (
    bias_variance,
    coefficient_path,
    learning_curve,
    loss_history,
    permutation_null,
    validation_curve,
)

__all__ = [
    "bias_variance",
    "coefficient_path",
    "confusion_matrix",
    "dendrogram",
    "learning_curve",
    "loss_history",
    "pca_scatter",
    "permutation_null",
    "precision_recall",
    "roc",
    "scree",
    "validation_curve",
]
