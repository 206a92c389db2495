"""The random inputs of a workload. SOL-ExecBench chooses their distribution by their name."""

import math
import re
from collections.abc import Sequence

import torch
from torch import Tensor

from warpsmith._suites.files.trace import TensorSpec

_ORDINARY = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
_FP4_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)
_BINARY_MASKS = ("x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask")
_BINARY_WORDS = ("binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked")
_DECAYS = {"A": (-1, -0.001), "A_log": (-5, -1), "g": (-5, 0), "A_cumsum": (-0.1, 0)}


def dtype_of(spec: TensorSpec) -> torch.dtype:
    dtype: torch.dtype = getattr(
        torch, spec.dtype.replace("fn_x2", "").replace("e2m1", "e2m1fn_x2")
    )
    return dtype


def plain(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """On the default device."""
    if dtype in _ORDINARY:
        return torch.randn(shape, dtype=dtype)
    if dtype == torch.float4_e2m1fn_x2:  # Two values to a byte, along the last axis.
        values = torch.randn(shape)
        codes = torch.bucketize(values.abs(), torch.tensor(_FP4_MIDPOINTS)) + 8 * (values < 0)
        return (codes[..., ::2] + 16 * codes[..., 1::2]).to(torch.uint8).view(dtype)
    if dtype.is_floating_point:
        return torch.randn(shape).clamp(-2, 2).to(dtype)
    low, high = {torch.bool: (0, 2), torch.int8: (-128, 128)}.get(dtype, (-1024, 1024))
    return torch.randint(low, high, tuple(shape), dtype=dtype)


def is_norm_parameter(name: str, spec: TensorSpec) -> bool:
    return dtype_of(spec) in _ORDINARY and bool(re.fullmatch(r".*norm\d*_(weight|bias)", name))


def by_name(name: str, spec: TensorSpec, shape: Sequence[int]) -> Tensor | None:
    """None for an input that is drawn plainly."""
    dtype, about = dtype_of(spec), spec.description.lower()
    if dtype not in _ORDINARY:
        return None
    if is_norm_parameter(name, spec):
        return torch.full(tuple(shape), float(name.endswith("weight")), dtype=dtype)
    causal = name in ("attention_mask", "causal_mask") or (
        "attention mask" in about and "causal" in about
    )
    if causal and len(shape) > 1 and shape[-1] == shape[-2]:
        return torch.full(tuple(shape), torch.finfo(dtype).min, dtype=dtype).triu(1)
    if name in _BINARY_MASKS or (name.endswith("_mask") and any(w in about for w in _BINARY_WORDS)):
        return torch.randint(0, 2, tuple(shape)).to(dtype)
    if re.fullmatch(r"(cos|sin)(_cached)?|rope_(cos|sin)", name):
        angles = torch.randn(shape).clamp(-math.pi, math.pi)
        return (angles.cos() if "cos" in name else angles.sin()).to(dtype)
    if re.fullmatch(r"(.*_)?(rstd|std|var)\d*|variance\d*|.*_variance", name):
        return torch.randn(shape, dtype=dtype).abs() + 0.1
    if name in _DECAYS:
        values = torch.empty(shape, dtype=dtype).uniform_(*_DECAYS[name])
        return values.cumsum(-1) if name == "A_cumsum" else values
    if name in ("attn_weights", "attention_weights", "routing_weights") or (
        "softmax" in about and "output" in about
    ):
        return torch.randn(shape).softmax(-1).to(dtype)
    if len(shape) > 1 and re.fullmatch(r"(weight|.*_(weights?|projs?|weight_matrix))\d*", name):
        return torch.randn(shape, dtype=dtype) / math.sqrt(max(shape[-1], 1))
    return None
