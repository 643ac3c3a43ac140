"""The delta that Huber's loss takes by default."""

from jax import Array

from jaxml import losses
from jaxml._inputs.indexes import aligned
from jaxml._runtime import meshes, on_device
from jaxml.linear import _huber
from jaxml.linear._linear import Linear, objective_of
from jaxml.typing import Matrix, Vector


@aligned
@meshes.any_axes
def huber_delta(
    X: Matrix, y: Vector, *, sample_weight: Vector | None = None, intercept: bool = True
) -> Array:
    """The `delta` with which `Linear(losses.huber)` fits these rows.

    It is 1.345 robust standard deviations of the residuals of a lightly penalised Huber fit, where
    a robust standard deviation is 1.4826 times the median absolute deviation.

    Args:
        X: The rows (n, p).
        y: A value for each row, or several targets.
        sample_weight: A weight for each row, as for `jaxml.fit`.
        intercept: Whether the model fits one.

    Returns:
        One number in the units of y, or one for each target.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 3))
    >>> y = 500 * X[:, 0] + 10 * rng.normal(size=2000)  # so about 1.345 * 10
    >>> print(f"{huber_delta(X, y):.0f}")
    14
    """
    model = Linear(losses.huber, intercept=intercept)
    data = model.prepare(X, y, sample_weight)
    return on_device(_huber.deltas(objective_of(model, data), data).reshape(data.y.shape[1:]))
