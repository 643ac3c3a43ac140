"""What raw scores mean."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml import metrics
from jaxml._inputs import labels
from jaxml._operators.design import Names
from jaxml._runtime import AnyArray, as_float, host, on_device, xp
from jaxml._runtime.closures import is_built_in
from jaxml._runtime.typed import same_typed
from jaxml.losses import Loss, squared


@dataclasses.dataclass(frozen=True)
class Readout:
    """What raw scores mean. They are (n,) for two classes and (n, classes) for more.

    Attributes:
        loss: Has the link from scores to values or probabilities, and the default metric.
        classes: A classifier's labels, in the order of the columns.
        target_names: Those of the columns of y, if it had several.

    >>> from jaxml import losses
    >>> print(Readout(losses.logistic, ("no", "yes")).predictions(np.float32([-1, 2])))
    ['no' 'yes']
    """

    loss: Loss
    classes: labels.Classes | None
    target_names: Names | None = None

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Readout)
            and self.loss == other.loss
            and same_typed((self.classes, self.target_names), (other.classes, other.target_names))
        )

    def stored(self) -> "Readout":
        """As a fit keeps it: with the user's own functions, and no tracer."""
        return dataclasses.replace(self, loss=self.loss.stored())

    def checked(self, scores: Any, rows: int, target_shape: tuple[int, ...]) -> AnyArray:
        """The scores of a model, which must have no stray axis to broadcast against y."""
        shape = (rows, *target_shape)
        if self.loss.task == "multiclass":
            shape = (rows, len(self.classes or ()))
        allowed = [shape, (rows,), (rows, 1)] if shape[1:] in ((), (1,)) else [shape]
        if np.shape(scores) not in allowed:
            task = f"{len(self.classes)} classes and " if self.classes else ""
            raise ValueError(
                f"With {task}the loss {self.loss}, the model must give scores of shape {shape}, "
                f"but it gave {np.shape(scores)}."
            )
        if jnp.iscomplexobj(scores):
            raise TypeError(
                "The model must give real scores. Take their real part or their modulus."
            )
        return as_float(scores).reshape(shape)

    def predictions(self, scores: Array) -> AnyArray:
        """Values, or labels in the user's coding."""
        if self.classes is None:
            return self.values(scores)
        return labels.decode(_codes(scores), self.classes, scores)

    def codes(self, scores: Array) -> Array:
        return on_device(_codes(scores))

    def values(self, scores: Array) -> Array:
        link = self.loss.inverse_link
        if link is None:
            return on_device(scores)
        return (
            on_device(_linked(scores, link=link)) if is_built_in(link) else link(on_device(scores))
        )

    def probabilities(self, scores: Array) -> Array:
        if self.classes is None or self.loss.inverse_link is None:
            raise TypeError(
                f"The loss {self.loss} gives no class probabilities. Use decision_function, or "
                "the logistic loss."
            )
        link, symmetric = self.loss.inverse_link, self.loss.link is not None
        if is_built_in(link):
            return on_device(_light_probabilities(scores, link=link, symmetric=symmetric))
        return on_device(_probabilities(on_device(scores), link=link, symmetric=symmetric))

    def default_metric(self) -> Any:
        if self.loss.metric is not None:
            return self.loss.metric
        if self.classes is None:
            return metrics.mean_squared_error if self.loss.function is squared.function else "loss"
        return metrics.accuracy if self.loss.inverse_link is None else metrics.log_loss


_light = host.light(lambda scores, **_: scores.size / 8)


@_light
def _codes(scores: Array) -> Array:
    return (scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)).astype(np.int32)


@_light
def _linked(scores: Array, *, link: Callable[[Array], Array]) -> Array:
    return link(scores)


def _probabilities(scores: Array, *, link: Callable[[Array], Array], symmetric: bool) -> Array:
    if scores.ndim == 2:
        return link(scores)
    second = link(scores)
    # Where the link is symmetric, a tiny first probability keeps its digits.
    return xp.asarray([link(-scores) if symmetric else 1 - second, second]).T


_light_probabilities = _light(_probabilities)  # A link of the user's may change its meaning.
