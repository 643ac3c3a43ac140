"""Packages that only some features need."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {module.partition(".")[0]}. In a clone of jaxml, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
