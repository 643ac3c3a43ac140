"""The boundary for class labels: between the user's coding and 0, 1, ..., K - 1."""

import datetime
import numbers
from collections.abc import Iterator, Sequence, ValuesView
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml._inputs import checks
from jaxml._inputs.missing import where_missing
from jaxml._runtime import AnyArray, meshes, on_device
from jaxml._runtime.arrays import is_traced
from jaxml._runtime.primitives import pick

Classes = tuple[Any, ...]

_KINDS = (
    (str, "text"),
    (bytes, "bytes"),
    ((datetime.timedelta, np.timedelta64), "durations"),
    ((datetime.date, np.datetime64), "dates"),
    ((numbers.Number, np.bool_), "numbers"),
    (tuple, "tuples"),
)


def as_labels(y: Any, name: str) -> AnyArray:
    """A vector of sortable labels of one kind, on the host unless it is traced."""
    labels = checks.as_vector(as_array(y, name), name)
    if is_traced(labels):
        return labels
    labels = meshes.on_host(labels)
    if labels.dtype.kind in "US" and not isinstance(y, np.ndarray):
        # NumPy has spelled any NaN or number in a list of strings as text.
        labels = np.asarray(y, object).reshape(-1)
    if labels.dtype.kind in "OT":
        labels = _of_one_kind(labels.astype(object, copy=False), name)
    if labels.dtype.kind == "f":
        checks.require_finite(labels, name)
    elif labels.dtype.kind in "mM":
        checks.require(labels == labels, labels, name, "have none missing")
    return labels


def as_array(y: Any, name: str) -> AnyArray:
    """`checks.as_array`, where a tuple is one label and a time keeps its zone."""
    if getattr(getattr(y, "dtype", None), "time_zone", None):  # polars
        y = y.to_list()
    if isinstance(y, list | tuple) and y and isinstance(y[0], tuple) and len(y[0]) > 1:
        return np.fromiter(y, object, len(y))
    return checks.as_array(y, name)


def as_targets(y: Any, name: str) -> AnyArray:
    """`as_array`, for where the task is not known: tuples of numbers are the rows of a matrix."""
    first = y[0] if isinstance(y, list | tuple) and y else None
    numeric = isinstance(first, tuple) and all(
        isinstance(v, numbers.Number | np.bool_) for v in first
    )
    return (checks.as_array if numeric else as_array)(y, name)


def _kind_of_type(label_type: type) -> str:
    return next(
        (kind for types, kind in _KINDS if issubclass(label_type, types)), f"{label_type.__name__}s"
    )


def _of_one_kind(labels: np.ndarray, name: str) -> np.ndarray:
    """Objects as an array of NumPy's own type for them, where that loses nothing."""
    types = set(map(type, labels))
    kinds = set(map(_kind_of_type, types))
    if kinds == {"text"} and not types <= {str, np.str_}:  # NumPy would cut an enum's repr short.
        return np.array([*map(str.__str__, labels)])
    if kinds in ({"text"}, {"bytes"}):
        return labels.astype(str if kinds == {"text"} else bytes)
    rule = "be all text or all numbers, or of one other kind, with none missing"
    checks.require(~where_missing(labels), labels, name, rule)
    if len(kinds) > 1:
        by_row = np.array([_kind_of_type(type(label)) for label in labels])
        checks.require(by_row == by_row[0], labels, name, rule)
    if kinds <= {"numbers"} or types <= {np.datetime64, np.timedelta64}:
        return np.array(labels.tolist())
    try:
        sorted(set(labels))
    except TypeError as error:
        raise TypeError(f"{name} cannot be sorted: {error}. Convert it to text.") from None
    return labels


def _kind(labels: AnyArray) -> str:
    if labels.dtype.kind not in "OUSmM":
        return "numbers"
    if labels.dtype != object or not len(labels):
        return _kind_of_type(labels.dtype.type)
    zoned = getattr(labels[0], "tzinfo", None) is not None
    return "zoned times" if zoned else _kind_of_type(type(labels[0]))


def comparable(named: dict[str, AnyArray]) -> list[AnyArray]:
    """Vectors of labels in a form in which NumPy compares them rightly."""
    if all(labels.dtype.kind in "biuf" for labels in named.values()):
        return list(named.values())
    kinds = {name: _kind(labels) for name, labels in named.items()}
    if len(distinct := set(kinds.values())) > 1:
        raise TypeError(
            f"{' and '.join(named)} must both hold text or both hold numbers, or one other kind of "
            f"label, but {' cannot match '.join(kinds.values())}. Convert one of them."
        )
    if times := {"dates": "M8", "durations": "m8"}.get(distinct.pop()):
        return [_as_times(labels, times) for labels in named.values()]
    return list(named.values())


def _as_times(labels: np.ndarray, dtype: str) -> np.ndarray:
    if labels.dtype != object:
        return labels
    # NumPy would drop the nanoseconds of pandas' times.
    return np.array([t.to_numpy() if hasattr(t, "to_numpy") else t for t in labels], dtype)


def as_classes(classes: Any) -> Classes:
    """The user's classes, in the order given. A set has none, so it is sorted."""
    classes = list(classes) if isinstance(classes, Iterator | ValuesView) else classes
    if is_traced(classes):
        raise TypeError("classes must be concrete: it fixes the shape of the result.")
    values = as_labels(list(classes), "classes")
    if not 0 < len(distinct := np.unique(values)) == len(values):
        raise ValueError(
            "classes is empty or lists a label twice. List each once, in the order of the columns."
        )
    return _as_tuple(distinct if isinstance(classes, set | frozenset) else values)


def _as_tuple(values: np.ndarray) -> Classes:
    # `tolist` would turn nanoseconds into plain integers.
    return tuple(values if values.dtype.kind in "mM" else values.tolist())


def as_vector(classes: Sequence[Any]) -> np.ndarray:
    if isinstance(classes[0], tuple):
        return np.fromiter(classes, object, len(classes))
    return np.array(classes)


def find_classes(labels: AnyArray, name: str) -> Classes:
    """The distinct labels, sorted."""
    if labels.dtype == bool:
        return (False, True)
    if is_traced(labels):
        raise TypeError(
            f"{name} is traced, so its classes cannot be read. Pass classes=, or booleans."
        )
    if labels.dtype.kind == "f":
        rule = "hold class labels, not continuous values"
        checks.require(labels == np.round(labels), labels, name, rule)
    # Objects are slow to compare, so sort only the distinct ones.
    return tuple(sorted(set(labels))) if labels.dtype == object else _as_tuple(np.unique(labels))


def encode(labels: AnyArray, classes: Classes, name: str) -> tuple[AnyArray, AnyArray]:
    """The position of each label in `classes`, and whether all were found."""
    labels, known = comparable({name: labels, f"the classes {classes}": as_vector(classes)})
    if is_traced(labels):
        if np.array_equal(known.astype(labels.dtype), known):  # for strict promotion
            known = known.astype(labels.dtype)
        matches = [labels == value for value in classes[:-1]]
        codes = jnp.select(matches, list(range(len(matches))), len(matches)) if matches else 0
        codes = jnp.broadcast_to(codes, labels.shape).astype(jnp.int32)
        return codes, (jnp.asarray(known)[codes] == labels).all()
    order = np.argsort(known).astype(np.int32)
    places: AnyArray = order.take(np.searchsorted(known[order], labels), mode="clip")
    return places, checks.require(known[places] == labels, labels, name, f"be one of {classes}")


def decode(codes: AnyArray, classes: Classes, scores: AnyArray) -> AnyArray:
    """Labels in the user's coding: a JAX array if it can hold them, else a NumPy array. Where
    traced `scores` are NaN, so is a float label, and an integer one is its type's least."""
    known = as_vector(classes)
    if known.dtype.kind in "biuf":
        narrowed = known.astype(jax.dtypes.canonicalize_dtype(known.dtype))
        if narrowed.tolist() == known.tolist():
            labels = pick(narrowed, codes)
            if not is_traced(labels) or labels.dtype == bool:
                return on_device(labels)
            none = jnp.nan if labels.dtype.kind == "f" else jnp.iinfo(labels.dtype).min
            return jnp.where(jnp.isnan(scores).any(tuple(range(1, scores.ndim))), none, labels)
    if is_traced(codes):
        raise TypeError(
            f"JAX cannot hold the labels {classes}. Under a transformation, use "
            "decision_function or predict_proba."
        )
    return known[np.asarray(codes)]
