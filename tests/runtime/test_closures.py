"""The optimisers, `Custom` and `Trained` run what their functions mean now."""

import functools
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from closure_cases import IDS, X, Y, no_compiling
from jax.sharding import Mesh, PartitionSpec
from numpy.testing import assert_allclose

import jaxml
from jaxml import Custom, Pipeline, Trained, evaluation, linear, losses
from jaxml.optimize import golden_section, gradient_descent, minimize
from jaxml.preprocessing import Standardize

pytestmark = pytest.mark.lenient
NOW = {"a": 1.0}
TARGET = np.zeros(3, np.float32)


def bowl(x):
    return (x - NOW["a"]) ** 2


def test_a_search_reads_a_global_now(caplog):
    def check():
        assert_allclose(golden_section(bowl, -5, 5).x, NOW["a"], atol=1e-3)
        assert_allclose(gradient_descent(bowl, 0.0).params, NOW["a"], atol=1e-3)

    NOW["a"] = 1
    check()
    with no_compiling(caplog):
        for NOW["a"] in (2, 3):
            check()


def in_a_loop(x):
    return jax.lax.fori_loop(0, 2, lambda _, total: total + bowl(x), 0.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: jnp.sum((x - TARGET) ** 2),
        lambda x: jax.jit(lambda x: jnp.sum((x - TARGET) ** 2))(x),
        in_a_loop,
    ],
    ids=["array", "inner jit", "loop"],
)
def test_a_change_is_seen_at_any_depth(f, caplog):
    for value in (1.0, 2.0):
        NOW["a"] = TARGET[:] = value
        assert_allclose(golden_section(f, -5, 5).x, value, atol=1e-3)
    with no_compiling(caplog):
        golden_section(lambda x: f(x), -5, 5)


def distance(x):
    return (x - NOW["a"]) ** 2


def add_distance(total, x):
    return total + distance(x), None


def add_distance_again(_, pair):
    return pair[0], pair[1] + distance(pair[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jax.lax.cond(x > 0, distance, distance, x),
        lambda x: jax.lax.cond(x > 0, distance, jnp.exp, x) + 9.0 * (x <= 0).astype(x.dtype),
        lambda x: jax.lax.scan(add_distance, 0 * x, x[None])[0],
        lambda x: jax.lax.fori_loop(0, 2, add_distance_again, (x, 0 * x))[1],
        jax.checkpoint(distance),
    ],
    ids=["cond", "one branch", "scan", "fori_loop", "checkpoint"],
)
def test_a_lasting_branch_or_loop_body_is_current(function):
    for NOW["a"] in (1.0, 2.0, 3.0, 1.0):
        assert_allclose(golden_section(function, -5, 5).x, NOW["a"], atol=1e-2)


def with_forward_rule():
    @jax.custom_jvp
    def square(error):
        return error**2

    square.defjvps(lambda tangent, _, error: 2 * (error - NOW["a"]) * tangent)
    return square


def with_a_rule_for_one_argument():
    @jax.custom_jvp
    def square(error, fixed):
        return error**2

    @functools.partial(square.defjvp, symbolic_zeros=True)
    def rule(primals, tangents):
        if not isinstance(tangents[1], jax.custom_derivatives.SymbolicZero):
            raise NotImplementedError
        return square(*primals), 2 * (primals[0] - NOW["a"]) * tangents[0]

    return lambda error: square(error, 0.0)


def with_reverse_rule():
    @jax.custom_vjp
    def square(error):
        return error**2

    square.defvjp(lambda e: (e**2, e), lambda e, tangent: (2 * (e - NOW["a"]) * tangent,))
    return square


@pytest.mark.parametrize(
    "make", [with_forward_rule, with_a_rule_for_one_argument, with_reverse_rule]
)
def test_a_changed_derivative_rule_is_seen(make, caplog):
    def step(square):
        found = gradient_descent(square, 3.0, learning_rate=0.5, steps=1)
        return found.params

    square = make()
    for NOW["a"] in (0.1, 0.9):
        assert_allclose(step(square), NOW["a"], atol=1e-6)
    if make is not with_a_rule_for_one_argument:  # That one cannot be compared.
        with no_compiling(caplog):
            step(make())


def test_an_optimiser_made_afresh_does_not_compile_and_a_schedule_is_current(caplog):
    def step(optimizer):
        return minimize(lambda x: x**2 / 2, 1.0, optimizer, steps=1).params

    scheduled = optax.sgd(lambda count: NOW["a"])
    for NOW["a"] in (0.25, 0.5):
        assert step(scheduled) == step(optax.sgd(NOW["a"])) == 1 - NOW["a"]
    with no_compiling(caplog):
        assert step(optax.sgd(lambda count: 0.5)) == step(optax.sgd(0.5)) == 0.5


def test_a_solver_made_afresh_does_not_compile(caplog):
    first = jaxml.fit(linear.Ridge(0.1, solver=optax.sgd(0.5)), X, Y)
    with no_compiling(caplog):
        second = jaxml.fit(linear.Ridge(0.1, solver=optax.sgd(0.5)), X, Y)
    chex.assert_trees_all_equal(first, second)


def test_a_search_in_shard_map_closes_over_own_and_shared_values():
    mesh, own = Mesh(np.array(jax.devices()[:2]), ("i",)), PartitionSpec("i")

    def search(slopes, shared):
        return golden_section(lambda x: jnp.exp(x) - shared * slopes[0] * x, -5, 5).x[None]

    both = jax.shard_map(search, mesh=mesh, in_specs=(own, PartitionSpec()), out_specs=own)
    total = jax.jit(jax.value_and_grad(lambda *a: both(*a).sum(), (0, 1)))
    value, (by_slope, by_shared) = total(jnp.array([1.0, 2.0]), 3.0)
    assert_allclose([value, *by_slope, by_shared], [np.log(18), 1, 0.5, 2 / 3], rtol=5e-3)


def mean_of(X, y, weights):
    return NOW["a"] * weights @ y / weights.sum()


def shifted(mean, X):
    return mean + TARGET[0] * X[:, 0]


@pytest.mark.parametrize("piped", [False, True])
def test_a_custom_model_is_current_and_does_not_compile(piped, caplog):
    def check(model):
        model = Pipeline(Standardize(), model) if piped else model
        cv = jaxml.cross_validate(model, X, Y, folds=IDS, train_scores=True)
        train, x = IDS > 0, X[:, 0]
        x = (x - x[train].mean()) / x[train].std() if piped else x
        expected = NOW["a"] * Y[train].mean() + TARGET[0] * x
        assert_allclose(cv.predictions[~train], expected[~train], atol=1e-5)
        assert_allclose(cv.scores[0], np.mean((expected - Y)[~train] ** 2), rtol=1e-5)
        assert_allclose(cv.train_scores[0], np.mean((expected - Y)[train] ** 2), rtol=1e-5)

    NOW["a"] = TARGET[:] = 1.0
    check(Custom(mean_of, shifted))
    NOW["a"], TARGET[:] = 2.0, -3.0
    with no_compiling(caplog):
        check(Custom(mean_of, shifted))
        check(Custom(lambda X, y, w: mean_of(X, y, w), lambda m, X: shifted(m, X)))


def test_a_fit_predicts_with_its_own_function_as_it_is_now():
    NOW["a"] = 1.0
    jaxml.fit(Custom(mean_of, lambda mean, X: shifted(mean, X)), X, Y)
    fit = jaxml.fit(Custom(mean_of, shifted), X, Y)
    chex.assert_trees_all_equal(pickle.loads(pickle.dumps(fit)), fit)
    for TARGET[0] in (1, 2):
        assert_allclose(jaxml.predict(fit, X), Y.mean() + TARGET[0] * X[:, 0], atol=1e-5)


def test_a_sampler_and_a_model_are_current_in_bias_variance():
    model, TARGET[0], level = Custom(mean_of, shifted), 0, [0.0]
    options = {"key": jax.random.key(0), "noise": 0, "draws": 2}

    def sampler(key):
        return X[:5], np.full(5, level[0])

    for NOW["a"], level[0] in ((1.0, 2.0), (3.0, 5.0)):
        found = evaluation.bias_variance(model, X[:3], np.zeros(3), sampler=sampler, **options)
        assert_allclose(found.squared_bias, (NOW["a"] * level[0]) ** 2, rtol=1e-5)


def line(optimizer, steps, loss=losses.squared, start=0.0):
    return Trained(lambda key, X: jnp.full(2, start), lambda w, X: X @ w, loss, optimizer, steps)


def test_a_trained_model_takes_a_new_rate_and_loss_without_compiling(caplog):
    def check(rate, delta):
        model = line(optax.sgd(rate), 1, losses.huber.with_options(delta=delta))
        fit = jaxml.fit(model, X, Y)
        assert_allclose(fit.params, rate * Y.clip(-delta, delta) @ X / len(Y), rtol=1e-5)
        assert fit.readout.loss.name == f"huber(delta={delta})"

    check(0.1, 0.5)
    with no_compiling(caplog):
        check(0.2, 1.5)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_grad_of_a_study_whose_model_closes_over_the_variable(wrap):
    def ridge(X, y, weights, strength, xp=jnp):
        return xp.linalg.solve((X.T * weights) @ X + strength * xp.eye(2), (X.T * weights) @ y)

    def study(strength):
        model = Custom(lambda X, y, w: ridge(X, y, w, strength), lambda w, X: X @ w + strength / 9)
        return jaxml.cross_validate(model, X, Y, folds=IDS).mean[0]

    def reference(strength):
        fits = np.array([ridge(X, Y, fold != IDS, strength, np) for fold in range(3)])
        return np.mean(((X * fits[IDS]).sum(axis=1) + strength / 9 - Y) ** 2)

    expected = (reference(3.0001) - reference(2.9999)) / 2e-4
    assert_allclose(wrap(jax.grad(study))(3.0), expected, rtol=1e-3)


@pytest.mark.parametrize("optimizer", [None, optax.lbfgs(), optax.adam(0.05)])
def test_complex_parameters(optimizer):
    def distance(z):
        return abs(z - (1 + 2j)) ** 2

    found = minimize(distance, 0j, optimizer) if optimizer else gradient_descent(distance, 0j)
    assert found.converged
    assert_allclose(found.params, 1 + 2j, atol=1e-3)


def test_a_trained_model_with_complex_parameters():
    def apply(z, X):
        return (z * (X[:, 0] - 1j * X[:, 1])).real

    fit = jaxml.fit(Trained(lambda key, X: 0j, apply, losses.squared, optax.sgd(0.5), 60), X, Y)
    assert_allclose(fit.params, complex(*np.linalg.lstsq(X, Y)[0]), atol=1e-4)


def error(w):
    return jnp.mean((X @ w - Y) ** 2) / 2


def by_hand(name, optimizer, steps):
    """As the documentation of each optimiser has it."""
    params = jnp.ones(2)
    params = optax.LookaheadParams.init_synced(params) if name == "lookahead" else params
    extra = {"grad_fn": lambda w, _: jax.grad(error)(w)} if name == "opaque sam" else {}

    def step(carry, _):
        params, state = carry
        grad = jax.grad(error)(getattr(params, "fast", params))
        updates, state = optimizer.update(grad, state, params, **extra)
        return (optax.apply_updates(params, updates), state), None

    params, state = jax.lax.scan(step, (params, optimizer.init(params)), length=steps)[0]
    if "schedule" in name:
        state = state[1] if "chain" in name else state
        return optax.contrib.schedule_free_eval_params(state, params)
    return getattr(params, "slow", params)


SGD, FREE = optax.sgd(0.3), optax.contrib.schedule_free_sgd(0.3)
UNUSUAL = {
    "schedule-free": FREE,
    "chained schedule-free": optax.chain(optax.clip(1.0), FREE),
    "sam": optax.contrib.sam(SGD, optax.sgd(0.05)),
    "opaque sam": optax.contrib.sam(SGD, optax.sgd(0.05), opaque_mode=True),
    "lookahead": optax.lookahead(SGD, 3, 0.5),
    "MultiSteps": optax.MultiSteps(SGD, 2),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_optimisers_with_an_interface_of_their_own(name, caplog):
    # Halfway through a cycle of SAM, the parameters are those of its start.
    expected = by_hand(name, UNUSUAL[name], 6 if name == "sam" else 7)
    assert_allclose(jaxml.fit(line(UNUSUAL[name], 7, start=1.0), X, Y).params, expected, rtol=1e-4)
    assert_allclose(minimize(error, np.ones(2), UNUSUAL[name], steps=7).params, expected, rtol=1e-4)
    assert "lookahead" not in caplog.text


@pytest.mark.parametrize("name", ["lookahead", "MultiSteps"])
def test_a_pause_within_a_cycle_is_not_convergence(name):
    found = minimize(error, np.ones(2), UNUSUAL[name], tol=1e-9)
    assert found.converged
    assert_allclose(found.params, np.linalg.lstsq(X, Y)[0], atol=2e-3)
