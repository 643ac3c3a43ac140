"""A fitted pipeline."""

import functools
from typing import Any

import numpy as np

from jaxml._runtime import AnyArray, xp
from jaxml._runtime.pytree import frozen
from jaxml._runtime.status import Status
from jaxml.extend import Fit
from jaxml.extend._fit import scores_of, transformed


@frozen
class PipelineFit(Fit):
    """The fit of a `Pipeline`.

    Attributes:
        steps: A fit for each step. Indexing gives them too, as in `fit[-1].coef`.

    >>> import jaxml
    >>> from jaxml import linear, preprocessing
    >>> model = jaxml.Pipeline(preprocessing.Standardize(), linear.LeastSquares())
    >>> print(jaxml.fit(model, [[1], [3]], [0, 4])[0].mean)
    [2.]
    """

    steps: tuple[Any, ...]

    def __getitem__(self, index: int) -> Any:
        return self.steps[index]

    @property
    def status(self) -> Status:  # type: ignore[override]
        return Status(worst(self.steps))

    def predict(self, X: Any) -> AnyArray:
        return self.steps[-1].predict(through(self.steps[:-1], X))

    def scores(self, X: Any) -> AnyArray:
        return scores_of(self.steps[-1], through(self.steps[:-1], X))

    def transform(self, X: Any) -> Any:
        """Through every step that transforms."""
        return through(self.steps[: None if self.steps[-1].readout is None else -1], X)


def worst(fits: tuple[Fit, ...]) -> AnyArray:
    return functools.reduce(xp.maximum, [fit.status.code for fit in fits], np.int32(0))


def through(fits: tuple[Fit, ...], X: Any) -> Any:
    for fit in fits:
        X = transformed(fit, X)
    return X
