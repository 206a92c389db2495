"""Block-scaled formats, and products of quantized matrices.

Codes and scales are uint8. Row-major scales have the codes' leading axes and one scale for each
block of a row. Swizzled scales, as Blackwell's tensor cores read them, are a flat vector. Both may
have the same number of bytes, so only their shapes tell a caller who has mixed them up.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from warpsmith._ops.dispatch import call
from warpsmith._ops.registry import Array, DType, NoGradient, Output, op
from warpsmith._ops.shapes import rows_of, shape_of


class _Format(NamedTuple):
    """The rules of one format. `block` elements share a scale, and take `block_bytes`."""

    block: int
    block_bytes: int

    def quantized(self, x: Any, *options: Any) -> list[Output]:
        rows, k = rows_of("x", x)
        if k % self.block != 0:
            raise ValueError(f"k is {k}, but must be a multiple of {self.block}")
        blocks = k // self.block
        scales = _scales_shape(rows, blocks, swizzled=options[-1])
        return [((*rows, blocks * self.block_bytes), "uint8"), (scales, "uint8")]

    def dequantized(self, codes: Any, scales: Any, *options: Any) -> list[Output]:
        dtype, swizzled = options[-2:]
        shape = self.values_shape("", codes, scales, swizzled)
        return [(shape, "float32" if dtype is None else dtype)]

    def product(self, a: Any, a_scales: Any, b: Any, b_scales: Any, swizzled: bool) -> list[Output]:
        self.values_shape("a_", a, a_scales, swizzled)
        self.values_shape("b_", b, b_scales, swizzled)
        return [((shape_of("a_codes", a, 2)[0], shape_of("b_codes", b, 2)[0]), "float32")]

    def values_shape(self, name: str, codes: Any, scales: Any, swizzled: bool) -> tuple[int, ...]:
        rows, size = rows_of(f"{name}codes", codes)
        if size % self.block_bytes != 0:
            raise ValueError(
                f"the rows of {name}codes have {size} bytes, "
                f"but must have a multiple of {self.block_bytes}"
            )
        blocks = size // self.block_bytes
        wanted = _scales_shape(rows, blocks, swizzled)
        if tuple(scales.shape) != wanted:
            raise ValueError(
                f"{name}scales has shape {tuple(scales.shape)}, "
                f"but with swizzled={swizzled} must have shape {wanted}"
            )
        return (*rows, blocks * self.block)


_MXFP4 = _Format(32, 16)
_MXFP8 = _Format(32, 32)
_NVFP4 = _Format(16, 8)


def _scales_shape(rows: tuple[int, ...], blocks: int, swizzled: bool) -> tuple[int, ...]:
    if not swizzled:
        return (*rows, blocks)
    return ((math.prod(rows) + 127) // 128 * ((blocks + 3) // 4) * 512,)


def _nvfp4_product(
    a: Any, a_scales: Any, _a: float, b: Any, b_scales: Any, _b: float, swizzled: bool
) -> list[Output]:
    ((shape, _),) = _NVFP4.product(a, a_scales, b, b_scales, swizzled)
    return [(shape, "float16")]


def _nvfp4_vector(
    a: Any, a_scales: Any, _a: float, x: Any, x_scales: Any, _x: float, swizzled: bool
) -> list[Output]:
    _NVFP4.values_shape("a_", a, a_scales, swizzled)
    _NVFP4.values_shape("x_", x, x_scales, swizzled)
    return [(shape_of("a_codes", a, 2)[:1], "float16")]


def _int8_product(a: Any, weights: Any, *_: Any) -> list[Output]:
    return [((shape_of("a", a, 2)[0], shape_of("weights", weights, 2)[0]), None)]


@op(_MXFP4.quantized, gradient=NoGradient.INTEGERS)
def mxfp4_quantize(x: Array, swizzled: bool = False) -> tuple[Array, Array]:
    """The codes (..., k / 2) and the scales of x (..., k), in blocks of 32."""
    return call("mxfp4_quantize", x, swizzled)


@op(_MXFP8.quantized, gradient=NoGradient.INTEGERS)
def mxfp8_quantize(x: Array, swizzled: bool = False) -> tuple[Array, Array]:
    """The codes (..., k) and the scales of x (..., k), in blocks of 32."""
    return call("mxfp8_quantize", x, swizzled)


@op(_NVFP4.quantized, gradient=NoGradient.INTEGERS)
def nvfp4_quantize(x: Array, factor: float, swizzled: bool = False) -> tuple[Array, Array]:
    """The codes (..., k / 2) and the scales of x (..., k), in blocks of 16.

    `factor` is usually 6 * 448 / (the largest magnitude in x).
    """
    return call("nvfp4_quantize", x, factor, swizzled)


@op(_MXFP4.dequantized)
def mxfp4_dequantize(
    codes: Array, scales: Array, dtype: DType = None, swizzled: bool = False
) -> Array:
    """The values, in float32 unless `dtype` is float16 or bfloat16."""
    return call("mxfp4_dequantize", codes, scales, dtype, swizzled)


@op(_MXFP8.dequantized)
def mxfp8_dequantize(
    codes: Array, scales: Array, dtype: DType = None, swizzled: bool = False
) -> Array:
    """The values, in float32 unless `dtype` is float16 or bfloat16."""
    return call("mxfp8_dequantize", codes, scales, dtype, swizzled)


@op(_NVFP4.dequantized)
def nvfp4_dequantize(
    codes: Array, scales: Array, factor: float, dtype: DType = None, swizzled: bool = False
) -> Array:
    """The values, in float32 unless `dtype` is float16 or bfloat16."""
    return call("nvfp4_dequantize", codes, scales, factor, dtype, swizzled)


@op(_MXFP4.product)
def mxfp4_gemm(
    a_codes: Array, a_scales: Array, b_codes: Array, b_scales: Array, swizzled: bool = False
) -> Array:
    """a (m, k) times the transpose of b (n, k), in float32."""
    return call("mxfp4_gemm", a_codes, a_scales, b_codes, b_scales, swizzled)


@op(_MXFP8.product)
def mxfp8_gemm(
    a_codes: Array, a_scales: Array, b_codes: Array, b_scales: Array, swizzled: bool = False
) -> Array:
    """a (m, k) times the transpose of b (n, k), in float32."""
    return call("mxfp8_gemm", a_codes, a_scales, b_codes, b_scales, swizzled)


@op(_nvfp4_product)
def nvfp4_gemm(
    a_codes: Array,
    a_scales: Array,
    a_factor: float,
    b_codes: Array,
    b_scales: Array,
    b_factor: float,
    swizzled: bool = False,
) -> Array:
    """a (m, k) times the transpose of b (n, k), in float16."""
    return call("nvfp4_gemm", a_codes, a_scales, a_factor, b_codes, b_scales, b_factor, swizzled)


@op(_nvfp4_vector)
def nvfp4_gemv(
    a_codes: Array,
    a_scales: Array,
    a_factor: float,
    x_codes: Array,
    x_scales: Array,
    x_factor: float,
    swizzled: bool = False,
) -> Array:
    """a (m, k) times x (one row of k), in float16."""
    return call("nvfp4_gemv", a_codes, a_scales, a_factor, x_codes, x_scales, x_factor, swizzled)


@op(_int8_product)
def int8_weight_gemm(a: Array, weights: Array, scales: Array, group_size: int) -> Array:
    """Float32 a (m, k) times the transpose of int8 weights (n, k).

    Each `group_size` weights of a row share one of the float32 scales (n, k / group_size).
    """
    return call("int8_weight_gemm", a, weights, scales, group_size)
