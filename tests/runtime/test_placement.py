"""A call runs where its data is, and keeps no hold on the caller's arrays."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import stored_cases
from jax.experimental.sparse import BCOO
from jax.sharding import Mesh, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal
from stored_cases import GRID, X, y

import jaxml
from jaxml import (
    cluster,
    decomposition,
    density,
    evaluation,
    linear,
    losses,
    metrics,
    neighbors,
    optimize,
    sharding,
)
from jaxml._runtime import host
from jaxml._runtime.arrays import aligned_empty

OWN, SHARED = PartitionSpec("problems"), PartitionSpec()
TABLES = np.float32([X - X.mean(axis=0), np.cos(X)])
TARGETS = np.float32([y, y[::-1]]) - np.float32(y.mean())
KEY = jax.random.key(0)
CASES = {name: case[0] for name, case in stored_cases.models().items()}


def sharded(function, specs, jit=jax.jit):
    """Like `vmap` over the arguments that are `OWN`, with one problem on each device."""

    def one(*blocks):
        own = (b[0] if spec == OWN else b for b, spec in zip(blocks, specs, strict=True))
        return jax.tree.map(lambda leaf: leaf[None], function(*own))

    mesh = Mesh(np.array(jax.devices()[:2]), ("problems",))
    return jit(jax.shard_map(one, mesh=mesh, in_specs=specs, out_specs=OWN))


def in_turn(function, specs):
    def run(*arrays):
        pairs = list(zip(arrays, specs, strict=True))
        found = [function(*(a[i] if spec == OWN else a for a, spec in pairs)) for i in range(2)]
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *found)

    return run


def study(X, y):
    cv = jaxml.cross_validate(linear.Ridge(), X, y, grid=GRID, folds=2)
    return cv.scores, jaxml.predict(cv.fit, X), metrics.roc_auc(y > 0, X[:, 0])


def other_models(X, y):
    steps = decomposition.PCA(2), cluster.KMeans(2)
    fit = jaxml.fit(jaxml.Pipeline(*steps, neighbors.KNN(3, "regression")), X, y, key=KEY)
    return jaxml.predict(fit, X), density.log_density(jaxml.fit(density.Normal(), X), X)


def iterative_fits(X, y):
    fits = jaxml.fit(linear.Logistic(0.1), X, y > 0), fit_of("trained")(X)
    return [jaxml.decision_function(fits[0], X), jaxml.predict(fits[1], X)]


def optimisers(X, y):
    line = optimize.golden_section(lambda x: jnp.abs(x - y[0] - X[0, 0]), -20, 20)
    return line.x, optimize.gradient_descent(lambda x: jnp.sum((x - y[:2]) ** 2), X[0, :2]).params


@pytest.mark.lenient
@pytest.mark.parametrize(
    ("function", "specs"),
    [
        (study, (SHARED, OWN)),
        (other_models, (OWN, OWN)),
        (iterative_fits, (OWN, OWN)),
        (optimisers, (OWN, SHARED)),
    ],
)
def test_shard_map_equals_a_loop(function, specs):
    arrays = [a if spec == OWN else a[0] for a, spec in zip((TABLES, TARGETS), specs, strict=True)]
    found, expected = (run(function, specs)(*arrays) for run in (sharded, in_turn))
    chex.assert_trees_all_close(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.lenient
def test_an_optimiser_whose_loss_is_averaged_over_the_devices():
    def solve(own):
        def loss(w):
            return jax.lax.pmean((w - own) ** 2, "problems")

        return (
            optimize.minimize(loss, 1.0, optax.sgd(0.3)).params,
            optimize.gradient_descent(loss, 1.0).params,
            optimize.golden_section(loss, -5, 5).x,
        )

    assert_allclose(sharded(solve, (OWN,))(np.float32([0, 4])), 2, atol=2e-3)


def test_a_fit_on_each_device_refuses_a_loss_that_is_averaged_over_them():
    model = linear.Linear(lambda score, y: jax.lax.pmean((score - y) ** 2, "problems"), 0.1)
    with pytest.raises(ValueError, match=r"jaxml\.sharding\.place"):
        sharded(lambda y: jaxml.fit(model, X, y).coef, (OWN,))(TARGETS)


def test_an_eager_shard_map_of_a_sparse_fit():
    pattern = BCOO.fromdense(TABLES[0])

    def coef(values, y):
        matrix = BCOO((values.ravel(), pattern.indices), shape=pattern.shape)
        return jaxml.fit(linear.Ridge(0.1), matrix, y).coef

    centred = TABLES - TABLES.mean(axis=1, keepdims=True)
    gram, products = centred.mT @ centred / len(X), centred.mT @ TARGETS[..., None] / len(X)
    expected = np.linalg.solve(gram + 0.1 * np.eye(3), products)[..., 0]
    found = sharded(coef, (OWN, OWN), jit=lambda f: f)(TABLES, TARGETS)
    assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "specs", [(OWN, SHARED, SHARED), (SHARED, SHARED, OWN), (OWN, OWN, SHARED)]
)
def test_a_shared_value_gets_the_sum_of_the_devices_derivatives(specs):
    def predicted(y, a, b):
        model = jaxml.Custom(lambda X, y, w: a * b * y.max(), lambda top, X: top + 0 * X[:, 0])
        return jaxml.predict(jaxml.fit(model, X, y), X)[0]

    values = TARGETS, np.float32([2, 3]), np.float32([5, 7])
    arrays = [a if spec == OWN else a[0] for a, spec in zip(values, specs, strict=True)]
    found, expected = (
        jax.value_and_grad(lambda *given, run=run: run(*given).sum(), (0, 1, 2))(*arrays)
        for run in (sharded(predicted, specs), in_turn(lambda y, a, b: a * b * y.max(), specs))
    )
    chex.assert_trees_all_close(found, expected, rtol=1e-5)


def test_a_loss_closes_over_own_and_shared_values(x64):
    x, target, own = np.cos(X[:, 0]), y - y.mean(), np.array([2.0, 3.0])

    def slope(a, b):
        model = linear.Linear(lambda score, y: a * b * (score - y) ** 2 / 2, 1.0, intercept=False)
        return jaxml.fit(model, x[:, None], target).coef[0]

    def formula(a, b):
        return a * b * np.mean(x * target) / (a * b * np.mean(x * x) + x.var())

    found, expected = (
        jax.value_and_grad(lambda *given, run=run: run(*given).sum(), (0, 1))(own, 0.5)
        for run in (sharded(slope, (OWN, SHARED)), formula)
    )
    chex.assert_trees_all_close(found, expected, rtol=1e-6)


def fit_of(name):
    model, _, target = stored_cases.models()[name]
    return lambda X: jaxml.fit(model, X, target, key=KEY)


CALLS = {
    "study": lambda X: jaxml.cross_validate(linear.Lasso(), X, y, grid=GRID, folds=2),
    "trained": fit_of("trained"),
    "nested": lambda X: evaluation.nested_cross_validate(linear.Ridge(), X, y, grid=GRID),
    "density": lambda X: density.log_density(fit_of("normal")(X), X),
    "nearest": lambda X: neighbors.nearest(X, X, 2),
    "metric": lambda X: metrics.r2(y, X[:, 0]),
}


@pytest.mark.lenient
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("limit", [0, host.LIMIT], ids=["compiled", "host"])
def test_the_work_and_the_result_are_on_the_datas_device(call, limit, monkeypatch):
    monkeypatch.setattr(host, "LIMIT", limit)
    device = jax.devices()[3]
    client, values = device.client, np.float32(X)
    jax.clear_caches()
    before = client.live_executables()
    found = call(jax.device_put(values, device))
    used = {
        d for own in client.live_executables() if own not in before for d in own.local_devices()
    }
    assert used == {device} or (not used and (limit or call is CALLS["metric"]))
    with jax.default_device(device):
        by_default = call(values)
    for leaf in jax.tree.leaves((found, by_default)):
        assert not isinstance(leaf, jax.Array) or leaf.devices() == {device}


def test_x_decides_between_devices():
    first, second = jax.devices()[1:3]
    model, values = linear.Ridge(0.1), np.float32(X)
    fit = jaxml.fit(model, jax.device_put(values, first), jax.device_put(np.float32(y), second))
    assert fit.coef.devices() == jaxml.predict(fit, values).devices() == {first}
    assert jaxml.predict(fit, jax.device_put(values, second)).devices() == {second}
    mesh = jax.make_mesh((4,), ("rows",))
    spread = jaxml.predict(fit, jaxml.sharding.place(mesh, values).X)
    assert_allclose(spread, jaxml.predict(jaxml.fit(model, values, y), values), rtol=1e-5)


def adoptable(values):
    """In the one layout that JAX takes without a copy."""
    array = aligned_empty(np.shape(values), np.float32)
    array[...] = values
    return array


def assert_independent(result, *arrays):
    leaves = [leaf for leaf in jax.tree.leaves(result) if isinstance(leaf, jax.Array | np.ndarray)]
    assert all(leaf.is_ready() for leaf in leaves if isinstance(leaf, jax.Array))
    before = [np.array(leaf) for leaf in leaves]
    for array in arrays:
        array[...] = -7
    for leaf, kept in zip(leaves, before, strict=True):
        assert_array_equal(leaf, kept)


@pytest.mark.lenient
def test_predictions_survive_overwriting_x():
    def slowly(_, X):
        delay = jax.lax.fori_loop(0, 300_000, lambda _, a: jnp.sin(a), X[0, 0])
        return X[:, (delay > 9).astype(int)]

    X = adoptable(np.ones((50_000, 2)))
    fit = jaxml.fit(jaxml.Custom(lambda X, y, weights: (), slowly), X[:4], np.ones(4))
    for _ in range(3):
        X[...] = 1
        predictions = jaxml.predict(fit, X)
        X[...] = 0
        assert_array_equal(predictions, 1)


CASES["memory"] = jaxml.Custom(lambda X, y, weights: (X, y, weights), lambda _, X: X[:, 0])
CASES["impute"] = jaxml.preprocessing.Impute()


@pytest.mark.lenient
@pytest.mark.parametrize(
    "name", ["memory", "ridge", "knn_values", "kmeans", "pca", "standardize", "impute"]
)
def test_no_fit_or_output_shares_its_input(name):
    X, y, weights = map(adoptable, (np.sin(stored_cases.X), stored_cases.y, np.ones(48)))
    fit = jaxml.fit(CASES[name], X, y, sample_weight=weights, key=jax.random.key(0))
    call = jaxml.transform if name in ("pca", "standardize", "impute") else jaxml.predict
    assert_independent((fit, call(fit, X)), X, y, weights)


@pytest.mark.lenient
def test_options_are_copied():
    values = adoptable([1, 2])
    loss = losses.Loss(lambda score, y, scales: scales[0] * score).with_options(scales=values)
    model = jaxml.Custom(lambda X, y, w: 0.0, lambda _, X: X, loss, hyper={"scales": values})
    assert_independent(model, values)
    assert_allclose(loss(3.0, 0.0), 3)


@pytest.mark.lenient
def test_optimisers_curves_and_placed_rows_keep_nothing():
    start, scores, X = adoptable([0, 0]), adoptable([0.2, 0.1]), adoptable(np.ones((32, 16)))
    found = optimize.minimize(lambda x: jnp.sum((x * scores) ** 2), start, optax.sgd(0.1))
    placed = sharding.place(jax.sharding.Mesh(np.array(jax.devices()[:2]), ("i",)), X)
    assert_independent((found, metrics.roc_curve([1, 0], scores), placed), start, scores, X)
