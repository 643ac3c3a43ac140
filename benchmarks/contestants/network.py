"""Choose a learning rate for a small network and refit: by jaxml, or by hand in JAX."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import jaxml

VERSION = f"jax {jax.__version__}"
_WIDTH, _STEPS = 32, 200


def _init(key: Array, X: Array) -> tuple[Array, ...]:
    """Drawn in float32, so that the float64 reference starts from the same point."""
    first, second = jax.random.split(key)
    hidden = jax.random.normal(first, (X.shape[1], _WIDTH), "float32").astype(X.dtype)
    output = jax.random.normal(second, (_WIDTH,), "float32").astype(X.dtype)
    return hidden / X.shape[1] ** 0.5, jnp.zeros(_WIDTH), output / 10, jnp.zeros(())


def _apply(params: tuple[Array, ...], X: Array) -> Array:
    return jnp.tanh(X @ params[0] + params[1]) @ params[2] + params[3]


def _loss(params: tuple[Array, ...], X: Array, y: Array) -> Array:
    return optax.sigmoid_binary_cross_entropy(_apply(params, X), y).mean()


@jax.jit
def _fit(X: Array, y: Array, rate: Array) -> tuple[Array, ...]:
    optimizer, params = optax.adam(rate), _init(jax.random.key(0), X)

    def step(carry: Any, _: None) -> tuple[Any, None]:
        updates, state = optimizer.update(jax.grad(_loss)(carry[0], X, y), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    return jax.lax.scan(step, (params, optimizer.init(params)), length=_STEPS)[0][0]


@jax.jit
def _score(X: Array, y: Array, train: Array, test: Array, rate: Array) -> Array:
    return _loss(_fit(X[train], y[train], rate), X[test], y[test])


def prepare(inputs: dict[str, Any], option: str) -> Callable[[], Any]:
    jax.config.update("jax_enable_x64", inputs["reference"])
    X, y, ids, rates = (inputs[name] for name in ("X", "y", "ids", "rates"))
    trains, tests = map(np.array, zip(*jaxml.folds.from_ids(ids), strict=True))
    by_rate = jax.vmap(_score, (None, None, None, None, 0))
    nested = jax.jit(jax.vmap(by_rate, (None, None, 0, 0, None)))
    model = jaxml.Trained(
        _init, _apply, jaxml.losses.logistic, lambda h: optax.adam(h["rate"]), _STEPS
    )

    def ours() -> tuple[Any, Any]:
        cv = jaxml.cross_validate(
            model, X, y, folds=ids, grid={"rate": rates}, key=jax.random.key(0)
        )
        return jax.block_until_ready(cv).scores, cv.best_index

    def by_hand() -> tuple[Any, Any]:
        if option == "vmap":
            scores = nested(X, y, trains, tests, rates)
        else:
            scores = [
                [_score(X, y, *rows, rate) for rate in rates]
                for rows in zip(trains, tests, strict=True)
            ]
        best = np.mean(np.asarray(scores), axis=0).argmin()
        jax.block_until_ready(_fit(X, y, rates[best]))
        return scores, best

    return ours if option == "jaxml" else by_hand


def answer(inputs: dict[str, Any], found: tuple[Any, Any]) -> dict[str, Any]:
    return {"scores": np.asarray(found[0]), "best": found[1]}
