"""Second derivatives against central differences of the first, which are tested on their own."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCOO
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml import linear


def inputs_for(kind):
    X, y, w = problem(30, 3, kind)
    inputs = {"strength": 0.05, "w": w, "X": (X - X.mean(axis=0)) / X.std(axis=0) + 1}
    return (inputs | {"y": y}, None) if kind == "regression" else (inputs, y)


def summary(fit):
    return jnp.sin(fit.coef).sum() + jnp.sin(fit.intercept + 1).sum()


def forward(function):
    return lambda at, along: jax.jvp(jax.grad(function), (at,), (along,))


def backward(function):
    def slope(at, along):
        gradient = jax.grad(function)(at)
        return sum(jnp.vdot(gradient[name], along[name]) for name in at), gradient

    return lambda at, along: jax.grad(slope, has_aux=True)(at, along)[::-1]


def check(function, inputs, mode):
    """`mode(function)` gives the gradient, and its derivative along a direction."""
    rng = np.random.default_rng(0)
    along = {name: value * rng.normal(size=np.shape(value)) for name, value in inputs.items()}
    both = jax.jit(mode(function))
    found = both(inputs, along)[1]
    ahead, behind = (
        both({name: inputs[name] + h * along[name] for name in inputs}, along)[0]
        for h in (1e-5, -1e-5)
    )
    for name in inputs:
        expected = (ahead[name] - behind[name]) / 2e-5
        assert np.abs(expected).max() > 1e-4
        assert_allclose(found[name], expected, atol=1e-5 * np.abs(expected).max(), err_msg=name)


def test_a_ridge_study(x64):
    def function(v):
        model = linear.Ridge(v["strength"])
        cv = jaxml.cross_validate(model, v["X"], v["y"], sample_weight=v["w"], folds=2)
        return cv.mean[0] + summary(cv.fit)

    check(function, inputs_for("regression")[0], forward)


def test_a_softmax_whose_scores_are_centred_at_a_moving_mean(x64):
    inputs, y = inputs_for("classes")

    def function(v):
        model = linear.Logistic(v["strength"], 0.5, tol=1e-12)
        return summary(jaxml.fit(model, v["X"], y, sample_weight=v["w"]))

    check(function, inputs, backward)


def test_a_logistic_fit(x64):
    inputs, y = inputs_for("binary")

    def function(v):
        model = linear.Logistic(v["strength"], tol=1e-12)
        return summary(jaxml.fit(model, v["X"], y, sample_weight=v["w"]))

    check(function, inputs, forward)


def test_the_values_of_a_sparse_matrix(x64):
    inputs = inputs_for("regression")[0]
    X = BCOO.fromdense(np.where(inputs["X"] > 1, inputs["X"], 0))

    def function(v):
        matrix = BCOO((v["X"], X.indices), shape=X.shape)
        model = linear.Ridge(v["strength"], standardize=True)
        return summary(jaxml.fit(model, matrix, v["y"], sample_weight=v["w"]))

    check(function, inputs | {"X": np.asarray(X.data)}, backward)


def test_the_hessian_of_ridge_in_float32_is_that_of_its_formula():
    v = inputs_for("regression")[0]

    def fitted(w):
        model = linear.Ridge(0.1, standardize=False, intercept=False)
        return jaxml.fit(model, v["X"], v["y"], sample_weight=w).coef[0]

    def formula(w):
        weighted = v["X"].T * w[None] / w.sum()
        return jnp.linalg.solve(weighted @ v["X"] + 0.1 * jnp.eye(3), weighted @ v["y"])[0]

    found, expected = (jax.jit(jax.hessian(f))(v["w"]) for f in (fitted, formula))
    assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
