"""Algorithms on a float32 n x n matrix whose entries are the weights of a graph's edges.

Zeros, NaN, infinities and the diagonal are no edges.
"""

from __future__ import annotations

from typing import Any

from warpsmith._ops.dispatch import call
from warpsmith._ops.registry import Array, NoGradient, Output, op
from warpsmith._ops.shapes import like_first, one_value, shape_of


def _one_a_vertex(weights: Any, _: int) -> list[Output]:
    return [(shape_of("weights", weights, 2)[:1], None)]


@op(_one_a_vertex, gradient=NoGradient.REFUSED)
def shortest_path(weights: Array, source: int) -> Array:
    """The n distances from vertex `source`, with -1 where there is no path.

    If any edge is negative, all are NaN.
    """
    return call("shortest_path", weights, source)


@op(like_first, gradient=NoGradient.REFUSED)
def all_pairs_shortest_path(weights: Array) -> Array:
    """The n x n distances, [u, v] being from u to v, with -1 where there is no path.

    If any edge is negative, all are NaN.
    """
    return call("all_pairs_shortest_path", weights)


@op(one_value, gradient=NoGradient.REFUSED)
def min_spanning_tree(weights: Array) -> Array:
    """The weight of a minimum spanning tree, or infinity if the graph is disconnected.

    Edges are undirected, so the lighter of [u, v] and [v, u] counts, and they may be negative.
    """
    return call("min_spanning_tree", weights)
