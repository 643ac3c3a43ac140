"""For the modules whose option is a package: jaxml, or a peer."""

import importlib
from collections.abc import Callable
from typing import Any

Inputs = dict[str, Any]
Call = Callable[[], Any]


def version(package: str) -> str:
    name = {"sklearn": "scikit-learn", "scipy": "SciPy"}.get(package, package)
    module = importlib.import_module("jax" if package == "jaxml" else package)
    return f"{name} {module.__version__}"
