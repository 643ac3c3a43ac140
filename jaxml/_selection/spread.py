"""A study whose candidates, or else whose folds, are divided among the devices of a mesh."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jaxml._core import blocks, loop, meshes
from jaxml._core.arrays import AnyArray, readable
from jaxml._core.closures import call_afresh
from jaxml._core.kernels import kernel
from jaxml._core.pytree import evolve, frozen, static
from jaxml._model import Grid, candidate_count
from jaxml._selection.study import Study, Table, Winners
from jaxml.losses import Loss


def spread(study: Study, mesh: Mesh) -> Study:
    if not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be a jax.sharding.Mesh, not {mesh!r}.")
    if getattr(study.data.X, "sharded", False):
        raise ValueError("The rows of X are sharded already. Leave out mesh.")
    # Leave-one-out from one fit has nothing to divide.
    return _Spread(**vars(study), mesh=meshes.automatic(mesh)) if type(study) is Study else study


@frozen
class _Spread(Study):
    mesh: Mesh = static()

    def _map(self, function: Callable[[Any], Any], items: np.ndarray) -> Any:
        """`lax.map`, with a share of the items on each device."""
        padded = loop.in_chunks(items, self.mesh.size).reshape(-1, *items.shape[1:])

        def run(own: AnyArray) -> Any:
            found = lax.map(function, own)
            return jax.tree.map(
                lambda a: lax.all_gather(a, self.mesh.axis_names, tiled=True), found
            )

        specs = {"in_specs": PartitionSpec(self.mesh.axis_names), "out_specs": PartitionSpec()}
        found = jax.shard_map(run, mesh=self.mesh, check_vma=False, **specs)(padded)  # type: ignore[call-overload]
        return loop.take(found, np.s_[: len(items)])

    def _tile(self, candidates: int) -> tuple[int, int]:
        folds, size = Study._tile(self, candidates)
        return min(folds, blocks.count(len(self.folds), self.mesh.size)), size

    def _over_tiles(self, visit: Callable[[AnyArray], Any], numbers: np.ndarray, given: Any) -> Any:
        each, last, parts = self._map(visit, numbers)
        return each, loop.take(last, -1), jax.tree.map(lambda part: part.sum(axis=0), parts)

    def _score(self, candidates: Grid) -> tuple[Table, Any]:
        return readable(self._run(_score, candidates)), None

    def winners(self, found: tuple[Table, Any], chosen: AnyArray) -> Winners:
        return self._run(Study.winners, found, chosen)

    def _run(self, stage: Callable[..., Any], *arguments: Any) -> Any:
        """A compiled stage would keep the user's functions, and hand back the first that it met."""
        loss = self.scoring.readout.loss
        fixed = loss.is_built_in and not (loss.options or self.scoring.own)
        if fixed and not self.model._runs_user_code():
            return _compiled(stage)(self, *arguments)

        def run(study: _Spread, *arguments: Any) -> Any:
            """The model gets its loss back untraced, so that the fit knows the options."""
            model = jax.tree.map(
                lambda own, given: given if _is_loss(given) else own,
                study.model,
                self.model,
                is_leaf=_is_loss,
            )
            return stage(evolve(study, model=model), *arguments)

        return call_afresh(run, self, *arguments)


def _is_loss(node: Any) -> bool:
    return isinstance(node, Loss)


_compiled = functools.cache(kernel)


def _score(study: _Spread, candidates: Grid) -> Table:
    count = candidate_count(candidates)
    if count < study.mesh.size:
        return Study._score(study, candidates)[0]
    plain = Study(**{name: value for name, value in vars(study).items() if name != "mesh"})
    numbers = loop.in_chunks(np.arange(count), blocks.count(count, study.mesh.size))
    return loop.unchunk(
        study._map(lambda own: plain._score(loop.take(candidates, own))[0], numbers), count
    )
