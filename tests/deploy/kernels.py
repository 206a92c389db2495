"""Kernels that show how they were launched."""

import triton
import triton.language as tl


@triton.jit
def widths(out, flag, i8, i16, i32, i64, u8, u64, fp16, bf16, fp32, fp64, unused):
    for index in tl.static_range(11):
        value = (flag, i8, i16, i32, i64, u8, u64, fp16, bf16, fp32, fp64)[index]
        tl.store(out + index, value.to(tl.float64))


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], key=["n"])
@triton.jit
def copy(source, target, n, stride, BLOCK: tl.constexpr = 256, TO: tl.constexpr = tl.float32):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at * stride, at < n).to(TO), at < n)


@triton.jit
def spread(x_ptr, wide_ptr, tile_ptr, n, gap, gain, BLOCK: tl.constexpr):
    """wide has gain * x at every gap-th place, and tile says which BLOCK did it."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(wide_ptr + at * gap, gain * tl.load(x_ptr + at, at < n), at < n)
    tl.store(tile_ptr, BLOCK)


@triton.jit
def double_and_sum(tiles, sums_ptr, rows, sums_stride, SMS: tl.constexpr):
    """Doubles a matrix of 64 columns in place. Each program leaves its columns' sums."""
    for row in range(tl.program_id(0) * 16, rows, SMS * 16):
        tile = tiles.load([row, 0])
        tiles.store([row, 0], tile + tile)
        at = sums_ptr + tl.program_id(0) * sums_stride + tl.arange(0, 64)
        tl.store(at, tl.load(at) + tl.sum(tile.to(tl.float32), 0))


@triton.jit
def add_rows(sums_ptr, total_ptr, count):
    total = tl.zeros((64,), tl.float32)
    for row in range(count):
        total += tl.load(sums_ptr + row * 64 + tl.arange(0, 64))
    tl.store(total_ptr + tl.arange(0, 64), total)


def plain():
    pass
