"""Tune one penalty for each feature by gradient descent on the cross-validation score.

The score is now being optimised, so it flatters the result. Only untouched rows can judge it.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import load_diabetes

import jaxml
from jaxml import linear, metrics, optimize


def compare(X: np.ndarray, y: np.ndarray, rows: int) -> dict[str, tuple[float, float]]:
    """The cross-validation error and the test error of each method, trained on the first `rows`."""
    train, test = np.s_[:rows], np.s_[rows:]
    searched = jaxml.cross_validate(linear.Ridge(), X[train], y[train])
    strength = searched.best_params["strength"]

    def study(log_factors: jax.Array) -> jaxml.CrossValidation:
        model = linear.Ridge(strength, penalty_factor=jnp.exp(log_factors))
        return jaxml.cross_validate(model, X[train], y[train])

    start = jnp.zeros(X.shape[1])
    found = optimize.minimize(lambda v: study(v).mean[0], start, optax.adam(0.1), steps=40)
    return {
        name: (
            float(cv.mean[cv.best_index]),
            float(metrics.mean_squared_error(y[test], jaxml.predict(cv.fit, X[test]))),
        )
        for name, cv in {"grid search": searched, "one penalty each": study(found.params)}.items()
    }


rng = np.random.default_rng(0)
synthetic = rng.normal(size=(2100, 40))
results = {
    "40 features, of which 4 matter": compare(
        synthetic, synthetic[:, :4].sum(axis=1) + rng.normal(size=2100), 100
    ),
    "Diabetes": compare(*load_diabetes(return_X_y=True), 300),
}
for data, errors in results.items():
    print(data)
    for method, (validation, test) in errors.items():
        print(f"  {method:18} cross-validation {validation:8.4g}   test {test:8.4g}")
