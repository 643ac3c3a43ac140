"""A fitted pipeline."""

import functools
from typing import Any

import numpy as np
from jax import Array

from jaxml._core.arrays import AnyArray, namespace
from jaxml._core.pytree import frozen
from jaxml._core.status import Outcome, Status
from jaxml._model import Fit, Readout


@frozen
class PipelineFit(Fit, Outcome):
    """A fit for each step. Index it as you would `steps`: `fit[-1].coef`."""

    steps: tuple[Any, ...]

    def __getitem__(self, index: int) -> Any:
        return self.steps[index]

    @property
    def readout(self) -> Readout:  # type: ignore[override]
        return self.steps[-1].readout

    @property
    def status(self) -> Status:  # type: ignore[override]
        return Status(worst(self.steps))

    def _predict(self, X: Any) -> Any:
        return self.steps[-1]._predict(through(self.steps[:-1], X))

    def _scores(self, X: Any) -> Array:
        return self.steps[-1]._scores(through(self.steps[:-1], X))

    def _transform(self, X: Any) -> Any:
        """Through every step that transforms."""
        return through(self.steps[: -1 if hasattr(self.steps[-1], "readout") else None], X)


def final_fit(fit: Any) -> Any:
    """The last step of a pipeline's fit, and any other fit as it is."""
    return fit[-1] if isinstance(fit, PipelineFit) else fit


def worst(fits: tuple[Any, ...]) -> AnyArray:
    codes = [fit.status.code for fit in fits if hasattr(fit, "status")]
    return functools.reduce(namespace(codes).maximum, codes, np.int32(0))


def through(fits: tuple[Any, ...], X: Any) -> Any:
    for fit in fits:
        X = fit._transform(X)
    return X
