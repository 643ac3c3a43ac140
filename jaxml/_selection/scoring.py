"""Scores and predictions of a batch of fits on each fold's rows."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml import losses, metrics
from jaxml._inputs.data import Data
from jaxml._operators.split import Split
from jaxml._runtime import (
    AnyArray,
    blocks,
    buckets,
    compiled,
    float_dtype,
    gather,
    loop,
    readable,
    xp,
)
from jaxml._runtime.closures import Aside, Closure, is_built_in
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.status import Code
from jaxml._selection import row_means
from jaxml.extend import Batch, Readout, Scorer
from jaxml.extend._search import Stored, all_scores
from jaxml.metrics import Metric
from jaxml.metrics._metric import BUILT_IN

_CELLS = 1 << 21  # Scores that are held at once.
_ROW_MEANS = (
    metrics.accuracy,
    metrics.log_loss,
    metrics.mean_absolute_error,
    metrics.mean_squared_error,
    metrics.top_k_accuracy,
)
_TAKE_RAW_SCORES = metrics.log_loss.function, metrics.top_k_accuracy.function


@frozen
class Scoring:
    """Named metrics, of which the first selects. A stage takes it as `at` gives it."""

    given: Aside[tuple[tuple[tuple[str, Metric], ...], Readout]] = static()
    meaning: Hashable = static()  # stands for `given` in comparisons
    per_target: bool = static()
    loss: losses.Loss | None  # for the metric "loss"
    runs_user_code: bool = static()
    closure: Closure | None = None  # of that code, for one number of rows

    @classmethod
    def of(
        cls, named: tuple[tuple[str, Metric], ...], readout: Readout, per_target: bool
    ) -> "Scoring":
        loss, link = readout.loss, readout.loss.inverse_link
        others = tuple(None if m.function is _mean_loss else m for _, m in named)
        runs_user_code = not all(map(_is_fixed, others)) or not (link is None or is_built_in(link))
        meaning = others, repr(readout.classes), link, loss.link is None, loss.location
        current = loss.current(len(readout.classes or ())) if None in others else None
        given = Aside((named, readout.stored()))
        return cls(
            given, object() if runs_user_code else meaning, per_target, current, runs_user_code
        )

    def at(self, data: Data, rows: int) -> "Scoring":
        """With the user's code as it is now, to score so many rows."""
        if not self.runs_user_code:
            return self
        y = jax.ShapeDtypeStruct((rows, *data.y.shape[1:]), data.y.dtype)
        many = self.readout.loss.task == "multiclass"
        shapes = (rows, len(data.classes or ())) if many else y.shape, (rows,)
        floats = (jax.ShapeDtypeStruct(shape, float_dtype()) for shape in shapes)
        bare = evolve(self, meaning=None)
        return evolve(bare, loss=None, closure=Closure.of(bare._measure, data.y_offset, y, *floats))

    @property
    def metrics(self) -> tuple[tuple[str, Metric], ...]:
        return self.given.value[0]

    @property
    def readout(self) -> Readout:
        return self.given.value[1]

    @property
    def selector(self) -> Metric:
        return self.metrics[0][1]

    @property
    def is_squared_error(self) -> bool:
        alone = len(self.metrics) == 1 and not self.per_target and not self.runs_user_code
        return alone and self.selector == metrics.mean_squared_error

    @property
    def needs_many_rows(self) -> bool:
        """Whether a metric is known not to be a mean over rows, so that one row has no score."""
        others = {metric.function for metric in BUILT_IN.values() if metric not in _ROW_MEANS}
        return any(metric.function in others for _, metric in self.metrics)

    def __call__(self, data: Data, y: Array, scores: Array, weights: Array) -> Array:
        """(metrics, 1 or targets) for one fit's scores."""
        return (self.closure or self._measure)(data.y_offset, y, scores, weights)

    def _measure(self, offsets: Array, y: Array, scores: Array, weights: Array) -> Array:
        def measure(y: Array, scores: Array, offset: Array) -> Array:
            values = [self._one(metric, y, scores, offset, weights) for _, metric in self.metrics]
            return jnp.stack(values).astype(scores.dtype)

        if self.per_target:
            return jax.vmap(measure, (1, 1, 0), 1)(y, scores, offsets)
        return measure(y, scores, offsets[None] if y.ndim == 2 else offsets)[:, None]

    def _one(self, metric: Metric, y: Array, scores: Array, offset: Array, weights: Array) -> Array:
        readout, options = self.readout, {"sample_weight": weights}
        if readout.classes is None and not metric.location:
            y, scores = y + offset, scores + offset
        if metric.function is _mean_loss:
            return metric(y, scores, **options, loss=self.loss)
        if readout.classes and "classes" in inspect.signature(metric.function).parameters:
            options["classes"] = range(len(readout.classes))  # type: ignore[assignment]
            if (positive := _positive(metric, readout)) is not None:
                options["positive"] = positive  # type: ignore[assignment]
        needs = _needs(metric, readout)
        if metric.function in _TAKE_RAW_SCORES and needs == "scores":
            return metric(y, scores=scores, **options)
        read = {
            "values": readout.values,
            "labels": readout.codes,
            "probabilities": readout.probabilities,
            "scores": lambda scores: scores,
            "ranking": lambda scores: _ranking(scores, metric, readout),
        }
        value = metric(y, read[needs](scores), **options)
        if jnp.ndim(value):
            raise ValueError(f"The metric {metric} must give one number, not {jnp.shape(value)}.")
        return value


def _is_fixed(metric: Metric | None) -> bool:
    """Whether its meaning cannot change, and can be compared."""
    if metric is None:
        return True
    plain = (isinstance(value, str | int | float | tuple | None) for _, value in metric.options)
    return is_built_in(metric.function) and all(plain)


def _positive(metric: Metric, readout: Readout) -> int | None:
    """The index of the positive class, where a metric could not tell it from the indices."""
    classes, positive = readout.classes or (), dict(metric.options).get("positive")
    if positive is not None:
        return classes.index(positive)
    descending = len(classes) == 2 and classes[0] > classes[1]
    takes = {"classes", "positive"} <= set(inspect.signature(metric.function).parameters)
    return 0 if descending and takes else None


def _ranking(scores: Array, metric: Metric, readout: Readout) -> Array:
    """Scores in the order of the probabilities, which they outlast where those round to 0 or 1."""
    if scores.ndim == 1:
        return -scores if _positive(metric, readout) == 0 else scores
    if readout.loss.inverse_link is not losses.softmax_cross_entropy.inverse_link:
        return scores
    top = jnp.arange(scores.shape[1])[None] == scores.argmax(axis=1)[:, None]
    rest = jax.nn.logsumexp(jnp.where(top, -jnp.inf, scores), axis=1, keepdims=True)
    logs = jax.nn.log_softmax(scores)
    return jnp.where(top, scores - rest, logs - jnp.log1p(-jnp.exp(logs)))  # The log odds.


def _needs(metric: Metric, readout: Readout) -> str:
    logits = readout.loss.inverse_link in row_means.LOGITS
    is_log_loss = metric.function is metrics.log_loss.function
    return "probabilities" if is_log_loss and not logits else metric.needs


def _mean_loss(y: Array, scores: Array, *, sample_weight: Array, loss: losses.Loss) -> Array:
    return loss.mean(scores, y, sample_weight)


def as_scoring(metric: Any, readout: Readout, per_target: bool) -> Scoring:
    given = readout.default_metric() if metric is None else metric
    if isinstance(given, dict):
        named = [(name, _as_metric(each, readout)) for name, each in given.items()]
    else:
        listed = given if isinstance(given, list | tuple) else [given]
        chosen = [_as_metric(each, readout) for each in listed]
        named = [("loss" if m.function is _mean_loss else m.name, m) for m in chosen]
    names = [name for name, _ in named]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"metric must hold one or more metrics with different names, not {names}.")
    return Scoring.of(tuple(named), readout, per_target)


def _as_metric(given: Any, readout: Readout) -> Metric:
    if given == "loss":
        options, location = (("loss", readout.loss.stored()),), readout.loss.location
        return Metric(
            _mean_loss, options=options, greater_is_better=False, needs="scores", location=location
        )
    metric = BUILT_IN.get(given) if isinstance(given, str) else Metric.recognise(given)
    if metric is None:
        raise TypeError(
            f"metric must come from jaxml.metrics, and {given!r} does not. Give a function of your "
            "own its direction with metrics.Metric(function, greater_is_better=..., needs=...)."
        )
    if (metric.needs == "values") != (readout.classes is None):
        task = "regression" if readout.classes is None else "classification"
        raise ValueError(f"The metric {metric} needs {metric.needs}, so it cannot score {task}.")
    positive = dict(metric.options).get("positive")
    if positive is not None and positive not in (readout.classes or ()):
        raise ValueError(
            f"positive must be one of the classes {readout.classes}, not {positive!r}."
        )
    return metric


def score(batch: Batch, data: Data, split: Split, counts: AnyArray, scoring: Scoring) -> AnyArray:
    """(candidates, folds, metrics, 1 or targets), where each of `split.rows` so many `counts`."""
    scorer, rows = batch.scorer(data), split.rows
    weights = loop.take(data.weights, rows) * counts.astype(data.weights.dtype)
    functions = [row_means.by_row(metric, scoring.readout) for _, metric in scoring.metrics]
    if isinstance(scorer, Stored) and None not in functions:
        options: dict[str, Any] = {"functions": tuple(functions), "per_target": scoring.per_target}
        values = row_means.means(scorer.scores, loop.take(data.y, rows), weights, **options)
    else:
        y = (
            buckets.padded(data.y, buckets.rows(len(data.y)))
            if buckets.apply(data.y.size)
            else data.y
        )
        bare = evolve(data, X=None, y=y, weights=None, names=None)
        values = _score(scorer, bare, rows, weights, scoring, count=batch.status.shape[1])
    values, status = readable((values, batch.status))
    scored = (status[: len(rows)] < Code.DIVERGED.value) & weights.any(axis=1, keepdims=True)
    return xp.where(scored[..., None, None], values, np.nan).swapaxes(0, 1)


@compiled
def _score(
    scorer: Scorer, data: Data, rows: Array, weights: Array, scoring: Scoring, *, count: int
) -> Array:
    def one_fold(items: tuple[Array, Array, Array]) -> Array:
        fit, rows, weights = items
        if scoring.is_squared_error and hasattr(scorer, "squared_errors"):
            values = scorer.squared_errors(data, fit, rows, weights)
            if values is not None:
                return values[:, None, None]
        return _of_scores(scorer(fit, rows), data, rows, weights, scoring, count)

    return lax.map(one_fold, (jnp.arange(len(rows), dtype=jnp.int32), rows, weights))


def _of_scores(
    scores: Callable[[Array], Array],
    data: Data,
    rows: Array,
    weights: Array,
    scoring: Scoring,
    count: int,
) -> Array:
    y = gather(data.y, rows)
    measure = jax.vmap(lambda candidate: scoring(data, y, candidate, weights))
    cells = blocks.tuned(_CELLS, 32 * _CELLS)
    size = blocks.even(count, cells // (y.size * max(len(data.classes or ()) - 1, 1)))
    choices = loop.in_chunks(np.arange(count, dtype=np.int32)[:, None], size)
    return loop.unchunk(lax.map(lambda chunk: measure(scores(chunk)), choices), count)


def score_pooled(data: Data, scores: AnyArray, weights: AnyArray, scoring: Scoring) -> AnyArray:
    """(candidates, 1, metrics, 1 or targets) from scores (n, candidates, ...)."""
    return readable(_score_pooled(evolve(data, X=None), scores, weights, scoring))[:, None]


@compiled
def _score_pooled(data: Data, scores: Array, weights: Array, scoring: Scoring) -> Array:
    values = loop.over(lambda column: scoring(data, data.y, column, weights), scores.swapaxes(0, 1))
    return jnp.where(weights.any(), values, jnp.nan)


def held_out_scores(
    batch: Batch, data: Data, split: Split, choices: AnyArray | None = None
) -> AnyArray:
    """(n, choices, ...): each row's raw score from the fold that holds it out, or zero."""
    return _by_row(split, all_scores(batch, data, split, choices))


@loop.staged
def _by_row(split: Split, scores: AnyArray) -> AnyArray:
    return split.by_row(readable(scores).swapaxes(1, 2))
