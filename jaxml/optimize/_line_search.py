"""Golden-section search as an optax line search."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxml._inputs import checks
from jaxml._runtime import float_dtype
from jaxml.optimize._golden import SHORT, Bracket, nan_as_inf


class GoldenSectionState(NamedTuple):
    """The state of `scale_by_golden_section`.

    Attributes:
        learning_rate: The last step that lowered the loss, where the next search starts.
        value: The loss at the updated parameters, for `optax.value_and_grad_from_state`.
        grad: Its gradient there, likewise.
        evaluations: Of the loss in the last search, not counting the one for `value` and `grad`.

    >>> state = scale_by_golden_section(initial_step=0.5).init(0.0)
    >>> print(state.learning_rate, state.evaluations)
    0.5 0
    """

    learning_rate: Array
    value: Array
    grad: Any
    evaluations: Array


def search(
    along: Callable[[Array], Array], value: Array, guess: Array, tol: float, most: int
) -> tuple[Array, Array, Array]:
    """A step that lowers `along` from `value`, or zero; the value there; the evaluations spent.

    One loop both brackets and narrows, so that the loss is compiled once.
    """
    zero, value = jnp.zeros_like(guess), nan_as_inf(value)

    def step(state: tuple[Bracket, Array]) -> tuple[Bracket, Array]:
        bracket, count = state
        (lower, inner, upper), (at_lower, least, at_upper) = bracket.points, bracket.values
        improved, bounded = least < value, jnp.isfinite(upper)
        # The first moves are golden. Later ones hurry, as the guess was of the wrong size.
        stride = jnp.where(count < 3, SHORT, 1 / 16)
        outward = jnp.where(count == 0, guess, lower + (inner - lower) / stride)
        inward = jnp.where(inner > 0, bracket.probe(), stride * upper)
        x = jnp.where(bounded, jnp.where(improved, bracket.probe(), inward), outward)
        at_x = nan_as_inf(along(x)).astype(value.dtype)
        # Go further while the loss falls, or while the step is too small to change it.
        further = (at_x < least) | (at_x == value) & ~improved & jnp.isfinite(value)
        beyond = Bracket((inner, x, upper), (least, at_x, at_upper))
        closed = Bracket((lower, inner, x), (at_lower, least, at_x))
        overshot = Bracket((zero, zero, x), (value, value, at_x))
        first_gain = Bracket((zero, x, upper), (value, at_x, at_upper))
        cases = [
            (~bounded & further, beyond),
            (~improved & (at_x >= value), overshot),
            (~improved, first_gain),
            (~bounded, closed),
        ]
        following = bracket.narrowed(x, at_x)
        for condition, case in reversed(cases):
            following = optax.tree.where(condition, case, following)
        # Once a step has left the loss unchanged on the way in, no shorter one will lower it.
        spent = bounded & ~improved & (at_x == value) & jnp.isfinite(value) & (count > 4)
        return optax.tree.where(spent, Bracket((zero,) * 3, (value,) * 3), following), count + 1

    def going(state: tuple[Bracket, Array]) -> Array:
        bracket, count = state
        return (bracket.width > tol * bracket.points[1]) & (count < most)

    start = Bracket((zero, zero, zero + jnp.inf), (value, value, value + jnp.inf))
    bracket, count = lax.while_loop(going, step, (start, jnp.int32(0)))
    (_, inner, _), (_, least, _) = bracket.points, bracket.values
    return jnp.where(least < value, inner, 0), jnp.minimum(least, value), count


def scaled(step: Array, direction: Any) -> Any:
    """step * direction, where a step of zero stays put even if the direction is not finite."""
    return jax.tree.map(lambda d: jnp.where(step > 0, step.astype(d.dtype) * d, 0), direction)


def scale_by_golden_section(
    *, tol: float = 0.01, max_evaluations: int = 60, initial_step: float = 1.0
) -> optax.GradientTransformationExtraArgs:
    """A line search that brackets the best step, narrows it, and never increases the loss.

    Chain it after `optax.sgd(1.0)`, or pass it as `optax.lbfgs(linesearch=...)`. Its `update` takes
    `value`, `grad` and `value_fn`, and forwards the other arguments that `value_fn` names.

    Args:
        tol: Stop when the bracket is narrower than this share of the step.
        max_evaluations: The most evaluations of the loss in one search.
        initial_step: The first search starts here, and each later one at the previous step.

    Returns:
        An optax transformation that scales the updates by the step that it finds.

    >>> def loss(x):
    ...     return (x - 3) ** 2
    >>> optimizer = optax.chain(optax.sgd(1.0), scale_by_golden_section())
    >>> value, grad = jax.value_and_grad(loss)(0.0)
    >>> state = optimizer.init(0.0)
    >>> step, state = optimizer.update(grad, state, 0.0, value=value, grad=grad, value_fn=loss)
    >>> print(step.round(1))
    3.0
    """
    most = checks.as_count(max_evaluations, "max_evaluations")
    checks.in_range(tol, "tol")
    checks.require(initial_step > 0, initial_step, "initial_step", "be positive")

    def init(params: Any) -> GoldenSectionState:
        step = jnp.asarray(initial_step, float_dtype())
        unknown = jnp.asarray(jnp.inf, float_dtype())
        return GoldenSectionState(step, unknown, optax.tree.zeros_like(params), jnp.int32(0))

    def update(
        updates: Any, state: GoldenSectionState, params: Any = None, **extra: Any
    ) -> tuple[Any, GoldenSectionState]:
        if params is None or not {"value", "value_fn"} <= extra.keys():
            raise TypeError(
                "The line search needs update(updates, state, params, value=, value_fn=)."
            )
        value, value_fn = jnp.asarray(extra.pop("value"), state.value.dtype), extra.pop("value_fn")
        extra.pop("grad", None)
        forwarded = _accepted(value_fn, extra)

        def loss(params: Any) -> Array:
            return value_fn(params, **forwarded)

        def along(step: Array) -> Array:
            return lax.stop_gradient(loss(optax.apply_updates(params, scaled(step, updates))))

        guess, value = lax.stop_gradient((state.learning_rate, value))
        step, _, evaluations = search(along, value, guess, tol, most)
        updates = scaled(step, updates)
        value, grad = jax.value_and_grad(loss)(optax.apply_updates(params, updates))
        rate = jnp.where(step > 0, step, guess)
        return updates, GoldenSectionState(rate, value.astype(state.value.dtype), grad, evaluations)

    return optax.GradientTransformationExtraArgs(init, update)


def _accepted(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """The options that `function` takes after its first argument."""
    if not options:
        return options
    parameters = list(inspect.signature(function).parameters.values())
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return options
    return {p.name: options[p.name] for p in parameters[1:] if p.name in options}
