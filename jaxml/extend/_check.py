"""Tests of what every model promises. They use the library as its users do."""

import contextlib
import copy
import functools
import io
import pickle
import types
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import chex
import jax
import numpy as np
from jax import Array

import jaxml
from jaxml._inputs import checks, frames
from jaxml._inputs.rows import count_rows, take_rows
from jaxml._runtime import as_float, float_dtype, loop
from jaxml._runtime.known import NotConcrete
from jaxml.extend._fit import Fit
from jaxml.extend._model import Model, require_model

_TOLERANCE = 2e-3  # of the spread of the outputs
_KEYS = 6  # for a model that draws random numbers


def check_model(
    model: Model, X: Any, y: Any = None, *, grid: Mapping[str, Sequence[Any]] | None = None
) -> None:
    """Test a model or a step against the promises that jaxml's own keep.

    Args:
        model: Any model, step or pipeline.
        X, y: Data that it can fit. A few hundred rows are best.
        grid: Candidates on which to test its search. By default, two values of each hyper-parameter
            that is a float.

    Raises:
        AssertionError: It names every promise that is broken.

    >>> from jaxml import preprocessing
    >>> check_model(preprocessing.Standardize(), np.random.default_rng(0).normal(size=(40, 2)))
    """
    require_model(model)
    trial, failures = _Trial(model, X, y, grid), []
    for name, promise in vars(_Trial).items():
        if name.startswith("check_"):
            try:
                promise(trial)
            except Exception as error:
                reason = " ".join(str(error).split())[:400]
                failures.append((f"- {promise.__doc__}\n  {type(error).__name__}: {reason}", error))
    if failures:
        lines = [f"{model!r} breaks these promises:", *(line for line, _ in failures)]
        raise AssertionError("\n".join(lines)) from failures[0][1]


class _Trial:
    """Each `check_` method tests the promise that its docstring states."""

    def __init__(self, model: Model, X: Any, y: Any, grid: Any) -> None:
        self.X, self.y, self.before = X, y, copy.deepcopy((X, y))
        if model.axes({}):  # It finds its own range.
            chosen = jaxml.cross_validate(model, X, y, key=jax.random.key(0)).one_se_params
            model = model.replace(**{name: float(value) for name, value in chosen.items()})
        self.model, self.classes, self.rows = model, None, np.arange(count_rows(X))
        self.first = self.fit(self.rows)
        self.classes, self.predicts = self.first.classes, self.first.readout is not None
        self.expected = self.outputs(self.first)
        self.train, self.test = self.rows[self.rows % 4 > 0], self.rows[::4]
        values = {name: getattr(model, name, None) for name in sorted(model.parameters)}
        self.floats = {name: v for name, v in values.items() if isinstance(v, float) and v}
        halved = {name: [value, value / 2] for name, value in self.floats.items()}
        self.grid = grid or {k: v for k, v in halved.items() if k in model.axes(halved)}
        self.is_matrix = isinstance(X, np.ndarray | Array) and X.ndim == 2 and X.dtype.kind == "f"

    def call(
        self, function: Any, rows: np.ndarray, model: Any = None, seed: int = 0, **options: Any
    ) -> Any:
        X, y = (
            (self.X, self.y)
            if rows is self.rows
            else (take_rows(a, rows) for a in (self.X, self.y))
        )
        options |= {"key": jax.random.key(seed), "classes": self.classes}
        return function(model or self.model, X, y, **options)

    def fit(self, rows: np.ndarray, weights: Any = None, **options: Any) -> Fit:
        return self.call(jaxml.fit, rows, sample_weight=weights, **options)

    def study(self, rows: np.ndarray, **options: Any) -> Any:
        return self.call(jaxml.cross_validate, rows, folds=[(self.train, self.test)], **options)

    def outputs(self, fit: Any, X: Any = None) -> np.ndarray:
        dense = type(fit).log_density is not Fit.log_density
        call = (
            jaxml.decision_function
            if fit.readout
            else jaxml.density.log_density
            if dense
            else jaxml.transform
        )
        values: Any = call(fit, self.X if X is None else X)
        values = values.toarray() if checks.is_sparse(values) else np.asarray(values, float)
        values = values if fit.readout else np.nan_to_num(values, nan=-1)  # A step may keep gaps.
        return values.reshape(len(values), -1)

    def assert_alike(
        self, first: Callable[[int], np.ndarray], second: Callable[[int], np.ndarray]
    ) -> None:
        """For functions of a seed: the same or, if that matters, the same in distribution."""
        try:
            _assert_close(first(0), second(0))
        except AssertionError:
            a, b = (np.array([_used(f(seed)) for seed in range(_KEYS)]) for f in (first, second))
            noise = (a.var(axis=0, ddof=1) + b.var(axis=0, ddof=1)).mean() / _KEYS
            if (
                a.shape != b.shape
                or not np.mean((a.mean(axis=0) - b.mean(axis=0)) ** 2) < 20 * noise
            ):
                raise

    def check_structure(self) -> None:
        """A model and its fit are frozen pytrees, and the fit converges and prints its name."""
        for tree in self.model, self.first:
            frozen = getattr(getattr(tree, "__dataclass_params__", None), "frozen", False)
            if not frozen or jax.tree_util.all_leaves([tree]):
                raise AssertionError(f"{type(tree).__name__} is not extend.frozen.")
        chex.assert_equal(str(self.first.status), "converged")
        chex.assert_equal(type(self.first).__name__ in repr(self.first), True)

    def check_seed(self) -> None:
        """There is no mutable state and no hidden seed."""
        _assert_close(self.outputs(self.fit(self.rows)), self.expected)

    def check_rows(self) -> None:
        """A row's result does not depend on the rows beside it, or it would leak."""
        _assert_close(
            self.outputs(self.first, take_rows(self.X, self.test)), self.expected[self.test]
        )

    def check_zero_weights(self) -> None:
        """A weight of zero equals a removed row."""
        weights = np.isin(self.rows, self.train)
        self.assert_alike(
            lambda seed: self.outputs(self.fit(self.rows, weights, seed=seed)),
            lambda seed: self.outputs(self.fit(self.train, seed=seed)),
        )

    def check_whole_weights(self) -> None:
        """A whole weight equals repeated rows."""
        if self.model.weights_are_copies:
            copies = np.where(self.expected[:, 0] > np.median(self.expected[:, 0]), 1, 2)
            copies[np.random.default_rng(0).random(len(copies)) < 0.15] = 6
            repeated = self.outputs(self.fit(np.repeat(self.rows, copies)))
            if np.array_equal(self.outputs(self.fit(self.rows, copies)), self.expected):
                _assert_close(repeated, self.expected)  # Then no noise of its own may excuse it.
            self.assert_alike(
                lambda seed: self.outputs(self.fit(self.rows, copies, seed=seed)),
                lambda seed: self.outputs(self.fit(np.repeat(self.rows, copies), seed=seed)),
            )

    def check_leaks(self) -> None:
        """Nothing of a held-out row leaks into a fit."""
        weights = np.isin(self.rows, self.train)
        changed = np.where(weights, self.rows, self.expected[:, 0].argmax())
        _assert_close(*(self.outputs(self.fit(rows, weights)) for rows in (self.rows, changed)))
        if self.predicts:
            fits = (
                self.study(rows, fold_fits=True, metric="loss").fold_fits
                for rows in (self.rows, changed)
            )
            _assert_close(
                *(self.outputs(f[0] if type(f) is tuple else loop.take(f, 0)) for f in fits)
            )

    def check_search(self) -> None:
        """A study gives each candidate the scores of its plain fit to the training rows."""
        if not self.predicts:
            return
        cv, test = (
            self.study(self.rows, grid=self.grid, metric="loss"),
            take_rows(self.X, self.test),
        )
        plain = jaxml.predict if self.classes is None else jaxml.decision_function
        for number in range(len(cv.mean)):
            model = self.model.replace(**jax.tree.map(_plain, cv.params(number)))
            alone = functools.cache(partial(self.study, self.rows, model=model, metric="loss"))
            chex.assert_trees_all_close(
                cv.mean[number],
                alone(seed=0).mean[0],
                rtol=5 * _TOLERANCE,
                atol=1e-6 * float(cv.mean.max()),
            )
            self.assert_alike(
                lambda seed, alone=alone: np.asarray(alone(seed=seed).predictions)[self.test],  # type: ignore[misc]
                lambda seed, model=model: np.asarray(
                    plain(self.fit(self.train, model=model, seed=seed), test)
                ),  # type: ignore[misc]
            )

    def check_transformations(self) -> None:
        """Eager, jit and vmap give the same answer."""
        if not self.model.traceable:
            return
        weights = as_float(np.stack([np.ones(len(self.rows)), 1 + self.rows % 3]))
        chex.clear_trace_counter()
        traced = jax.jit(chex.assert_max_traces(lambda shares: self.fit(self.rows, shares), n=1))
        batch = jax.vmap(lambda shares: self.fit(self.rows, shares))(weights)
        for number, shares in enumerate(weights):
            expected = self.outputs(self.fit(self.rows, shares))
            for fit in traced(shares), loop.take(batch, number):
                _assert_close(self.outputs(fit), expected)

    def check_compilations(self) -> None:
        """New values of the data and of continuous hyper-parameters need no recompilation."""

        def run(step: int) -> None:
            model = self.model.replace(**{k: v * (1 - step / 1000) for k, v in self.floats.items()})
            weights = 1 + step * (self.rows % 3) / 1000
            self.outputs(self.fit(self.rows, weights, model=model))
            if self.predicts:
                self.study(self.rows, model=model, sample_weight=weights, metric="loss")

        # A stage that only some values need may compile once.
        if self.model.traceable and all(_compiles(partial(run, step)) for step in range(1, 5)):
            raise AssertionError("Each of four calls with new values compiled again.")

    def check_names(self) -> None:
        """Columns are matched by name."""
        if self.is_matrix:
            X = frames.with_names(
                np.asarray(self.X), tuple(f"c{i}" for i in range(self.X.shape[1]))
            )
            fit = jaxml.fit(self.model, X, self.y, key=jax.random.key(0))
            turned = frames.select(X, list(range(X.shape[1]))[::-1])
            _assert_close(self.outputs(fit, turned), self.outputs(fit, X))

    def check_pickle(self) -> None:
        """A fit pickles, if the functions that it was given do."""
        local: list[Any] = []

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                if not (isinstance(value, type | types.FunctionType) and "<" in value.__qualname__):
                    return None
                local.append(value)
                return len(local)

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, number: int) -> Any:
                return local[number - 1]

        Pickler(stream := io.BytesIO()).dump(self.first)
        _assert_close(self.outputs(Unpickler(io.BytesIO(stream.getvalue())).load()), self.expected)

    def check_export(self) -> None:
        """Its prediction exports for any number of rows."""
        if self.predicts and self.model.traceable and self.is_matrix:
            rows = jax.ShapeDtypeStruct(
                (*jax.export.symbolic_shape("n"), self.X.shape[1]), float_dtype()
            )
            with contextlib.suppress(NotConcrete):  # A step such as OneHot says that it cannot.
                program = jax.export.export(jax.jit(partial(jaxml.decision_function, self.first)))(
                    rows
                )
                X = as_float(np.asarray(self.X)[self.test])
                _assert_close(np.asarray(program.call(X)), self.outputs(self.first, X))

    def check_input(self) -> None:
        """The caller's data is never changed."""
        for before, after in zip(
            *map(jax.tree.leaves, (self.before, (self.X, self.y))), strict=True
        ):
            before, after = (
                a.toarray() if hasattr(a, "toarray") else np.asarray(a) for a in (before, after)
            )
            np.testing.assert_array_equal(before.astype(str), after.astype(str))


def _plain(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _used(outputs: np.ndarray) -> np.ndarray:
    """Without the columns of categories or terms that the training rows lack."""
    outputs = outputs.reshape(len(outputs), -1)
    return outputs[:, outputs.any(axis=0)] if outputs.any() else outputs


def _assert_close(first: np.ndarray, second: np.ndarray) -> None:
    first, second = (a.reshape(len(a), -1) for a in (first, second))
    if first.shape != second.shape:
        first, second = _used(first), _used(second)
    chex.assert_equal_shape([first, second])
    chex.assert_tree_all_finite((first, second))
    allowed = _TOLERANCE * second.std(axis=0) + 1e-5 * abs(second).max()
    worst = (abs(first - second) - allowed[None]).argmax()
    chex.assert_trees_all_close(
        first.flat[worst], second.flat[worst], rtol=0, atol=allowed[worst % len(allowed)]
    )


def _compiles(function: Callable[[], None]) -> bool:
    events: list[str] = []

    def listen(event: str, duration_secs: float, **kwargs: str | int) -> None:
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        function()
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    return any("backend_compile" in event for event in events)
