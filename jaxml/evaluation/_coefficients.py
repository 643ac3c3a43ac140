"""What the coefficients of a linear fit say."""

from typing import Any, cast

import numpy as np
from jax import Array

from jaxml._display.table import Tabular
from jaxml._inputs import checks, features, frames, labels
from jaxml._inputs.indexes import aligned
from jaxml._inputs.names import titles
from jaxml._inputs.sparse_input import as_result, as_scipy
from jaxml._pipeline import PipelineFit
from jaxml._runtime import AnyArray, divide, readable
from jaxml._runtime.placement import placed
from jaxml._runtime.pytree import frozen, static
from jaxml._runtime.status import explain
from jaxml._selection import sampling
from jaxml._selection.cross_validate import cross_validate
from jaxml._selection.folding import Given, applied
from jaxml.evaluation._standard_errors import Rows, standard_errors
from jaxml.extend import Fit, Readout
from jaxml.extend._fit import final_fit
from jaxml.linear import Linear, LinearFit
from jaxml.typing import FoldsLike, Matrix, Vector

_DWARFS = 5.0  # How many times the next effect a suspect one is.
_MOST_CELLS = 1 << 28


@frozen
class CoefficientTable(Tabular):
    """What `coefficient_table` returns: a linear fit's coefficients and their uncertainty.

    Each array is (1 + p,) or (1 + p, outputs), with the intercept first.

    Attributes:
        estimate: The coefficients. For an unpenalised softmax, each class less the first.
        effect: The estimate for one standard deviation of its column. NaN for the intercept.
        standard_error: Of an unpenalised fit; else None, as are the next two.
        z: The estimate over its standard error. It is t for least squares.
        p_value: Two-sided, for a coefficient of zero.
        effect_spread: Of a penalised fit; else None. The effect's standard deviation over the
            folds.
        sign_stability: Likewise, the share of the folds in which it has the same sign.
        names: Of the terms, one for each entry of a flattened array.
        statistic: "z" or "t".
        suspect: The term whose effect dwarfs all others, if one does.

    >>> import jaxml
    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> table = coefficient_table(jaxml.fit(linear.LeastSquares(), X, y), X, y)
    >>> table.names, table.statistic
    (('intercept', 'x0'), 't')
    """

    estimate: np.ndarray
    effect: np.ndarray
    standard_error: np.ndarray | None
    z: np.ndarray | None
    p_value: np.ndarray | None
    effect_spread: np.ndarray | None
    sign_stability: np.ndarray | None
    names: tuple[str, ...] = static()
    statistic: str = static()
    suspect: str | None = static()

    def _columns(self) -> dict[str, Any]:
        columns = {"estimate": self.estimate, "std. error": self.standard_error}
        columns |= {self.statistic: self.z, "p": self.p_value, "effect": self.effect}
        columns |= {"s.d. in folds": self.effect_spread, "same sign": self.sign_stability}
        return {"term": self.names} | {k: v.ravel() for k, v in columns.items() if v is not None}

    def _notes(self) -> list[str]:
        warning = f"The effect of {self.suspect} dwarfs all others. Check that it does not leak y."
        return [warning] if self.suspect else []


def term_names(fit: Any, skip: int = 0) -> tuple[str, ...]:
    """For the intercept and each column, and within those each output but the first `skip`."""
    names = "intercept", *map(str, titles(fit.feature_names, len(fit.coef)))
    if fit.coef.ndim == 1:
        return names
    outputs = (fit.classes or fit.readout.target_names or range(fit.coef.shape[1]))[skip:]
    return tuple(f"{name} [{output}]" for name in names for output in outputs)


@aligned
@placed
def coefficient_table(
    fit: Fit,
    X: Matrix,
    y: Vector,
    *,
    sample_weight: Vector | None = None,
    weights: str = "counts",
    folds: FoldsLike = 5,
    groups: Vector | None = None,
    key: Array | None = None,
) -> CoefficientTable:
    """The coefficients of a linear fit with their uncertainty. Pass the data that it was fitted on.

    An unpenalised fit gets standard errors and p-values: classical ones for least squares, logistic
    and Poisson regression, and sandwich ones for other losses, class weights and `groups`. A
    penalty makes those invalid, so a penalised fit is repeated on `folds` to show how stable it is.
    A pipeline's earlier steps count as fixed.

    Args:
        fit: Of a linear model, or of a pipeline that ends in one. It must have converged.
        X: The rows that it was fitted on.
        y: Their values or labels.
        sample_weight: Their weights.
        weights: What `sample_weight` means: "counts" of rows; "precisions", the inverse variances
            of weighted least squares; or "sampling" weights, which get sandwich errors.
        folds: For a penalised fit, a count or any other folds that `cross_validate` takes.
        groups: A label for each row. Errors are then clustered by group, and folds keep groups
            whole.
        key: Shuffles the folds.

    Returns:
        A table with a row for the intercept and for each coefficient.

    >>> import jaxml
    >>> from jaxml import linear
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) + [0, 1] * 6
    >>> table = coefficient_table(jaxml.fit(linear.LeastSquares(), X, y), X, y)
    >>> print(table.estimate.round(2), table.standard_error.round(2))
    [0.38 1.02] [0.29 0.05]
    """
    from scipy import special

    sampling.require_concrete()
    given = Given(X, y, groups)
    if isinstance(fit, PipelineFit) and len(fit.steps) > 1:
        X = PipelineFit(fit.steps[:-1]).transform(X)
        X = as_result(X) if checks.is_sparse(X) else X
    if not isinstance(fit := final_fit(fit), LinearFit):
        raise TypeError(
            f"coefficient_table needs a linear model's fit, not a {type(fit).__name__}."
        )
    if weights not in ("counts", "precisions", "sampling"):
        raise ValueError(f'weights must be "counts", "precisions" or "sampling", not {weights!r}.')
    if not fit.converged:
        raise ValueError(f"The fit has no coefficients to report: {explain(fit.status.code)}.")
    p, y = len(fit.coef), frames.in_order(y, cast(Readout, fit.readout).target_names, "y")
    X = (
        as_scipy(X)
        if checks.is_sparse(X)
        else checks.as_wide(features.as_matrix(X, fit.feature_names, p), "X")
    )
    checks.require_matrix(X.shape, p)
    shares = checks.as_weights(sample_weight, X.shape[0])[0]
    scale = np.r_[np.nan, _deviations(X, shares / shares.sum())][:, None]
    estimate, freedom = _stacked(fit), np.inf
    errors = ratio = p_value = spread = stability = None
    if all(a.any() for a in readable((fit.settings.strength, fit.settings.penalty_factor))):
        options: dict[str, Any] = {"sample_weight": sample_weight, "groups": groups, "key": key}
        folds, model = applied(folds, given), _model_of(fit)
        cv = cross_validate(model, X, y, folds=folds, metric="loss", fold_fits=True, **options)
        refits = np.concatenate(
            [np.asarray(cv.fold_fits.intercept)[:, None], cv.fold_fits.coef], axis=1
        )
        refits = refits.reshape(-1, *estimate.shape)
        spread = refits.std(axis=0, ddof=1) * scale
        stability = (np.sign(refits) == np.sign(estimate)).mean(axis=0)
    else:
        estimate, errors, freedom = _classical(fit, X, y, sample_weight, weights, groups)
        with np.errstate(invalid="ignore", divide="ignore"):
            ratio = estimate / errors
        p_value = 2 * (
            special.ndtr(-abs(ratio)) if freedom == np.inf else special.stdtr(freedom, -abs(ratio))
        )

    effect, names = estimate * scale, term_names(fit, np.size(fit.intercept) - estimate.shape[1])
    sizes = np.sort(abs(effect[1:]).max(axis=1))
    dwarfs = p > 1 and sizes[-1] > _DWARFS * sizes[-2]
    suspect = names[int(np.nanargmax(abs(effect)))] if dwarfs else None
    arrays = estimate, effect, errors, ratio, p_value, spread, stability
    shaped: Any = [a if a is None or fit.coef.ndim == 2 else a[:, 0] for a in arrays]
    return CoefficientTable(
        *shaped, names=names, statistic="z" if freedom == np.inf else "t", suspect=suspect
    )  # type: ignore[misc]


def _stacked(fit: LinearFit) -> np.ndarray:
    intercept, coef = readable((fit.intercept, fit.coef))
    return np.vstack([intercept.reshape(1, -1), coef.reshape(len(coef), -1)]).astype(float)


def _deviations(X: AnyArray, shares: np.ndarray) -> np.ndarray:
    mean = shares @ X
    return np.sqrt(
        np.maximum(shares @ X**2 - mean**2, 0) if checks.is_sparse(X) else shares @ (X - mean) ** 2
    )


def _model_of(fit: Any) -> Linear:
    settings, by_class = fit.settings, None
    if np.ndim(settings.strength):
        raise ValueError("This fit has a strength for each target. Fit the targets one at a time.")
    if fit.classes:
        given = dict(zip(fit.classes, settings.class_weight.tolist(), strict=True))
        by_class = "balanced" if settings.balanced else given
    return Linear(
        fit.readout.loss,
        settings.strength,
        settings.l1_ratio,
        penalty=settings.penalty,
        penalty_factor=settings.penalty_factor,
        standardize=bool(settings.standardize),
        intercept=bool(settings.intercept),
        class_weight=by_class,
        classes=fit.classes,
    )


def _classical(
    fit: LinearFit,
    X: AnyArray,
    y: AnyArray,
    sample_weight: Vector | None,
    meaning: str,
    groups: Vector | None,
) -> tuple[np.ndarray, np.ndarray, float]:
    n, p = X.shape
    if n * p * np.size(fit.intercept if fit.classes else 0) > _MOST_CELLS:
        raise ValueError(
            f"Standard errors are limited to {_MOST_CELLS:,} values of X, times the classes."
        )
    X = X.toarray() if checks.is_sparse(X) else X
    checks.require_finite(X, "X")
    weights = (
        np.ones(n)
        if sample_weight is None
        else checks.as_wide(sample_weight, "sample_weight").ravel()
    )
    y = (
        labels.encode(labels.as_labels(y, "y"), fit.classes, "y")[0]
        if fit.classes
        else checks.as_wide(y, "y")
    )
    checks.require_rows(y, n, "y")
    tilt = np.ones(n)
    if fit.classes:
        totals = np.bincount(y, weights, len(fit.classes))
        given = np.asarray(fit.settings.class_weight, float)
        tilt = (divide(totals.max(), totals) if fit.settings.balanced else given / given.max())[y]
    used, members = weights > 0, sampling.as_groups(groups, n)
    rows = Rows(
        X[used], y[used], weights[used], tilt[used], None if members is None else members[used]
    )
    return standard_errors(fit, _stacked(fit), rows, meaning)
