"""A step from one function."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from jaxml._inputs import checks, features
from jaxml._inputs.data import Data
from jaxml._inputs.features import as_step_result
from jaxml._inputs.missing import unmasked
from jaxml._inputs.sparse_input import as_result, as_scipy
from jaxml._operators.design import Names
from jaxml._operators.sparse import Operator
from jaxml._runtime import AnyArray, as_float, either, readable, surely, xp
from jaxml._runtime.known import is_known
from jaxml._runtime.pytree import frozen, static
from jaxml.extend import Features, Fit, Step

_PROBED = 512  # rows, of which up to half are chosen for their gaps


@frozen
class MapFit(Fit):
    """The fit of a `Map`.

    Attributes:
        function: The map's own.
        columns: How many X had.
        keeps_names: Whether each column comes from its own alone, so that it keeps its name.

    >>> import jaxml
    >>> jaxml.fit(Map(abs), [[-1.0, 2.0]]).columns
    2
    """

    function: Callable[[Any], Any] = static()
    columns: int = static()
    keeps_names: bool = static()

    def transform(self, X: Any) -> Any:
        result = _apply(self.function, _as_values(X, self.feature_names, self.columns))
        return features.named(result, self.feature_names if self.keeps_names else None)


@frozen
class Map(Step):
    """A step that learns nothing: any function that treats each row alone.

    One that mixes rows, as by subtracting their mean, would leak and is refused.

    Args:
        function: From a matrix to a matrix with the same rows. Concrete X comes as NumPy's float64
            or SciPy's CSR, and may have NaN. Under a transformation the function must be JAX's.

    >>> import jaxml
    >>> print(jaxml.transform(jaxml.fit(Map(np.sqrt), [[4, 9]]), [[16, 1]]))
    [[4. 1.]]
    """

    function: Callable[[Any], Any] = static()
    sees: ClassVar = "no rows"

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"Map takes a function, such as jnp.log1p, not {self.function!r}.")

    @property
    def features(self) -> Features:
        return _read

    def fit(self, data: Data, key: Array | None) -> MapFit:
        X = data.X if is_known(data.X) else np.random.default_rng(0).random((16, data.X.shape[1]))
        sample = X[_probed_rows(X)]
        whole, half = self._try(sample), sample.shape[0] // 2
        # Neither a statistic of all rows nor a neighbour is the same in both halves, turned round.
        for part in (np.s_[-2::-2], np.s_[::-2])[: 2 * bool(half)]:
            if surely(~_agree(whole[part], self._try(sample[part]))):
                raise ValueError(
                    f"{self!r} gives a row different values beside other rows, so held-out rows "
                    "would reach the fits. Learn what it needs with a CustomStep."
                )
        names = data.names
        keeps_names = (
            bool(names) and whole.shape == sample.shape and self._is_columnwise(sample, whole)
        )
        return MapFit(self.function, X.shape[1], keeps_names, feature_names=names)

    def _try(self, rows: Any) -> AnyArray:
        with jax.ensure_compile_time_eval(), np.errstate(all="ignore"):
            result = _apply(self.function, rows.copy())
        if checks.is_sparse(result):  # It may be too wide to form.
            return result @ np.random.default_rng(0).random((result.shape[1], 2))
        return readable(result)

    def _is_columnwise(self, sample: np.ndarray, whole: AnyArray) -> bool:
        """Turning some columns upside down must do the same to their results, and no others."""
        places = np.arange(sample.shape[1])[None]
        masks = ((places >> bit) % 2 == 1 for bit in range(places.size.bit_length()))
        return all(
            surely(
                _agree(
                    xp.where(mask, whole[::-1], whole),
                    self._try(np.where(mask, sample[::-1], sample)),
                )
            )
            for mask in masks
        )


def _probed_rows(X: Any) -> np.ndarray:
    """Distinct rows in their order, and as many whatever X holds, so that shapes repeat."""
    n = X.shape[0]
    rows = np.random.default_rng(0).choice(n, min(n, _PROBED), replace=False)
    if not checks.is_sparse(X):
        gappy = np.flatnonzero(np.isnan(X).any(axis=1))[: _PROBED // 2]
        rows = np.r_[gappy, rows[~np.isin(rows, gappy)]][: len(rows)]
    return np.sort(rows)


def _agree(first: AnyArray, second: AnyArray) -> AnyArray:
    if first.shape != second.shape:
        return np.False_
    size = xp.nan_to_num(abs(as_float(first)), posinf=0).max(axis=0, keepdims=True)
    return xp.isclose(first, second, rtol=1e-4, atol=1e-5 * size, equal_nan=True).all()


def _read(X: Any, weights: AnyArray | None) -> tuple[Any, AnyArray]:
    return _as_values(X, None, None), np.True_


def _as_values(X: Any, names: Names | None, columns: int | None) -> Any:
    """A copy, since the function may write to it."""
    if not checks.is_sparse(X):
        return checks.as_wide(features.as_matrix(unmasked(X), names, columns), "X").copy()
    checks.require_matrix(X.shape, columns)
    X = as_result(X) if isinstance(X, Operator) else X
    return either(lambda matrix: as_scipy(matrix).copy(), lambda matrix: matrix)(X)


def _apply(function: Callable[[Any], Any], X: Any) -> Any:
    return as_step_result(function(X), X.shape[0], "The function of a Map")
