"""A penalty: the group lasso, which keeps or drops each run of adjacent columns as a whole."""

import jax
import jax.numpy as jnp
from sklearn.datasets import load_breast_cancer

import jaxml
from jaxml import extend, linear


@extend.frozen
class Groups(extend.Penalty):
    size: int = extend.static()

    def norms(self, coef: jax.Array) -> jax.Array:
        """Of each group, repeated for each of its columns: (columns, 1)."""
        squares = jnp.sum(coef.reshape(len(coef) // self.size, -1) ** 2, axis=1)
        return jnp.sqrt(jnp.maximum(squares, 1e-30)).repeat(self.size)[:, None]

    def value(self, coef: jax.Array) -> jax.Array:
        return self.norms(coef).sum() / self.size

    def prox(self, coef: jax.Array, step: jax.Array) -> jax.Array:
        return coef * (1 - step / jnp.maximum(self.norms(coef), step))

    def max_strength(self, gradient: jax.Array) -> jax.Array:
        return self.norms(gradient).max()


X, y = load_breast_cancer(return_X_y=True)
X = X.reshape(-1, 3, 10).swapaxes(1, 2).reshape(-1, 30)  # three summaries of each of ten measures
cv = jaxml.cross_validate(linear.Logistic(penalty=Groups(3)), X, y)
print(cv)
print("Measures kept:", cv.one_se_fit.coef.reshape(10, 3).any(axis=1).nonzero()[0])
