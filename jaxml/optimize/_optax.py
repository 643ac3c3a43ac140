"""Any optax optimiser behind one interface, with those that bend optax's own."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array
from optax.contrib import SAMState, ScheduleFreeState, schedule_free_eval_params

from jaxml._runtime import fingerprints, recipes
from jaxml._runtime.closures import Closure
from jaxml._runtime.pytree import frozen

Optimizer: TypeAlias = optax.GradientTransformation | optax.MultiSteps
_CYCLES = (optax.LookaheadState, SAMState, optax.MultiStepsState)


def is_optimizer(value: object) -> bool:
    """`optax.MultiSteps` is one, though it is no `GradientTransformation`."""
    return isinstance(value, Optimizer)


@frozen
class Memory:
    """What an optimiser carries from step to step."""

    state: optax.OptState
    slow: Any  # lookahead's second set of parameters, or None

    def _parts(self, kinds: type[tuple] | tuple[type[tuple], ...]) -> list[Any]:
        """The states of these kinds, however they are chained or wrapped, outermost first."""

        def within(tree: Any) -> list[Any]:
            nodes = jax.tree.leaves(tree, lambda node: isinstance(node, kinds))
            states = (node for node in nodes if isinstance(node, kinds))
            return [part for node in states for part in (node, *within(tuple(node)))]

        return within(self.state)

    @property
    def trains_elsewhere(self) -> bool:
        """Whether gradients are taken at another point than the one to be evaluated."""
        return bool(self._parts((optax.LookaheadState, SAMState, ScheduleFreeState)))

    def at_rest(self) -> Array:
        """Whether the last step ended a cycle. The others leave the evaluation point as it was."""
        counts = (
            part.mini_step if isinstance(part, optax.MultiStepsState) else part.steps_since_sync
            for part in self._parts(_CYCLES)
        )
        return functools.reduce(jnp.logical_and, (count == 0 for count in counts), jnp.array(True))

    def evaluation_point(self, params: Any) -> Any:
        """The parameters to predict with, given those that gradients are taken at."""
        if self.slow is not None:
            return self.slow
        for part in self._parts((SAMState, ScheduleFreeState)):
            params = _evaluated(part, params)
        return params


def _evaluated(state: SAMState | ScheduleFreeState, params: Any) -> Any:
    def convert(leaf: Array, other: Array | optax.MaskedNode) -> Array:
        if isinstance(other, optax.MaskedNode):  # Another optimiser has this leaf.
            return leaf
        if isinstance(state, SAMState):  # Within a cycle, the parameters have climbed on purpose.
            return jnp.where(state.steps_since_sync > 0, other, leaf)
        return schedule_free_eval_params(state._replace(z=other), leaf).astype(leaf.dtype)

    others = state.cache if isinstance(state, SAMState) else state.z
    return params if others is None else jax.tree.map(convert, params, others)


def start(optimizer: "Optimizer | Current", params: Any) -> Memory:
    def is_news(record: logging.LogRecord) -> bool:
        """Lookahead remarks that it got one set of parameters. Only its state tells that it is."""
        return "lookahead init" not in str(record.msg)

    (log := logging.getLogger("absl")).addFilter(is_news)
    try:
        memory = Memory(optimizer.init(params), None)
    finally:
        log.removeFilter(is_news)
    return Memory(memory.state, params) if memory._parts(optax.LookaheadState) else memory


def uphill(grad: Any) -> Any:
    """For complex parameters, JAX's gradient is the conjugate of the steepest direction."""
    return jax.tree.map(lambda leaf: leaf.conj() if jnp.iscomplexobj(leaf) else leaf, grad)


def update(
    optimizer: "Optimizer | Current",
    fun: Callable[[Any], Array],
    params: Any,
    memory: Memory,
    value: Array,
    grad: Any,
) -> tuple[Any, Memory]:
    """One step, from where `fun` has this value and this `uphill` gradient."""
    extra = {"value": value, "grad": grad, "value_fn": fun}  # for a line search
    if memory._parts(SAMState):  # It takes no other argument.
        extra = {"grad_fn": lambda params, _: uphill(jax.grad(fun)(params))}
    if isinstance(optimizer, Current):
        optimizer = optimizer.given
    if not isinstance(optimizer, optax.MultiSteps):
        optimizer = optax.with_extra_args_support(optimizer)
    if memory.slow is not None:
        params = optax.LookaheadParams(params, memory.slow)
    updates, state = optimizer.update(grad, memory.state, params, **extra)
    params = optax.apply_updates(params, updates)
    if memory.slow is None:
        return params, Memory(state, None)
    return params.fast, Memory(state, params.slow)


@dataclasses.dataclass(frozen=True)
class Current:
    """An optimiser as a static argument: equal to another if they now take the same steps."""

    given: Optimizer = dataclasses.field(compare=False)
    meaning: Hashable

    @classmethod
    def of(cls, optimizer: Optimizer, params: Any) -> "Current":
        """`params` gives the shapes that it will work on."""
        recipe = recipes.of(optimizer)
        if recipe is not None and not recipe.has_user_code:  # such as a schedule
            return cls(optimizer, recipe.parts)
        step = Closure.of(functools.partial(_trial, optimizer), params)
        return cls(optimizer, (step.code, fingerprints.of_value((step.arrays, step.numbers))))

    def init(self, params: Any) -> optax.OptState:
        return self.given.init(params)


def _trial(optimizer: Optimizer, params: Any) -> Any:
    def fun(params: Any) -> Array:
        return jnp.stack([abs(leaf).sum().astype(float) for leaf in jax.tree.leaves(params)]).sum()

    return update(optimizer, fun, params, start(optimizer, params), fun(params), params)
