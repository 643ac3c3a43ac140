"""Linear models solved by gradient descent or an optax optimiser."""

import optax
import pytest
from numpy.testing import assert_allclose
from reference import assert_same_fit, problem

import jaxml
from jaxml import linear, optimize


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
