"""What all contestants share. It needs only NumPy."""

import importlib
import importlib.metadata
from collections.abc import Callable
from typing import Any

Inputs = dict[str, Any]
Call = Callable[[], Any]

DISTRIBUTIONS = {
    "faiss": "faiss-cpu",
    "jaxml": "jax",
    "reference": "scikit-learn",
    "sklearn": "scikit-learn",
    "sklearnex": "scikit-learn-intelex",
}


def version(package: str) -> str:
    """The `VERSION` of a module whose options start with a package."""
    name = DISTRIBUTIONS.get(package, package)
    return f"{name} {importlib.metadata.version(name)}"


def sklearn_module(option: str, name: str) -> Any:
    """A module of scikit-learn or, if that is the option, of scikit-learn-intelex."""
    return importlib.import_module(f"{'sklearnex' if option == 'sklearnex' else 'sklearn'}.{name}")
