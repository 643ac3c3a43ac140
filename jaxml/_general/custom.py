"""A model from a plain pair of functions."""

from collections.abc import Callable
from typing import Any

from jax import Array

from jaxml import losses
from jaxml._general.hyper import Hyper, View, call
from jaxml._general.supervised import Supervised, TrainedFit, with_key
from jaxml._inputs import labels
from jaxml._inputs.data import Data
from jaxml._runtime.pytree import frozen, static, static_if


@frozen
class Custom(Supervised):
    """Any traceable pair of fit and predict functions. Both may also name a `hyper` argument.

    Args:
        fit: `fit(X, y, weights)` gives a pytree, and may name a `key` argument. It sees training
            rows only, but must heed `weights`: folds are padded to one length with copies of
            weight zero. Classes arrive as 0, 1, ...
        predict: `predict(params, X)` gives raw scores, shaped as for `Trained`.
        loss: Says what the scores mean: the task, the link and the default metric.
        hyper, classes: As for `Trained`.
        learn: `fit`, under the name by which the model keeps it.

    >>> import jax.numpy as jnp
    >>> import jaxml
    >>> mean = Custom(lambda X, y, w: w @ y / w.sum(), lambda m, X: jnp.full(len(X), m))
    >>> print(jaxml.predict(jaxml.fit(mean, [[0], [1]], [2, 4]), [[7]]))
    [3.]
    """

    learn: Callable[..., Any] = static()
    predict: Callable[..., Any] = static()
    loss: Any = static_if(losses.has_no_options)
    hyper: Any
    classes: Any = static()

    def __init__(
        self,
        fit: Callable[..., Any] | None = None,
        predict: Callable[..., Any] | None = None,
        loss: Any = losses.squared,
        *,
        hyper: Any = None,
        classes: Any = None,
        learn: Callable[..., Any] | None = None,
    ) -> None:
        if not callable(fit or learn) or not callable(predict):
            raise TypeError("Custom takes functions: fit(X, y, weights) and predict(params, X).")
        classes = None if classes is None else labels.as_classes(classes)
        vars(self).update(learn=fit or learn, predict=predict, classes=classes)
        vars(self).update(loss=losses.as_loss(loss), hyper=Hyper.of(hyper))

    @property
    def parameters(self) -> set[str]:
        return super().parameters | {"fit"}

    def _train(self, data: Data, key: Array | None) -> TrainedFit:
        view = View(self.hyper)
        params = with_key(
            lambda: call(self.learn, data.X, data.y, data.weights, key=key, hyper=view), key
        )
        return self._fitted(data, self.predict, view, params, None, 0, True)
