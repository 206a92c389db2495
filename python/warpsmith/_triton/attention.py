"""Attention with a running softmax over the keys.

In FP32, blocks of keys and values are first scaled and split into FP16 pairs, and each product is
three of those. Tiles in which the split could show are flagged, and done again by the direct
kernel. That one takes three TF32 products, and also serves 16 bits and very wide heads.
"""

import math
from dataclasses import replace

import torch
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from warpsmith._triton.launch import (
    Pointer,
    Scalar,
    Solution,
    Tiling,
    at_least,
    cdiv,
    device_function,
    has_large_shared_memory,
    kernel,
    larger,
    load,
    scratch,
)
from warpsmith._triton.split import halves, scales

_WIDEST_SPLIT = 256


@device_function
def _place_tile(
    length: Scalar, width: Scalar, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tuple[Scalar, Scalar, Scalar]:
    """The program's head, first query and first column."""
    down, across = tl.cdiv(length, ROWS), tl.cdiv(width, COLUMNS)
    tile = tl.program_id(0)
    return tile // (down * across), tile // across % down * ROWS, tile % across * COLUMNS


@kernel("width")
def _split_keys_kernel(
    k_ptr: Pointer,
    v_ptr: Pointer,
    halves_ptr: Pointer,
    peaks_ptr: Pointer,
    length: Scalar,
    width: Scalar,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """Writes (blocks, keys or values, high or low, STEP, WIDTH), and each block's two peaks.

    A peak is NaN if it is out of range, or if it dwarfs a whole column of values.
    """
    # Backwards, so that the first heads are still in L2 when they are wanted.
    program = tl.num_programs(0) - 1 - tl.program_id(0)
    block, steps = program // 2, tl.cdiv(length, STEP)
    row, column = tl.arange(0, STEP)[:, None], tl.arange(0, WIDTH)[None, :]
    key = block % steps * STEP + row
    x_ptr = k_ptr if program % 2 == 0 else v_ptr
    offsets = ((block // steps).to(tl.int64) * length + key) * width + column
    x = load(x_ptr + offsets, (key < length) & (column < width))
    peaks = tl.reduce(tl.abs(x), 0, larger)
    peak = tl.reduce(peaks, 0, larger)
    dwarfed = (program % 2 == 1) & (tl.min(tl.where(peaks == 0, peak, peaks), 0) < peak * 2.0**-17)
    scale, _, in_range = scales(peak)
    high, low = halves(x * scale)
    high_ptr = halves_ptr + program.to(tl.int64) * (2 * STEP * WIDTH) + (row * WIDTH + column)
    tl.store(high_ptr, high)
    tl.store(high_ptr + STEP * WIDTH, low)
    tl.store(peaks_ptr + program, tl.where(in_range & ~dwarfed, peak, float("nan")))


@kernel("width")
def _split_attention_kernel(
    keys: Pointer,
    values: Pointer,
    q_ptr: Pointer,
    peaks_ptr: Pointer,
    flags_ptr: Pointer,
    out_ptr: Pointer,
    length: Scalar,
    width: Scalar,
    scale: Scalar,
    WIDTH: tl.constexpr,
    RAGGED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    head, top, left = _place_tile(length, width, ROWS, COLUMNS)
    query, e = (top + tl.arange(0, ROWS))[:, None], tl.arange(0, WIDTH)[None, :]
    rows = (head.to(tl.int64) * length + query) * width
    q = load(q_ptr + rows + e, (query < length) & (e < width))
    q_peak = tl.reduce(tl.reduce(tl.abs(q), 1, larger), 0, larger)
    q_scale, q_unscale, q_in_range = scales(q_peak)
    q_high, q_low = halves(q * q_scale)

    shift = tl.full((ROWS,), float("-inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    k_most, v_most, steps = 0.0, 0.0, tl.cdiv(length, STEP)
    for step in range(steps):
        block = head * steps + step
        k_peak, v_peak = tl.load(peaks_ptr + 2 * block), tl.load(peaks_ptr + 2 * block + 1)
        k_most, v_most = larger(k_most, k_peak), larger(v_most, v_peak)
        at = block * (4 * STEP)
        k_high, k_low = keys.load([at, 0]), keys.load([at + STEP, 0])
        scores = tl.dot(q_high, k_high.T, tl.dot(q_high, k_low.T, tl.dot(q_low, k_high.T)))
        if RAGGED:
            exists = (step * STEP + tl.arange(0, STEP))[None, :] < length
            scores = tl.where(exists, scores, float("-inf"))
        factor = scale * q_unscale * scales(k_peak)[1]
        # The largest weight is 2^14, which leaves the smaller ones most of FP16's range.
        new_shift = tl.maximum(shift, tl.max(scores, 1) * factor - 14)
        weights, fade = tl.exp2(scores * factor - new_shift[:, None]), tl.exp2(shift - new_shift)
        total, shift = total * fade + tl.sum(weights, 1), new_shift
        high, low = halves(weights)
        v_high, v_low = values.load([at + 2 * STEP, left]), values.load([at + 3 * STEP, left])
        # Tensor cores truncate as they add, so each step's sum leaves them.
        some = tl.dot(high, v_high, tl.dot(high, v_low, tl.dot(low, v_high)))
        sums = sums * fade[:, None] + some * scales(v_peak)[1]

    column = (left + tl.arange(0, COLUMNS))[None, :]
    inside = (query < length) & (column < width)
    out = sums * tl.div_rn(1.0, total)[:, None]
    tl.store(out_ptr + rows + column, out, mask=inside)
    # A small element is off by 2^-39 of its block's peak. That must show neither in the scores, nor
    # in a row of small results. NaN fails each test.
    size = tl.reduce(tl.where(inside, tl.abs(out), 0.0), 1, larger)[:, None]
    rows_stand = (size >= v_most * 2.0**-14) | (query >= length)
    stands = q_in_range & (q_peak * k_most * scale <= 2.0**12)
    stands &= tl.min(rows_stand.to(tl.int32)) != 0
    tl.store(flags_ptr + tl.program_id(0), (~stands).to(tl.int32))


@kernel("width")
def _attention_kernel(
    q_ptr: Pointer,
    k_ptr: Pointer,
    v_ptr: Pointer,
    flags_ptr: Pointer,
    out_ptr: Pointer,
    length: Scalar,
    width: Scalar,
    scale: Scalar,
    WIDE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """A program has ROWS queries and COLUMNS of their outputs, and takes STEP keys at a time."""
    if flags_ptr is not None:  # noqa: SIM102  Only the outer test is made while compiling.
        if tl.load(flags_ptr + tl.program_id(0)) == 0:
            return
    head, top, left = _place_tile(length, width, ROWS, COLUMNS)
    head = head.to(tl.int64) * length * width
    query, column = (top + tl.arange(0, ROWS))[:, None], (left + tl.arange(0, COLUMNS))[None, :]
    rows, inside = head + query.to(tl.int64) * width, (query < length) & (column < width)
    if not WIDE:
        q = tl.load(q_ptr + rows + column, mask=inside, other=0.0)

    peak = tl.full((ROWS, 1), float("-inf"), tl.float32)
    total = tl.zeros((ROWS, 1), tl.float32)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, length, STEP):
        keys = first + tl.arange(0, STEP)
        key_rows, exists = head + keys.to(tl.int64)[:, None] * width, keys[:, None] < length
        if WIDE:
            scores = tl.zeros((ROWS, STEP), tl.float32)
            for begin in range(0, width, 32):
                e = (begin + tl.arange(0, 32))[None, :]
                piece = tl.load(q_ptr + rows + e, mask=(query < length) & (e < width), other=0.0)
                k = tl.load(k_ptr + key_rows + e, mask=exists & (e < width), other=0.0)
                scores = tl.dot(piece, k.T, scores, input_precision="tf32x3")
        else:
            k = tl.load(k_ptr + key_rows + column, mask=exists & (column < width), other=0.0)
            scores = tl.dot(q, k.T, input_precision="tf32x3")
        scores = tl.where(keys[None, :] < length, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1)[:, None])
        shift = tl.where(new_peak == float("-inf"), 0.0, new_peak)
        # Subtracting before scaling keeps the differences of huge scores exact.
        weights, fade = tl.exp2((scores - shift) * scale), tl.exp2((peak - shift) * scale)
        v = tl.load(v_ptr + key_rows + column, mask=exists & (column < width), other=0.0)
        sums = tl.dot(weights.to(v.dtype), v, sums * fade, input_precision="tf32x3")
        total = total * fade + tl.sum(weights, 1)[:, None]
        peak = new_peak
    tl.store(out_ptr + rows + column, sums / tl.where(total == 0, 1.0, total), mask=inside)


def _tiling(width: int, dtype: torch.dtype) -> Tiling:
    columns = at_least(width, (32, 64, 128))
    if not has_large_shared_memory():
        return Tiling(64, min(columns, 64), 32, warps=4, stages=2)
    if dtype != torch.float32:
        return Tiling(128, columns, 64, warps=8, stages=3)
    return Tiling(128, columns, 64 if columns < 128 or width > 128 else 32, warps=8, stages=2)


def _split_tiling(width: int) -> Tiling:
    if width > 128:
        return Tiling(128, 128, 32, warps=8, stages=2)
    if width > 64:
        return Tiling(128, 128, 64, warps=8, stages=2)
    # Two of these share a multiprocessor, so one's softmax runs under the other's products.
    return Tiling(64, at_least(width, (32, 64)), 64, warps=4, stages=2)


def _split_attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, scale: float
) -> tuple[Tensor, Tiling]:
    """Returns the flags, and the tiling that they are for."""
    heads, length, width = q.shape[0] * q.shape[1], *q.shape[2:]
    tiling, padded = _split_tiling(width), at_least(width, (32, 64, 128, _WIDEST_SPLIT))
    blocks, tiles = heads * cdiv(length, tiling.step), heads * tiling.tiles(length, width)
    split = scratch(q, blocks * 4 * tiling.step, padded, dtype=torch.float16)
    peaks, flags = scratch(q, blocks, 2), scratch(q, tiles, dtype=torch.int32)
    _split_keys_kernel(
        2 * blocks,
        *(k, v, split, peaks, length, width),
        WIDTH=padded,
        STEP=tiling.step,
        num_warps=4 if padded * tiling.step <= 4096 else 8,
    )
    _split_attention_kernel(
        tiles,
        *(TensorDescriptor.from_tensor(split, [tiling.step, n]) for n in (padded, tiling.columns)),
        *(q, peaks, flags, out, length, width, scale),
        WIDTH=padded,
        RAGGED=length % tiling.step != 0,
        **tiling.constants,
    )
    return flags, tiling


def _splits(q: Tensor) -> bool:
    """A descriptor counts rows in 32 bits, and the split has four for each key."""
    batch, heads, length, width = q.shape
    fits = width <= _WIDEST_SPLIT and batch * heads * (length + 128) < 2**29
    return q.dtype == torch.float32 and length > 64 and fits and has_large_shared_memory()


def _attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, batch: int, heads: int, length: int, width: int
) -> None:
    if out.numel() == 0:
        return
    scale = math.log2(math.e) / math.sqrt(width)
    flags, tiling = None, _tiling(width, q.dtype)
    if _splits(q):
        flags, tiling = _split_attention(q, k, v, out, scale)
        tiling = replace(tiling, step=32, stages=1)
    _attention_kernel(
        batch * heads * tiling.tiles(length, width),
        *(q, k, v, flags, out, length, width, scale),
        WIDE=width > tiling.columns,
        **tiling.constants,
    )


SOLUTIONS: dict[str, Solution] = {"scaled-dot-attention": _attention}
