"""Control flow between compiled stages.

In an eager call these are Python loops and branches: a stage that is never needed is never
compiled, and Ctrl-C is answered between stages. Under a transformation they are their `lax`
counterparts.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml._runtime import blocks, progress, threads, traces
from jaxml._runtime.arrays import AnyArray, is_traced, readable, xp
from jaxml._runtime.stages import compiled, is_eager

State = TypeVar("State")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


def staged(function: Function) -> Function:
    """For a function that runs compiled stages with coefficient-sized bookkeeping between them.

    On CPU, NumPy does the bookkeeping sooner than XLA could compile it. On an accelerator the
    whole is compiled, so that nothing travels to the host.
    """
    whole = compiled(function)

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        if not (is_eager() and blocks.on_cpu()):
            return whole(*arguments, **options)
        with np.errstate(all="ignore"):  # As in XLA, overflow shows in the result.
            return function(*arguments, **options)

    return cast(Function, run)


def when(needed: AnyArray, mend: Callable[[State], State], state: State) -> State:
    """`mend(state)` if `needed`, else `state`. `needed` must depend on all that `mend` uses."""
    if not is_traced(needed):
        return mend(state) if needed else state
    # vmap turns a cond into a select of both sides. A loop is skipped unless some member needs it.
    return lax.while_loop(lambda s: s[0], lambda s: (False, mend(s[1])), (needed, state))[1]


def repeat(
    going: Callable[[State], AnyArray], step: Callable[[State], State], state: State
) -> State:
    """Apply `step` for as long as `going(state)`."""
    if not is_eager():
        return lax.while_loop(going, step, state)
    while going(state):
        state = step(state)
    return state


def blank(result: Callable[[], Any]) -> Any:
    """A start for a loop that will carry `result()`: zeros like it if traced, else None."""
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(result)) if not is_eager() else None


def retry(attempt: Callable[[State], tuple[Result, AnyArray, State]], state: State) -> Result:
    """The result of the last `result, again, state = attempt(state)`, repeated while `again`.

    A derivative is that of the last attempt, whose state counts as given.
    """
    if is_eager():
        return _last(attempt, state, None)[1]
    program, shapes = jax.make_jaxpr(attempt, return_shape=True)(state)
    traced = {place: value for place, value in enumerate(program.consts) if is_traced(value)}
    constants = [None if is_traced(value) else value for value in program.consts]

    def replay(traced: dict[int, Any], state: State) -> Any:
        values = [traced.get(place, value) for place, value in enumerate(constants)]
        leaves = jax.core.eval_jaxpr(jaxpr, [], *values, *jax.tree.leaves(state))
        return jax.tree.unflatten(jax.tree.structure(shapes), leaves)

    @jax.custom_jvp
    def settle(traced: dict[int, Any], state: State) -> tuple[State, Result]:
        blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes[0])
        return _last(functools.partial(replay, traced), state, blank)

    @settle.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        last = lax.stop_gradient(settle(*primals)[0])
        return jax.jvp(lambda traced: (last, replay(traced, last)[0]), primals[:1], tangents[:1])

    jaxpr = traces.opened(program.jaxpr)  # The rule above outlives this trace.
    return settle(traced, state)[1]


def _last(attempt: Callable[[State], Any], state: State, blank: Any) -> tuple[State, Any]:
    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        *_, state = carry
        return state, *attempt(state)

    return repeat(lambda carry: carry[2], step, (state, blank, True, state))[:2]


def scan(
    step: Callable[[State, Any], tuple[State, Result]], state: State, items: Any
) -> tuple[State, Result]:
    """`lax.scan`."""
    if not is_eager():
        state, stacked = lax.scan(step, state, items)
        # JAX 0.10 cannot transpose a scan some of whose results go unused. A barrier uses them all.
        return state, lax.optimization_barrier(stacked)
    items, results = _unstacked(items), []
    with progress.tracked(items, len(items)) as rows:
        for item in rows:
            state, result = step(state, item)
            results.append(result)
    return state, stack(results)


def _unstacked(items: Any) -> list[Any]:
    leaves, structure = jax.tree.flatten(readable(items))
    return [jax.tree.unflatten(structure, item) for item in zip(*leaves, strict=True)]


def each(function: Callable[[Any], Result], items: Any, *, apart: bool = False) -> Result:
    """`lax.map`. With `apart`, an eager call gives each core its own items. That pays where an item
    takes over a millisecond. Collectives from two threads could deadlock, so not on a mesh."""
    if apart and is_eager() and not threads.shares_devices.get():
        return stack(threads.spread(function, _unstacked(items)))
    return scan(lambda _, item: (None, function(item)), None, items)[1]


def switch(index: AnyArray, branches: Sequence[Callable[[], Result]]) -> Result:
    """`lax.switch`. `index` must depend on all that the branches use."""
    return lax.switch(index, branches) if is_traced(index) else branches[int(index)]()


def over(function: Callable[[Any], Result], items: Any) -> Result:
    """Map inside a compiled stage: in turn on CPU, where each item stays in the cache and stops
    when it is done, and side by side on an accelerator."""
    return lax.map(function, items) if blocks.on_cpu() else jax.vmap(function)(items)


def map_batched(function: Callable[..., Result], arguments: Any, axes: Any) -> Result:
    """A primitive's rule for `vmap`, which takes the members in turn along a first axis."""

    def one(member: list[Any]) -> Result:
        pairs = zip(member, arguments, strict=True)
        return function(*(shared if batched is None else batched for batched, shared in pairs))

    pairs = zip(arguments, axes, strict=True)
    return lax.map(one, [None if at is None else jnp.moveaxis(a, at, 0) for a, at in pairs])


def take(tree: Result, index: Any) -> Result:
    """`leaf[index]` for every leaf."""
    as_array = jnp.asarray if is_traced(tree, index) else np.asarray
    return jax.tree.map(lambda leaf: as_array(leaf)[index], tree)


def stack(trees: Sequence[Result]) -> Result:
    return jax.tree.map(lambda *leaves: xp.asarray([xp.asarray(leaf) for leaf in leaves]), *trees)


def in_chunks(tree: Result, size: int) -> Result:
    """Leaves of shape (total, ...) as (chunks, size, ...), the last item repeated as padding."""
    total = len(jax.tree.leaves(tree)[0])
    index = np.minimum(np.arange(blocks.count(total, size) * size), total - 1)
    return take(tree, index.reshape(-1, size))


def unchunk(tree: Result, total: int) -> Result:
    """The inverse of `in_chunks`."""
    return jax.tree.map(
        lambda leaf: leaf.reshape(len(leaf) * leaf.shape[1], *leaf.shape[2:])[:total], tree
    )
