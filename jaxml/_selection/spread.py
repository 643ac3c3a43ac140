"""A study whose candidates, or else whose folds, are divided among the devices of a mesh."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jaxml._runtime import AnyArray, blocks, loop, meshes, readable
from jaxml._runtime.closures import Closure
from jaxml._runtime.pytree import frozen, static
from jaxml._selection.study import Scored, Study, Table, Tile, Winners
from jaxml.extend import Grid
from jaxml.extend._search import candidate_count


def spread(study: Study, mesh: Mesh | None) -> Study:
    if mesh is None:
        return study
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

        def run(share: AnyArray) -> Any:
            results = lax.map(function, share)
            return jax.tree.map(
                lambda a: lax.all_gather(a, self.mesh.axis_names, tiled=True), results
            )

        specs = {"in_specs": PartitionSpec(self.mesh.axis_names), "out_specs": PartitionSpec()}
        results = jax.shard_map(run, mesh=self.mesh, check_vma=False, **specs)(padded)  # type: ignore[call-overload]
        return loop.take(results, np.s_[: len(items)])

    def _tile(self, candidates: int) -> tuple[int, int]:
        folds, size = Study._tile(self, candidates)
        return min(folds, blocks.count(len(self.folds), self.mesh.size)), size

    def _over_tiles(self, visit: Callable[[AnyArray], Tile], numbers: np.ndarray) -> Tile:
        tiles = self._map(visit, numbers)
        total = jax.tree.map(lambda parts: parts.sum(axis=0), tiles.total)
        return Tile(tiles.by_fold, loop.take(tiles.last, -1), total)

    def _score(self, candidates: Grid) -> Scored:
        return Scored(readable(_staged(_score, self, candidates)), None)

    def winners(self, scored: Scored, chosen: AnyArray) -> Winners:
        return _staged(Study.winners, self, scored, chosen)


def _staged(stage: Callable[..., Any], *arguments: Any) -> Any:
    """A plain stage would keep the user's functions, and hand back the first that it met."""
    return Closure.of(stage, *arguments)(*arguments, mostly_ours=True)


def _score(study: _Spread, candidates: Grid) -> Table:
    count = candidate_count(candidates)
    if count < study.mesh.size:
        return Study._score(study, candidates).table
    plain = Study(**{name: value for name, value in vars(study).items() if name != "mesh"})
    numbers = loop.in_chunks(np.arange(count), blocks.count(count, study.mesh.size))
    tables = study._map(lambda share: plain._score(loop.take(candidates, share)).table, numbers)
    return loop.unchunk(tables, count)
