"""A fitted model."""

from typing import Any, cast

import jax
import numpy as np

from jaxml._inputs import features, labels, pickles
from jaxml._operators.design import Names
from jaxml._runtime import AnyArray, as_float
from jaxml._runtime.pytree import frozen, static
from jaxml._runtime.status import Outcome, Status
from jaxml.extend._readout import Readout

_CONVERGED = Status(np.int32(0))


class _Converged:
    """The status of a fit that has no such field. A dataclass does not take it for a default."""

    def __get__(self, fit: object, kind: type) -> Status:
        if fit is None:
            raise AttributeError("status")
        return _CONVERGED


@frozen
class Fit(Outcome):
    """What fitting gives: a `frozen` pytree of arrays, with `scores`, `transform` or `log_density`.

    Those get X as `Model.fit` did, as a matrix of floats with the columns in the same order. If
    the model has `features` of its own, they get X as the user passed it.

    Attributes:
        status: A `jaxml.Status`. It is `converged` unless the fit has a field of this name.
        readout: What the scores mean. jaxml fills it in.
        feature_names, width: The names of the columns, if X had any, and their number. jaxml fills
            them in for a model with the default `features`.

    >>> @frozen
    ... class Line(Fit):
    ...     slopes: np.ndarray
    ...     def scores(self, X):
    ...         return X @ self.slopes
    >>> print(Line(np.ones(2)).status)
    converged
    """

    readout: Readout | None = static(default=None, kw_only=True, repr=False)
    feature_names: Names | None = static(default=None, kw_only=True, repr=False)
    width: int | None = static(default=None, kw_only=True, repr=False)
    status = cast(Status, _Converged())
    __reduce__ = pickles.reduce

    def scores(self, X: Any) -> AnyArray:
        """Raw scores: the shape of y for values, (n,) for two classes and (n, classes) for more."""
        raise TypeError(f"A {type(self).__name__} makes no predictions. Use jaxml.transform.")

    def transform(self, X: Any) -> Any:
        """The columns that a step hands on: a row for each row of X."""
        raise TypeError(f"A {type(self).__name__} does not transform. Use jaxml.predict.")

    def log_density(self, X: Any) -> AnyArray:
        """The log of the density at each row, (n,)."""
        raise TypeError(f"A {type(self).__name__} has no density.")

    def predict(self, X: Any) -> AnyArray:
        """Values or labels for X as the user holds it. By default the scores decide them."""
        scores = checked_scores(self, X)
        return cast(Readout, self.readout).predictions(scores)

    @property
    def classes(self) -> labels.Classes | None:
        """A classifier's labels in the order of its columns: as given, or else sorted. Or None."""
        return None if self.readout is None else self.readout.classes


def read_like(fit: Fit, X: Any) -> Any:
    """The user's X, as the methods of `fit` take it."""
    if fit.width is None:
        return X
    return features.as_floats(features.as_matrix(X, fit.feature_names, fit.width))[0]


def scores_of(fit: Fit, X: Any) -> AnyArray:
    return fit.scores(read_like(fit, X))


def checked_scores(fit: Fit, X: Any) -> AnyArray:
    """A model on the host gives NumPy's, as others may for a few rows."""
    scores = scores_of(fit, X)
    if fit.width is not None and fit.readout and fit.classes:
        scores = fit.readout.checked(scores, np.shape(scores)[0], ())
    return scores if isinstance(scores, jax.Array) else as_float(scores)


def transformed(fit: Fit, X: Any) -> Any:
    return fit.transform(read_like(fit, X))


def final_fit(fit: Any) -> Any:
    """The last step of a pipeline's fit, and any other fit as it is."""
    return getattr(fit, "steps", [fit])[-1]
