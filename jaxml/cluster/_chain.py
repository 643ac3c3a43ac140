"""Agglomeration by the nearest-neighbour chain: at most 3n steps, each O(n).

The chain follows nearest neighbours until two are each other's, and merges them. For these four
linkages a merge brings no cluster nearer to another, so the rest of the chain stays valid.
"""

from functools import partial
from typing import NamedTuple, Protocol, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxml._operators import distances
from jaxml._runtime import blocks, compiled
from jaxml._runtime.linalg import matmul
from jaxml._runtime.pytree import evolve, frozen, static


class Clusters(Protocol):
    """Each cluster has a slot. A merge keeps the first one's and gives the second a size of 0."""

    @property
    def sizes(self) -> Array: ...

    def row(self, slot: Array) -> Array:
        """The dissimilarity of one cluster to all. For Ward's it is the squared height."""

    def merged(self, a: Array, b: Array) -> Self: ...

    def settled(self) -> Self:
        """With the last merge written down. It must be called before the next."""


def _ward(a: Array, b: Array) -> Array:
    """The factor on the squared distance between the centroids of clusters of these sizes."""
    return 2 * (a * b) / (a + b)


def _joined(sizes: Array, a: Array, b: Array) -> Array:
    return sizes.at[a].add(sizes[b]).at[b].set(0)


@frozen
class Centroids:
    """Ward's linkage in O(n p) memory."""

    columns: Array  # (p, n)
    sizes: Array

    def row(self, slot: Array) -> Array:
        centroid = lax.dynamic_slice_in_dim(self.columns, slot, 1, axis=1)
        if len(centroid) <= distances.UNROLLED:
            squares = distances.by_differences(centroid, self.columns)
        else:
            squares = matmul(jnp.ones_like(centroid.T), (centroid - self.columns) ** 2)
        return squares[0] * _ward(self.sizes[slot], self.sizes)

    def merged(self, a: Array, b: Array) -> "Centroids":
        first, second = self.columns[:, a], self.columns[:, b]
        mean = first + (second - first) * self.sizes[b] / (self.sizes[a] + self.sizes[b])
        return Centroids(self.columns.at[:, a].set(mean), _joined(self.sizes, a, b))

    def settled(self) -> "Centroids":
        return self


@frozen
class Matrix:
    """Any linkage, by the Lance-Williams update of all dissimilarities."""

    values: Array  # (n, n)
    sizes: Array
    # A step that wrote the rows that it had just read would make XLA copy the whole matrix.
    pending: tuple[Array, Array]  # a slot and its new row
    method: str = static()

    @classmethod
    def of(cls, values: Array, sizes: Array, method: str) -> "Matrix":
        values = values**2 * _ward(sizes[:, None], sizes[None]) if method == "ward" else values
        return cls(values, sizes, (jnp.int32(0), values[0]), method)

    def row(self, slot: Array) -> Array:
        return self.values[slot]

    def merged(self, a: Array, b: Array) -> "Matrix":
        first, second, sizes = self.values[a], self.values[b], self.sizes
        if self.method == "ward":
            row = (sizes[a] + sizes) * first + (sizes[b] + sizes) * second - sizes * first[b]
            row /= sizes[a] + sizes[b] + sizes
        elif self.method == "average":
            row = first + (second - first) * sizes[b] / (sizes[a] + sizes[b])
        else:
            row = (jnp.minimum if self.method == "single" else jnp.maximum)(first, second)
        row = jnp.maximum(row, jnp.minimum(first, second))  # Rounding must not break the chain.
        return evolve(self, sizes=_joined(sizes, a, b), pending=(a, row))

    def settled(self) -> "Matrix":
        slot, row = self.pending
        values = lax.dynamic_update_slice_in_dim(self.values, row[None], slot, 0)
        return evolve(self, values=lax.dynamic_update_slice_in_dim(values, row[:, None], slot, 1))


@partial(compiled, hot=True)
def of_centroids(points: Array, sizes: Array) -> tuple[Array, Array]:
    return _agglomerate(Centroids(points.T, sizes))


@partial(compiled, hot=True)
def of_points(points: Array, sizes: Array, *, method: str) -> tuple[Array, Array]:
    n, size = len(points), blocks.rows(len(points), len(points))

    def fill(number: Array, values: Array) -> Array:
        start = jnp.minimum(number * size, n - size)
        squares = distances.by_differences(
            lax.dynamic_slice_in_dim(points, start, size).T, points.T
        )
        return lax.dynamic_update_slice_in_dim(values, jnp.sqrt(squares), start, 0)

    values = lax.fori_loop(0, blocks.count(n, size), fill, jnp.zeros((n, n), points.dtype))
    return _agglomerate(Matrix.of(values, sizes, method))


@compiled
def of_distances(values: Array, sizes: Array, *, method: str) -> tuple[Array, Array]:
    return _agglomerate(Matrix.of(values, sizes, method))


class _Walk(NamedTuple):
    chain: Array
    links: Array  # the dissimilarity of chain[i] to chain[i - 1]
    length: Array
    mutual: Array  # whether the last two are each other's nearest


def _agglomerate(clusters: Clusters) -> tuple[Array, Array]:
    """In the order found: the nodes that each merge joins and its count of rows, (n - 1, 3), and
    its dissimilarity. Merge i makes node n + i."""
    n = len(clusters.sizes)
    slots, largest = jnp.arange(n, dtype=jnp.int32), jnp.finfo(clusters.sizes.dtype).max

    def merge(state: tuple, number: Array) -> tuple[tuple, tuple[Array, Array]]:
        clusters, chain, links, length, nodes, heights = state
        clusters = clusters.settled()

        def extend(walk: _Walk) -> _Walk:
            chain, links, length, _ = walk
            top = chain[length - 1]
            others = (clusters.sizes > 0) & (slots != top)
            gap, nearest = distances.least(
                jnp.where(others, jnp.fmin(clusters.row(top), largest), jnp.inf)
            )
            # A tie goes back along the chain, so the chain never closes a loop.
            mutual = (length > 1) & ((nearest == chain[length - 2]) | (gap >= links[length - 1]))
            chain, links = chain.at[length].set(nearest), links.at[length].set(gap)
            return _Walk(chain, links, jnp.where(mutual, length, length + 1), mutual)

        walk = _Walk(chain, links, length, jnp.array(False))
        chain, links, length, _ = lax.while_loop(lambda walk: ~walk.mutual, extend, walk)
        a, b = chain[length - 2], chain[length - 1]
        height = jnp.maximum(links[length - 1], jnp.maximum(heights[a], heights[b]))
        record = jnp.stack([nodes[0, a], nodes[0, b], nodes[1, a] + nodes[1, b]])
        nodes = nodes.at[:, a].set(jnp.stack([n + number, record[2]]))
        # If the chain is used up, it starts again from the new cluster, which is its first entry.
        clusters, length = clusters.merged(a, b), jnp.maximum(length - 2, 1)
        return (clusters, chain, links, length, nodes, heights.at[a].set(height)), (record, height)

    zeros, nodes = jnp.zeros(n + 1, clusters.sizes.dtype), jnp.stack([slots, jnp.ones_like(slots)])
    start = clusters, jnp.zeros(n + 1, jnp.int32), zeros, jnp.int32(1), nodes, zeros
    return lax.scan(merge, start, slots[:-1])[1]
