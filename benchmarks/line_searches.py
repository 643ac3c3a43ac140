"""Golden section beside optax's line searches: `python -m benchmarks.line_searches`.

Each run stops once it has closed all but 1e-4 of the gap between the first loss and the least.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from benchmarks.datasets import synthetic
from jaxml import losses, optimize

_MOST_STEPS = 5000
_X, _Y = synthetic(5000, 50, "labels")
_CURVATURES = np.geomspace(1, 100, 200, dtype=np.float32)


def _logistic(w: Array) -> Array:
    return losses.logistic(_X @ w, _Y).mean() + 1e-3 * w @ w


def _rosenbrock(x: Array) -> Array:
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


PROBLEMS = {
    "Logistic, 5,000 x 50": (_logistic, 50),
    "The same, times 1e-6": (lambda w: 1e-6 * _logistic(w), 50),
    "Quadratic, condition 100": (lambda x: _CURVATURES @ (x - 1) ** 2, 200),
    "Rosenbrock, 10": (_rosenbrock, 10),
}
SEARCHES = {
    "golden": optimize.scale_by_golden_section(),
    "golden, tol 0.5": optimize.scale_by_golden_section(tol=0.5),
    "zoom": optax.scale_by_zoom_linesearch(30, initial_guess_strategy="one"),
    "backtracking": optax.scale_by_backtracking_linesearch(
        30, max_learning_rate=1e30, store_grad=True
    ),
}
METHODS = {
    "descent": lambda search: optax.chain(optax.sgd(1.0), search),
    "L-BFGS": lambda search: optax.lbfgs(linesearch=search),
}


def race(loss: Callable[[Array], Array], size: int, optimizer: Any, target: Array) -> str:
    """Evaluations of the loss, with or without its gradient, and the warm time."""
    calls = []

    def counted(x: Array) -> Array:
        jax.debug.callback(lambda _: calls.append(1), x)
        return loss(x)

    def run(fun: Callable[[Array], Array], x: Array) -> Array:
        def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            x, state, _, steps = carry
            value, grad = optax.value_and_grad_from_state(fun)(x, state=state)
            updates, state = optimizer.update(grad, state, x, value=value, grad=grad, value_fn=fun)
            return x + updates, state, optax.tree.get(state, "value"), steps + 1

        start = x, optimizer.init(x), jnp.inf, 0
        return jax.lax.while_loop(lambda c: (c[2] > target) & (c[3] < _MOST_STEPS), step, start)[2]

    timed, x, seconds = jax.jit(run, static_argnums=0), jnp.zeros(size), []
    for _ in range(6):
        began = time.perf_counter()
        reached = timed(loss, x).block_until_ready()
        seconds.append(time.perf_counter() - began)
    if not reached <= target:
        return "not reached"
    timed(counted, x).block_until_ready()
    jax.effects_barrier()
    return f"{len(calls)}, {1e3 * min(seconds):.3g} ms"


def main() -> None:
    print(
        "| Problem | Direction | " + " | ".join(SEARCHES) + " |\n|---|---|" + "--:|" * len(SEARCHES)
    )
    for name, (loss, size) in PROBLEMS.items():
        least = optimize.minimize(loss, jnp.zeros(size), optax.lbfgs()).value
        target = least + 1e-4 * (loss(jnp.zeros(size)) - least)
        for method, make in METHODS.items():
            cells = [race(loss, size, make(search), target) for search in SEARCHES.values()]
            print(f"| {name} | {method} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
