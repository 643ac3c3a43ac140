"""Fast cross-validation and classical machine learning in JAX."""

import importlib
from typing import Any

from jaxml import (
    cluster,
    decomposition,
    density,
    evaluation,
    extend,
    folds,
    linear,
    losses,
    metrics,
    neighbors,
    optimize,
    penalties,
    plot,
    preprocessing,
    sharding,
    streaming,
    text,
)
from jaxml._calls import decision_function, fit, predict, predict_proba, transform
from jaxml._general.custom import Custom
from jaxml._general.custom_step import CustomStep, CustomStepFit
from jaxml._general.supervised import TrainedFit
from jaxml._general.trained import Trained
from jaxml._pipeline import Pipeline, PipelineFit
from jaxml._runtime.blocks import memory_budget
from jaxml._runtime.status import ConvergenceWarning, Status
from jaxml._selection.cross_validate import cross_validate
from jaxml._selection.result import CrossValidation

__all__ = [
    "ConvergenceWarning",
    "CrossValidation",
    "Custom",
    "CustomStep",
    "CustomStepFit",
    "Pipeline",
    "PipelineFit",
    "Status",
    "Trained",
    "TrainedFit",
    "cluster",
    "cross_validate",
    "decision_function",
    "decomposition",
    "density",
    "evaluation",
    "extend",
    "fit",
    "folds",
    "linear",
    "losses",
    "memory_budget",
    "metrics",
    "neighbors",
    "optimize",
    "penalties",
    "plot",
    "predict",
    "predict_proba",
    "preprocessing",
    "sharding",
    "stored",
    "streaming",
    "text",
    "transform",
]

stored = importlib.import_module("jaxml.stored")  # It reads the list above.


def __getattr__(name: str) -> Any:
    if name == "sklearn":  # It imports scikit-learn, so it waits until it is asked for.
        return importlib.import_module("jaxml.sklearn")
    raise AttributeError(f"module 'jaxml' has no attribute {name!r}")
