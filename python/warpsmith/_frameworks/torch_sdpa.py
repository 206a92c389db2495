"""Takes PyTorch's `scaled_dot_product_attention`, above its choice of a back end."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from warpsmith._frameworks import torch_attention

Count = Callable[[str, int, int, int, int], None]
"""Takes why a call was left, if it was, and then its heads, queries, keys and width."""

_SDPA = torch.ops.aten.scaled_dot_product_attention.default
_UNSUPPORTED = "attention with these arguments is not supported"
_BACK_ENDS: tuple[Callable[[], bool], ...] = (
    torch.backends.cuda.flash_sdp_enabled,
    torch.backends.cuda.mem_efficient_sdp_enabled,
    torch.backends.cuda.math_sdp_enabled,
)
# PyTorch's kernel takes about 40 us for this, which is the host's time for ours.
_LEAST_PRODUCTS = 4e8


@cache
def _is_tuned(device: torch.device) -> bool:
    gpu = torch.cuda.get_device_properties(device)
    return ("H100" in gpu.name or "H200" in gpu.name) and gpu.multi_processor_count == 132


def _reason_by_size(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> str:
    *leading, queries, width = q.shape
    keys = min(k.shape[-2], queries) if causal else k.shape[-2]
    trains = torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad)
    if not _is_tuned(q.device):
        return "attention is not tuned for this GPU"
    # PyTorch gives a block all the keys of 32 or more queries.
    if keys < 2048 and math.prod(leading) * max(queries, 32) * keys * width < _LEAST_PRODUCTS:
        return "too small to gain"
    if (
        keys < (256 if queries <= 16 else 128)
        or 16 < queries < 64
        or max(width, v.shape[-1]) > (128 if trains else 256)
    ):
        return "PyTorch's attention is about as fast at this shape"
    return ""


def _strides_as_pytorchs(q: Tensor, v: Tensor, back_end: int) -> tuple[int, ...] | None:
    """Its fused kernel lays the heads side by side."""
    if back_end != SDPBackend.EFFICIENT_ATTENTION.value:
        return None
    (_, heads, queries, _), width = q.shape, v.shape[-1]
    return queries * heads * width, width, heads * width, 1


def _attend(
    count: Count,
    always: bool,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    **options: Any,
) -> Tensor:
    arguments = (q, k, v, mask, dropout, causal)
    result = None
    if min(q.dim(), k.dim(), v.dim()) >= 2 and torch_attention.are_plain(q, k, v, mask):
        if q.dtype is not torch.float32:
            reason = "not float32"
        elif dropout != 0:
            reason = "attention with dropout"
        elif not all(is_enabled() for is_enabled in _BACK_ENDS):
            reason = "the program chose an attention back end"
        elif (
            (mask is not None and (causal or mask.dim() < 2))
            or (q.shape[:-2] != k.shape[:-2] and not options.get("enable_gqa"))
            or (q.dim() == 2 and options.get("enable_gqa"))
            or 0 in (q.numel(), v.numel())
        ):
            reason = _UNSUPPORTED
        elif not (reason := "" if always else _reason_by_size(q, k, v, causal)):
            strides = _strides_as_pytorchs(q, v, torch._fused_sdp_choice(*arguments, **options))
            ours = (q, k, v, causal, mask, options.get("scale"), None)
            try:
                result = torch_attention.attend(ours, strides)
            except (TypeError, ValueError):  # PyTorch broadcasts more, or has its own message.
                reason = _UNSUPPORTED
            except torch.OutOfMemoryError:
                reason = "there was no memory for scratch"
        count(reason, math.prod(q.shape[:-2]), q.shape[-2], k.shape[-2], q.shape[-1])
    return _SDPA.decompose(*arguments, **options) if result is None else result


def take_over(count: Count, always: bool, device: str = "CUDA") -> object:
    """It lasts as long as the result does."""
    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    for key in (f"Autograd{device}", device):
        library.impl(_SDPA, partial(_attend, count, always), key)
    return library
