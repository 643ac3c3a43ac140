"""The cases and checks that the tests of linear models and their solvers share."""

import contextlib
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import refit
from sklearn import metrics as sk

import jaxml
from benchmarks.convergence import tables
from jaxml import linear, losses
from jaxml._runtime import host
from jaxml.linear import _direct

TECATOR = tables.real("modeldata", "meats")
RAW = {"standardize": False}


@pytest.fixture(autouse=True, params=["as small", "as large"])
def each_route(request, monkeypatch):
    """The tests' problems are small. This also gives them to the code that large ones get."""
    if request.param == "as large":
        monkeypatch.setattr(host, "LIMIT", 0)
        monkeypatch.setattr(_direct, "_MOST_FOR_ONE", 0)


@contextlib.contextmanager
def compilations():
    names = []

    def listen(event, seconds, **details):
        names.extend([details.get("fun_name")] * ("backend_compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def assert_optimal(case, fit):
    assert fit.converged
    assert case.judge(jax.device_get(fit))[0] <= 1


MODELS = {
    "ridge": (linear.Ridge(0.05), "regression"),
    "lasso": (linear.Lasso(0.05), "regression"),
    "logistic": (linear.Logistic(0.05), "binary"),
    "l1 logistic": (linear.Logistic(0.02, 1), "binary"),
    "poisson": (linear.Linear(losses.poisson, 0.05), "counts"),
}
each_model = pytest.mark.parametrize(("model", "kind"), MODELS.values(), ids=MODELS)


def log_cosh(score, y):
    return jnp.logaddexp(score - y, y - score)


CASES = [
    ("squared", "regression"),
    ("squared", "targets"),
    ("logistic", "binary"),
    ("logistic", "classes"),
    ("squared_hinge", "binary"),
    ("huber", "regression"),
    ("poisson", "counts"),
    ("log_cosh", "regression"),
]


def model_for(loss, *arguments, **options):
    loss = (
        losses.huber.with_options(delta=1) if loss == "huber" else getattr(losses, loss, log_cosh)
    )
    return linear.Linear(loss, *arguments, **options)


def peer_score(loss, kind, scores, y, w):
    if loss == "squared_hinge":
        return np.average(np.maximum(1 - (2 * y - 1) * scores, 0) ** 2, weights=w)
    if loss == "logistic":
        odds = np.exp(np.c_[0 * y, scores] if kind == "binary" else scores)
        return sk.log_loss(y, odds / odds.sum(axis=1, keepdims=True), sample_weight=w)
    return sk.mean_squared_error(
        y, np.exp(scores) if loss == "poisson" else scores, sample_weight=w
    )


def check_folds(loss, kind, X, y, w, strengths, l1_ratio, rtol=2e-4, **options):
    ids = np.arange(len(y)) % 3
    metric = {"logistic": None, "squared_hinge": "loss"}.get(loss, "mean_squared_error")
    model = model_for(loss, l1_ratio=l1_ratio, **options)
    grid = {"strength": strengths}
    cv = jaxml.cross_validate(model, X, y, folds=ids, grid=grid, sample_weight=w, metric=metric)
    for fold, (candidate, strength) in itertools.product(range(3), enumerate(strengths)):
        out = ids == fold
        coef, level = refit(loss, X[~out], y[~out], w[~out], strength, l1_ratio, **options)
        expected = peer_score(loss, kind, X[out] @ coef + level, y[out], w[out])
        assert_allclose(cv.scores[fold, candidate], expected, rtol=rtol)
    return cv


def optimality(fit, X, y, w, strengths, l1_ratio):
    """The largest violation of the optimality conditions on standardised columns, in float64."""
    w, coef = w / w.sum(), np.asarray(fit.coef, float)
    spread = np.sqrt(w @ (X - w @ X) ** 2)
    scores = (X - np.asarray(fit.origin, float).sum(axis=0)) @ coef + float(fit.level)
    residuals = (1 / (1 + np.exp(-scores)) if fit.classes else scores) - y
    pull = (w * residuals) @ (X - w @ X) / spread + strengths * (1 - l1_ratio) * coef * spread
    l1 = strengths * l1_ratio
    gaps = np.where(coef == 0, np.maximum(abs(pull) - l1, 0), pull + l1 * np.sign(coef))
    rounding = 0 if fit.classes else 0.05 * np.linalg.norm(coef * spread)
    return max(abs(gaps).max(), abs(w @ residuals)) / (np.sqrt(w @ residuals**2) + rounding)
