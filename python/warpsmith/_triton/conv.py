"""conv-1d. A long filter is a Toeplitz matrix, which multiplies the signal folded into rows.

Both are first split into FP16 pairs, as for a product. A sum that cannot hide what the split lost
is written as NaN, and the last kernel takes the taps one by one wherever a sum is not finite.
"""

import torch
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from warpsmith._triton.launch import (
    MULTIPROCESSORS,
    Block,
    Pointer,
    Scalar,
    Solution,
    Tiling,
    cdiv,
    device_function,
    has_large_shared_memory,
    kernel,
    larger,
    load,
    scratch,
)
from warpsmith._triton.split import halves, scales

# The matrix takes up to 512 bytes for each tap.
_TOEPLITZ_TAPS = range(32, 2**22)
_BLOCK = 256


@device_function
def _store_halves(x: Block, peak: Block, high_ptr: Pointer, size: Scalar) -> tuple[Block, Block]:
    """Returns what undoes the scale, and each line's count of small elements or else NaN."""
    scale, unscale, in_range = scales(larger(peak, 2.0**-39))
    high, low = halves(x * scale)
    tl.store(high_ptr, high)
    tl.store(high_ptr + size, low)
    small = (x != 0) & (tl.abs(x * scale) < 0.125)
    return unscale, tl.where(in_range, tl.sum(small.to(tl.float32), 1)[:, None], float("nan"))


@kernel("n")
def _fold_kernel(
    x_ptr: Pointer,
    taps_ptr: Pointer,
    signal_ptr: Pointer,
    signal_facts_ptr: Pointer,
    matrix_ptr: Pointer,
    matrix_facts_ptr: Pointer,
    n: Scalar,
    taps: Scalar,
    back: Scalar,
    steps: Scalar,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """The first programs each write a step of the matrix, which has one scale. The others write the
    signal after `back` steps of zeros, with a scale for each line of STEP elements."""
    line, lane = tl.arange(0, COLUMNS)[:, None], tl.arange(0, STEP)[None, :]
    program = tl.program_id(0).to(tl.int64)
    if program < steps:
        tap = (tl.program_id(0) - back) * STEP + taps // 2 + lane - line
        weights = load(taps_ptr + tap, (tap >= 0) & (tap < taps))
        peak = tl.reduce(tl.reduce(tl.abs(weights), 1, larger), 0, larger)
        high_ptr = matrix_ptr + (2 * program * COLUMNS + line) * STEP + lane
        unscale, counts = _store_halves(weights, peak, high_ptr, COLUMNS * STEP)
        tl.store(matrix_facts_ptr + 2 * program, unscale)
        tl.store(
            matrix_facts_ptr + 2 * program + 1, tl.reduce(tl.reduce(counts, 1, larger), 0, larger)
        )
    else:
        lines, own = (
            (tl.num_programs(0) - steps).to(tl.int64) * COLUMNS,
            (program - steps) * COLUMNS + line,
        )
        i = (own - back) * STEP + lane
        x = load(x_ptr + i, (i >= 0) & (i < n))
        peaks = tl.reduce(tl.abs(x), 1, larger)[:, None]
        unscales, small = _store_halves(x, peaks, signal_ptr + own * STEP + lane, lines * STEP)
        tl.store(signal_facts_ptr + own, unscales)
        tl.store(signal_facts_ptr + lines + own, small)


@kernel("n")
def _toeplitz_kernel(
    signal_high: Pointer,
    signal_low: Pointer,
    matrix: Pointer,
    unscales_ptr: Pointer,
    counts_ptr: Pointer,
    matrix_facts_ptr: Pointer,
    parts_ptr: Pointer,
    n: Scalar,
    steps: Scalar,
    parts: Scalar,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """Writes (parts, n). A step takes STEP inputs, at the same distance from each row's start."""
    top, part = tl.program_id(0) // parts * ROWS, tl.program_id(0) % parts
    row = (top + tl.arange(0, ROWS)).to(tl.int64)
    sums, loss = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS,), tl.float32)
    for step in range(part, steps, parts):
        down, across = top + step * STEP // COLUMNS, step * STEP % COLUMNS
        x, x_rest = signal_high.load([down, across]), signal_low.load([down, across])
        w, w_rest = matrix.load([2 * step * COLUMNS, 0]), matrix.load([(2 * step + 1) * COLUMNS, 0])
        line = row * (COLUMNS // STEP) + step
        unscale = tl.load(unscales_ptr + line) * tl.load(matrix_facts_ptr + 2 * step)
        loss += unscale * (tl.load(counts_ptr + line) + tl.load(matrix_facts_ptr + 2 * step + 1))
        # Tensor cores truncate as they add, so each step's sum leaves them.
        sums += unscale[:, None] * tl.dot(x, w.T, tl.dot(x, w_rest.T, tl.dot(x_rest, w.T)))
    # Each small element is off by 2^-25, times at most 2^15. All may add up to 2^-20 of the sum.
    sums = tl.where(tl.abs(sums) >= loss[:, None] * 2.0**10, sums, float("nan"))
    i = row[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tl.store(parts_ptr + part.to(tl.int64) * n + i, sums, mask=i < n)


@kernel("n")
def _finish_kernel(
    x_ptr: Pointer,
    taps_ptr: Pointer,
    parts_ptr: Pointer,
    out_ptr: Pointer,
    n: Scalar,
    taps: Scalar,
    parts: Scalar,
    BLOCK: tl.constexpr,
) -> None:
    """Adds the parts, or without any takes the taps one by one."""
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    sums = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, parts, 16):
        for part in tl.static_range(16):
            at = parts_ptr + tl.cast(first + part, tl.int64) * n + i
            sums += load(at, (i < n) & (first + part < parts))
    if parts == 0 or tl.min((tl.abs(sums) < float("inf")).to(tl.int32), 0) == 0:
        sums = tl.zeros((BLOCK,), tl.float32)
        for first in range(0, taps, 64):
            some = tl.zeros((BLOCK,), tl.float32)
            for tap in range(first, tl.minimum(first + 64, taps)):
                j = i + (tap - taps // 2)
                some += load(x_ptr + j, (j >= 0) & (j < n)) * tl.load(taps_ptr + tap).to(tl.float32)
            sums += some
    tl.store(out_ptr + i, sums, mask=i < n)


def _tiling(n: int) -> tuple[Tiling, int]:
    """And the number of programs that fills the GPU."""
    if n > 100_000 and has_large_shared_memory():
        return Tiling(128, 128, 64, warps=8, stages=3), MULTIPROCESSORS
    return Tiling(64, 64, 64, warps=4, stages=3), 2 * MULTIPROCESSORS


def _toeplitz(x: Tensor, weights: Tensor, n: int, taps: int) -> Tensor:
    tiling, programs = _tiling(n)
    rows, columns, step = tiling.rows, tiling.columns, tiling.step
    back, tiles = cdiv(taps // 2, step), cdiv(n, rows * columns)
    steps = back + cdiv(taps // 2 + columns, step)
    blocks = cdiv(tiles * rows * columns // step + steps, columns)
    signal = scratch(x, 2, blocks * step, columns, dtype=torch.float16)
    matrix = scratch(x, 2 * steps * columns, step, dtype=torch.float16)
    signal_facts, matrix_facts = scratch(x, 2, blocks * columns), scratch(x, steps, 2)
    _fold_kernel(
        steps + blocks,
        *(x, weights, signal, signal_facts, matrix, matrix_facts, n, taps, back, steps),
        COLUMNS=columns,
        STEP=step,
        num_warps=2 * tiling.warps,
    )
    parts = scratch(x, max(1, min(programs // tiles, steps // 4)), n)
    _toeplitz_kernel(
        tiles * len(parts),
        *(TensorDescriptor.from_tensor(half, [rows, step]) for half in signal),
        TensorDescriptor.from_tensor(matrix, [columns, step]),
        *(*signal_facts, matrix_facts, parts, n, steps, len(parts)),
        **tiling.constants,
    )
    return parts


def _conv_1d(x: Tensor, weights: Tensor, out: Tensor, n: int, taps: int) -> None:
    sums, parts = scratch(x, 1), 0
    if n > 0 and taps in _TOEPLITZ_TAPS:
        sums = _toeplitz(x, weights, n, taps)
        parts = len(sums)
    _finish_kernel(
        cdiv(n, _BLOCK), x, weights, sums, out, n, taps, parts, BLOCK=_BLOCK, num_warps=2
    )


SOLUTIONS: dict[str, Solution] = {"conv-1d": _conv_1d}
