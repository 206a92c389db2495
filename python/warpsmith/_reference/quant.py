"""Eager PyTorch has conversions for E4M3 and E8M0, but none for E2M1, which takes tables.

The three block-scaled products are timed on operands that are already decoded to BF16.
"""

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from warpsmith._reference import Prepared, Reference

_Value = TypeVar("_Value")

_E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def _constant(function: Callable[..., _Value]) -> Callable[..., _Value]:
    """Worked out once. torch.compile takes the result, and would otherwise compile the work."""
    cached = cache(function)

    def constant(*arguments: Hashable) -> _Value:
        return cached(*arguments)

    # As torch.compiler.assume_constant_result does, which would import the whole compiler.
    vars(constant)["_dynamo_marked_constant"] = True
    return constant


@_constant
def _e2m1_pairs(device: torch.device, dtype: torch.dtype) -> Tensor:
    """The two values of each byte."""
    values = [*_E2M1, *(-value for value in _E2M1)]
    return torch.tensor([[low, high] for high in values for low in values], dtype=dtype).to(device)


@_constant
def _e2m1_bounds(device: torch.device) -> Tensor:
    """The largest magnitude that rounds to each code. A tie above an odd code goes up."""
    ties = torch.tensor([(_E2M1[code] + _E2M1[code + 1]) / 2 for code in range(7)])
    ties[1::2] = ties[1::2].nextafter(torch.zeros(()))
    return ties.to(device)


def _encode(x: Tensor, bits: int) -> Tensor:
    if bits == 8:
        return x.clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8)
    codes = torch.bucketize(x.abs(), _e2m1_bounds(x.device), out_int32=True).to(torch.uint8)
    codes.add_(x.signbit(), alpha=8)
    return codes[..., 0::2].add(codes[..., 1::2], alpha=16)


def _decode(q: Tensor, scales: Tensor, bits: int, block: int) -> Tensor:
    """In the dtype of `scales`, which are row-major."""
    if bits == 8:
        elements = q.view(torch.float8_e4m3fn).to(scales.dtype)
    else:
        elements = _e2m1_pairs(q.device, scales.dtype)[q.int()]
    return elements.view(*scales.shape, block).mul_(scales[..., None]).flatten(1)


def _swizzle(scales: Tensor) -> Tensor:
    rows, blocks = scales.shape
    if rows % 128 or blocks % 4:
        scales = functional.pad(scales, (0, -blocks % 4, 0, -rows % 128))
    tiles = scales.view(scales.shape[0] // 128, 4, 32, scales.shape[1] // 4, 4)
    return tiles.transpose(1, 3).flatten()


def _unswizzle(scales: Tensor, rows: int, blocks: int) -> Tensor:
    down, across = (rows + 127) // 128, (blocks + 3) // 4
    tiles = scales.view(down, across, 32, 4, 4).transpose(1, 3)
    return tiles.reshape(down * 128, across * 4)[:rows, :blocks]


def _e8m0(scales: Tensor) -> Tensor:
    return scales.view(torch.float8_e8m0fnu).float()


def _e4m3(scales: Tensor) -> Tensor:
    return scales.view(torch.float8_e4m3fn).float()


@_constant
def _inverse(factor: float) -> float:
    return float(torch.tensor(factor, dtype=torch.float32).reciprocal())


def _mx_quantize(bits: int, a: Tensor) -> tuple[Tensor, Tensor]:
    blocks = a.view(a.shape[0], a.shape[1] // 32, 32)
    exponents = blocks.abs().amax(-1).view(torch.int32) >> 23 & 255
    codes = (exponents - (2 if bits == 4 else 8)).clamp_(min=0)
    multipliers = ((254 - codes) << 23).view(torch.float32)
    scales = codes.masked_fill_(exponents == 255, 255).to(torch.uint8)
    return _encode(blocks * multipliers[..., None], bits), scales


def _nvfp4_quantize(a: Tensor, sf_g: float) -> tuple[Tensor, Tensor]:
    blocks = a.view(a.shape[0], a.shape[1] // 16, 16)
    largest = blocks.abs().amax(-1).float()
    scales = _encode(largest * (1 / 6) * sf_g, 8)
    scales.masked_fill_(largest == 0, 0).masked_fill_(~largest.isfinite(), 0x7F)
    multipliers = (_e4m3(scales) * _inverse(sf_g)).reciprocal_().masked_fill_(scales == 0, 0)
    return _encode(blocks * multipliers[..., None], 4), _swizzle(scales)


def _nvfp4_scales(q: Tensor, scale: Tensor) -> Tensor:
    return _e4m3(_unswizzle(scale, q.shape[0], q.shape[1] // 8))


def _nvfp4_dequantize(q: Tensor, scale: Tensor, sf_g: float) -> Tensor:
    return _decode(q, _nvfp4_scales(q, scale) * _inverse(sf_g), 4, 16)


def _operand_dtype(q: Tensor, narrow: torch.dtype = torch.bfloat16) -> torch.dtype:
    """On the CPU the references are oracles rather than peers."""
    return narrow if q.is_cuda else torch.float64


def _mx_gemm(
    bits: int, q_a: Tensor, scale_a: Tensor, q_b: Tensor, scale_b: Tensor
) -> Callable[[], Tensor]:
    def decoded(q: Tensor, scale: Tensor) -> Tensor:
        scales = _e8m0(_unswizzle(scale, q.shape[0], q.shape[1] // (4 * bits)))
        return _decode(q, scales.to(_operand_dtype(q)), bits, 32)

    a, b = decoded(q_a, scale_a), decoded(q_b, scale_b).T
    return lambda: torch.mm(a, b, out_dtype=torch.float32) if a.is_cuda else a @ b


def _nvfp4_gemm(
    q_a: Tensor, scale_a: Tensor, q_b: Tensor, scale_b: Tensor, sf_g_a: float, sf_g_b: float
) -> Callable[[], Tensor]:
    a, b = (
        _decode(q, _nvfp4_scales(q, scale).to(_operand_dtype(q, torch.float16)), 4, 16)
        for q, scale in ((q_a, scale_a), (q_b, scale_b))
    )
    c = a.new_zeros(a.shape[0], b.shape[0])
    return lambda: c.addmm_(a, b.T, beta=0, alpha=1 / sf_g_a / sf_g_b)


def _nvfp4_gemv(
    q_a: Tensor, scale_a: Tensor, q_x: Tensor, scale_x: Tensor, sf_g_a: float, sf_g_x: float
) -> Tensor:
    dtype = _operand_dtype(q_a, torch.float16)
    a = _decode(q_a, _nvfp4_scales(q_a, scale_a).to(dtype), 4, 16)
    x = _decode(q_x, _nvfp4_scales(q_x, scale_x).to(dtype), 4, 16)
    # addmv would round alpha to FP16, in which it is subnormal.
    return a.new_zeros(len(a), 1).addmm_(a, x.T, beta=0, alpha=1 / sf_g_a / sf_g_x)[:, 0]


def _int8_weight_gemm(a: Tensor, wq: Tensor, scale: Tensor, group_size: int) -> Tensor:
    return functional.linear(a, (wq.view(*scale.shape, group_size) * scale[..., None]).flatten(1))


REFERENCES: dict[str, Reference] = {
    "mxfp4-quantize": partial(_mx_quantize, 4),
    "mxfp8-quantize": partial(_mx_quantize, 8),
    "nvfp4-quantize": _nvfp4_quantize,
    "mxfp4-dequantize": lambda q, scale: _decode(q, _e8m0(scale), 4, 32),
    "mxfp8-dequantize": lambda q, scale: _decode(q, _e8m0(scale), 8, 32),
    "nvfp4-dequantize": _nvfp4_dequantize,
    "mxfp4-gemm": Prepared(partial(_mx_gemm, 4)),
    "mxfp8-gemm": Prepared(partial(_mx_gemm, 8)),
    "nvfp4-gemm": Prepared(_nvfp4_gemm),
    "nvfp4-gemv": _nvfp4_gemv,
    "int8-weight-gemm": _int8_weight_gemm,
}
