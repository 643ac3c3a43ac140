"""Placing rows on a mesh of devices."""

from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxml._inputs import checks, features, labels
from jaxml._inputs.indexes import aligned
from jaxml._inputs.offsets import require_digits
from jaxml._operators.split import TRAIN_ONLY
from jaxml._runtime import AnyArray
from jaxml.typing import Matrix, Vector

__all__ = ["Placed", "place"]


class Placed(NamedTuple):
    """The result of `place`.

    Pass all of these on: the padding counts for nothing only through `sample_weight`.

    Attributes:
        X: The rows, padded with copies of the first so that every device has as many.
        y: The targets, padded alike, or None. Text labels are a NumPy array.
        sample_weight: The weights, by default 1, and 0 for the padding.
        folds: The fold ids, with -1 for the padding, or None.

    >>> mesh = Mesh(jax.devices()[:1], "rows")
    >>> placed = place(mesh, np.ones((3, 2)))
    >>> print(placed.sample_weight, placed.y)
    [1. 1. 1.] None
    """

    X: jax.Array
    y: jax.Array | np.ndarray | None
    sample_weight: jax.Array
    folds: jax.Array | None


@aligned
def place(
    mesh: Mesh,
    X: Matrix,
    y: Vector | None = None,
    *,
    sample_weight: Vector | None = None,
    folds: Vector | None = None,
) -> Placed:
    """Divide host data by rows over all devices of `mesh`, padded with rows of weight zero.

    With several processes, each passes its own rows, and they need not be equally many.

    Args:
        mesh: The devices. The rows are divided along all of its axes.
        X: The rows, as a dense table.
        y: A value or a label for each row. Text labels stay on the host, which only a single
            process can do.
        sample_weight: A non-negative weight for each row.
        folds: A fold id for each row.

    Returns:
        The padded arrays, on the mesh.

    >>> mesh = Mesh(jax.devices()[:1], "rows")
    >>> placed = place(mesh, np.ones((3, 2)), [0, 1, 1])
    >>> print(placed.X.shape, placed.X.sharding.mesh.axis_names)
    (3, 2) ('rows',)
    """
    from jax.experimental import multihost_utils

    X = np.asarray(features.as_matrix(X))
    n, devices = len(X), len(mesh.local_devices)
    checks.as_weights(sample_weight, n)
    most = (
        int(multihost_utils.process_allgather(np.int32(n)).max()) if jax.process_count() > 1 else n
    )
    total = -(-most // devices) * devices
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names))

    def put(given: Vector, name: str, filler: int | None = None) -> AnyArray:
        values = np.asarray(labels.as_targets(given, name))
        checks.require_rows(values, n, name)
        fillers = (
            np.repeat(values[:1], total - n, axis=0)
            if filler is None
            else np.full(total - n, filler)
        )
        if values.dtype.kind not in "biuf":
            if jax.process_count() > 1:
                raise TypeError(f"With several processes, {name} must hold numbers.")
            return np.concatenate([values, fillers])
        if name != "sample_weight":
            require_digits(values, name, "Subtract its offset")
        dtype = jax.dtypes.canonicalize_dtype(values.dtype)
        padded = (
            np.concatenate([values, fillers], dtype=dtype, casting="unsafe")
            if total > n or mesh.devices.flat[0].platform == "cpu"  # which would share its memory
            else values
        )
        return jax.make_array_from_process_local_data(sharding, padded).block_until_ready()

    weights = (
        np.ones(n)
        if sample_weight is None
        else checks.as_wide(sample_weight, "sample_weight").ravel()
    )
    ids = (
        None
        if folds is None
        else put(np.asarray(folds).astype(int, casting="same_kind"), "folds", TRAIN_ONLY)
    )
    return Placed(
        put(X, "X"), None if y is None else put(y, "y"), put(weights, "sample_weight", 0), ids
    )
