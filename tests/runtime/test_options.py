"""A loss or a metric means what its function means now, and its options are traced values."""

import dataclasses
import functools
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.special
from closure_cases import IDS, X, Y, no_compiling
from numpy.testing import assert_allclose
from sklearn.metrics import mean_pinball_loss

import jaxml
from jaxml import evaluation, losses, metrics
from jaxml.linear import Linear, Ridge

GRID = {"strength": [1.0, 0.01]}
NOW = {"tau": 0.5}


def expectile(score, y, tau, xp=jnp):
    return xp.where(y > score, tau, 1 - tau) * (score - y) ** 2


def reads_a_global(score, y):
    return expectile(score, y, NOW["tau"])


def optimum(loss, strength=0.1):
    """The slopes and the intercept, by SciPy."""

    def objective(w):
        return loss(X @ w[:2] + w[2], Y).mean() + strength / 2 * np.sum((w[:2] * X.std(0)) ** 2)

    return scipy.optimize.minimize(objective, np.zeros(3), method="SLSQP", tol=1e-14).x


def fitted(loss):
    fit = jaxml.fit(Linear(loss, 0.1), X, Y)
    return jnp.append(fit.coef, fit.intercept)


@dataclasses.dataclass
class Expectile:
    tau: np.ndarray

    def __call__(self, score, y):
        return expectile(score, y, self.tau[0])

    def method(self, score, y):
        return self(score, y)


@pytest.mark.parametrize("kind", ["global", "object", "method", "fresh", "option", "partial"])
def test_a_changed_loss_is_fitted_as_it_is_now_without_compiling(kind, caplog):
    own = Expectile(np.zeros(1, np.float32))

    def run(tau):
        NOW["tau"] = own.tau[0] = tau
        loss = {
            "global": reads_a_global,
            "object": own,
            "method": own.method,
            "fresh": lambda score, y: expectile(score, y, tau),
            "option": losses.Loss(expectile).with_options(tau=tau),
            "partial": functools.partial(expectile, tau=tau),
        }[kind]
        expected = optimum(functools.partial(expectile, tau=tau, xp=np))
        assert_allclose(fitted(loss), expected, atol=1e-3)

    run(0.1)
    with no_compiling(caplog):
        run(0.9)


def test_a_study_of_a_fresh_loss_and_link_is_current_and_does_not_compile(caplog):
    def run(tau, unit):
        loss = losses.Loss(lambda s, y: expectile(s, y, tau), inverse_link=lambda s: unit * s)
        cv = jaxml.cross_validate(Linear(loss), X, Y, folds=IDS, grid=GRID)
        assert cv.fit.readout.loss is loss
        errors = expectile(np.asarray(cv.predictions) / unit, Y, tau, np)
        assert_allclose(cv.mean[cv.best_index], errors.mean(), rtol=1e-5)

    run(0.1, 2.0)
    with no_compiling(caplog):
        run(0.9, 3.0)


def test_a_bare_loss_is_selected_by_itself():
    def smoothed(score, y):
        return 0.9 * (y - score) + 0.05 * jax.nn.softplus((score - y) / 0.05)

    cv = jaxml.cross_validate(Linear(smoothed), X, Y, folds=IDS)
    assert cv.metric == "loss"
    assert_allclose(cv.mean.min(), mean_pinball_loss(Y, cv.predictions, alpha=0.9), rtol=0.03)
    assert 0.85 <= np.mean(jaxml.predict(cv.fit, X) >= Y) <= 0.95


def test_a_metric_reads_its_price_now(caplog):
    def cost(y, prediction, *, sample_weight):
        worst = int(NOW["share"] * len(y))  # The meaning depends on the number of rows.
        return NOW["price"] * jnp.sort(sample_weight * abs(y - prediction))[-worst:].mean()

    def run():
        metric = metrics.Metric(lambda *a, **k: cost(*a, **k), greater_is_better=False)
        cv = jaxml.cross_validate(Ridge(0.1), X, Y, folds=IDS, metric=metric)
        errors = np.sort(abs(Y - np.asarray(cv.predictions)).reshape(20, 3), axis=0)
        expected = NOW["price"] * errors[-int(20 * NOW["share"]) :].mean(axis=0)
        assert_allclose(cv.scores[:, 0], expected, rtol=1e-5)

    for NOW["price"], NOW["share"] in ((1.0, 0.1), (1.0, 0.15)):
        run()
    NOW["price"] = 7.0
    with no_compiling(caplog):
        run()


@pytest.mark.parametrize("model", [Ridge(0.1), Ridge()], ids=["together", "alone"])
def test_a_metric_is_current_in_the_bootstrap(model):
    def cost(y, prediction, *, sample_weight):
        return NOW["price"] * metrics.mean_absolute_error(
            y, prediction, sample_weight=sample_weight
        )

    found, options = [], {"key": jax.random.key(0), "draws": 2}
    for NOW["price"] in (1.0, 3.0):
        metric = metrics.Metric(cost, greater_is_better=False)
        found.append(evaluation.bootstrap(model, X, Y, metric=metric, **options).score.samples)
    assert_allclose(found[1], 3 * found[0], rtol=1e-5)


def huber(delta):
    return losses.huber.with_options(delta=delta)


def test_vmap_and_grad_over_delta():
    def reference(delta):
        return optimum(lambda score, y: scipy.special.huber(delta, score - y))

    deltas = [0.3, 1.5]
    fits = jax.vmap(lambda delta: jaxml.fit(Linear(huber(delta), 0.1), X, Y))(jnp.array(deltas))
    assert_allclose(fits.coef, [reference(delta)[:2] for delta in deltas], atol=1e-3)
    assert jaxml.predict(jax.tree.map(lambda a: a[0], pickle.loads(pickle.dumps(fits))), X).size
    slope = jax.grad(lambda delta: fitted(huber(delta))[0])(0.7)
    assert_allclose(slope, (reference(0.701) - reference(0.699))[0] / 0.002, rtol=0.02)


def test_a_model_has_a_node_for_its_loss_only_with_options():
    """A checkpoint records even an empty node, and those of 0.3.0 have none."""

    def losses_in(model):
        nodes = jax.tree.leaves(model, lambda node: isinstance(node, losses.Loss))
        return [node for node in nodes if isinstance(node, losses.Loss)]

    assert not losses_in([Ridge(0.1), Linear(reads_a_global), jaxml.Custom(abs, abs)])
    assert jax.tree.leaves(losses_in(Linear(huber(2)))) == [2]


def test_a_jitted_fit_takes_any_delta():
    chex.clear_trace_counter()
    fit = jax.jit(chex.assert_max_traces(jaxml.fit, 1))
    for delta in (0.5, 2):
        model = Linear(huber(delta), 0.1)
        chex.assert_trees_all_close(fit(model, X, Y).coef, jaxml.fit(model, X, Y).coef, atol=1e-4)
    zero_scores = jax.jit(lambda fit: fit.readout.loss(0 * Y, Y))
    zero_scores(jaxml.fit(model, X, Y))
    with pytest.raises(ValueError, match="traced delta"):  # It is no other fit's.
        zero_scores(fit(model, X, Y))
    with pytest.raises(ValueError, match="traced delta"):
        evaluation.holdout(X, Y).score(fit(model, X, Y))
    negative = jax.tree.map(lambda leaf: -leaf if leaf == 2 else leaf, model)
    assert not fit(negative, X, Y).converged
    with pytest.raises(ValueError, match="delta must be positive"):
        huber(0)


def test_grad_of_a_study_whose_loss_closes_over_the_variable(x64):
    def study(tau, grid=None):
        model = Linear(lambda score, y: expectile(score, y, tau))
        return jaxml.cross_validate(model, X, Y, folds=IDS, grid=grid)

    slope = jax.grad(lambda tau: study(tau).mean.min())(0.3)
    study = functools.partial(study, grid=study(0.3).grid)  # The path counts as given.
    assert_allclose(slope, (study(0.3001).mean.min() - study(0.2999).mean.min()) / 2e-4, rtol=1e-3)


def test_a_loss_is_current_on_a_mesh():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("i",))
    for tau in (0.1, 0.9):
        loss = losses.Loss(expectile).with_options(tau=tau)
        model = jaxml.Custom(lambda X, y, w: 0.0, lambda _, X: X[:, 0], loss)
        cv = jaxml.cross_validate(model, X, Y, folds=IDS, mesh=mesh)
        assert cv.fit.readout.loss.name == f"expectile(tau={tau})"
        assert_allclose(cv.mean, expectile(X[:, 0], Y, tau, np).mean(), rtol=1e-5)


def test_an_own_loss_keeps_float64_accuracy_in_a_wide_stage():
    loss = losses.Loss(lambda score, y: jnp.cosh(score - y) * 0.5).current(0, wide=True)
    with jax.enable_x64():
        value = jax.jit(losses.Loss.example)(loss, np.array([0.1]), np.float64(0.7))
        assert_allclose(value, np.cosh(0.6) / 2, rtol=1e-14)
