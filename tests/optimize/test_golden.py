"""Golden-section search, alone and as a line search."""

import math

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
from helpers import plateau
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxml
from jaxml import optimize
from jaxml.optimize import golden_section, scale_by_golden_section

FUNCTIONS = {
    "parabola": (lambda xp, x: (x - 2) ** 2, -10, 10),
    "kink": (lambda xp, x: abs(x - 0.3) + 1, -1, 4),
    "quartic": (lambda xp, x: x**4 - 3 * x, 0, 3),
    "cosine": (lambda xp, x: xp.cos(x), 1, 6),
    "entropy": (lambda xp, x: x * xp.log(x), 0, 2),
    "lopsided": (lambda xp, x: xp.exp(5 * x) - x, -20, 3),
    "on the lower bound": (lambda xp, x: xp.exp(x), 1, 2),
    "on the upper bound": (lambda xp, x: -xp.sqrt(x), 0, 7),
    "wide": (lambda xp, x: (x - 0.5) ** 2, 0, 999999),
}


@pytest.mark.parametrize(("f", "lower", "upper"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_golden_section_agrees_with_scipy(f, lower, upper):
    options = {"bounds": (lower, upper), "options": {"xatol": 1e-12}}
    peer = scipy.optimize.minimize_scalar(lambda x: f(np, x), **options)
    found = golden_section(lambda x: f(jnp, x), lower, upper)
    assert found.converged
    assert_allclose([found.x, found.value], [peer.x, peer.fun], atol=1e-3)
    with jax.enable_x64():
        assert_allclose(golden_section(lambda x: f(jnp, x), lower, upper).x, peer.x, atol=1e-6)


@pytest.mark.parametrize("tol", [0.5, 1e-2, 1e-4])
def test_one_evaluation_for_each_step(tol):
    seen = []

    def f(x):
        jax.debug.callback(seen.append, x)
        return (x - 0.7) ** 2

    found = jax.block_until_ready(golden_section(f, 0, 2, tol=tol))
    jax.effects_barrier()
    steps = math.ceil(math.log(2 / tol) / math.log((1 + 5**0.5) / 2))
    assert (found.iterations, found.evaluations, len(seen)) == (steps, steps + 3, steps + 3)
    assert abs(found.x - 0.7) < tol


def test_plateaus_nan_and_failure():
    assert_allclose(golden_section(plateau, 0, 1).x, 0.05, atol=1e-6)
    assert_allclose(golden_section(lambda t: plateau(1 - t), 0, 1).x, 0.95, atol=1e-6)
    assert_allclose(golden_section(lambda x: x - jnp.log(x), -100, 2).x, 1, atol=1e-3)
    assert golden_section(lambda x: x, 3, 3).x == 3
    with pytest.warns(jaxml.ConvergenceWarning, match="not finite"):
        found = golden_section(lambda x: x * jnp.nan, 0, 1)
    assert not found.converged and np.isnan(found.x)
    with pytest.warns(jaxml.ConvergenceWarning, match="max_iter"):
        assert golden_section(plateau, 0, 1, max_iter=3).status == "not_converged"
    with pytest.raises(ValueError, match="upper - lower"):
        golden_section(plateau, 1, 0)
    assert jax.jit(lambda upper: golden_section(plateau, 1, upper))(0.0).status == "invalid_input"


def test_the_derivative_of_the_minimiser_is_implicit():
    def search(a, upper):  # The minimum is at log(a), unless the bound comes first.
        found = golden_section(lambda x: jnp.exp(x) - a * x, -5, upper)
        return jnp.stack([found.x, found.value])

    a, upper = jnp.array([0.5, 2, 9]), jnp.array([1.0, 1, 1])
    for differentiate in (jax.jacfwd, jax.jacrev):
        for wrap in (jax.vmap, lambda f: jax.jit(jax.vmap(f))):
            by_a, by_upper = wrap(differentiate(search, (0, 1)))(a, upper)
            assert_allclose(by_a, [[2, np.log(2)], [0.5, -np.log(2)], [0, -1]], atol=2e-3)
            assert_allclose(by_upper, [[0, 0], [0, 0], [1, np.e - 9]], atol=1e-5)
    summed = jax.grad(lambda a: jax.jit(jax.vmap(search))(a, upper)[:, 0].sum())
    assert_allclose(summed(a), [2, 0.5, 0], atol=2e-3)


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def one_search(f, direction, **options):
    search = scale_by_golden_section(**options)
    start = jnp.zeros(())
    return search.update(direction, search.init(start), start, value=f(start), grad=0, value_fn=f)


def test_the_line_search_on_a_plateau_and_uphill():
    assert_allclose(one_search(plateau, jnp.ones(()), tol=1e-4)[0], 0.05, rtol=1e-4)
    for direction in (-1.0, np.nan, 0.0):
        step, state = one_search(plateau, jnp.asarray(direction))
        assert step == 0 and state.value == plateau(jnp.zeros(())) and state.learning_rate == 1


@jax.jit
def search_parabola(at, direction):
    return one_search(lambda t: (t / at - 1) ** 2, direction)[0]


@given(st.floats(-8, 8), st.floats(-8, 8))
def test_the_line_search_brackets_by_itself(where, length):
    assert_allclose(search_parabola(10**where, 10**length), 10**where, rtol=0.011)


@pytest.mark.parametrize("kind", ["chain", "lbfgs"])
def test_the_optax_contract(kind):
    search = scale_by_golden_section()
    optimizer = (
        optax.lbfgs(linesearch=search) if kind == "lbfgs" else optax.chain(optax.sgd(1.0), search)
    )

    def loss(params, shift):
        return rosenbrock(params["x"] - shift)

    chex.clear_trace_counter()

    @jax.jit
    @chex.assert_max_traces(n=1)
    def step(params, state):
        value, grad = optax.value_and_grad_from_state(loss)(params, 1.0, state=state)
        extra = {"value": value, "grad": grad, "value_fn": loss, "shift": 1.0, "unused": 7}
        updates, state = optimizer.update(grad, state, params, **extra)
        return optax.apply_updates(params, updates), state

    params = {"x": jnp.zeros(2)}
    state, values = optimizer.init(params), [loss(params, 1)]
    for _ in range(60):
        params, state = step(params, state)
        values.append(optax.tree.get(state, "value"))
    assert_allclose(values[-1], loss(params, 1), atol=1e-6)
    assert (np.diff(values) <= 0).all() and values[-1] < (1e-8 if kind == "lbfgs" else 4)


def test_a_search_starts_from_the_previous_step():
    search, zero, one = scale_by_golden_section(), jnp.zeros(()), jnp.ones(())
    extra = {"value": 1.0, "grad": 0, "value_fn": lambda t: (t / 1e6 - 1) ** 2}
    _, first = search.update(one, search.init(zero), zero, **extra)
    _, second = search.update(one, first, zero, **extra)
    # Two evaluations bracket the step in 2.6 times its size, and twelve narrow that to 1%.
    assert second.evaluations == 14 < first.evaluations - 5


def test_a_gradient_through_a_search_that_closes_over_traced_integers():
    def minimiser(slope, count):
        return optimize.golden_section(lambda x: jnp.exp(x) - count * slope * x, -5, 5).x

    assert_allclose(jax.jit(jax.grad(minimiser))(2.0, 3), 0.5, rtol=1e-2)
