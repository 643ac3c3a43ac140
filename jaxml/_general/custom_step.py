"""A step from a plain pair of functions."""

from collections.abc import Callable, Mapping
from typing import Any

from jax import Array

from jaxml._general.hyper import Hyper, View, call
from jaxml._general.supervised import with_key
from jaxml._inputs import features
from jaxml._inputs.data import Data
from jaxml._inputs.features import as_step_result
from jaxml._inputs.missing import unmasked
from jaxml._runtime import AnyArray, on_device
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml.extend import Features, Fit, Step, UnknownParameter


@frozen
class CustomStepFit(Fit):
    """The fit of a `CustomStep`.

    Attributes:
        state: What its `fit` gave.

    >>> import jaxml
    >>> step = CustomStep(lambda X, y, weights: X.max(), lambda state, X: X / state)
    >>> print(jaxml.fit(step, [[1.0], [4.0]]).state)
    4.0
    """

    state: Any
    hyper: Hyper
    apply: Callable[..., Any] = static()
    columns: int = static()

    def transform(self, X: Any) -> Any:
        X = _read(features.as_matrix(unmasked(X), self.feature_names, self.columns), None)[0]
        result = call(self.apply, self.state, X, hyper=View(self.hyper))
        return as_step_result(result, X.shape[0], "The transform of a CustomStep")


@frozen
class CustomStep(Step):
    """A step that learns from the training rows of each fold, and from no others.

    Both functions may also name a `hyper` argument. They need to be JAX's only under a
    transformation.

    Args:
        fit: `fit(X, y, weights)` gives a pytree, and may name a `key` argument. X is a JAX matrix,
            which may have NaN. y has values or class numbers, or is None. It must heed `weights`:
            under `jit`, folds are padded to one length with copies of weight zero.
        transform: `transform(state, X)` gives a matrix with the same rows.
        hyper: Named values. A grid can set them.
        learn: `fit`, under the name by which the step keeps it.

    >>> import jaxml
    >>> centre = CustomStep(lambda X, y, w: w @ X / w.sum(), lambda mean, X: X - mean)
    >>> print(jaxml.transform(jaxml.fit(centre, [[1], [3]]), [[7]]))
    [[5.]]
    """

    learn: Callable[..., Any] = static()
    transform: Callable[..., Any] = static()
    hyper: Hyper

    def __init__(
        self,
        fit: Callable[..., Any] | None = None,
        transform: Callable[..., Any] | None = None,
        *,
        hyper: Mapping[str, Any] | Hyper | None = None,
        learn: Callable[..., Any] | None = None,
    ) -> None:
        if not callable(fit or learn) or not callable(transform):
            raise TypeError(
                "CustomStep takes functions: fit(X, y, weights) and transform(state, X)."
            )
        vars(self).update(learn=fit or learn, transform=transform, hyper=Hyper.of(hyper))

    @property
    def features(self) -> Features:
        return _read

    def fit(self, data: Data, key: Array | None) -> CustomStepFit:
        y = data.y if data.y is None or data.classes else data.y + data.y_offset[None]
        arguments = on_device((data.X, y, data.weights))
        state = with_key(lambda: call(self.learn, *arguments, key=key, hyper=View(self.hyper)), key)
        return CustomStepFit(
            state, self.hyper, self.transform, data.X.shape[1], feature_names=data.names
        )

    @property
    def parameters(self) -> set[str]:
        return set(View(self.hyper))

    def replace(self, **values: Any) -> "CustomStep":
        for name in values.keys() - self.parameters:
            raise UnknownParameter(name, self)
        return evolve(self, hyper=self.hyper.updated(values))


def _read(X: Any, weights: AnyArray | None) -> tuple[Array, AnyArray]:
    return features.as_floats(X, gaps=True)
