"""Fast cross-validation and classical machine learning in JAX."""

from jaxml import (
    cluster,
    decomposition,
    density,
    evaluation,
    folds,
    linear,
    losses,
    metrics,
    neighbors,
    optimize,
    preprocessing,
    text,
)
from jaxml._core.blocks import memory_budget
from jaxml._core.status import ConvergenceWarning, Status
from jaxml._general.custom import Custom
from jaxml._general.trained import Trained
from jaxml._model import decision_function, fit, predict, predict_proba, transform
from jaxml._pipeline import Pipeline
from jaxml._selection.cross_validate import cross_validate
from jaxml._selection.result import CrossValidation

__all__ = [
    "ConvergenceWarning",
    "CrossValidation",
    "Custom",
    "Pipeline",
    "Status",
    "Trained",
    "cluster",
    "cross_validate",
    "decision_function",
    "decomposition",
    "density",
    "evaluation",
    "fit",
    "folds",
    "linear",
    "losses",
    "memory_budget",
    "metrics",
    "neighbors",
    "optimize",
    "predict",
    "predict_proba",
    "preprocessing",
    "text",
    "transform",
]
