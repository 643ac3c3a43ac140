"""Packages that only some features need."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package, command = module.partition(".")[0], f'pip install ".[{extra}]"'
        message = f"This needs {package}. In a clone of jaxml, run: {command}"
        raise ModuleNotFoundError(message, name=error.name) from error
