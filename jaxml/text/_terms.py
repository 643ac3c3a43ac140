"""The terms that a fit weighs most."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxml._display.table import Tabular
from jaxml._inputs import checks
from jaxml._runtime.pytree import frozen, static
from jaxml.extend import Fit
from jaxml.extend._fit import final_fit


@frozen
class Terms(Tabular):
    """For each class or target, or else for each sign, its terms and their coefficients.

    Attributes:
        coef: The coefficient of each of `terms`.
        terms: Those of each side in turn, the strongest first.
        towards: Each term's side: a class, a target's number, or "higher" or "lower".

    >>> import jaxml
    >>> fit = jaxml.fit(jaxml.linear.Ridge(0.1), [[1, 0], [0, 1], [1, 1]], [5, 1, 3])
    >>> top = top_terms(fit, ["good", "bad"], k=1)
    >>> print(top.coef.round(1))
    [ 1.9 -1.9]
    """

    coef: np.ndarray
    terms: tuple[str, ...] = static()
    towards: tuple[Hashable, ...] = static()

    def _columns(self) -> dict[str, Any]:
        return {"term": self.terms, "towards": self.towards, "coefficient": self.coef}


def top_terms(fit: Fit, vocabulary: Sequence[str], k: int = 10) -> Terms:
    """The `k` terms that push a linear fit hardest towards each class, or up and down.

    Args:
        fit: Of a linear model, or of a pipeline that ends in one.
        vocabulary: Names every column. After a `Join`, add the names of the other columns to it.
        k: The most terms for each side. A term that does not push that way is left out.

    Returns:
        A table of the terms, their sides and their coefficients.

    >>> import jaxml
    >>> fit = jaxml.fit(jaxml.linear.Ridge(0.1), [[1, 0], [0, 1], [1, 1]], [5, 1, 3])
    >>> top = top_terms(fit, ["good", "bad"], k=1)
    >>> top.terms, top.towards
    (('good', 'bad'), ('higher', 'lower'))
    """
    last, k = final_fit(fit), checks.as_count(k, "k")
    if not hasattr(last, "coef"):
        raise TypeError(f"top_terms needs the fit of a linear model, not a {type(last).__name__}.")
    coef, vocabulary = np.asarray(last.coef), list(vocabulary)
    if len(coef) != len(vocabulary):
        raise ValueError(f"The fit has {len(coef)} columns, but {len(vocabulary)} are named.")
    if coef.ndim == 1:
        first, second = last.classes or ("lower", "higher")
        sides = [(second, coef, 1), (first, coef, -1)]
    else:
        outputs = last.classes or last.readout.target_names or range(len(coef.T))
        sides = [(side, coef[:, i], 1) for i, side in enumerate(outputs)]
    rows = [
        (slopes[column], vocabulary[column], name)
        for name, slopes, sign in sides
        for column in np.argsort(-sign * slopes, kind="stable")[:k]
        if sign * slopes[column] > 0
    ]
    values, terms, towards = zip(*rows, strict=True) if rows else ((), (), ())
    return Terms(np.array(values, coef.dtype), terms, towards)
