"""A pipeline step: clip each column to some standard deviations about its mean."""

import jax
import jax.numpy as jnp
from sklearn.datasets import load_breast_cancer

import jaxml
from jaxml import extend, linear


@extend.frozen
class ClipFit(extend.Fit):
    lower: jax.Array
    upper: jax.Array

    def transform(self, X: jax.Array) -> jax.Array:
        return jnp.clip(X, self.lower[None], self.upper[None])


@extend.frozen
class Clip(extend.Step):
    deviations: float = 3.0

    def fit(self, data: extend.Data, key: jax.Array | None) -> ClipFit:
        shares = data.weights / data.weights.sum()  # It is given training rows only.
        mean = shares @ data.X
        reach = self.deviations * jnp.sqrt(shares @ (data.X - mean[None]) ** 2)
        return ClipFit(mean - reach, mean + reach)


X, y = load_breast_cancer(return_X_y=True)
extend.check_model(Clip(), X)
model = jaxml.Pipeline(Clip(), linear.Logistic())
cv = jaxml.cross_validate(model, X, y, grid={"deviations": [1.0, 2.0, 4.0]})
print(cv)
