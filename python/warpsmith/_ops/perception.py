"""Ops of camera-based 3D perception."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warpsmith._ops.dispatch import call
from warpsmith._ops.registry import Array, NoGradient, Output, op
from warpsmith._ops.shapes import check_least, rows_of


def _grid(_: Any, feat: Any, *rest: Any) -> list[Output]:
    cells = rest[-1]
    for extent in cells:
        check_least("an extent of cells", extent, 0)
    return [((*cells, rows_of("feat", feat)[1]), None)]


@op(_grid, gradient=NoGradient.REFUSED)
def bev_pool_v2(
    depth: Array,
    feat: Array,
    ranks_depth: Array,
    ranks_feat: Array,
    ranks_bev: Array,
    interval_starts: Array,
    interval_lengths: Array,
    cells: Sequence[int],
) -> Array:
    """BEVPoolV2, into a grid of shape (*cells, channels).

    An interval's cell gets the sum over its points p of depth[ranks_depth[p]] *
    feat[ranks_feat[p]], and every other cell is zero. The last axis of feat holds the channels; its
    other axes count as one, as do those of depth and of `cells`. The five index vectors are all
    int32 or all int64.
    """
    return call(
        "bev_pool_v2",
        depth,
        feat,
        ranks_depth,
        ranks_feat,
        ranks_bev,
        interval_starts,
        interval_lengths,
        cells,
    )
