"""What a pickle names. Every path that it holds is public, and it carries the format's version.

The classes here are parts of models, fits and results that have no other use.
"""

import copyreg
import dataclasses
import sys
from collections.abc import Iterable

import jaxml
from jaxml import _version_1
from jaxml._general.hyper import Hyper
from jaxml._inputs.by_name import ByName
from jaxml._inputs.frames import PartNames
from jaxml._inputs.pickles import PATHS, VERSION, find, reduce, restore
from jaxml._operators.design import Dense
from jaxml._runtime.closures import is_built_in
from jaxml._runtime.options import Described, Unknown
from jaxml.linear._fit import Settings
from jaxml.losses import _one_against_rest as one_against_rest
from jaxml.neighbors._knn import TrainingRows
from jaxml.preprocessing._one_hot import Coded
from jaxml.text._tokens import Rules

__all__ = [
    "VERSION",
    "ByName",
    "Coded",
    "Dense",
    "Hyper",
    "PartNames",
    "Rules",
    "Settings",
    "TrainingRows",
    "Unknown",
    "find",
    "one_against_rest",
    "restore",
]

_MODULES = [name for name in jaxml.__all__ if f"jaxml.{name}" in sys.modules]


def register(module: str, names: Iterable[str]) -> None:
    """Have what `module` offers under these names pickled by its public path."""
    for name in names:
        value, path = getattr(sys.modules[module], name), f"{module}.{name}"
        if isinstance(value, Described):
            functions = {k: v for k, v in vars(value).items() if is_built_in(v) and k[0] != "_"}
            PATHS.update({v: f"{path}.{k}" for k, v in functions.items() if v not in PATHS})
        elif is_built_in(value):
            PATHS.setdefault(value, path)
        elif isinstance(value, type) and (
            dataclasses.is_dataclass(value) or issubclass(value, list | tuple)
        ):
            PATHS.setdefault(value, path)
            copyreg.pickle(value, reduce)


for _module in ("jaxml", *(f"jaxml.{name}" for name in _MODULES)):
    register(_module, set(sys.modules[_module].__all__) - {"stored"})
_version_1.install()
