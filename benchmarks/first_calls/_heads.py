"""A few-shot step: fit a head to each task, and differentiate its query loss by the features."""

import timeit
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

import jaxml
from benchmarks.first_calls._cost import Cost, Costs, checked, measure

TASKS, ROWS, COLUMNS, STRENGTH = 8, 25, 64, 0.1
Head = Callable[[Array, Array], tuple[Array, Array]]  # from X and y to coef and intercept


def head_of(model: jaxml.linear.Linear) -> Head:
    def head(X: Array, y: Array) -> tuple[Array, Array]:
        fit = jaxml.fit(model, X, y)
        return fit.coef, fit.intercept

    return head


class Step(NamedTuple):
    name: str
    loss: Callable[[Array, Array], Array]  # of the queries' scores and targets
    y: np.ndarray  # the targets of each task's rows, and of its queries
    by_hand: Head

    def _gradient(self, head: Head) -> Callable[[Array, Array], Array]:
        def task_loss(features: Array, y: Array) -> Array:
            support, queries = features
            coef, intercept = head(support, y)
            return self.loss(queries @ coef + intercept, y).mean()

        return jax.jit(jax.grad(lambda features, y: jax.vmap(task_loss)(features, y).mean()))

    def _arguments(self) -> tuple[np.ndarray, np.ndarray]:
        features = np.random.default_rng(0).normal(size=(TASKS, 2, ROWS, COLUMNS))
        return features, np.stack([self.y] * TASKS)

    def costs(self, head: Head, check: bool = False) -> Costs:
        """The first step and the quickest. `check` compares with `by_hand` in float64."""
        step, arguments = self._gradient(head), jax.device_put(self._arguments())
        gradient, first = measure(lambda: step(*arguments))
        steps = timeit.repeat(lambda: step(*arguments).block_until_ready(), number=1, repeat=50)
        costs = {f"{self.name}-first": first, f"{self.name}-warm": Cost(min(steps), 0)}
        if not check:
            return costs
        with jax.enable_x64():
            expected = np.asarray(self._gradient(self.by_hand)(*self._arguments()))
        return {row: checked(cost, gradient, expected) for row, cost in costs.items()}
