import math

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import assert_same_fit, problem

import jaxml
from jaxml import linear, losses, optimize
from jaxml.optimize import golden_section, gradient_descent, minimize, scale_by_golden_section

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


def plateau(t):
    return jnp.minimum((t - 0.05) ** 2, 0.01)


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


@pytest.mark.parametrize("solver", [optimize.gradient_descent, optax.lbfgs(), optax.adam(0.05)])
@pytest.mark.parametrize(
    ("model", "kind"), [(linear.Ridge, "regression"), (linear.Logistic, "classes")]
)
@pytest.mark.lenient
def test_a_linear_model_reaches_the_same_optimum_with_any_solver(model, kind, solver):
    X, y, w = problem(kind=kind)
    default, chosen = (
        jaxml.fit(model(0.01, solver=s), X, y, sample_weight=w) for s in (None, solver)
    )
    assert chosen.converged and chosen.iterations > 1
    assert_same_fit(chosen, default, X)


def test_a_solver_in_cross_validation():
    X, y, _ = problem(kind="binary")
    grid = {"strength": [0.1, 0.01]}
    models = [linear.Logistic(solver=s, standardize=False) for s in (None, "gradient_descent")]
    assert_allclose(*(jaxml.cross_validate(m, X, y, grid=grid).scores for m in models), rtol=1e-4)
    with pytest.raises(ValueError, match="L1"):
        jaxml.fit(linear.Lasso(0.1, solver=optax.adam(0.1)), X, y)


def test_a_gradient_through_a_search_that_closes_over_traced_integers():
    def minimiser(slope, count):
        return optimize.golden_section(lambda x: jnp.exp(x) - count * slope * x, -5, 5).x

    assert_allclose(jax.jit(jax.grad(minimiser))(2.0, 3), 0.5, rtol=1e-2)
