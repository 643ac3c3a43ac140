"""jaxml's compiled programs are bounded, nobody else's are touched, and its threads are safe."""

import gc
from concurrent.futures import ThreadPoolExecutor

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import normal
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml import cluster, linear, neighbors
from jaxml._runtime import programs, threads
from jaxml._runtime.arrays import float_dtype
from jaxml._runtime.stages import compiled


@pytest.fixture
def limit(monkeypatch):
    """Sets the limit of an empty store."""
    monkeypatch.setattr(programs, "_programs", {})
    return lambda size: monkeypatch.setattr(programs, "LIMIT", size)


def count_alive():
    gc.collect()
    return len(jax.devices()[0].client.live_executables())


def use(rows):
    X, y, _ = problem(rows, 3, "binary")
    start, X, key = X[:2], jax.device_put(X), jax.random.key(0)
    for model in (linear.Logistic(), neighbors.KNN(3, "classification")):
        cv = jaxml.cross_validate(model, X, y, folds=2, key=key)
        jaxml.predict(cv.fit, X)
        jaxml.predict_proba(cv.fit, X)
    jaxml.predict(jaxml.fit(cluster.KMeans(2, init=start), X), X)


def test_new_shapes_leave_no_program_behind(limit):
    limit(1)
    use(100)
    before = count_alive()
    use(110)
    assert count_alive() == before


def test_the_least_recently_used_goes_and_the_users_own_stay(limit):
    traced = []

    @compiled
    def double(x):
        traced.append(len(x))
        return 2 * x

    chex.clear_trace_counter()
    own = jax.jit(chex.assert_max_traces(lambda x: jnp.tanh(x), 1))
    limit(3 * (programs._OVERHEAD + 1))
    for size in [1, 2, 3, 1, 4, 1, 5, 1, 4, 2]:
        assert double(np.ones(size)).tolist() == [2] * size
        own(np.ones(1))
    assert traced == [1, 2, 3, 4, 5, 2]


def test_the_traces_of_jaxs_own_functions_are_bounded(limit):
    from jax._src.interpreters.partial_eval import trace_to_jaxpr

    limit(100)
    shapes = compiled(lambda x: jnp.where(x > 0, jnp.tanh(x), x).sum()).eval_shape
    counts = []
    for size in range(1, 40):
        shapes(np.ones(size))
        counts.append(len(trace_to_jaxpr.cache_keys()))
    assert max(counts[25:]) <= max(counts[10:25])


def test_a_static_argument_keeps_its_type(limit):
    constant = compiled(lambda *, value: jnp.asarray(value))
    assert [constant(value=value).dtype.kind for value in (1, True, 1.0)] == ["i", "b", "f"]


def test_threads_get_their_answers_while_programs_are_dropped(limit):
    limit(100)
    total = compiled(lambda x: jnp.cumsum(x)[-1])
    sizes = np.random.default_rng(0).integers(1, 9, 48)
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda size: total(np.arange(size)), sizes))
    assert_allclose(totals, sizes * (sizes - 1) / 2)
    assert len(programs._programs) <= 2


def test_threads_get_the_caller_s_settings_and_pass_on_errors(x64):
    assert threads.spread(lambda _: float_dtype(), range(4)) == [np.float64] * 4
    with pytest.raises(ZeroDivisionError):
        threads.spread(lambda number: 1 / number, range(4))


def test_fits_that_call_lapack_do_not_run_side_by_side(monkeypatch):
    """Batched calls from as many threads as XLA has would deadlock."""
    monkeypatch.delattr(threads, "spread")
    model = jaxml.Custom(lambda X, y, w: jax.numpy.linalg.solve(X.T @ X, y @ X), lambda c, X: X @ c)
    X = normal(40, 3)
    assert jaxml.cross_validate(model, X, X[:, 0], folds=2).mean[0] < 1e-9
