"""The bootstrap, and bias and variance, against refits and theory."""

import jax
import numpy as np
import pytest
from helpers import MEAN
from numpy.testing import assert_allclose, assert_array_equal
from reference import problem, refit

from jaxml import Pipeline, evaluation, linear, metrics
from jaxml._selection import sampling
from jaxml.preprocessing import Polynomial

KEY = jax.random.key(0)


def test_bias_and_variance_of_polynomials_on_a_fixed_design():
    x, points, draws = np.linspace(-1, 1, 20)[:, None], np.linspace(-1, 1, 9)[:, None], 2000

    def curve(x):
        return np.sin(2.5 * x[:, 0]) + x[:, 0] ** 2

    def sampler(key):
        return x, curve(x) + 0.5 * np.asarray(jax.random.normal(key, (20,)))

    model, grid = Pipeline(Polynomial(), linear.LeastSquares()), {"degree": [1, 2, 3]}
    found = evaluation.bias_variance(
        model, points, curve(points), sampler=sampler, noise=0.25, draws=draws, grid=grid, key=KEY
    )
    Y = np.array([sampler(key)[1] for key in jax.random.split(KEY, draws)])
    fresh = curve(points) + 0.5 * np.random.default_rng(0).normal(size=(draws, 9))
    for index, degree in enumerate(grid["degree"]):
        hat = np.vander(points[:, 0], degree + 1) @ np.linalg.pinv(np.vander(x[:, 0], degree + 1))
        assert_allclose(
            np.sqrt(found.points.squared_bias[index]),
            abs(hat @ curve(x) - curve(points)),
            atol=0.025,
        )
        assert_allclose(found.points.variance[index], 0.25 * (hat**2).sum(axis=1), rtol=0.1)
        assert_allclose(found.error[index], np.mean((Y @ hat.T - fresh) ** 2), rtol=0.03)
    assert_allclose(found.noise + found.squared_bias + found.variance, found.error)
    assert "degree" in str(found)


@pytest.mark.parametrize("model", [linear.LeastSquares(), MEAN], ids=["linear", "custom"])
def test_the_bootstrap_equals_refits_on_its_draws(model):
    X, y, w = problem(48, 3)
    groups = np.arange(48) // 2
    options = {"draws": 40, "key": KEY, "sample_weight": w, "groups": groups}
    found, parts = (
        evaluation.bootstrap(model, X, y, **options),
        evaluation.bias_variance(model, X, y, **options),
    )
    errors = np.full((40, 48), np.nan)
    for number, (copies, left) in enumerate(sampling.with_replacement(w, groups, 40, KEY)):
        assert_array_equal(copies[::2], copies[1::2])
        coef, level = refit("squared", X, y, w * copies, 1e12 if model is MEAN else 0)
        errors[number, left] = (X @ coef + level - y)[left]
        assert_allclose(
            found.score.samples[number],
            np.average(errors[number, left] ** 2, weights=w[left]),
            1e-3,
        )
        if model is not MEAN:
            assert_allclose(found.coef.samples[number], coef, rtol=1e-3, atol=1e-5)
    assert_allclose(
        [found.score.lower, found.score.upper], np.quantile(found.score.samples, [0.025, 0.975])
    )
    assert parts.noise is None and "95%" in str(found)
    assert_allclose(parts.variance, np.average(np.nanvar(errors, axis=0), weights=w), 1e-3)
    assert_allclose(
        parts.squared_bias, np.average(np.nanmean(errors, axis=0) ** 2, weights=w), 1e-3
    )


def test_copies_of_a_row_share_a_tuning_fold():
    """Otherwise the weakest penalty would win, by remembering them."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 60)), rng.normal(size=40)
    found = evaluation.bootstrap(
        linear.Ridge(), X, y, grid={"strength": [1e3, 1e-3]}, draws=20, key=KEY
    )
    assert np.mean(abs(found.coef.samples).max(axis=1) < 0.01) > 0.7


def test_the_interval_of_a_metric_is_near_the_binomial_one():
    y = np.arange(400) % 2
    found = evaluation.bootstrap(metrics.accuracy, y, y ^ (np.arange(400) < 80), key=KEY).score
    assert_allclose([found.lower, found.upper], 0.8 + np.array([-1.96, 1.96]) * 0.02, atol=0.006)


def test_bias_and_variance_of_a_classifier_over_its_path():
    X, y, _ = problem(kind="binary")
    found = evaluation.bias_variance(linear.Logistic(), X, y, draws=30, key=KEY)
    assert_allclose(found.error[0], np.var(y), 0.06)
    assert found.variance[-1] > found.variance[0] and found.squared_bias[-1] < found.squared_bias[0]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "metric", [metrics.accuracy, metrics.mean_absolute_error, metrics.mean_squared_error]
)
def test_a_mean_over_rows_has_the_draws_of_any_other_metric(metric, weighted):
    y, guess, weights = np.random.default_rng(0).integers(3, size=(3, 3001))
    options = {"sample_weight": weights, "groups": np.arange(3001) // 2} if weighted else {}
    found, expected = (
        evaluation.bootstrap(each, y, guess, key=KEY, draws=30, **options).score.samples
        for each in (metric, lambda *vectors, **named: metric(*vectors, **named))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-6)
