"""A model from a plain pair of functions."""

from collections.abc import Callable, Mapping
from typing import Any

from jax import Array

from jaxml import losses
from jaxml._general.hyper import Hyper, View, call
from jaxml._general.supervised import Supervised, TrainedFit, with_key
from jaxml._inputs import labels
from jaxml._inputs.data import Data
from jaxml._runtime.pytree import frozen, static, static_if
from jaxml.typing import Labels


@frozen
class Custom(Supervised):
    """Any traceable pair of fit and predict functions. Both may also name a `hyper` argument.

    Args:
        fit: `fit(X, y, weights)` gives a pytree, and may name a `key` argument. It sees training
            rows only, but must heed `weights`: folds are padded to one length with copies of
            weight zero. Classes arrive as 0, 1, ...
        predict: `predict(params, X)` gives raw scores, shaped as for `Trained`.
        loss: Says what the scores mean: the task, the link and the default metric.
        hyper: Named values, which a grid can set or add to, as for `Trained`.
        classes: Every possible label. Required when y is traced and not boolean.
        learn: `fit`, under the name by which the model keeps it.

    >>> import jax.numpy as jnp
    >>> import jaxml
    >>> mean = Custom(lambda X, y, w: w @ y / w.sum(), lambda m, X: jnp.full(len(X), m))
    >>> print(jaxml.predict(jaxml.fit(mean, [[0], [1]], [2, 4]), [[7]]).round(2))
    [3.]
    """

    learn: Callable[..., Any] = static()
    predict: Callable[..., Array] = static()
    loss: losses.Loss = static_if(losses.has_no_options)
    hyper: Hyper
    classes: labels.Classes | None = static()

    def __init__(
        self,
        fit: Callable[..., Any] | None = None,
        predict: Callable[..., Array] | None = None,
        loss: Callable[..., Array] = losses.squared,
        *,
        hyper: Mapping[str, Any] | Hyper | None = None,
        classes: Labels | None = None,
        learn: Callable[..., Any] | None = None,
    ) -> None:
        if not callable(fit or learn) or not callable(predict):
            raise TypeError("Custom takes functions: fit(X, y, weights) and predict(params, X).")
        classes = None if classes is None else labels.as_classes(classes)
        vars(self).update(learn=fit or learn, predict=predict, classes=classes)
        vars(self).update(loss=losses.as_loss(loss), hyper=Hyper.of(hyper))

    @property
    def _fields(self) -> set[str]:
        return super()._fields | {"fit"}

    def _train(self, data: Data, key: Array | None) -> TrainedFit:
        view = View(self.hyper)
        params = with_key(
            lambda: call(self.learn, data.X, data.y, data.weights, key=key, hyper=view), key
        )
        return self._fitted(data, self.predict, view, params, None, 0, True)
