"""Seeded problems, and float64 fits of jaxml's objective by other libraries."""

import warnings

import numpy as np
import scipy.optimize
from sklearn import linear_model, svm


def problem(n=120, p=6, kind="regression", seed=0):
    """Correlated columns in very different units and offsets, and uneven weights."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    signal = Z[:, :3] @ rng.normal(size=(3, 3))
    y = {
        "regression": signal[:, 0] + rng.normal(size=n) + 5,
        "targets": signal + rng.normal(size=(n, 3)) + 5,
        "counts": rng.poisson(np.exp(1 + signal[:, 0] / 4)),
        "binary": (signal[:, 0] + rng.logistic(size=n) > 0.5).astype(int),
        "classes": (signal + rng.gumbel(size=(n, 3))).argmax(axis=1),
    }[kind]
    X = Z * 10 ** rng.uniform(-1, 2, p) + rng.uniform(-20, 20, p)
    return X, y, rng.uniform(0.2, 2, n)


def refit(loss, X, y, w, strength, l1_ratio=0.0, standardize=True, intercept=True, factors=1.0):
    """(coef, intercept) in the units of X. Penalty factors need a pure L1 or pure L2 penalty."""
    mean = np.average(X, axis=0, weights=w)
    scale = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=w)) if standardize else 1.0
    scale = scale * np.power(factors, 1 if l1_ratio == 1 else 0.5) * np.ones(X.shape[1])
    Z = (X - mean * intercept) / scale
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        coef, level = _solve(loss, Z, y, w, strength, l1_ratio, intercept)
    coef = (coef / scale).T
    return coef, level - intercept * mean @ coef


def _solve(loss, Z, y, w, strength, l1_ratio, intercept):
    common = {"fit_intercept": intercept, "tol": 1e-11, "max_iter": 200_000}
    if loss == "squared" and l1_ratio == 0:
        peer = linear_model.Ridge(strength * w.sum(), fit_intercept=intercept, solver="svd")
    elif loss == "squared":
        peer = linear_model.ElasticNet(strength, l1_ratio=l1_ratio, **common)
    elif loss == "logistic" and (l1_ratio == 0 or y.max() > 1):
        # SAGA is not used for two classes: it stops early when every coefficient is zero.
        solver = "saga" if l1_ratio else "newton-cg"
        C = 1 / (strength * w.sum())
        peer = linear_model.LogisticRegression(C=C, l1_ratio=l1_ratio, solver=solver, **common)
    elif loss == "poisson" and l1_ratio == 0:
        peer = linear_model.PoissonRegressor(alpha=strength, solver="newton-cholesky", **common)
    elif loss == "squared_hinge" and l1_ratio == 0 and not intercept:
        peer = svm.LinearSVC(C=1 / (strength * w.sum()), dual=False, **common)
    else:
        return _by_scipy(BY_HAND[loss], Z, y, w / w.sum(), strength, l1_ratio)
    peer.fit(Z, y, sample_weight=w)
    return np.squeeze(peer.coef_), np.squeeze(peer.intercept_)


def _squared_hinge(z, y):
    gap = np.maximum(1 - (2 * y - 1) * z, 0)
    return gap**2, -2 * (2 * y - 1) * gap


BY_HAND = {  # The loss and its derivative.
    "huber": lambda z, y: (scipy.special.huber(1, z - y), np.clip(z - y, -1, 1)),
    "logistic": lambda z, y: (np.logaddexp(0, z) - y * z, scipy.special.expit(z) - y),
    "poisson": lambda z, y: (np.exp(z) - y * z, np.exp(z) - y),
    "log_cosh": lambda z, y: (np.log(np.cosh(z - y)), np.tanh(z - y)),
    "squared_hinge": _squared_hinge,
}


def _by_scipy(loss, Z, y, w, strength, l1_ratio):
    """L-BFGS-B on the positive and negative parts of the coefficients."""
    p, l1, l2 = Z.shape[1], strength * l1_ratio, strength * (1 - l1_ratio)

    def objective(v):
        coef = v[:p] - v[p:-1]
        value, slope = loss(Z @ coef + v[-1], y)
        pull = (w * slope) @ Z + l2 * coef
        value = w @ value + l1 * v[:-1].sum() + l2 * coef @ coef / 2
        return value, np.r_[l1 + pull, l1 - pull, w @ slope]

    bounds = [(0, None)] * 2 * p + [(None, None)]
    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 20_000}
    v = scipy.optimize.minimize(
        objective, np.zeros(2 * p + 1), jac=True, bounds=bounds, options=options
    ).x
    return v[:p] - v[p:-1], v[-1]


def assert_same_fit(fit, other, X, atol=1e-3):
    """Coefficients on the standardised scale, and the scores. `other` may be (coef, intercept)."""
    coef, intercept = other if isinstance(other, tuple) else (other.coef, other.intercept)
    X, spread = np.asarray(X, float), np.std(np.asarray(X, float), axis=0)
    ours, coef = np.asarray(fit.coef, float), np.asarray(coef, float)
    np.testing.assert_allclose(ours.T * spread, coef.T * spread, atol=atol)
    np.testing.assert_allclose(
        X @ ours + np.asarray(fit.intercept), X @ coef + np.asarray(intercept), atol=5 * atol
    )
