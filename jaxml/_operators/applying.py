"""Stages that apply a fit to a design."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from jaxml._operators.design import Design
from jaxml._runtime import either, host, readable

Function = TypeVar("Function", bound=Callable[..., Any])


def work(cells: float, outputs: int = 1) -> float:
    """For `host.light`, of a pass over so many cells or of their product with some vectors."""
    return cells * max(outputs, 8) / 16


def over_rows(outputs: Callable[..., int] = lambda *_: 1) -> Callable[[Function], Function]:
    """`host.light` for `function(X, *arguments)`, which multiplies X by `outputs(*arguments)`
    vectors. Sparse rows that are on the host stay there, unless something is traced."""

    def decorate(function: Function) -> Function:
        stage = host.light(lambda X, *rest: work(X.cells, outputs(*rest)))(function)

        def in_numpy(X: Design, *arguments: Any) -> Any:
            with np.errstate(all="ignore"):
                return function(readable(X) if X.sparse else X, *map(readable, arguments))

        sparse = either(in_numpy, lambda X, *rest: stage(X.for_device(), *rest))

        @functools.wraps(function)
        def run(X: Design, *arguments: Any) -> Any:
            if X.on_host and X.sparse:
                return sparse(X, *arguments)
            if X.on_host and host.suits(work(X.cells, outputs(*arguments))):
                return in_numpy(X, *arguments)
            return stage(X.for_device(), *arguments)

        return cast(Function, run)

    return decorate
