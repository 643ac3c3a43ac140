"""Problems of nearly one shape share their programs, and padding changes no result."""

import jax
import numpy as np
import pytest
import scipy.sparse
from linear_cases import MODELS, compilations
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml._runtime import buckets, host
from jaxml.linear import _direct


@pytest.mark.parametrize("name", ["ridge", "lasso", "l1 logistic", "poisson"])
def test_near_shapes_compile_nothing_and_equal_the_unpadded_study(name, monkeypatch):
    monkeypatch.setattr(host, "LIMIT", 2000)
    monkeypatch.setattr(_direct, "_MOST_FOR_ONE", 0)
    model, kind = MODELS[name]
    X, y, w = problem(251, 7, kind)

    def study(n, p):
        tuned = model.replace(strength=None)
        return jaxml.cross_validate(tuned, X[:n, :p], y[:n], sample_weight=w[:n], path=True)

    study(251, 7)
    with compilations() as compiled:
        padded = study(249, 6)
    assert not compiled
    monkeypatch.setattr(buckets, "MOST_VALUES", 0)
    plain = study(249, 6)
    assert_allclose(padded.grid["strength"], plain.grid["strength"], rtol=1e-5)
    assert_allclose(padded.scores, plain.scores, rtol=1e-4)
    spread = X[:, :6].std(axis=0)[None]
    assert_allclose(*(np.asarray(cv.path.coef) * spread for cv in (padded, plain)), atol=1e-4)


@pytest.mark.parametrize("name", ["ridge", "l1 logistic"])
def test_near_sparse_shapes_compile_nothing_and_equal_the_unpadded_study(name, monkeypatch):
    model, kind = MODELS[name]
    X, y, _ = problem(100, 599, kind)
    X = scipy.sparse.csr_array(X / X.std(axis=0) * (np.random.default_rng(0).random(X.shape) < 0.1))
    jaxml.cross_validate(model, X, y)
    with compilations() as compiled:
        padded = jaxml.cross_validate(model, X[:-1, :-1], y[:-1])
    assert not compiled
    monkeypatch.setattr(buckets, "MOST_VALUES", 0)
    assert_allclose(padded.scores, jaxml.cross_validate(model, X[:-1, :-1], y[:-1]).scores, 1e-3)


def test_an_expanding_window_seldom_compiles():
    X, y, _ = problem(400, 5)
    with compilations() as compiled:
        for n in range(100, 400, 3):
            jaxml.predict(jaxml.fit(MODELS["lasso"][0], X[:n], y[:n]), X[n : n + 1])
    assert len(compiled) <= 4


def test_near_numbers_of_candidates_share_a_solver():
    X, y, _ = problem(60, 5)

    def study(count):
        grid = {"strength": np.geomspace(1, 0.01, count)}
        return jax.device_get(jaxml.cross_validate(MODELS["lasso"][0], X, y, grid=grid))

    study(35)
    with compilations() as compiled:
        assert study(34).scores.shape == (5, 34)
    assert not compiled
