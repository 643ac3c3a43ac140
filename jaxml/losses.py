"""Per-example losses, `loss(score, y)`.

Binary losses take labels 0 and 1; -1 and +1, or booleans, give the same values. Every loss
broadcasts over leading axes.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import GetAttrKey, Partial
from jax.typing import ArrayLike

from jaxml._runtime import as_float, float_dtype, primitives, surely, xp
from jaxml._runtime.closures import Closure, Precise, is_built_in
from jaxml._runtime.known import is_known
from jaxml._runtime.options import Described, Unknown
from jaxml._runtime.pytree import evolve

__all__ = [
    "Loss",
    "hinge",
    "huber",
    "logistic",
    "perceptron",
    "poisson",
    "softmax_cross_entropy",
    "squared",
    "squared_hinge",
    "zero_one",
]


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Loss(Described):
    """A function `loss(score, y)` of one example, with what a model needs to know about it.

    A bare function stands for `Loss(function)`: regression with the identity link. A loss is a
    pytree whose leaves are its float options, so `jax.vmap` and `jax.grad` can range over them.

    Attributes:
        function: What a call runs.
        options: The (name, value) pairs of keyword arguments that `with_options` has fixed.
        task: "regression"; "binary", for one score and a label 0 or 1; or "multiclass", for a
            vector of scores and a class index.
        inverse_link: From scores to the predicted value or, for a classifier, to probabilities.
        metric: What `cross_validate` selects by: a metric, the name of one, or "loss" for the mean
            of this loss. By default "loss" for regression (`mean_squared_error` for `squared`),
            `log_loss` for a classifier with probabilities and `accuracy` for one without.
        link: From the mean of y to the best constant score, where that holds. Saves a search.
        smooth: Whether the loss has a continuous derivative, as `linear.Linear` requires.
        location: Whether it depends on `score - y` alone, so that y may be centred.
        separable: Whether it can fall for ever as scores grow. Unpenalised fits are then checked.
        lowest: The least value that y may take.

    >>> def log_cosh(score, y):
    ...     return jnp.log(jnp.cosh(score - y))
    >>> loss = Loss(log_cosh, location=True)
    >>> print(loss, loss.task, loss(1.0, 1.0))
    log_cosh regression 0.0
    """

    _: dataclasses.KW_ONLY
    task: Literal["regression", "binary", "multiclass"] = "regression"
    inverse_link: Callable[[Array], Array] | None = None
    metric: str | Callable[..., Array] | None = None
    link: Callable[[Array], Array] | None = None
    smooth: bool = True
    location: bool = False
    separable: bool = False
    lowest: float | None = None
    _leaves = None  # where its leaves are, if JAX rebuilt it and may have put anything there

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task not in ("regression", "binary", "multiclass"):
            raise ValueError(
                f'task must be "regression", "binary" or "multiclass", not {self.task!r}.'
            )
        if self.function is _huber:
            options = ((k, _delta(v) if k == "delta" else v) for k, v in self.options)
            vars(self).update(options=tuple(options))

    def example(self, scores: Array, y: Array) -> Array:
        """The loss of one example's scores (outputs,)."""
        value = self(scores if self.task == "multiclass" else scores[0], y)
        if jnp.size(value) != 1:
            raise ValueError(f"The loss must give one number for one example, not {value.shape}.")
        return jnp.reshape(value, ()).astype(scores.dtype)

    def mean(self, scores: Array, y: Array, weights: Array) -> Array:
        """The weighted mean over the rows, and the plain mean over any targets."""
        y = y if self.task == "multiclass" else y.astype(scores.dtype)
        values = jax.vmap(jax.vmap(self) if y.ndim == 2 else self)(scores, y)
        values = values.reshape(len(y), -1).mean(axis=1)
        return jnp.where(weights > 0, weights * values, 0).sum() / weights.sum()

    def for_classes(self, count: int) -> "Loss":
        """This loss, widened if need be: logistic to softmax, any other to one against the rest."""
        if self.task != "binary" or count <= 2:
            return self
        if self == logistic:
            return softmax_cross_entropy
        return Loss(_one_against_rest, options=(("loss", self),), task="multiclass")

    @property
    def is_built_in(self) -> bool:
        """Whether it runs none of the user's code."""
        links = (link for link in (self.link, self.inverse_link) if link is not None)
        parts = (value for _, value in self.options if isinstance(value, Loss))
        return all(map(is_built_in, (self.function, *links))) and all(p.is_built_in for p in parts)

    def current(self, classes: int, *, wide: bool = False) -> "Loss":
        """What the loss means now, for a compiled stage: all its values are leaves, and its tree
        structure stands for its code. With `wide`, it also takes float64 scores under x64."""
        if self.is_built_in:
            if not self.options:
                return self
            self.require_known()
            return jax.tree.map(as_float, self)
        shape = (classes,) if self.task == "multiclass" else ()
        label = jax.ShapeDtypeStruct((), np.int32) if shape else ()
        traced = Precise.of(self, shape, label, wide=wide)
        link = self.link if is_built_in(self.link) else None
        if link is None and self.link is not None:
            with contextlib.suppress(TypeError):  # It only saves a search.
                mean = jax.ShapeDtypeStruct(shape or (1,), float_dtype())
                link = Partial(_by_fold, Closure.of(self.link, mean))
        bare = dataclasses.replace(self, function=_replay, options=(), link=link)
        return dataclasses.replace(bare, inverse_link=None, metric=None).with_options(traced=traced)

    def stored(self) -> "Loss":
        """The loss as a fit keeps it. That is static, so it can hold no tracer."""
        if not self.options:
            return self
        return jax.tree.map(lambda leaf: leaf if is_known(leaf) else Unknown(), self)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[GetAttrKey, Any]], "Loss"]:
        """For JAX: the options that are leaves, and the loss without them."""
        if not self.options:
            return [], self
        names = self._leaves or tuple(name for name, value in self.options if _varies(value))
        children = [(GetAttrKey(name), value) for name, value in self.options if name in names]
        options = tuple((name, None if name in names else value) for name, value in self.options)
        rest = evolve(self, options=options, _leaves=names)
        if self.function is _replay and isinstance(self.link, Partial):
            return [*children, (GetAttrKey("link"), self.link)], evolve(rest, link=None)
        return children, rest

    @classmethod
    def tree_unflatten(cls, rest: "Loss", children: Iterable[Any]) -> "Loss":
        """For JAX: the loss with these leaves put back."""
        if not rest._leaves:
            return rest
        values = dict(zip((*rest._leaves, None), children, strict=False))
        options = tuple((name, values.get(name, value)) for name, value in rest.options)
        return evolve(rest, options=options, link=values.get(None, rest.link))


def _varies(option: object) -> bool:
    """Whether it is a leaf. A count or a flag may decide a shape or a branch."""
    if isinstance(option, np.ndarray | np.generic):
        return option.dtype.kind == "f"
    return isinstance(option, float | jax.Array | Loss | Precise)


def _replay(score: Array, y: Array, *, traced: Precise) -> Array:
    """The user's loss of one example, as it was traced."""
    return traced(score, y)


def _by_fold(link: Closure, means: Array) -> Array:
    return jax.vmap(link)(means).astype(means.dtype)


def has_no_options(loss: object) -> bool:
    return isinstance(loss, Loss) and not loss.options


def as_loss(loss: Callable[..., Array]) -> Loss:
    return Loss.recognise(loss) or Loss(loss)


def _floats(*values: ArrayLike) -> list[Array]:
    return list(jnp.broadcast_arrays(*(jnp.asarray(value, float_dtype()) for value in values)))


def _margin(score: ArrayLike, y: ArrayLike) -> Array:
    score, y = _floats(score, y)
    return jnp.where(y > 0, score, -score)


def _identity(score: Array) -> Array:
    return score


def _exp(score: Array) -> Array:
    return primitives.exp(score)


def _log(mean: Array) -> Array:
    return xp.log(mean)


def _sigmoid(score: Array) -> Array:
    return primitives.sigmoid(score)


def _logit(mean: Array) -> Array:
    return _log(mean) - _log(1 - mean)


def _softmax(scores: Array) -> Array:
    return primitives.softmax(scores)


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


# The stable formula has two kinks at zero that autodiff does not cancel.
_softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def _one_against_rest(scores: Array, y: Array, *, loss: Loss) -> Array:
    return loss(scores, jax.nn.one_hot(y, scores.shape[-1], dtype=scores.dtype)).sum(axis=-1)


def _zero_one(score: ArrayLike, y: ArrayLike) -> Array:
    """1 where the sign of the score is wrong, else 0. A score of zero predicts the first class.

    Args:
        score: Raw scores, positive for the second class.
        y: Labels 0 and 1, -1 and +1, or booleans.

    Returns:
        The loss of each example. NaN where the score is NaN.

    >>> print(zero_one(np.array([-1.0, 0.5, 2.0]), 1))
    [1. 0. 0.]
    """
    score, y = _floats(score, y)
    return jnp.where(jnp.isnan(score), score, ((score > 0) != (y > 0)).astype(score.dtype))


def _squared(score: ArrayLike, y: ArrayLike) -> Array:
    """Half the squared error, (score - y)^2 / 2.

    Args:
        score: Predicted values.
        y: True values.

    Returns:
        The loss of each example.

    >>> print(squared(3.0, 1.0))
    2.0
    """
    score, y = _floats(score, y)
    return (score - y) ** 2 / 2


def _delta(delta: Any) -> Any:
    if not isinstance(delta, Unknown) and surely(~xp.all(xp.greater(delta, 0))):
        raise ValueError(f"delta must be positive, not {delta}.")
    return float(delta) if isinstance(delta, int | np.integer) else delta


def _huber(score: ArrayLike, y: ArrayLike, *, delta: ArrayLike = 1.0) -> Array:
    """r^2 / 2 where |r| <= delta, else delta * (|r| - delta / 2), for r = score - y.

    From Huber (1964), "Robust estimation of a location parameter".

    Args:
        score: Predicted values.
        y: True values.
        delta: The positive error at which the loss turns from quadratic to linear. With none given,
            a linear model takes `linear.huber_delta` of its training rows.

    Returns:
        The loss of each example.

    >>> print(huber(3.0, 0.0), huber.with_options(delta=2)(3.0, 0.0))
    2.5 4.0
    """
    score, y, delta = _floats(score, y, _delta(delta))
    error, delta = score - y, jnp.where(delta > 0, delta, jnp.nan)
    slope = jnp.where(jnp.abs(error) <= delta, error, delta * jnp.sign(error))
    return slope * (error - slope / 2)


def _poisson(score: ArrayLike, y: ArrayLike) -> Array:
    """Half the Poisson deviance of the mean exp(score): exp(score) - y + y * (log(y) - score).

    Args:
        score: The logarithms of the predicted means.
        y: Counts, or any values that are not negative.

    Returns:
        The loss of each example.

    >>> print(f"{poisson(0.0, 2):.3f}")
    0.386
    """
    score, y = _floats(score, y)
    gap = jnp.where(y > 0, score - jnp.log(jnp.where(y > 0, y, 1)), 0)
    return jnp.where(y > 0, y * (jnp.expm1(gap) - gap), jnp.exp(score))


def _logistic(score: ArrayLike, y: ArrayLike) -> Array:
    """log(1 + exp(-margin)), where the margin is the score signed by the label.

    Args:
        score: The log odds of the second class.
        y: Labels 0 and 1, -1 and +1, or booleans.

    Returns:
        The loss of each example.

    >>> print(f"{logistic(0.0, 1):.3f} {logistic(2.0, 0):.3f}")
    0.693 2.127
    """
    return _softplus(-_margin(score, y))


def _softmax_cross_entropy(scores: ArrayLike, y: ArrayLike) -> Array:
    """Minus the log of the true class's softmax probability, logsumexp(scores) - scores[y].

    Args:
        scores: Raw scores (..., classes).
        y: Class indices (...).

    Returns:
        The loss of each example. NaN where y is out of range.

    >>> print(f"{softmax_cross_entropy(np.zeros(3), 2):.3f}")
    1.099
    """
    (scores,) = _floats(scores)
    if jnp.ndim(y) >= scores.ndim:
        raise ValueError("y must hold class indices, with one axis fewer than the scores.")
    chosen = jax.nn.one_hot(jnp.broadcast_to(y, scores.shape[:-1]), scores.shape[-1], dtype=bool)
    # As a softplus of the odds against the class, a confident row keeps its tiny gradient.
    rivals = jnp.where(chosen, -jnp.inf, scores)
    top = jnp.maximum(jax.lax.stop_gradient(rivals.max(axis=-1)), jnp.finfo(scores.dtype).min)
    total = jnp.maximum(jnp.exp(rivals - top[..., None]).sum(axis=-1), 0.5)
    loss = _softplus(jnp.log(total) + (top - jnp.where(chosen, scores, 0).sum(axis=-1)))
    return jnp.where((jnp.asarray(y) >= 0) & (jnp.asarray(y) < scores.shape[-1]), loss, jnp.nan)


def _hinge(score: ArrayLike, y: ArrayLike) -> Array:
    """max(0, 1 - margin), where the margin is the score signed by the label.

    Args:
        score: Raw scores, positive for the second class.
        y: Labels 0 and 1, -1 and +1, or booleans.

    Returns:
        The loss of each example.

    >>> print(hinge(np.array([-1.0, 0.5, 2.0]), 1))
    [2.  0.5 0. ]
    """
    return jax.nn.relu(1 - _margin(score, y))


def _squared_hinge(score: ArrayLike, y: ArrayLike) -> Array:
    """max(0, 1 - margin)^2, where the margin is the score signed by the label.

    Args:
        score: Raw scores, positive for the second class.
        y: Labels 0 and 1, -1 and +1, or booleans.

    Returns:
        The loss of each example.

    >>> print(squared_hinge(np.array([-1.0, 0.5, 2.0]), 1))
    [4.   0.25 0.  ]
    """
    return _hinge(score, y) ** 2


def _perceptron(score: ArrayLike, y: ArrayLike) -> Array:
    """max(0, -margin), where the margin is the score signed by the label.

    A margin of zero counts as a mistake, so training can start from zero.

    Args:
        score: Raw scores, positive for the second class.
        y: Labels 0 and 1, -1 and +1, or booleans.

    Returns:
        The loss of each example.

    >>> print(perceptron(np.array([-1.0, 0.5, 2.0]), 1))
    [1. 0. 0.]
    """
    margin = _margin(score, y)
    return jnp.where(margin > 0, 0, -margin)


zero_one = Loss(_zero_one, task="binary", smooth=False)
squared = Loss(_squared, link=_identity, location=True)
huber = Loss(_huber, metric="loss", location=True)
poisson = Loss(_poisson, inverse_link=_exp, link=_log, metric="loss", separable=True, lowest=0)
logistic = Loss(_logistic, task="binary", inverse_link=_sigmoid, link=_logit, separable=True)
softmax_cross_entropy = Loss(
    _softmax_cross_entropy, task="multiclass", inverse_link=_softmax, link=_log, separable=True
)
hinge = Loss(_hinge, task="binary", smooth=False)
squared_hinge = Loss(_squared_hinge, task="binary")
perceptron = Loss(_perceptron, task="binary", smooth=False)
