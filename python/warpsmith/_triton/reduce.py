"""Reductions along an axis. Few long lines are cut into parts, which a second launch combines."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from warpsmith._triton import rowwise
from warpsmith._triton.launch import (
    MULTIPROCESSORS,
    Block,
    Pointer,
    Scalar,
    Solution,
    at_least,
    cdiv,
    device_function,
    kernel,
    larger,
    plus,
    scratch,
    smaller,
    times,
)
from warpsmith._triton.lines import Lines, tile_elements, tile_lines
from warpsmith._triton.normalize import Normalization


@kernel("pitch")
def _reduce_kernel(
    x_ptr: Pointer,
    y_ptr: Pointer,
    out_ptr: Pointer,
    outer: Scalar,
    length: Scalar,
    pitch: Scalar,
    parts: Scalar,
    divisor: Scalar,
    TERM: tl.constexpr,
    COMBINE: tl.constexpr,
    TOTAL: tl.constexpr,
    IDENTITY: tl.constexpr,
    KEYS: tl.constexpr,
    LINES: tl.constexpr,
    SPAN: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Writes (lines, parts). `y` is one vector for all lines."""
    tile, part = tl.program_id(0) // parts, tl.program_id(0) % parts
    line, exists, start = tile_lines(tile, outer, length, pitch, LINES, COLUMNS)
    # A key takes long to make, so each step makes only one a line.
    totals = tl.full((LINES, 1 if KEYS else SPAN), IDENTITY, tl.int64 if KEYS else tl.float32)
    for step in range(part, tl.cdiv(length.to(tl.int64), SPAN).to(tl.int32), parts):
        j = tl.cast(step, tl.int64) * SPAN + tl.arange(0, SPAN)
        offsets, inside = tile_elements(exists, start, j, length, pitch, COLUMNS)
        x = tl.load(x_ptr + offsets, mask=inside)
        if KEYS:
            totals = COMBINE(totals, TERM(x, j[None, :], inside)[:, None])
        else:
            y = 0.0
            if y_ptr is not None:
                y = tl.load(y_ptr + j[None, :], mask=j[None, :] < pitch).to(tl.float32)
            totals = tl.where(inside, COMBINE(totals, TERM(x, y)), totals)
    total = TOTAL(totals)
    if not KEYS:
        total /= divisor
    elif out_ptr.dtype.element_ty == tl.int32:
        total = ~total.to(tl.int32)
    tl.store(out_ptr + line * parts + part, total, mask=exists)


@device_function
def _itself(x: Block, _: Block) -> Block:
    return x.to(tl.float32)


@device_function
def _product(x: Block, y: Block) -> Block:
    return x.to(tl.float32) * y


@device_function
def _squared_difference(x: Block, y: Block) -> Block:
    difference = x.to(tl.float32) - y
    return difference * difference


@device_function
def _key_of_max(x: Block, j: Block, inside: Block) -> Block:
    """Each line's best. Keys order as argmax does: NaN, then by value, then the lowest position."""
    x = tl.where(inside, x.to(tl.float32), float("-inf"))
    peak = tl.reduce(x, 1, larger)
    position = tl.min(tl.where((x == peak[:, None]) | (x != x), j.to(tl.int32), 0x7FFFFFFF), 1)
    bits = peak.to(tl.int32, bitcast=True)
    rank = tl.where(peak != peak, 0x7FFFFFFF, tl.where(bits < 0, -(bits & 0x7FFFFFFF), bits))
    return (rank.to(tl.int64) << 32) | (~position).to(tl.uint32).to(tl.int64)


@device_function
def _key_of_min(x: Block, j: Block, inside: Block) -> Block:
    return _key_of_max(-x.to(tl.float32), j, inside)


@device_function
def _key_of_parts(keys: Block, _: Block, inside: Block) -> Block:
    return tl.max(tl.where(inside, keys, -(2**63)), 1)


@device_function
def _larger_key(a: Block, b: Block) -> Block:
    return tl.maximum(a, b)


@device_function
def _sum(x: Block) -> Block:
    return tl.sum(x, 1)


@device_function
def _max(x: Block) -> Block:
    return tl.reduce(x, 1, larger)


@device_function
def _min(x: Block) -> Block:
    return tl.reduce(x, 1, smaller)


@device_function
def _multiply(x: Block) -> Block:
    return tl.reduce(x, 1, times)


@device_function
def _best_key(x: Block) -> Block:
    return tl.reduce(x, 1, _larger_key)


def _tile(lines: Lines) -> tuple[int, int, int]:
    """LINES, SPAN and the number of warps."""
    if not lines.are_columns:
        span = at_least(lines.length, (4, 64, 128, 256, 1024, 2048))
        return max(1, 1024 // span), span, 4
    if lines.inner <= 4 and lines.length > 16:
        return 4, 512, 4
    # A warp that has its columns to itself needs no shared memory to combine them.
    if lines.length <= 16 or (lines.inner >= 64 and lines.tiles(128) >= 8 * MULTIPROCESSORS):
        return 128, 8, 1
    return 32, 128, 8


@dataclass(frozen=True)
class Reduction:
    term: Any = _itself  # (x, y) -> terms, or with `keys` (x, positions, inside) -> a key a line
    combine: Any = plus
    total: Any = _sum  # `combine` along axis 1. tl.reduce takes no function that is a constant.
    identity: float = 0.0
    keys: bool = False  # The terms are 64-bit keys, and the result is the position in the best.

    def __call__(
        self, x: Tensor, out: Tensor, lines: Lines, y: Tensor | None = None, divisor: float = 1.0
    ) -> None:
        together, span, warps = _tile(lines)
        tiles, steps = lines.tiles(together), cdiv(lines.length, span)
        parts = 1
        # Up to 8 steps take less time than a second launch.
        if 0 < tiles < 2 * MULTIPROCESSORS and steps > 8:
            parts = min(8 * MULTIPROCESSORS // tiles, steps // 2)
        kind = torch.int64 if self.keys else torch.float32
        target = out if parts == 1 else scratch(x, lines.count, parts, dtype=kind)
        _reduce_kernel(
            tiles * parts,
            *(x, y, target, *lines.sizes, parts, float(divisor) if parts == 1 else 1.0),
            TERM=self.term,
            COMBINE=self.combine,
            TOTAL=self.total,
            IDENTITY=self.identity,
            KEYS=self.keys,
            **lines.constants(together, span) | {"num_warps": warps},
        )
        if parts > 1:
            rest = replace(self, term=_key_of_parts if self.keys else _itself)
            rest(target, out, Lines(lines.count, parts), divisor=divisor)


SUM = Reduction()
DOT = Reduction(_product)


def _along_dim(reduction: Reduction) -> Solution:
    return lambda x, dim, out, shape, ndim: reduction(x, out, Lines.along(x, dim))


def _mean(x: Tensor, dim: int, out: Tensor, shape: Tensor, ndim: int) -> None:
    SUM(x, out, Lines.along(x, dim), divisor=x.shape[dim])


def _mse_loss(p: Tensor, t: Tensor, out: Tensor, shape: Tensor, ndim: int) -> None:
    Reduction(_squared_difference)(p, out, Lines(1, p.numel()), t, divisor=p.numel())


@device_function
def _triplet_terms(a: Block, p: Block, n: Block) -> tuple[Block, Block, Block]:
    near, far = a - p + 1e-6, a - n + 1e-6
    return near * near, far * far, a


@device_function
def _triplet_loss(near: Block, far: Block, _: Block, margin: Scalar) -> Block:
    return larger(tl.sqrt_rn(near) - tl.sqrt_rn(far) + margin, 0.0)


def _triplet_margin(
    a: Tensor, p: Tensor, n: Tensor, loss: Tensor, rows: int, length: int, margin: float
) -> None:
    losses = scratch(a, rows)
    rowwise.compare_rows(_triplet_terms, _triplet_loss, a, p, n, losses, margin)
    SUM(losses, loss, Lines(1, rows), divisor=rows)


@device_function
def _over_norm(x: Block, squares: Block, _: Block, length: Scalar) -> Block:
    return x / tl.sqrt_rn(squares)


def _frobenius_norm(x: Tensor, y: Tensor, size: int) -> None:
    Normalization(rowwise.square, rowwise.total, _over_norm)(x, y, Lines(1, size))


SOLUTIONS: dict[str, Solution] = {
    "sum-dim": _along_dim(SUM),
    "mean-dim": _mean,
    "max-dim": _along_dim(Reduction(_itself, larger, _max, -math.inf)),
    "min-dim": _along_dim(Reduction(_itself, smaller, _min, math.inf)),
    "product-dim": _along_dim(Reduction(_itself, times, _multiply, 1.0)),
    "argmax": _along_dim(Reduction(_key_of_max, _larger_key, _best_key, -(2**63), keys=True)),
    "argmin": _along_dim(Reduction(_key_of_min, _larger_key, _best_key, -(2**63), keys=True)),
    "mse-loss": _mse_loss,
    "triplet-margin": _triplet_margin,
    "frobenius-norm": _frobenius_norm,
}
