"""A penalty of the user's, against references in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import ElasticNet

import jaxml
from jaxml import cross_validate, extend, linear, penalties

X, y = load_diabetes(return_X_y=True)
Z = (X - X.mean(axis=0)) / X.std(axis=0)


@extend.frozen
class Positive(extend.Penalty):
    def value(self, coef):
        return coef.sum()

    def prox(self, coef, step):
        return jnp.maximum(coef - step, 0)

    def max_strength(self, gradient):
        return jnp.maximum(-gradient.min(), 0)


@extend.frozen
class Scaled(penalties.L1):
    """The built-in penalty, by the general solver."""

    factor: float = 1.0

    def value(self, coef):
        return self.factor * super().value(coef)

    def prox(self, coef, step):
        return super().prox(coef, self.factor * step)

    def max_strength(self, gradient):
        return super().max_strength(gradient) / self.factor


def test_the_positive_elastic_net_equals_scikit_learns_along_its_path():
    cv = cross_validate(linear.ElasticNet(None, 0.9, penalty=Positive()), X, y, path=True)
    assert cv.converged.all() and not cv.path.coef[0].any() and cv.path.coef[1].any()
    for strength, coef in zip(cv.grid["strength"][5::11], cv.path.coef[5::11], strict=True):
        peer = ElasticNet(float(strength), l1_ratio=0.9, positive=True, tol=1e-12).fit(Z, y)
        assert_allclose(coef * X.std(axis=0), peer.coef_, atol=5e-3)


@pytest.mark.parametrize("case", ["softmax", "wide sparse", "unpenalised"])
def test_it_equals_the_built_in_solvers(case):
    rng, options = np.random.default_rng(0), {}
    kind, data = linear.Lasso, (X, y)
    if case == "softmax":
        kind, data = linear.Logistic, load_wine(return_X_y=True)
        options = {"l1_ratio": 1.0}
    elif case == "wide sparse":
        wide = scipy.sparse.random_array((60, 400), density=0.2, rng=rng).tocsr()
        data = wide, wide[:, :3].sum(axis=1) * 9 + rng.normal(size=60)
    else:
        options = {"penalty_factor": [0, 2, *[1] * 8]}
    own = jaxml.fit(kind(0.01, penalty=Scaled(2.0), **options), *data)
    scores = [
        jaxml.decision_function(f, data[0]) for f in (own, jaxml.fit(kind(0.02, **options), *data))
    ]
    assert_allclose(*scores, atol=3e-3 * np.std(scores[1]))


def test_derivatives_equal_those_of_the_built_in_penalty():
    def first(model, weights):
        return jaxml.predict(jaxml.fit(model, Z[:80], y[:80], sample_weight=weights), Z[80:81])[0]

    slopes = jax.grad(lambda f, w: first(linear.Lasso(2.0, penalty=Scaled(f)), w), (0, 1))(
        1.0, np.ones(80)
    )
    expected = jax.grad(lambda f, w: first(linear.Lasso(2 * f), w), (0, 1))(1.0, np.ones(80))
    for ours, theirs in zip(slopes, expected, strict=True):
        assert_allclose(ours, theirs, atol=5e-3 * abs(theirs).max())


def test_mistakes_are_named():
    @extend.frozen
    class Flat(Positive):
        def prox(self, coef, step):
            return coef.ravel()

    with pytest.raises(ValueError, match=r"prox must give shape \(10, 1\)"):
        jaxml.fit(linear.Lasso(0.1, penalty=Flat()), X, y)
    with pytest.raises(TypeError, match=r"penalty must be an extend.Penalty"):
        linear.Lasso(0.1, penalty="l1")
    with pytest.warns(jaxml.ConvergenceWarning, match="max_iter"):
        jaxml.fit(linear.Lasso(0.01, penalty=Scaled(), max_iter=10), X, y)
    with pytest.raises(TypeError, match="Lasso"):
        linear.Ridge(0.1, penalty=Positive())


def test_a_penalty_in_a_grid_takes_effect():
    cv = cross_validate(
        linear.Linear(jaxml.losses.squared, 0.1), X, y, grid={"penalty": [Positive()]}
    )
    assert cv.fit.coef.min() == 0
