"""Gradient descent, and the loop that drives any optax optimiser."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import plateau
from numpy.testing import assert_allclose

import jaxml
from jaxml import losses
from jaxml.optimize import golden_section, gradient_descent, minimize, scale_by_golden_section


def test_the_six_emails():
    X = np.array(
        [
            [0, 0, 0, 1, 1, 1],
            [1, 0, 0, 1, 0, 0],
            [1, 0, 1, 0, 1, 0],
            [0, 1, 1, 0, 1, 0],
            [1, 0, 1, 1, 0, 1],
            [1, 0, 0, 0, 0, 1],
        ],
        np.float32,
    )
    y = np.array([1, 1, -1, -1, 1, 1])

    def scores(params):
        return X @ params["weights"] + params["intercept"]

    given = {"weights": jnp.array([1.0, 0, 0, 1, 0, 1]), "intercept": -1.5}
    assert scores(given).tolist() == [0.5, 0.5, -0.5, -1.5, 1.5, 0.5]
    start = {"weights": np.zeros(6), "intercept": 0}
    for rate in (None, 0.1):
        found = gradient_descent(
            lambda p: losses.squared(scores(p), y).mean(), start, learning_rate=rate
        )
        assert found.converged and losses.zero_one(scores(found.params), y).sum() == 0


def bowl(x):
    return jnp.sum(jnp.array([1.0, 5.0]) * (x - jnp.array([3.0, -1.0])) ** 2)


@pytest.mark.parametrize("floor", [0, 1])
def test_the_default_stop_does_not_depend_on_the_scale_of_the_loss(floor):
    def run(scale):
        def loss(x):
            return scale * (bowl(x) + floor)

        searched = gradient_descent(loss, jnp.zeros(2))
        return searched, gradient_descent(loss, jnp.zeros(2), learning_rate=0.05 / scale)

    for found in jax.vmap(run)(10.0 ** jnp.arange(-20.0, 21, 5)):
        assert found.converged.all() and (found.iterations < 200).all()
        assert_allclose(found.params, np.tile([3, -1], (9, 1)), atol=2e-3)


def test_a_rate_too_small_to_change_the_loss_is_not_convergence():
    with pytest.warns(jaxml.ConvergenceWarning):
        found = gradient_descent(bowl, jnp.ones(2), learning_rate=1e-12, max_iter=20)
    assert found.status == "not_converged"
    assert gradient_descent(bowl, jnp.array([3, -1])).iterations == 1


def test_tol_steps_and_history():
    found = gradient_descent(bowl, jnp.zeros(2), learning_rate=0.05, tol=1e-3, history=True)
    changes = -np.diff(found.history[: found.iterations + 1])
    assert (changes[:-1] > 1e-3).all() and changes[-1] <= 1e-3
    assert np.isnan(found.history[found.iterations + 1 :]).all()

    def run(rate):
        return gradient_descent(lambda x: x**2, 1, learning_rate=rate, steps=3, history=True)

    assert_allclose(run(0.1).history, 0.64 ** np.arange(4), rtol=1e-6)
    assert_allclose(jax.grad(lambda rate: run(rate).params)(0.1), -6 * 0.8**2, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"steps": 5}, {"steps": 500}, {"max_iter": 5}])
def test_divergence_is_named_and_the_iterate_stays_finite(options):
    with pytest.warns(jaxml.ConvergenceWarning, match="step size"):
        found = gradient_descent(bowl, jnp.zeros(2), learning_rate=1.0, **options)
    assert found.status == "diverged"
    chex.assert_tree_all_finite((found.params, found.value))


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.lbfgs(),
        optax.lbfgs(linesearch=scale_by_golden_section()),
        optax.adam(optax.warmup_cosine_decay_schedule(0, 0.1, 10, 2000)),
        optax.sgd(0.02, momentum=0.9),
    ],
)
@pytest.mark.lenient
def test_minimize_with_any_optimiser(optimizer):
    found = minimize(lambda x: bowl(x) + 1, jnp.zeros(2), optimizer)
    assert found.converged
    assert_allclose(found.params, [3, -1], atol=1e-2)


@pytest.mark.skipif(jax.config.jax_check_tracer_leaks, reason="the leak check turns caches off")
def test_a_second_call_does_not_compile(caplog):
    gradient_descent(bowl, jnp.zeros(2), learning_rate=0.05), golden_section(plateau, 0, 1)
    start = jnp.ones(2)
    with jax.log_compiles():
        gradient_descent(bowl, start, learning_rate=0.04), golden_section(plateau, 0, 2)
    assert "Compiling" not in caplog.text
