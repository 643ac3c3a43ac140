"""Placing rows on a mesh of devices."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxml._inputs import checks, features, labels
from jaxml._inputs.indexes import aligned
from jaxml._inputs.offsets import require_digits
from jaxml._operators.split import TRAIN_ONLY

__all__ = ["Placed", "place"]


class Placed(NamedTuple):
    """Pass all of these on: the padding counts for nothing only through `sample_weight`."""

    X: jax.Array
    y: Any
    sample_weight: jax.Array
    folds: jax.Array | None


@aligned
def place(
    mesh: Mesh, X: Any, y: Any = None, *, sample_weight: Any = None, folds: Any = None
) -> Placed:
    """Divide host data by rows over all devices of `mesh`, padded with rows of weight zero.

    With several processes, each passes its own rows, and they need not be equally many.

    Args:
        y: Text labels stay on the host, which only a single process can do.
        folds: A fold id for each row.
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

    def put(values: Any, name: str, filler: Any = None) -> Any:
        values = np.asarray(labels.as_targets(values, name))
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
