"""int8-weight-gemm. The weights are exact in FP16, so two products with a split `a` do.

A plain FP32 kernel takes a few rows, groups that tensor cores cannot step through, and the tiles
whose results cannot hide what the split lost.
"""

import torch
import triton.language as tl
from torch import Tensor

from warpsmith._triton.launch import (
    MULTIPROCESSORS,
    Pointer,
    Scalar,
    Solution,
    Tiling,
    cdiv,
    has_large_shared_memory,
    kernel,
    larger,
    load,
    scratch,
)
from warpsmith._triton.product import add_parts
from warpsmith._triton.split import split_operands

_PLAIN_COLUMNS = 4
_MOST_PARTS = tl.constexpr(16)


@kernel("k")
def _plain_kernel(
    a_ptr: Pointer,
    w_ptr: Pointer,
    scale_ptr: Pointer,
    flags_ptr: Pointer,
    out_ptr: Pointer,
    m: Scalar,
    n: Scalar,
    k: Scalar,
    group: Scalar,
    rows: Scalar,
    flag_columns: Scalar,
    parts: Scalar,
    COLUMNS: tl.constexpr,
    RUNS: tl.constexpr,
    RUN: tl.constexpr,
) -> None:
    """A run of RUN weights shares a scale. If `flag_columns` is not 0, does only flagged tiles."""
    across = tl.cdiv(n, COLUMNS)
    band, left = tl.program_id(0) // across, tl.program_id(0) % across * COLUMNS
    if flag_columns != 0:
        flag = left // flag_columns * tl.cdiv(m, rows) + band
        part = tl.arange(0, _MOST_PARTS)
        if tl.max(tl.load(flags_ptr + flag * parts + part, mask=part < parts, other=0), 0) == 0:
            return
    columns = left + tl.arange(0, COLUMNS)
    column = columns.to(tl.int64)[:, None, None]
    for row in range(band * rows, tl.minimum(band * rows + rows, m)):
        a_row = a_ptr + tl.cast(row, tl.int64) * k
        sums = tl.zeros((COLUMNS, RUNS), tl.float32)
        for first in range(0, k, RUNS * RUN):
            run = first + tl.arange(0, RUNS)[None, :, None] * RUN
            j = run + tl.arange(0, RUN)[None, None, :]
            w = tl.load(w_ptr + column * k + j, mask=(column < n) & (j < k), other=0)
            scale = load(scale_ptr + column * (k // group) + run // group, (column < n) & (run < k))
            sums += tl.sum(load(a_row + j, j < k) * (w.to(tl.float32) * scale), 2)
        out_row = out_ptr + tl.cast(row, tl.int64) * n
        tl.store(out_row + columns, tl.sum(sums, 1), mask=columns < n)


@kernel("k")
def _halves_kernel(
    halves_ptr: Pointer,
    facts_ptr: Pointer,
    w_ptr: Pointer,
    scale_ptr: Pointer,
    flags_ptr: Pointer,
    out_ptr: Pointer,
    m: Scalar,
    n: Scalar,
    k: Scalar,
    group: Scalar,
    parts: Scalar,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """Writes (parts, m, n). Transposed, as only the first operand of wgmma can be in registers."""
    down, tile, part = tl.cdiv(m, ROWS), tl.program_id(0) // parts, tl.program_id(0) % parts
    row = (tile % down * ROWS + tl.arange(0, ROWS))[None, :]
    column = (tile // down * COLUMNS + tl.arange(0, COLUMNS))[:, None]
    # Lines past the end repeat the last, which spares the loop its masks.
    a_row, w_row = tl.minimum(row, m - 1).to(tl.int64), tl.minimum(column, n - 1).to(tl.int64)
    pitch = tl.cdiv(k, 64) * 64
    high_ptr = halves_ptr + a_row * pitch + tl.arange(0, STEP)[:, None]
    low_ptr = high_ptr + m.to(tl.int64) * pitch
    weights_ptr = w_ptr + w_row * k + tl.arange(0, STEP)[None, :]
    z = tl.zeros((COLUMNS, ROWS), tl.float32)
    largest_scale = tl.zeros((COLUMNS, 1), tl.float32)
    for step in range(part, k // STEP, parts):
        first = step * STEP
        w = tl.load(weights_ptr + first).to(tl.float16)
        scale = tl.load(scale_ptr + w_row * (k // group) + first // group).to(tl.float32)
        z += scale * tl.dot(w, tl.load(high_ptr + first), tl.dot(w, tl.load(low_ptr + first)))
        largest_scale = larger(largest_scale, tl.abs(scale))

    # Each small element is off by 2^-25, times at most 2^7 scales. All may add up to 2^-20 of z.
    loss = tl.load(facts_ptr + m + a_row) * largest_scale * 4
    stands = (tl.abs(z) >= loss) & (tl.abs(z) < float("inf"))
    tl.store(flags_ptr + tl.program_id(0), tl.max(tl.max((~stands).to(tl.int32), 1), 0))
    z *= tl.load(facts_ptr + a_row)
    tl.store(out_ptr + (part * m + row).to(tl.int64) * n + column, z, mask=(row < m) & (column < n))


def _tiling(m: int, group: int) -> Tiling:
    step = 64 if group % 64 == 0 else 32
    if m <= 16:
        return Tiling(16, 128, step, warps=4, stages=4)
    if m >= 256 and has_large_shared_memory():
        return Tiling(128, 128, step, warps=8, stages=4)
    return Tiling(64, 64, step, warps=4, stages=4)


def _int8_weight_gemm(
    a: Tensor, w: Tensor, scale: Tensor, c: Tensor, m: int, n: int, k: int, group: int
) -> None:
    if m * n == 0:
        return
    flags, rows, flag_columns, parts = scratch(a, 4, dtype=torch.int32), 1, 0, 1
    if m > 2 and k > 0 and group % 32 == 0:
        tiling = _tiling(m, group)
        rows, flag_columns, tiles = tiling.rows, tiling.columns, tiling.tiles(m, n)
        if rows <= 64:  # Few small tiles are cut along k, so that they still fill the GPU.
            parts = max(1, min(4 * MULTIPROCESSORS // tiles, k // 512, _MOST_PARTS.value))
        split, _ = split_operands(a, None, m, 0, k)
        flags = scratch(a, tiles * parts, dtype=torch.int32)
        sums = c if parts == 1 else scratch(a, parts, m, n)
        _halves_kernel(
            tiles * parts, *split, w, scale, flags, sums, m, n, k, group, parts, **tiling.constants
        )
        if parts > 1:
            add_parts(sums, c, c)
    _plain_kernel(
        cdiv(m, rows) * cdiv(n, _PLAIN_COLUMNS),
        *(a, w, scale, flags, c, m, n, k, group, rows, flag_columns, parts),
        COLUMNS=_PLAIN_COLUMNS,
        RUNS=64,
        RUN=16 if group % 16 == 0 else 1,
        num_warps=2,
    )


SOLUTIONS: dict[str, Solution] = {"int8-weight-gemm": _int8_weight_gemm}
