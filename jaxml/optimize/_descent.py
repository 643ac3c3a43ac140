"""One loop that drives any optax optimiser."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from jaxml._inputs import checks
from jaxml._runtime import float_dtype, manual
from jaxml._runtime.closures import Closure, shapes_of
from jaxml._runtime.pytree import evolve, frozen
from jaxml._runtime.stages import jitted
from jaxml._runtime.status import Code, Outcome, Status, warn_if_failed
from jaxml.optimize import _line_search, _optax
from jaxml.optimize._optax import Current, Optimizer
from jaxml.typing import Scalar


@frozen
class Iterate:
    """Parameters with their loss and gradient. The parameters are always the last finite ones."""

    params: Any
    value: Array
    grad: Any
    memory: _optax.Memory
    training: Any  # the point where the optimiser takes its gradients, or None if it is `params`
    iterations: Array
    finite: Array


def all_finite(*trees: Any) -> Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(trees)]).all()


def _measure(fun: Callable[[Any], Array], params: Any) -> tuple[Array, Any]:
    value, grad = jax.value_and_grad(fun)(params)
    return value, _optax.uphill(grad)


def begin(fun: Callable[[Any], Array], params: Any, optimizer: Optimizer | Current) -> Iterate:
    (value, grad), memory = _measure(fun, params), _optax.start(optimizer, params)
    training = params if memory.trains_elsewhere else None
    return Iterate(params, value, grad, memory, training, jnp.int32(0), all_finite(value, grad))


def _advance(fun: Callable[[Any], Array], optimizer: Optimizer | Current, now: Iterate) -> Iterate:
    if (training := now.training) is None:
        params, memory = _optax.update(optimizer, fun, now.params, now.memory, now.value, now.grad)
    else:
        measured = _measure(fun, training)
        training, memory = _optax.update(optimizer, fun, training, now.memory, *measured)
        params = memory.evaluation_point(training)
    value, grad = _measure(fun, params)
    following = Iterate(params, value, grad, memory, training, now.iterations + 1, now.finite)
    finite = now.finite & all_finite(params, value, grad)
    return evolve(optax.tree.where(finite, following, now), finite=finite)


def descend(
    fun: Callable[[Any], Array],
    start: Iterate,
    optimizer: Optimizer | Current,
    settled: Callable[[Iterate, Iterate], Array],
    most: int | Array,
    history: Array | None = None,
) -> tuple[Iterate, Array, Array | None]:
    """Step until `settled(before, after)`. Returns the end, whether it settled, and the history."""

    def step(carry: tuple[Iterate, Array, Array | None]) -> tuple[Iterate, Array, Array | None]:
        before, _, values = carry
        after = _advance(fun, optimizer, before)
        values = None if values is None else values.at[after.iterations].set(after.value)
        return after, after.finite & after.memory.at_rest() & settled(before, after), values

    def going(carry: tuple[Iterate, Array, Array | None]) -> Array:
        now, has_settled, _ = carry
        return now.finite & ~has_settled & (now.iterations < most)

    return lax.while_loop(going, step, (start, jnp.array(False), history))


def _at_rounding(
    fun: Callable[[Any], Array], first: Array, before: Iterate, after: Iterate
) -> Array:
    """Whether the loss has stopped changing, in a sense that its scale does not affect."""
    eps = jnp.finfo(after.value.dtype).eps
    # The second term serves a loss whose minimum is zero.
    noise = eps * (jnp.abs(after.value) + eps * jnp.abs(first - after.value))

    def nothing_to_gain() -> Array:
        """A tiny learning rate or a warm-up also leaves the loss unchanged, so look downhill."""
        largest = optax.tree.norm(after.grad, ord="inf")
        downhill = jax.tree.map(lambda g: -g / largest.astype(g.dtype), after.grad)

        def along(step: Array) -> Array:
            return fun(optax.apply_updates(after.params, _line_search.scaled(step, downhill)))

        least = _line_search.search(along, after.value, jnp.ones((), float_dtype()), 0.5, 40)[1]
        return after.value - least <= 1e3 * noise

    return lax.cond(jnp.abs(after.value - before.value) <= noise, nothing_to_gain, lambda: False)


@frozen
class Minimum(Outcome):
    """The result of `minimize` or `gradient_descent`.

    Attributes:
        params: The last iterate with a finite loss and gradient.
        value: The loss there.
        status: "converged", "not_converged" or "diverged".
        iterations: The steps taken.
        history: On request, the loss at the start and after each step, padded with NaN.

    >>> result = gradient_descent(lambda x: x**2, 4, learning_rate=0.25, steps=2, history=True)
    >>> print(result.params, result.history)
    1.0 [16.  4.  1.]
    """

    params: Any
    value: Array
    status: Status
    iterations: Array
    history: Array | None


def minimize(
    fun: Callable[[Any], Scalar],
    params: Any,
    optimizer: optax.GradientTransformation | optax.MultiSteps,
    *,
    tol: Scalar | None = None,
    max_iter: int = 10_000,
    steps: int | None = None,
    history: bool = False,
) -> Minimum:
    """Minimise `fun` over any pytree with any optax optimiser, line searches included.

    The status is "diverged" if the loss stops being finite, or ends unsettled above its start.
    Parameters may be complex. With a schedule-free optimiser or lookahead, the result is the point
    to evaluate, not the one where gradients are taken.

    Args:
        fun: From the parameters to one real number. JAX must be able to differentiate it.
        params: Where to start: any pytree of arrays or numbers.
        optimizer: Such as `optax.lbfgs()` or `optax.adam(0.1)`.
        tol: Stop when a step changes the loss by at most this. By default, stop when the change is
            lost in rounding and a search along the gradient finds nothing much better.
        max_iter: The most steps.
        steps: Take exactly this many steps instead. `jax.grad` can then pass through them.
        history: Whether to record the loss.

    Returns:
        The last parameters, their loss, and how the descent ended.

    >>> result = minimize(lambda x: jnp.sum((x - 2) ** 2), jnp.zeros(2), optax.lbfgs())
    >>> print(result.params.round(3), result.status)
    [2. 2.] converged
    """
    if not _optax.is_optimizer(optimizer):
        raise TypeError(
            f"optimizer must come from optax, such as optax.adam(0.1), not {optimizer!r}."
        )
    return _run(fun, params, optimizer, None, tol, max_iter, steps, history)


def gradient_descent(
    fun: Callable[[Any], Scalar],
    params: Any,
    *,
    learning_rate: Scalar | None = None,
    tol: Scalar | None = None,
    max_iter: int = 10_000,
    steps: int | None = None,
    history: bool = False,
) -> Minimum:
    """Minimise `fun` by the steps params <- params - rate * grad(fun)(params).

    Args:
        fun: From the parameters to one real number. JAX must be able to differentiate it.
        params: Where to start: any pytree of arrays or numbers.
        learning_rate: A positive, fixed rate. Without one, each rate is found by golden-section
            search.
        tol: Stop when a step changes the loss by at most this. The default is that of `minimize`.
        max_iter: The most steps.
        steps: Take exactly this many steps instead. `jax.grad` can then pass through them.
        history: Whether to record the loss.

    Returns:
        The last parameters, their loss, and how the descent ended.

    >>> print(gradient_descent(lambda x: (x - 2) ** 2, 0).params.round(3))
    2.0
    """
    if learning_rate is not None:
        learning_rate = rate = checks.as_scalar(learning_rate, "learning_rate")
        checks.require(rate > 0, rate, "learning_rate", "be positive")
    return _run(fun, params, None, learning_rate, tol, max_iter, steps, history)


def steepest_descent(learning_rate: Scalar | None = None) -> optax.GradientTransformation:
    if learning_rate is not None:
        return optax.sgd(jnp.where(learning_rate > 0, learning_rate, jnp.nan))
    return optax.chain(optax.sgd(1.0), _line_search.scale_by_golden_section())


def as_parameters(params: Any) -> Any:
    """Real or complex JAX arrays with firm dtypes, which a loop can carry."""

    def convert(leaf: ArrayLike) -> Array:
        leaf = jnp.asarray(leaf)
        return leaf.astype(leaf.dtype if jnp.issubdtype(leaf.dtype, jnp.inexact) else float_dtype())

    return jax.tree.map(convert, params)


def _run(
    fun: Callable[[Any], Scalar],
    params: Any,
    given: Optimizer | None,
    rate: Scalar | None,
    tol: Scalar | None,
    max_iter: int,
    steps: int | None,
    history: bool,
) -> Minimum:
    if steps is not None and tol is not None:
        raise ValueError("Give steps or tol, not both. To cap the steps under a tol, use max_iter.")
    if tol is not None:
        checks.in_range(tol := checks.as_scalar(tol, "tol"), "tol")
    params = as_parameters(params)
    if not jax.tree.leaves(params):
        raise ValueError("params holds no arrays.")
    most = (
        checks.as_count(max_iter, "max_iter") if steps is None else checks.as_count(steps, "steps")
    )
    example = shapes_of(params) if manual.inside() else params
    optimizer = None if given is None else Current.of(given, example)
    run = partial(_minimize, given=optimizer, most=most, fixed=steps is not None, record=history)
    result = Closure.of(fun, example).given_to(run, params, rate, tol)
    warn_if_failed(result.status)
    return result


@jitted
def _minimize(
    closure: Closure,
    params: Any,
    rate: Array | None,
    tol: Array | None,
    *,
    given: Current | None,
    most: int,
    fixed: bool,
    record: bool,
) -> Minimum:
    def loss(params: Any) -> Array:  # optax reads its signature.
        return closure(params)

    optimizer = given or steepest_descent(rate)
    start = begin(loss, params, optimizer)
    values: Any = jnp.full(most + 1, jnp.nan, start.value.dtype).at[0].set(start.value)

    def step(now: Iterate, _: None) -> tuple[Iterate, Array]:
        after = _advance(loss, optimizer, now)
        return after, jnp.where(after.finite, after.value, jnp.nan)

    def by_tol(tol: Array, before: Iterate, after: Iterate) -> Array:
        return jnp.abs(after.value - before.value) <= tol

    if fixed:
        end, later = lax.scan(step, start, length=most)
        settled, values = end.value <= start.value, values.at[1:].set(later)
    else:
        rule = partial(_at_rounding, loss, start.value) if tol is None else partial(by_tol, tol)
        end, settled, values = descend(
            loss, start, optimizer, rule, most, values if record else None
        )
    diverged = ~end.finite | ~settled & (end.value > start.value)
    code = jnp.select([diverged, ~settled], [Code.DIVERGED, Code.NOT_CONVERGED], 0)
    return Minimum(end.params, end.value, Status(code), end.iterations, values if record else None)
