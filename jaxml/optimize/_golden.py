"""Golden-section search for the minimum of a function of one number."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._inputs import checks
from jaxml._runtime import as_float, divide
from jaxml._runtime.closures import Closure, shapes_of
from jaxml._runtime.pytree import frozen
from jaxml._runtime.stages import jitted
from jaxml._runtime.status import Code, Outcome, Status, warn_if_failed
from jaxml.typing import Scalar

SHORT = (3 - 5**0.5) / 2  # The shorter part of the golden section, 0.382.


@frozen
class Bracket:
    """Three points, lower <= inner <= upper, and the values there with NaN as +inf."""

    points: tuple[Array, Array, Array]
    values: tuple[Array, Array, Array]

    @property
    def width(self) -> Array:
        lower, _, upper = self.points
        return upper - lower

    def probe(self) -> Array:
        """Where to look next: into the longer side. Measuring from the points keeps rounding from
        building up, however wide the bracket was."""
        lower, inner, upper = self.points
        far = jnp.where(upper - inner > inner - lower, upper, lower)
        return inner + (SHORT * far - SHORT * inner)

    def can_narrow(self) -> Array:
        (lower, inner, upper), x = self.points, self.probe()
        return (lower < x) & (x < upper) & (x != inner)

    def narrowed(self, x: Array, value: Array) -> "Bracket":
        """Drop the end beyond the worse of `x` and the inner point, or on a tie the worse end."""
        first = x < self.points[1]

        def ordered(known: tuple[Array, Array, Array], new: Array) -> list[Array]:
            lower, inner, upper = known
            return [lower, jnp.where(first, new, inner), jnp.where(first, inner, new), upper]

        points, values = ordered(self.points, x), ordered(self.values, value)
        at_lower, at_left, at_right, at_upper = values
        left = (at_left < at_right) | (at_left == at_right) & (at_lower <= at_upper)

        def kept(four: list[Array]) -> Any:
            return tuple(jnp.where(left, four[i], four[i + 1]) for i in range(3))

        return Bracket(kept(points), kept(values))

    def best(self) -> tuple[Array, Array]:
        (x, value) = self.points[1], self.values[1]
        for end in (2, 0):
            better = self.values[end] <= value
            x, value = jnp.where(better, self.points[end], x), jnp.minimum(self.values[end], value)
        return x, value


def nan_as_inf(value: Scalar) -> Array:
    if jnp.shape(value) != ():
        raise ValueError(f"The function must return one number, not shape {jnp.shape(value)}.")
    value = jnp.asarray(value, jnp.result_type(value, float))
    return jnp.where(jnp.isnan(value), jnp.inf, value)


def narrow(
    f: Callable[[Array], Array], bracket: Bracket, done: Callable[[Bracket], Array], most: Array
) -> tuple[Bracket, Array]:
    """Narrow with one evaluation a step until `done`, and count the steps."""

    def step(state: tuple[Bracket, Array]) -> tuple[Bracket, Array]:
        bracket, steps = state
        x = bracket.probe()
        return bracket.narrowed(x, nan_as_inf(f(x))), steps + 1

    def going(state: tuple[Bracket, Array]) -> Array:
        bracket, steps = state
        return ~done(bracket) & bracket.can_narrow() & (steps < most)

    return lax.while_loop(going, step, (bracket, jnp.int32(0)))


@frozen
class ScalarMinimum(Outcome):
    """The result of `golden_section`.

    Attributes:
        x: The best point found, or NaN if the input is invalid or `f` was always NaN or +inf.
        value: `f` there.
        status: "converged", "not_converged", "diverged" or "invalid_input".
        iterations: The steps that narrowed the bracket.

    >>> result = golden_section(lambda x: (x - 2) ** 2, 0, 5)
    >>> print(result.status, result.evaluations - result.iterations)
    converged 3
    """

    x: Array
    value: Array
    status: Status
    iterations: Array

    @property
    def evaluations(self) -> Array:
        """The evaluations of `f`, which are three more than `iterations`."""
        return self.iterations + 3


def golden_section(
    f: Callable[[Array], Scalar],
    lower: Scalar,
    upper: Scalar,
    *,
    tol: Scalar | None = None,
    max_iter: int = 2000,
) -> ScalarMinimum:
    """Minimise `f` on [lower, upper], with one evaluation for each step.

    It finds the minimum of a function that falls and then rises, and otherwise a local minimum or
    the better end. NaN counts as +inf, and a tie shrinks the bracket toward its better end. The
    derivative of `x` is implicit: that of the root of f', or of the bound that it lies on.

    Args:
        f: From one number to one number. It must be traceable.
        lower: The least x.
        upper: The greatest x.
        tol: Stop when the bracket is narrower than this. By default, and in any case, it stops when
            the dtype allows no more.
        max_iter: The most steps.

    Returns:
        The minimiser `x`, its value, and how the search ended.

    >>> print(golden_section(lambda x: (x - 2) ** 2, 0, 5).x.round(4))
    2.0
    """
    lower, upper = checks.as_scalar(lower, "lower"), checks.as_scalar(upper, "upper")
    tol = 0.0 if tol is None else checks.as_scalar(tol, "tol")
    valid = checks.in_range(upper - lower, "upper - lower") & checks.in_range(tol, "tol")
    lower, upper, tol = as_float(lower), as_float(upper), as_float(tol)
    most = checks.as_count(max_iter, "max_iter")
    closure = Closure.of(f, shapes_of(lower))
    result = closure.given_to(_golden_section, lower, upper, tol, most, valid)
    warn_if_failed(result.status)
    return result


@jax.custom_jvp
def _search(
    f: Closure, lower: Array, upper: Array, tol: Array, most: Array
) -> tuple[Array, Array, Array, Array]:
    """The minimiser, its value, the steps taken, and whether they ran out."""
    points = lower, lower + (SHORT * upper - SHORT * lower), upper
    values: Any = tuple(lax.map(lambda x: nan_as_inf(f(x)), jnp.stack(points)))
    start = Bracket(points, values)
    # Near zero the dtype would allow hundreds of steps more, which no function can tell apart.
    least = jnp.where(tol > 0, tol, jnp.finfo(lower.dtype).eps ** 2 * jnp.minimum(start.width, 1))
    end, steps = narrow(f, start, lambda b: b.width < least, most)
    (x, value), (outer, outer_value) = end.best(), start.best()
    unfinished = end.can_narrow() & (end.width >= least)
    x = jnp.where(outer_value < value, outer, x)
    return x, jnp.minimum(outer_value, value), steps, unfinished


@_search.defjvp
def _search_jvp(
    primals: tuple[Closure, Array, Array, Array, Array],
    tangents: tuple[Closure, Array, Array, Array, Array],
) -> tuple[Any, Any]:
    (f, lower, upper, tol, _), (d_f, d_lower, d_upper, *_) = primals, tangents
    x, value, steps, unfinished = minimum = _search(*primals)

    def at(x: Array, f: Closure) -> Array:
        return jnp.asarray(f(x), value.dtype)

    slope, curvature = jax.value_and_grad(jax.grad(at))(x, f)
    d_slope = jax.jvp(partial(jax.grad(at), x), (f,), (d_f,))[1]
    # Rounding can stop the search a hair inside a bound that the slope presses against.
    hair = jnp.maximum(tol, jnp.finfo(x.dtype).eps ** 0.5 * (upper - lower))
    on_lower = (x - lower <= hair) & (slope > jnp.abs(curvature) * (x - lower))
    on_upper = (upper - x <= hair) & (-slope > jnp.abs(curvature) * (upper - x))
    d_inside = d_slope * jnp.where(on_lower | on_upper, 0, divide(-1, curvature))
    d_bound = jnp.where(on_lower, d_lower, 0) + jnp.where(on_upper, d_upper, 0)
    d_value = jax.jvp(partial(at, x), (f,), (d_f,))[1] + slope * d_bound
    counts = (np.zeros(jnp.shape(a), jax.dtypes.float0) for a in (steps, unfinished))
    return minimum, (d_inside + d_bound, d_value.astype(value.dtype), *counts)


@jitted
def _golden_section(
    f: Closure, lower: Array, upper: Array, tol: Array, most: Array, valid: Array
) -> ScalarMinimum:
    x, value, steps, unfinished = _search(f, lower, upper, tol, most)
    failures = [~valid, ~jnp.isfinite(value), unfinished]
    code = jnp.select(failures, [Code.INVALID_INPUT, Code.DIVERGED, Code.NOT_CONVERGED], 0)
    x = jnp.where(valid & (value < jnp.inf), x, jnp.nan)
    return ScalarMinimum(x, jnp.where(valid, value, jnp.nan), Status(code), steps)
