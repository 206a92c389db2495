"""Writes FP32 lines as pairs of FP16 values, which tensor cores multiply at full rate.

Each line is scaled by a power of two that puts its largest element in [2^14, 2^15). An element of
2^-3 or more then keeps 22 bits, and a smaller one is off by at most 2^-25. The small ones are
counted, so that a product can tell whether its result hides their error.
"""

from typing import NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from warpsmith._triton.launch import (
    MULTIPROCESSORS,
    Block,
    Pointer,
    Scalar,
    cdiv,
    device_function,
    kernel,
    larger,
    load,
    scratch,
)

_TILE = 8192
_COLUMNS_AT_ONCE = 16


@device_function
def scales(peak: Block) -> tuple[Block, Block, Block]:
    """The scale for a largest magnitude, its inverse, and whether the two can be used."""
    # Beyond this range the product of two scales could leave FP32's. It excludes NaN too.
    in_range = (peak > 2.0**-40) & (peak < 2.0**40)
    exponent = tl.where(in_range, peak.to(tl.int32, bitcast=True) >> 23, 141)
    scale = ((268 - exponent) << 23).to(tl.float32, bitcast=True)
    return scale, ((exponent - 14) << 23).to(tl.float32, bitcast=True), in_range | (peak == 0)


@device_function
def halves(scaled: Block) -> tuple[Block, Block]:
    high = scaled.to(tl.float16)
    return high, (scaled - high.to(tl.float32)).to(tl.float16)


@device_function
def _load_lines(
    start: Pointer,
    line: Block,
    j: Block,
    lines: Scalar,
    depth: Scalar,
    COLUMNS: tl.constexpr,
    SIDE: tl.constexpr,
) -> Block:
    """A SIDE of 1 keeps the elements at or past a line's own number, and -1 those up to it."""
    x = load(start + (j.to(tl.int64) * lines if COLUMNS else j), (line < lines) & (j < depth))
    if SIDE != 0:
        x = tl.where(SIDE * (j - line) >= 0, x, 0.0)
    return x


@device_function
def _split_lines(
    tile: Scalar,
    x_ptr: Pointer,
    halves_ptr: Pointer,
    facts_ptr: Pointer,
    lines: Scalar,
    depth: Scalar,
    LINES: tl.constexpr,
    SPAN: tl.constexpr,
    COLUMNS: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    line = (tile * LINES + tl.arange(0, LINES))[:, None]
    start = x_ptr + (line if COLUMNS else line.to(tl.int64) * depth)
    lanes = tl.arange(0, SPAN)[None, :]
    peaks = tl.zeros((LINES, SPAN), tl.float32)
    for first in range(0, depth, SPAN):
        x = _load_lines(start, line, first + lanes, lines, depth, COLUMNS, SIDE)
        peaks = larger(peaks, tl.abs(x))
    scale, unscale, in_range = scales(tl.reduce(peaks, 1, larger)[:, None])

    pitch = tl.cdiv(depth, 64) * 64
    high_ptr = halves_ptr + line.to(tl.int64) * pitch
    low_ptr = high_ptr + lines.to(tl.int64) * pitch
    small = tl.zeros((LINES, SPAN), tl.float32)
    for first in range(0, depth, SPAN):
        j = first + lanes
        x = _load_lines(start, line, j, lines, depth, COLUMNS, SIDE)
        scaled = x * scale
        high, low = halves(scaled)
        inside = (line < lines) & (j < pitch)
        tl.store(high_ptr + j, high, mask=inside)
        tl.store(low_ptr + j, low, mask=inside)
        small += ((x != 0) & (tl.abs(scaled) < 0.125)).to(tl.float32)
    count = tl.where(in_range, tl.sum(small, 1)[:, None], float("nan"))
    tl.store(facts_ptr + line, unscale, mask=line < lines)
    tl.store(facts_ptr + lines + line, count, mask=line < lines)


@kernel("n", "k")
def _split_kernel(
    a_ptr: Pointer,
    a_halves_ptr: Pointer,
    a_facts_ptr: Pointer,
    b_ptr: Pointer,
    b_halves_ptr: Pointer,
    b_facts_ptr: Pointer,
    m: Scalar,
    n: Scalar,
    k: Scalar,
    TILE: tl.constexpr,
    A_LINES: tl.constexpr,
    B_LINES: tl.constexpr,
    B_COLUMNS: tl.constexpr,
    TRIANGLE: tl.constexpr,
) -> None:
    tile, b_tiles = tl.program_id(0), tl.cdiv(n, B_LINES)
    if tile >= b_tiles:
        _split_lines(
            tile - b_tiles,
            a_ptr,
            a_halves_ptr,
            a_facts_ptr,
            m,
            k,
            A_LINES,
            TILE // A_LINES,
            False,
            TRIANGLE,
        )
    elif b_ptr is not None:
        _split_lines(
            tile,
            b_ptr,
            b_halves_ptr,
            b_facts_ptr,
            n,
            k,
            B_LINES,
            TILE // B_LINES,
            B_COLUMNS,
            -TRIANGLE,
        )


class Split(NamedTuple):
    halves: Tensor  # (2, lines, k padded with zeros to a multiple of 64): high, then low.
    facts: Tensor  # (2, lines): what undoes the scale, then the count. That is NaN if out of range.

    @classmethod
    def empty(cls, like: Tensor, lines: int, k: int) -> "Split":
        halves = scratch(like, 2, lines, cdiv(k, 64) * 64, dtype=torch.float16)
        return cls(halves, scratch(like, 2, lines))


def split_operands(
    a: Tensor, b: Tensor | None, m: int, n: int, k: int, transposed: bool = True, triangle: int = 0
) -> tuple[Split, Split]:
    """The rows of a, and the columns of b or its rows if it is `transposed`. Without b, n is 0."""
    left, right = Split.empty(a, m, k), Split.empty(a, n, k)
    rows = 32 if k <= 256 else 1 if k > 2048 and m + n < 4 * MULTIPROCESSORS else 4
    b_lines = rows if transposed else _COLUMNS_AT_ONCE
    _split_kernel(
        cdiv(m, rows) + cdiv(n, b_lines),
        *(a, *left, b, *right, m, n, k),
        TILE=_TILE,
        A_LINES=rows,
        B_LINES=b_lines,
        B_COLUMNS=not transposed,
        TRIANGLE=triangle,
        num_warps=16,
    )
    return left, right
