"""The terms that a fit weighs most."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxml._display.table import Tabular
from jaxml._inputs import checks
from jaxml._runtime.pytree import frozen, static
from jaxml.extend._fit import final_fit


@frozen
class Terms(Tabular):
    """For each class or target, or else for each sign, its terms and their coefficients."""

    coef: Any
    terms: tuple[str, ...] = static()
    towards: tuple[Any, ...] = static()

    def _columns(self) -> dict[str, Any]:
        return {"term": self.terms, "towards": self.towards, "coefficient": self.coef}


def top_terms(fit: Any, vocabulary: Sequence[str], k: int = 10) -> Terms:
    """The `k` terms that push a linear fit hardest towards each class, or up and down.

    `vocabulary` names every column. After a `Join`, add the names of the other columns to it.
    """
    fit, k = final_fit(fit), checks.as_count(k, "k")
    if not hasattr(fit, "coef"):
        raise TypeError(f"top_terms needs the fit of a linear model, not a {type(fit).__name__}.")
    coef, vocabulary = np.asarray(fit.coef), list(vocabulary)
    if len(coef) != len(vocabulary):
        raise ValueError(f"The fit has {len(coef)} columns, but {len(vocabulary)} are named.")
    if coef.ndim == 1:
        first, second = fit.classes or ("lower", "higher")
        sides = [(second, coef, 1), (first, coef, -1)]
    else:
        sides = [(name, coef[:, i], 1) for i, name in enumerate(fit.classes or range(len(coef.T)))]
    rows = [
        (own[column], vocabulary[column], name)
        for name, own, sign in sides
        for column in np.argsort(-sign * own, kind="stable")[:k]
        if sign * own[column] > 0
    ]
    values, terms, towards = zip(*rows, strict=True) if rows else ((), (), ())
    return Terms(np.array(values, coef.dtype), terms, towards)
