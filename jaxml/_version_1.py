"""The migration of pickles of format 1, which 0.3.0 wrote.

Those name classes by their private modules, and fill an empty instance through `__setstate__`,
which no later format calls. Checkpoints need nothing: every tree has the leaves that it had.
"""

import contextlib
import inspect
import sys
import types
import weakref
from typing import Any

import jax
import numpy as np

from jaxml._inputs.offsets import as_origin
from jaxml._inputs.pickles import PATHS, on_host_if_wide
from jaxml._runtime import float_dtype, meshes
from jaxml._runtime.precision import is_wide
from jaxml.extend import Fit

_MOVED = "_core", "_core.data", "_core.design", "_core.status", "_model"
_RENAMED = {"Data": "TrainingRows", "_Coded": "Coded"}
_loading: dict[int, weakref.finalize] = {}  # By the id of an instance, what ends its x64.


def install() -> None:
    classes = {kind.__name__: kind for kind in PATHS if isinstance(kind, type)}
    classes |= {old: classes[new] for old, new in _RENAMED.items()}
    for name in _MOVED:
        module = sys.modules[f"jaxml.{name}"] = types.ModuleType(f"jaxml.{name}")
        vars(module).update(classes, __path__=[])
    vars(sys.modules[classes["Coded"].__module__])["_Coded"] = classes["Coded"]
    for name, kind in classes.items():
        holds_fit = name == "CrossValidation" or (issubclass(kind, Fit) and kind is not Fit)
        if holds_fit:
            kind.__signature__ = inspect.signature(kind)  # type: ignore[attr-defined]
            kind.__new__ = staticmethod(_new)  # type: ignore[assignment]
        if holds_fit or name == "Custom":
            kind.__setstate__ = _set_state  # type: ignore[attr-defined]


def _new(kind: type, *arguments: Any, **fields: Any) -> Any:
    """JAX narrows its arrays as they load, so x64 is on in this thread until the state is set."""
    instance: Any = object.__new__(kind)
    if not (arguments or fields) and kind in PATHS and float_dtype() == np.float32:
        stack = contextlib.ExitStack()
        stack.enter_context(jax.enable_x64())
        # A pickle that fails half way drops its instance, which ends x64 too.
        _loading[id(instance)] = weakref.finalize(instance, stack.close)
    return instance


def _set_state(instance: Any, fields: dict[str, Any]) -> None:
    vars(instance).update(fields, **_added(type(instance).__name__, fields))
    vars(instance).pop("fit" if "learn" in vars(instance) else None, None)
    vars(instance).update(vars(jax.tree.map_with_path(_split_origin, instance)))
    if (finish := _loading.pop(id(instance), None)) and finish.alive:
        vars(instance).update(vars(on_host_if_wide(instance)))
        finish()


def _added(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    if name == "Custom":
        return {"learn": fields["fit"]}
    if name == "PipelineFit":
        return {"readout": fields["steps"][-1].readout}
    if name == "CrossValidation":
        keys = (key for key in fields["grid_keys"] if key.split(".")[-1] == "strength")
        return {"one_se_key": next(keys, None)}
    return {}


def _split_origin(path: Any, leaf: Any) -> Any:
    """A float64 origin had all its digits in the high part, where a cast loses them."""
    if not (is_wide(leaf) and getattr(path[-1], "name", None) == "origin"):
        return leaf
    parts = as_origin(meshes.on_host(leaf).sum(axis=-2))
    return jax.device_put(np.moveaxis(parts, 0, -2))
