"""Keys that are equal for traced programs that compute alike, whichever functions they came from.

Whatever cannot be compared gets a key that equals no other. That costs a compilation, where a
wrong match would cost a wrong answer.
"""

import hashlib
import weakref
from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

# The parameters that hold a custom derivative as Python functions, by primitive.
_RULES = {
    "custom_jvp_call": {"jvp_jaxpr_fun"},
    "custom_vjp_call": {"fwd_jaxpr_thunk", "bwd", "out_trees"},
}
# Most of jax.numpy is jitted, so the same inner programs come again and again.
_known: weakref.WeakKeyDictionary[Any, "Fingerprint"] = weakref.WeakKeyDictionary()


class Fingerprint:
    """A tuple that is hashed once."""

    def __init__(self, *parts: Hashable) -> None:
        self._parts, self._hash = parts, hash(parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprint) and self._parts == other._parts


def of_program(jaxpr: Jaxpr, within: frozenset[str] = frozenset()) -> Fingerprint:
    """`within` names the derivative rules that `jaxpr` is part of."""
    numbers = {var: i for i, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}
    parts: list[Hashable] = [tuple(var.aval for var in numbers)]

    def read(atoms: Any) -> Hashable:
        return tuple(
            (a.aval, of_value(a.val)) if isinstance(a, Literal) else numbers[a] for a in atoms
        )

    for eqn in jaxpr.eqns:
        opaque = _RULES.get(eqn.primitive.name, ())
        options = [(k, of_value(v, within)) for k, v in eqn.params.items() if k not in opaque]
        rule = _of_rule(eqn, within) if opaque else None
        results = tuple(var.aval for var in eqn.outvars)
        parts.append((eqn.primitive, read(eqn.invars), frozenset(options), rule, results, eqn.ctx))
        for var in eqn.outvars:
            numbers[var] = len(numbers)
    return Fingerprint(*parts, read(jaxpr.outvars))


def of_value(value: Any, within: frozenset[str] = frozenset()) -> Any:
    """Of a constant, or of a parameter of a primitive."""
    if isinstance(value, Jaxpr | ClosedJaxpr):
        if (fingerprint := _known.get(value)) is None:
            inner: Any = getattr(value, "jaxpr", value)
            fingerprint = Fingerprint(
                of_program(inner, within), of_value(getattr(value, "consts", ()))
            )
            if not within:  # Else it may lack a rule.
                _known[value] = fingerprint
        return fingerprint
    if isinstance(value, tuple | list):
        return tuple(of_value(item, within) for item in value)
    if isinstance(value, jax.core.Tracer):
        return object()
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return value.dtype, of_value(jax.random.key_data(value))
    try:
        if isinstance(value, float) or (hasattr(value, "__array__") and hasattr(value, "shape")):
            array = np.asarray(value)
            data = array.tobytes()
            return array.dtype, array.shape, hashlib.sha256(data).digest() if array.ndim else data
        hash(value)
    except TypeError:
        return object()
    return type(value), value


def _of_rule(eqn: JaxprEqn, within: frozenset[str]) -> Hashable:
    """JAX traces a custom derivative only when it is needed, so its function may have changed
    though the program has not. A rule mostly calls its own function, which is not followed."""
    forward = eqn.primitive.name == "custom_jvp_call"
    rule = eqn.params["jvp_jaxpr_fun" if forward else "bwd"]
    if (source := rule.debug_info.func_src_info) in within:
        return source
    within, fixed = within | {source}, eqn.params["num_consts"]
    try:
        if forward:
            jaxpr, constants, zeros = rule.call_wrapped(*[False] * (len(eqn.invars) - fixed))
            return of_program(jaxpr, within), of_value([constants, zeros])
        return of_value(_pullback(eqn, fixed), within)
    except Exception:  # The rule may refuse a derivative that nobody is going to ask for.
        return object()


def _pullback(eqn: JaxprEqn, fixed: int) -> ClosedJaxpr:
    """The program of an equation's reverse derivative, in all but its first `fixed` inputs."""

    def apply(*inputs: Any) -> Any:
        results = eqn.primitive.bind(*inputs, **eqn.primitive.get_bind_params(eqn.params))
        return [result for result in results if jnp.issubdtype(result.dtype, jnp.inexact)]

    def pull(*inputs: Any) -> Any:
        results, back = jax.vjp(lambda *free: apply(*inputs[:fixed], *free), *inputs[fixed:])
        return back(results)

    return jax.make_jaxpr(pull)(*(atom.aval for atom in eqn.invars))
