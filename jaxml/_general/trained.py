"""Any pytree model, trained by any optax optimiser."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, cast

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxml import losses
from jaxml._general.hyper import Hyper, View, call
from jaxml._general.supervised import Supervised, TrainedFit, with_key
from jaxml._inputs import checks, labels
from jaxml._inputs.data import Data
from jaxml._runtime import gather
from jaxml._runtime.closures import call_afresh
from jaxml._runtime.pytree import frozen, static, static_if
from jaxml.extend import Readout
from jaxml.extend._fitting import readout_of
from jaxml.optimize import _descent, _optax
from jaxml.typing import Labels, Scalar


@frozen
class Trained(Supervised):
    """Minimises the weighted mean loss of `apply(params, X)` for a fixed number of steps.

    X may be any pytree of arrays with a leading axis of rows. While fitting, the functions see
    training rows only. Each of them may also name a `hyper` argument.

    Args:
        init: `init(key, X)` gives the parameters.
        apply: `apply(params, X)` gives scores: (n,) for a binary loss and two classes, (n, classes)
            for more or for a multiclass loss, and otherwise the shape of y.
        loss: A `losses.Loss`, or a bare function `loss(score, y)` for regression.
        optimizer: An optax optimiser, or a function from `hyper` to one. With a schedule-free one
            or lookahead, the fit has the point to evaluate.
        steps: How many updates. Finishing them with finite values counts as converged.
        batch_size: Rows for each step, drawn with replacement in proportion to their weight. By
            default every step takes all rows.
        hyper: Named values, which a grid can set or add to. Floats are traced, so new ones do not
            compile. Anything else, such as a width, compiles once for each value.
        penalty: `penalty(params)` is added to the loss.
        train_apply: `train_apply(params, state, X, key)` gives `(scores, state)` while training,
            for dropout and batch statistics. Then `init` gives `(params, state)`, and `apply` may
            name a `state` argument.
        classes: Every possible label. Required when y is traced and not boolean.

    >>> import jaxml
    >>> line = Trained(
    ...     lambda key, X: jnp.zeros(X.shape[1]), lambda w, X: X @ w, losses.squared,
    ...     optax.sgd(0.1), steps=100,
    ... )
    >>> print(f"{jaxml.fit(line, [[1.0], [2.0]], [3, 6]).params[0]:.3f}")
    3.000
    """

    init: Callable[..., Any] = static()
    apply: Callable[..., Array] = static()
    loss: Any = static_if(losses.has_no_options)
    optimizer: optax.GradientTransformation | Callable[..., optax.GradientTransformation] = static()
    steps: int = static()
    _: dataclasses.KW_ONLY
    batch_size: int | None = static(default=None)
    hyper: Mapping[str, Any] | Hyper | None = None
    penalty: Callable[..., Scalar] | None = static(default=None)
    train_apply: Callable[..., tuple[Array, Any]] | None = static(default=None)
    classes: Labels | None = static(default=None)

    def __post_init__(self) -> None:
        if not callable(self.init) or not callable(self.apply):
            raise TypeError("init and apply must be functions: init(key, X) and apply(params, X).")
        if not (_optax.is_optimizer(self.optimizer) or callable(self.optimizer)):
            raise TypeError(f"optimizer must come from optax, or make one, not {self.optimizer!r}.")
        size = None if self.batch_size is None else checks.as_count(self.batch_size, "batch_size")
        vars(self).update(
            loss=losses.as_loss(self.loss),
            steps=checks.as_count(self.steps, "steps", 0),
            batch_size=size,
            hyper=Hyper.of(self.hyper),
            classes=None if self.classes is None else labels.as_classes(self.classes),
        )

    def _train(self, data: Data, key: Array | None) -> TrainedFit:
        if key is None and self.batch_size is not None:
            raise TypeError("Minibatches are drawn at random. Pass key=jax.random.key(0).")
        view, readout = View(Hyper.of(self.hyper)), cast(Readout, readout_of(self, data))
        optimizer = self.optimizer(view) if callable(self.optimizer) else self.optimizer
        start = with_key(lambda: call(self.init, key, data.X, hyper=view), key)
        params, state = (start, None) if self.train_apply is None else start
        params, cumulative = _descent.as_parameters(params), jnp.cumsum(data.weights)

        def step(carry: tuple[Any, ...], number: Array) -> tuple[tuple[Any, ...], None]:
            params, state, before, done = carry
            X, y, weights, noise = data.X, data.y, data.weights, None
            if key is not None:
                draw, noise = jax.random.split(
                    jax.random.fold_in(jax.random.fold_in(key, 1), number)
                )
            if self.batch_size is not None:
                marks = (1 - jax.random.uniform(draw, (self.batch_size,))) * cumulative[-1]
                rows = jnp.searchsorted(cumulative, marks)
                X, y = jax.tree.map(lambda leaf: gather(leaf, rows), (X, y))
                weights = jnp.ones(self.batch_size, weights.dtype)

            def objective(params: Any) -> tuple[Array, Any]:
                if self.train_apply is None:
                    scores, after = call(self.apply, params, X, state=None, hyper=view), None
                else:
                    scores, after = call(self.train_apply, params, state, X, noise, hyper=view)
                scores = readout.checked(scores, len(y), y.shape[1:])
                penalty = 0 if self.penalty is None else call(self.penalty, params, hyper=view)
                return readout.loss.mean(scores, y, weights) + penalty, after

            (value, after), grad = jax.value_and_grad(objective, has_aux=True)(params)
            moved, memory = _optax.update(
                optimizer, lambda p: objective(p)[0], params, before, value, _optax.uphill(grad)
            )
            sound = (done == number) & _descent.all_finite(moved)
            params, state = optax.tree.where(sound, (moved, after), (params, state))
            if memory.trains_elsewhere:  # Then it is a part of the last finite parameters.
                memory = optax.tree.where(sound, memory, before)
            return (params, state, memory, done + sound.astype(done.dtype)), None

        carry = params, state, _optax.start(optimizer, params), jnp.int32(0)
        numbers = jnp.arange(self.steps, dtype=jnp.int32)
        # As a closure, the step takes a learning rate or any other float in its code as a value.
        lifted = functools.partial(call_afresh, step)
        (params, state, memory, done), _ = with_key(lambda: lax.scan(lifted, carry, numbers), key)
        params = memory.evaluation_point(params)
        return self._fitted(data, self.apply, view, params, state, done, done == self.steps)
