"""Float64 optima. Least squares is SciPy's and the lasso is scikit-learn's LARS, both from scratch.
Any other loss is minimised as a sequence of those, so that nothing here depends on a tolerance."""

import dataclasses
import warnings

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.special
from sklearn.linear_model import lars_path

_MOST_STEPS = 12


def _local(
    loss: str, scores: np.ndarray, y: np.ndarray, delta: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's loss, its gradient (n, k) and a root (n, k, k) of its Hessian."""
    if loss == "softmax":
        logs = scipy.special.log_softmax(scores, axis=1)
        shares, identity = np.exp(logs), np.eye(scores.shape[1])
        root = np.sqrt(shares + 1e-14)[:, :, None] * (identity - shares[:, None])
        return -logs[np.arange(len(y)), y], shares - identity[y], root
    z, sign = scores[:, 0], 2.0 * y - 1
    if loss == "squared":
        parts = (z - y) ** 2 / 2, z - y, np.ones_like(z)
    elif loss == "huber":
        second = np.where(abs(z - y) <= delta, 1, 1e-3 * delta / np.maximum(abs(z - y), delta))
        parts = scipy.special.huber(delta, z - y), np.clip(z - y, -delta, delta), second
    elif loss == "poisson":
        parts = scipy.special.kl_div(y, np.exp(z)), np.exp(z) - y, np.exp(z) + 1e-14
    elif loss == "squared_hinge":
        gap = np.maximum(1 - sign * z, 0)
        parts = gap**2, -2 * sign * gap, np.where(gap > 0, 2, 1e-10)
    else:
        wrong = scipy.special.expit(-sign * z)
        parts = np.logaddexp(0, -sign * z), -sign * wrong, wrong * (1 - wrong) + 1e-14
    return parts[0], parts[1][:, None], np.sqrt(parts[2])[:, None, None]


@dataclasses.dataclass(frozen=True)
class Objective:
    """In u (p + 1, k): the coefficients of the standardised columns, then the intercept."""

    loss: str
    Z: np.ndarray  # (n, p + 1)
    y: np.ndarray
    l1: np.ndarray  # (p + 1,)
    l2: np.ndarray
    delta: float = 1.0

    def penalty(self, u: np.ndarray) -> float:
        return (self.l1 @ abs(u) + self.l2 @ u**2 / 2).sum()

    def __call__(self, u: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            value = _local(self.loss, self.Z @ u, self.y, self.delta)[0].mean() + self.penalty(u)
        return value if np.isfinite(value) else np.inf

    def minimum(self, u: np.ndarray) -> np.ndarray:
        """From `u`, which matters only as a fallback for the squared loss."""
        for _ in range(1 if self.loss == "squared" else _MOST_STEPS):
            step, before = self._newton(u) - u, self(u)
            u = min((u + step * length for length in [0, *0.5 ** np.arange(30)]), key=self)
            if self(u) >= before * (1 - 1e-8):
                break
        return u

    def _newton(self, u: np.ndarray) -> np.ndarray:
        (n, _), k = self.Z.shape, u.shape[1]
        _, slope, root = _local(self.loss, self.Z @ u, self.y, self.delta)
        A = np.einsum("nab,nj->najb", root, self.Z).reshape(n * k, -1) / n**0.5
        b = A @ u.ravel() - np.einsum("nba,nb->na", np.linalg.pinv(root), slope).ravel() / n**0.5
        l1, l2 = np.repeat(self.l1, k), np.repeat(self.l2, k)
        if not l1.any() and len(l1) > 4 * len(A) and (l2 > 0).sum() > len(A):
            return _wide_ridge(A, b, l2).reshape(u.shape)
        A = np.vstack([A, np.diag(np.sqrt(l2))[l2 > 0]])
        b = np.pad(b, (0, len(A) - len(b)))
        return (_lasso(A, b, l1) if l1.any() else _least_squares(A, b)).reshape(u.shape)


def _least_squares(A: np.ndarray, b: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(A, axis=0) + 1e-300
    return (scipy.linalg.lstsq(A / lengths, b, cond=1e-13, lapack_driver="gelsy")[0].T / lengths).T


def _without(A: np.ndarray, b: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the `free` columns cannot fit of the other columns, and of b."""
    both = np.c_[A[:, ~free], b]
    both -= A[:, free] @ _least_squares(A[:, free], both)
    return both[:, :-1], both[:, -1]


def _with(A: np.ndarray, b: np.ndarray, free: np.ndarray, rest: np.ndarray) -> np.ndarray:
    u = np.zeros(len(free))
    u[~free] = rest
    u[free] = _least_squares(A[:, free], b - A @ u)
    return u


def _wide_ridge(A: np.ndarray, b: np.ndarray, l2: np.ndarray) -> np.ndarray:
    B, target = _without(A, b, free := l2 == 0)
    left, values, right = scipy.linalg.svd(B / np.sqrt(l2[~free]), full_matrices=False)
    rest = right.T @ (values / (values**2 + 1) * (target @ left)) / np.sqrt(l2[~free])
    return _with(A, b, free, rest)


def _lasso(A: np.ndarray, b: np.ndarray, l1: np.ndarray) -> np.ndarray:
    B, target = _without(A, b, free := l1 == 0)
    # LARS has absolute thresholds, so it gets the problem at a strength of one.
    scale, factor = l1[~free].min() / l1[~free], len(B) / l1[~free].min()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rest = lars_path(
            B * scale, target * factor, alpha_min=1.0, method="lasso",
            max_iter=20 * min(B.shape), return_path=False,
        )[2]  # fmt: skip
    return _with(A, b, free, rest * scale / factor)
