"""Each output gathers its window. A large window is first pooled along the leading axes."""

import math
from typing import NamedTuple

import triton.language as tl
from torch import Tensor

from warpsmith._triton.launch import (
    Pointer,
    Scalar,
    Solution,
    cdiv,
    kernel,
    larger,
    scratch,
)

_BLOCK = 1024
_GATHERED = 512
# More taps than this to an output are held up by L1, not by memory.
_MOST_TAPS = 64


@kernel(wide_loads=False)
def _pool_kernel(
    x_ptr: Pointer,
    out_ptr: Pointer,
    height: Scalar,
    out_height: Scalar,
    width: Scalar,
    out_width: Scalar,
    depth: Scalar,
    out_depth: Scalar,
    divisor: Scalar,
    HEIGHT_TAPS: tl.constexpr,
    HEIGHT_STRIDE: tl.constexpr,
    HEIGHT_PADDING: tl.constexpr,
    WIDTH_TAPS: tl.constexpr,
    WIDTH_STRIDE: tl.constexpr,
    WIDTH_PADDING: tl.constexpr,
    DEPTH_TAPS: tl.constexpr,
    DEPTH_STRIDE: tl.constexpr,
    DEPTH_PADDING: tl.constexpr,
    DILATION: tl.constexpr,
    MAXIMUM: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A tile's rows run on from one plane to the next. It is flat, so a warp lies along a row.

    It is compiled for each window, which makes a tap's offset part of its load instruction.
    """
    across, lane = tl.cdiv(out_depth, COLUMNS), tl.arange(0, BLOCK)
    row = tl.program_id(0) // across * (BLOCK // COLUMNS) + lane // COLUMNS
    column = tl.program_id(0) % across * COLUMNS + lane % COLUMNS
    plane = row // out_width
    exists = (plane < out_height) & (column < out_depth)
    h = plane * HEIGHT_STRIDE - HEIGHT_PADDING
    w = (row - plane * out_width) * WIDTH_STRIDE - WIDTH_PADDING
    d = column * DEPTH_STRIDE - DEPTH_PADDING
    corner = x_ptr + (h.to(tl.int64) * width + w) * depth + d

    nothing: tl.constexpr = float("-inf") if MAXIMUM else 0.0
    totals = tl.full((BLOCK,), nothing, tl.float32)
    for a in range(0, HEIGHT_TAPS * DILATION, DILATION):
        in_plane = exists & (h + a >= 0) & (h + a < height)
        for b in tl.static_range(0, WIDTH_TAPS * DILATION, DILATION):
            in_row = in_plane & (w + b >= 0) & (w + b < width)
            line = corner + (tl.cast(a, tl.int64) * width + b) * depth
            for first in range(0, DEPTH_TAPS, 8):
                for tap in tl.static_range(min(DEPTH_TAPS, 8)):
                    c = (first + tap) * DILATION
                    # As unsigned, a position before the start is past the end.
                    end = tl.where(first + tap < DEPTH_TAPS, depth, 0).to(tl.uint32)
                    inside = in_row & ((d + c).to(tl.uint32) < end)
                    x = tl.load(line + c, mask=inside, other=nothing).to(tl.float32)
                    totals = larger(totals, x) if MAXIMUM else totals + x
    if not MAXIMUM:
        totals /= divisor
    tl.store(out_ptr + row.to(tl.int64) * out_depth + column, totals, mask=exists)


@kernel("inner")
def _across_kernel(
    x_ptr: Pointer,
    out_ptr: Pointer,
    inner: Scalar,
    length: Scalar,
    outputs: Scalar,
    taps: Scalar,
    stride: Scalar,
    padding: Scalar,
    dilation: Scalar,
    MAXIMUM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Pools the middle axis of (outer, length, inner). Neighbouring programs share taps in L2."""
    blocks = tl.cdiv(inner, BLOCK)
    output, rest = tl.program_id(0) % outputs, (tl.program_id(0) // outputs).to(tl.int64)
    outer, i = rest // blocks, rest % blocks * BLOCK + tl.arange(0, BLOCK)
    nothing: tl.constexpr = float("-inf") if MAXIMUM else 0.0
    totals = tl.full((BLOCK,), nothing, tl.float32)
    for first in range(0, taps, 4):
        for tap in tl.static_range(4):
            at = output * stride - padding + (first + tap) * dilation
            inside = (i < inner) & ((first + tap < taps) & (at >= 0) & (at < length))
            x = tl.load(x_ptr + (outer * length + at) * inner + i, mask=inside, other=nothing)
            totals = larger(totals, x.to(tl.float32)) if MAXIMUM else totals + x
    tl.store(out_ptr + (outer * outputs + output) * inner + i, totals, mask=i < inner)


class _Axis(NamedTuple):
    length: int
    outputs: int
    taps: int = 1
    stride: int = 1
    padding: int = 0


def _gather(
    x: Tensor, out: Tensor, axes: list[_Axis], dilation: int, divisor: int, maximum: bool
) -> None:
    height, width, depth = axes
    rows = height.outputs * width.outputs
    # Several rows to a tile let windows that overlap down the columns meet in L1.
    columns = 4 if depth.outputs <= 8 else 64 if rows >= 8 else _GATHERED
    _pool_kernel(
        cdiv(rows, _GATHERED // columns) * cdiv(depth.outputs, columns),
        *(x, out, *height[:2], *width[:2], *depth[:2], float(divisor)),
        *(*height[2:], *width[2:], *depth[2:], dilation),
        MAXIMUM=maximum,
        COLUMNS=columns,
        BLOCK=_GATHERED,
    )


def _pool(
    x: Tensor, out: Tensor, taps: int, stride: int, padding: int, dilation: int, maximum: bool
) -> None:
    if out.numel() == 0:
        return
    if max(x.shape[-1] + taps * dilation, math.prod(x.shape[:-1])) > 2**31 - 2**20:
        raise ValueError(
            f"pool: the shape is {tuple(x.shape)}, but must have under 2^31 rows and columns"
        )
    pooled = [
        _Axis(*extents, taps, stride, padding) for extents in zip(x.shape, out.shape, strict=True)
    ]
    axes = [_Axis(1, 1)] * (3 - x.dim()) + pooled
    divisor = taps ** x.dim()
    for i in (0, 1):
        if axes[i].taps > 1 and math.prod(axis.taps for axis in axes) > _MOST_TAPS:
            outer = math.prod(axis.length for axis in axes[:i])
            inner = math.prod(axis.length for axis in axes[i + 1 :])
            partial = scratch(x, outer, axes[i].outputs, inner)
            _across_kernel(
                outer * axes[i].outputs * cdiv(inner, _BLOCK),
                *(x, partial, inner, *axes[i], dilation),
                MAXIMUM=maximum,
                BLOCK=_BLOCK,
            )
            x, axes[i] = partial, _Axis(axes[i].outputs, axes[i].outputs)
    _gather(x, out, axes, dilation, divisor, maximum)


def _average(x: Tensor, taps: int, stride: int, padding: int, out: Tensor, *_: int) -> None:
    _pool(x, out, taps, stride, padding, 1, maximum=False)


def _maximum(
    x: Tensor, taps: int, stride: int, padding: int, dilation: int, out: Tensor, *_: int
) -> None:
    _pool(x, out, taps, stride, padding, dilation, maximum=True)


SOLUTIONS: dict[str, Solution] = {
    f"{name}-pool-{rank}d": solution
    for name, solution in (("avg", _average), ("max", _maximum))
    for rank in (1, 2, 3)
}
