"""Per-example losses, `loss(score, y)`.

Binary losses take labels 0 and 1; -1 and +1, or booleans, give the same values. Every loss
broadcasts over leading axes.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxml._core.arrays import float_dtype, namespace
from jaxml._core.options import Described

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


@dataclasses.dataclass(frozen=True, repr=False)
class Loss(Described):
    """A function `loss(score, y)` of one example, with what a model needs to know about it.

    A bare function stands for `Loss(function)`: regression with the identity link.

    Attributes:
        task: "regression"; "binary", for one score and a label 0 or 1; or "multiclass", for a
            vector of scores and a class index.
        inverse_link: From scores to the predicted value or, for a classifier, to probabilities.
        metric: What `cross_validate` selects by: a metric, the name of one, or "loss" for the
            mean of this loss. By default `mean_squared_error` for regression, `log_loss` for a
            classifier with probabilities and `accuracy` for one without.
        link: From the mean of y to the best constant score, where that holds. Saves a search.
        smooth: Whether the loss has a continuous derivative, as `linear.Linear` requires.
        location: Whether it depends on `score - y` alone, so that y may be centred.
        separable: Whether it can fall for ever as scores grow. Unpenalised fits are then checked.
        lowest: The least value that y may take.
    """

    _: dataclasses.KW_ONLY
    task: Literal["regression", "binary", "multiclass"] = "regression"
    inverse_link: Callable[[Array], Array] | None = None
    metric: Any = None
    link: Callable[[Array], Array] | None = None
    smooth: bool = True
    location: bool = False
    separable: bool = False
    lowest: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task not in ("regression", "binary", "multiclass"):
            raise ValueError(
                f'task must be "regression", "binary" or "multiclass", not {self.task!r}.'
            )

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


def as_loss(loss: Any) -> Loss:
    return Loss.recognise(loss) or Loss(loss)


def _floats(*values: ArrayLike) -> list[Array]:
    return list(jnp.broadcast_arrays(*(jnp.asarray(value, float_dtype()) for value in values)))


def _margin(score: ArrayLike, y: ArrayLike) -> Array:
    score, y = _floats(score, y)
    return jnp.where(y > 0, score, -score)


def _identity(score: Array) -> Array:
    return score


def _exp(score: Array) -> Array:
    return jnp.exp(score)


def _log(mean: Array) -> Array:
    return namespace(mean).log(mean)


def _sigmoid(score: Array) -> Array:
    return jax.nn.sigmoid(score)


def _logit(mean: Array) -> Array:
    return _log(mean) - _log(1 - mean)


def _softmax(scores: Array) -> Array:
    return jax.nn.softmax(scores, axis=-1)


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


# The stable formula has two kinks at zero that autodiff does not cancel.
_softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def _one_against_rest(scores: Array, y: Array, *, loss: Loss) -> Array:
    return loss(scores, jax.nn.one_hot(y, scores.shape[-1], dtype=scores.dtype)).sum(axis=-1)


def _zero_one(score: ArrayLike, y: ArrayLike) -> Array:
    """1 where the sign of the score is wrong, else 0. A score of zero predicts the first class."""
    score, y = _floats(score, y)
    return jnp.where(jnp.isnan(score), score, ((score > 0) != (y > 0)).astype(score.dtype))


def _squared(score: ArrayLike, y: ArrayLike) -> Array:
    """(score - y)^2 / 2."""
    score, y = _floats(score, y)
    return (score - y) ** 2 / 2


def _huber(score: ArrayLike, y: ArrayLike, *, delta: float = 1.0) -> Array:
    """r^2 / 2 where |r| <= delta, else delta * (|r| - delta / 2), for r = score - y."""
    if isinstance(delta, int | float) and not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}.")
    score, y = _floats(score, y)
    error = score - y
    slope = jnp.where(jnp.abs(error) <= delta, error, delta * jnp.sign(error))
    return slope * (error - slope / 2)


def _poisson(score: ArrayLike, y: ArrayLike) -> Array:
    """Half the Poisson deviance of the mean exp(score): exp(score) - y + y * (log(y) - score)."""
    score, y = _floats(score, y)
    gap = jnp.where(y > 0, score - jnp.log(jnp.where(y > 0, y, 1)), 0)
    return jnp.where(y > 0, y * (jnp.expm1(gap) - gap), jnp.exp(score))


def _logistic(score: ArrayLike, y: ArrayLike) -> Array:
    """log(1 + exp(-margin)), where the margin is the score signed by the label."""
    return _softplus(-_margin(score, y))


def _softmax_cross_entropy(scores: ArrayLike, y: ArrayLike) -> Array:
    """logsumexp(scores) - scores[y], for scores (..., classes) and class indices (...)."""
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
    """max(0, 1 - margin)."""
    return jax.nn.relu(1 - _margin(score, y))


def _squared_hinge(score: ArrayLike, y: ArrayLike) -> Array:
    """max(0, 1 - margin)^2."""
    return _hinge(score, y) ** 2


def _perceptron(score: ArrayLike, y: ArrayLike) -> Array:
    """max(0, -margin). A margin of zero counts as a mistake, so training can start from zero."""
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
