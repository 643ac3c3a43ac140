"""Four models of one's own, tuned on the same folds: a perceptron, an SVM and two networks."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array
from sklearn.datasets import load_breast_cancer

import jaxml
from jaxml import Pipeline, Trained, losses, metrics
from jaxml.preprocessing import Standardize


def zeros(key: Array, X: Array) -> dict[str, Any]:
    return {"coef": jnp.zeros(X.shape[1]), "intercept": 0.0}


def affine(params: dict[str, Array], X: Array) -> Array:
    return X @ params["coef"] + params["intercept"]


def l2(params: dict[str, Array], hyper: Any) -> Array:
    return hyper["strength"] / 2 * jnp.sum(params["coef"] ** 2)


perceptron = Trained(zeros, affine, losses.perceptron, optax.sgd(1.0), steps=2000, batch_size=1)
svm = Trained(
    zeros, affine, losses.hinge, optax.sgd(optax.cosine_decay_schedule(0.5, 500)), 500, penalty=l2
)


def two_layers(key: Array, X: Array, hyper: Any) -> tuple[Array, dict[str, Any]]:
    hidden = jax.random.normal(key, (X.shape[1], hyper["width"])) / X.shape[1] ** 0.5
    return hidden, zeros(key, X @ hidden)


def feed_forward(params: tuple[Array, dict[str, Array]], X: Array) -> Array:
    return affine(params[1], jnp.tanh(X @ params[0]))


def adamw(hyper: Any) -> optax.GradientTransformation:
    return optax.adamw(hyper["learning_rate"], weight_decay=hyper["weight_decay"])


network = Trained(two_layers, feed_forward, losses.logistic, adamw, steps=200)


class Network(nn.Module):
    @nn.compact
    def __call__(self, X: Array, dropout: Array | None = None) -> Array:
        training = dropout is not None
        hidden = nn.relu(nn.BatchNorm(not training, momentum=0.9)(nn.Dense(16)(X)))
        if training:  # nn.Dropout needs a concrete rate, which would compile once for each.
            kept = jax.random.bernoulli(self.make_rng("dropout"), 1 - dropout, hidden.shape)
            hidden = jnp.where(kept, hidden / (1 - dropout), 0)
        return nn.Dense(1)(hidden)


def flax_init(key: Array, X: Array) -> tuple[Any, Any]:
    variables = Network().init(key, X)
    return variables["params"], variables["batch_stats"]


def flax_apply(params: Any, X: Array, state: Any) -> Array:
    return Network().apply({"params": params, "batch_stats": state}, X)


def flax_train(params: Any, state: Any, X: Array, key: Array, hyper: Any) -> tuple[Array, Any]:
    variables, options = {"params": params, "batch_stats": state}, {"rngs": {"dropout": key}}
    scores, changed = Network().apply(
        variables, X, hyper["dropout"], mutable="batch_stats", **options
    )
    return scores, changed["batch_stats"]


flax_network = Trained(
    flax_init,
    flax_apply,
    losses.logistic,
    optax.adam(0.01),
    200,
    batch_size=64,
    train_apply=flax_train,
)

STUDIES = {
    "Perceptron": (perceptron, None),
    "Hinge-loss SVM": (svm, {"strength": [1e-3, 1e-2, 1e-1, 1.0]}),
    "Network": (
        network,
        {"width": [4, 16], "learning_rate": [3e-3, 3e-2], "weight_decay": [0.0, 1.0]},
    ),
    "Flax network": (flax_network, {"dropout": [0.0, 0.3, 0.6]}),
}

X, y = load_breast_cancer(return_X_y=True)
results = {}
for name, (model, grid) in STUDIES.items():
    pipeline, key = Pipeline(Standardize(), model), jax.random.key(0)
    results[name] = jaxml.cross_validate(
        pipeline, X, y, grid=grid, metric=metrics.accuracy, key=key
    )
    print(f"{name}: {results[name]}\n")
