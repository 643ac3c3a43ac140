"""The boundary for class labels: between the user's coding and 0, 1, ..., K - 1."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml._core import inputs, meshes
from jaxml._core.arrays import AnyArray, is_traced

Classes = tuple[Any, ...]


def as_labels(y: Any, name: str) -> AnyArray:
    """A vector of labels, on the host unless it is traced."""
    labels = inputs.as_vector(inputs.as_array(y, name), name)
    if is_traced(labels):
        return labels
    labels = meshes.on_host(labels)
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
        # NumPy has spelled any NaN or number in a list of strings as text.
        labels = np.asarray(y, object).reshape(-1)
    if labels.dtype == object:
        is_text = np.array([isinstance(label, str) for label in labels])
        if not is_text.any():
            inputs.require_finite(inputs.as_numbers(labels, name), name)
            return np.array(labels.tolist())
        inputs.require(is_text, labels, name, "be all text or all numbers, with none missing")
        return labels.astype(str)
    if labels.dtype.kind == "f":
        inputs.require_finite(labels, name)
    return labels


def as_classes(classes: Any) -> Classes:
    """The user's list of classes, sorted."""
    if is_traced(classes):
        raise TypeError("classes must be concrete: it fixes the shape of the result.")
    return tuple(np.unique(as_labels(list(classes), "classes")).tolist())


def find_classes(labels: AnyArray, name: str) -> Classes:
    if labels.dtype == bool:
        return (False, True)
    if is_traced(labels):
        raise TypeError(
            f"{name} is traced, so its classes cannot be read. Pass classes=, or booleans."
        )
    if labels.dtype.kind == "f":
        rule = "hold class labels, not continuous values"
        inputs.require(labels == np.round(labels), labels, name, rule)
    return tuple(np.unique(labels).tolist())


def encode(labels: AnyArray, classes: Classes, name: str) -> tuple[AnyArray, AnyArray]:
    """The position of each label in `classes`, and whether all were found."""
    known = np.array(classes)
    if (known.dtype.kind in "US") != (labels.dtype.kind in "US"):
        raise TypeError(f"{name} holds {labels.dtype}, which cannot match the classes {classes}.")
    if is_traced(labels):
        if np.array_equal(known.astype(labels.dtype), known):  # for strict promotion
            known = known.astype(labels.dtype)
        matches = [labels == value for value in classes[:-1]]
        codes = jnp.select(matches, list(range(len(matches))), len(matches)) if matches else 0
        codes = jnp.broadcast_to(codes, labels.shape).astype(jnp.int32)
        return codes, (jnp.asarray(known)[codes] == labels).all()
    codes = np.minimum(np.searchsorted(known, labels), len(known) - 1).astype(np.int32)
    return codes, inputs.require(known[codes] == labels, labels, name, f"be one of {classes}")


def decode(codes: AnyArray, classes: Classes) -> AnyArray:
    """Labels in the user's coding: a JAX array if it can hold them, else a NumPy array."""
    known = np.array(classes)
    if known.dtype.kind in "biuf":
        narrowed = known.astype(jax.dtypes.canonicalize_dtype(known.dtype))
        if np.array_equal(narrowed, known):
            return jnp.asarray(narrowed)[codes]
    if is_traced(codes):
        raise TypeError(
            f"JAX cannot hold the labels {classes}. Under a transformation, use "
            "decision_function or predict_proba."
        )
    return known[np.asarray(codes)]
