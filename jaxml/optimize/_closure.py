"""The user's function, apart from the arrays that it closes over."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxml._core.arrays import is_traced
from jaxml._core.kernels import is_eager


def hoisted(function: Callable[[Any], Any], example: Any) -> tuple[Callable[..., Any], list[Any]]:
    """`jax.closure_convert`, which also takes out tracers with no derivative. Left in the
    closure, those would outlive their trace in a cache."""
    if is_eager():
        return jax.closure_convert(function, example)
    program, shape = jax.make_jaxpr(function, return_shape=True)(example)
    if not is_traced(program.consts):
        return jax.closure_convert(function, example)

    def run(argument: Any, *constants: Any) -> Any:
        return jaxpr_as_fun(ClosedJaxpr(program.jaxpr, constants))(*jax.tree.leaves(argument))

    # Traced again with the constants as arguments, the program holds none of them.
    flat = jaxpr_as_fun(jax.make_jaxpr(run)(example, *program.consts))
    structure = jax.tree.structure(shape)

    def closed(*arguments: Any) -> Any:
        return jax.tree.unflatten(structure, flat(*jax.tree.leaves(arguments)))

    return closed, list(program.consts)
