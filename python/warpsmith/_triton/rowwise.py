"""The norms and softmax, as statistics for `Normalization`, and distances between rows."""

from typing import Any

import triton.language as tl
from torch import Tensor

from warpsmith._triton.launch import (
    Block,
    Pointer,
    Scalar,
    Solution,
    at_least,
    device_function,
    kernel,
    larger,
    load,
)
from warpsmith._triton.lines import Lines, tile_elements, tile_lines
from warpsmith._triton.normalize import Normalization


@device_function
def _value(x: Block) -> tuple[Block, Block]:
    return x, tl.zeros_like(x)


@device_function
def _magnitude(x: Block) -> tuple[Block, Block]:
    return tl.abs(x), x


@device_function
def square(x: Block) -> tuple[Block, Block]:
    return x * x, x


@device_function
def _peak_and_one(x: Block) -> tuple[Block, Block]:
    return x, tl.zeros_like(x) + 1


@device_function
def total(terms: Block, _: Block, count: Block) -> tuple[Block, Block, Block]:
    """Absent terms are zero."""
    sums = tl.sum(terms, 1)
    return sums, sums, sums


@device_function
def _largest(magnitudes: Block, _: Block, count: Block) -> tuple[Block, Block, Block]:
    peak = tl.reduce(magnitudes, 1, larger)
    return peak, peak, peak


@device_function
def _moments(means: Block, squares: Block, counts: Block) -> tuple[Block, Block, Block]:
    """The squares are of differences from the mean, so nothing cancels."""
    count = tl.sum(counts, 1)
    rough = tl.div_rn(tl.sum(counts * means, 1), count)
    # The sum's rounding would stand out beside a small variance. A constant line gets its value.
    mean = rough + tl.div_rn(tl.sum(counts * (means - rough[:, None]), 1), count)
    apart = tl.where(counts > 0, means - mean[:, None], 0.0)
    return mean, tl.sum(squares + counts * apart * apart, 1), count


@device_function
def _exponentials(peaks: Block, sums: Block, counts: Block) -> tuple[Block, Block, Block]:
    """The largest element, and the sum of exp(x - largest)."""
    peaks = tl.where(counts > 0, peaks, float("-inf"))
    peak = tl.max(peaks, 1)
    shift = tl.where(peak == float("-inf"), 0.0, peak)
    return peak, tl.sum(sums * tl.exp(peaks - shift[:, None]), 1), tl.zeros_like(peak) + 1


@device_function
def _rms_norm(x: Block, squares: Block, _: Block, count: Scalar) -> Block:
    return x * tl.rsqrt(squares / count + 1e-5)


@device_function
def _l1_norm(x: Block, magnitudes: Block, _: Block, count: Scalar) -> Block:
    return x / (magnitudes + 1e-10)


@device_function
def _l2_norm(x: Block, squares: Block, _: Block, count: Scalar) -> Block:
    return x / (tl.sqrt_rn(squares) + 1e-10)


@device_function
def _over_largest(x: Block, peak: Block, _: Block, count: Scalar) -> Block:
    return x / peak


@device_function
def _minus_mean(x: Block, sums: Block, _: Block, count: Scalar) -> Block:
    return x - tl.div_rn(sums, count)


@device_function
def _standardize(x: Block, mean: Block, squares: Block, count: Scalar) -> Block:
    return (x - mean) * tl.rsqrt(squares / count + 1e-5)


@device_function
def _softmax(x: Block, peak: Block, sums: Block, count: Scalar) -> Block:
    return tl.exp(x - peak) * (1 / sums)


@device_function
def _log_softmax(x: Block, peak: Block, sums: Block, count: Scalar) -> Block:
    return x - peak - tl.log(sums)


_STANDARDIZE = Normalization(_value, _moments, _standardize)
_SOFTMAX = Normalization(_peak_and_one, _exponentials, _softmax)


def _of_rows(term: Any, merge: Any, write: Any) -> Solution:
    normalize = Normalization(term, merge, write)
    return lambda x, y, rows, length: normalize(x, y, Lines(rows, length))


def _layer_norm(x: Tensor, gamma: Tensor, beta: Tensor, y: Tensor, batch: int, *_: int) -> None:
    _STANDARDIZE(x, y, Lines(batch, gamma.numel()), gamma, beta)


def _batch_norm(x: Tensor, y: Tensor, batch: int, channels: int, height: int, width: int) -> None:
    if height * width == 1:
        _STANDARDIZE(x, y, Lines(1, batch, channels))
    else:
        _STANDARDIZE(x, y, Lines(batch * channels, height * width), groups=channels)


@kernel("length")
def _compare_kernel(
    x_ptr: Pointer,
    y_ptr: Pointer,
    z_ptr: Pointer,
    out_ptr: Pointer,
    rows: Scalar,
    length: Scalar,
    scalar: Scalar,
    TERMS: tl.constexpr,
    FINISH: tl.constexpr,
    LINES: tl.constexpr,
    SPAN: tl.constexpr,
) -> None:
    row, exists, start = tile_lines(tl.program_id(0), rows, length, length, LINES, False)
    first = tl.zeros((LINES, SPAN), tl.float32)
    second, third = first, first
    for begin in range(0, length, SPAN):
        j = begin + tl.arange(0, SPAN)
        offsets, inside = tile_elements(exists, start, j, length, length, False)
        x, y = load(x_ptr + offsets, inside), load(y_ptr + offsets, inside)
        z = y
        if z_ptr is not None:
            z = load(z_ptr + offsets, inside)
        a, b, c = TERMS(x, y, z)
        first += tl.where(inside, a, 0.0)
        second += tl.where(inside, b, 0.0)
        third += tl.where(inside, c, 0.0)
    result = FINISH(tl.sum(first, 1), tl.sum(second, 1), tl.sum(third, 1), scalar)
    tl.store(out_ptr + row, result, mask=exists)


def _compare_tile(rows: int, length: int) -> tuple[int, int, int]:
    """LINES, SPAN and the number of warps. Many rows fill the GPU with small programs."""
    span = at_least(length, (4, 64, 512) if rows >= 1000 else (4, 64, 512, 4096))
    return max(1, 512 // span), span, 16 if span > 512 else 4


def compare_rows(
    terms: Any, finish: Any, x: Tensor, y: Tensor, z: Tensor | None, out: Tensor, scalar: float
) -> None:
    """out[row] = finish(the row's three sums of terms(x, y, z), scalar)."""
    rows, length = x.shape
    together, span, warps = _compare_tile(rows, length)
    _compare_kernel(
        Lines(rows, length).tiles(together),
        *(x, y, z, out, rows, length, scalar),
        TERMS=terms,
        FINISH=finish,
        LINES=together,
        SPAN=span,
        num_warps=warps,
    )


@device_function
def _cosine_terms(p: Block, t: Block, _: Block) -> tuple[Block, Block, Block]:
    return p * t, p * p, t * t


@device_function
def _cosine_distance(pt: Block, pp: Block, tt: Block, least: Scalar) -> Block:
    return 1 - pt / (larger(tl.sqrt_rn(pp), least) * larger(tl.sqrt_rn(tt), least))


SOLUTIONS: dict[str, Solution] = {
    "rms-norm": _of_rows(square, total, _rms_norm),
    "l1-norm": _of_rows(_magnitude, total, _l1_norm),
    "l2-norm": _of_rows(square, total, _l2_norm),
    "max-normalize": _of_rows(_magnitude, _largest, _over_largest),
    "mean-subtract": _of_rows(_value, total, _minus_mean),
    "layer-norm": _layer_norm,
    "batch-norm": _batch_norm,
    "softmax": lambda x, dim, y, shape, ndim: _SOFTMAX(x, y, Lines.along(x, dim)),
    "log-softmax": _of_rows(_peak_and_one, _exponentials, _log_softmax),
    "cosine-similarity": lambda p, t, out, n, d: compare_rows(
        _cosine_terms, _cosine_distance, p, t, None, out, 1e-8
    ),
}
