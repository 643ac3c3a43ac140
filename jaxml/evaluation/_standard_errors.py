"""Classical standard errors of an unpenalised linear fit, in float64 on the host."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml import losses
from jaxml._runtime import AnyArray, buckets, compiled
from jaxml.linear import huber_delta
from jaxml.linear._huber import is_automatic

_LIKELIHOODS = losses.squared, losses.logistic, losses.softmax_cross_entropy, losses.poisson


class Rows(NamedTuple):
    """Those that have weight."""

    X: np.ndarray
    y: np.ndarray  # class codes or values
    weights: np.ndarray
    tilt: np.ndarray  # the weight of each row's class
    groups: np.ndarray | None


def standard_errors(
    fit: Any, estimate: np.ndarray, rows: Rows, meaning: str
) -> tuple[np.ndarray, np.ndarray, float]:
    """Estimates and their errors (1 + p, outputs), and the degrees of freedom of their ratio.

    The classes of a softmax are each set against the first.
    """
    from scipy import linalg, sparse

    loss, intercept = fit.readout.loss, bool(fit.settings.intercept)
    X, y, weights = rows.X, rows.y, rows.weights * rows.tilt
    origin = np.asarray(fit.origin, float).sum(axis=0)
    scores = (X - origin) @ estimate[1:] + np.asarray(fit.level, float)

    # In orthonormal columns Q = sqrt(w) [1, X - mean] R^-1, no Hessian squares a condition number.
    shares = weights / weights.sum()
    mean, roots = shares @ X * intercept, np.sqrt(weights)[:, None]
    columns = roots * np.c_[np.ones((len(X), int(intercept))), X - mean]
    Q, R = linalg.qr(columns, mode="economic")
    freedom = (rows.weights.sum() if meaning == "counts" else len(X)) - columns.shape[1]
    if freedom <= 0 or len(X) < columns.shape[1]:
        raise ValueError(
            "There are no more rows than coefficients. If the weights are not counts of rows, say "
            'weights="precisions" or "sampling".'
        )
    if (dependent := abs(R.diagonal()) <= 1e-13 * np.linalg.norm(columns, axis=0)).any():
        raise ValueError(
            f"Column {dependent.argmax() - intercept} is constant or depends on those before it. "
            "Drop it."
        )
    back = linalg.solve_triangular(R, np.eye(len(R)))
    back = (
        np.vstack([back[0] - mean @ back[1:], back[1:]])
        if intercept
        else np.vstack([0 * back[0], back])
    )

    many = loss.task == "multiclass"
    if loss == losses.softmax_cross_entropy:
        estimate = estimate[:, 1:] - estimate[:, :1]
    robust = meaning == "sampling" or loss not in _LIKELIHOODS or np.ptp(rows.tilt) > 0
    # The sandwich's filling adds up the squared pull of each independent unit.
    sizes, units = np.sqrt(rows.tilt if meaning == "counts" else weights), None
    if rows.groups is not None:
        members = np.unique(rows.groups, return_inverse=True)[1]
        robust, count = True, members.max() + 1
        if count < 2:
            raise ValueError("Standard errors need at least two groups.")
        freedom, sizes = count - 1, roots[:, 0] * np.sqrt(count / (count - 1))
        units = sparse.csr_array((sizes, (members, np.arange(len(X)))))
    precision = np.finfo(fit.coef.dtype).eps ** 0.5

    def one_target(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        fitted = loss
        if is_automatic(loss):
            delta = huber_delta(X, y, sample_weight=weights, intercept=intercept)
            fitted = loss.with_options(delta=float(delta))
        slope, second = _derivatives(fitted, scores, y)
        size = slope.shape[1] * len(R)
        hessian = np.block(
            [[Q.T @ (h[:, None] * Q) for h in row] for row in second.transpose(1, 2, 0)]
        )
        gradient, inverse = ((roots * slope).T @ Q).ravel(), np.linalg.inv(hessian)
        spread = np.sqrt((shares @ slope**2).mean())
        rounding = precision * np.sqrt((shares @ scores**2).mean())
        if abs(gradient).max() > (1e-2 * spread + rounding) * np.sqrt(weights.sum()):
            raise ValueError(
                "The fit is not an optimum for this X, y and sample_weight. Pass those it "
                "was fitted on."
            )
        if loss == losses.squared:  # The residuals of the exact optimum.
            slope = slope - Q @ gradient[:, None] / roots
        if robust:
            pulls = (slope[:, :, None] * Q[:, None]).reshape(-1, size)
            pulls = sizes[:, None] * pulls if units is None else units @ pulls
            inverse = inverse @ (pulls.T @ pulls) @ inverse
        elif loss == losses.squared:
            inverse = inverse * (weights @ slope[:, 0] ** 2) / freedom
        by_output = np.einsum("kikj->kij", inverse.reshape(-1, len(R), size // len(R), len(R)))
        return np.sqrt(((back @ by_output) * back).sum(axis=2).T)

    pairs = (
        [(scores, y)] if many else zip(scores.T[..., None], y.reshape(len(y), -1).T, strict=True)
    )
    errors = np.hstack([one_target(*pair) for pair in pairs])
    return estimate, errors, freedom if loss == losses.squared else np.inf


def _derivatives(
    loss: losses.Loss, scores: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of each row's loss in its scores: (n, outputs) and (n, outputs, outputs)."""
    if loss == losses.squared:
        return scores - y[:, None], np.ones((len(y), 1, 1))
    # Copies of the last row let near numbers of rows share compiled code.
    rows = buckets.repeating(len(y), buckets.size(len(y), 256))
    derivatives = _by_row(scores[rows], y[rows], loss.current(scores.shape[1]))
    slope, second = (np.asarray(a)[: len(y)].astype(float) for a in derivatives)
    first = int(loss == losses.softmax_cross_entropy)
    return slope[:, first:], second[:, first:, first:]


@compiled
def _by_row(scores: AnyArray, y: AnyArray, loss: losses.Loss) -> tuple[jax.Array, ...]:
    y = y if loss.task == "multiclass" else y.astype(scores.dtype)
    return tuple(
        jax.vmap(derivative(loss.example))(scores, y) for derivative in (jax.grad, jax.hessian)
    )
