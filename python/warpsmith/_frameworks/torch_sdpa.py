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
# What `decompose` comes to for ordinary tensors, less its 2 us of looking up.
_PYTORCHS = partial(_SDPA._op_dk, torch._C.DispatchKey.CompositeImplicitAutograd)
_TENSORS = (Tensor, torch.nn.Parameter)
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
    if math.prod(leading) * queries * keys * width < _LEAST_PRODUCTS:
        return "too small to gain"
    widest = 128 if trains else 256  # Those of the Hopper kernels.
    if queries < 64 or keys < 128 or max(width, v.shape[-1]) > widest:
        return "PyTorch's attention is about as fast at this shape"
    return ""


def _strides_as_pytorchs(q: Tensor, v: Tensor, back_end: int) -> tuple[int, ...] | None:
    """Its fused kernel lays the heads side by side."""
    if back_end != SDPBackend.EFFICIENT_ATTENTION.value:
        return None
    (_, heads, queries, _), width = q.shape, v.shape[-1]
    return queries * heads * width, width, heads * width, 1


def _try(
    always: bool,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    **options: Any,
) -> Tensor | str:
    """The result of a float32 call, or why it is left."""
    if dropout != 0:
        return "attention with dropout"
    if not always and (reason := _reason_by_size(q, k, v, causal)):
        return reason
    if not all(is_enabled() for is_enabled in _BACK_ENDS):
        return "the program chose an attention back end"
    if (
        not torch_attention.are_plain(q, k, v, mask)
        or (mask is not None and (causal or mask.dim() < 2))
        or (q.shape[:-2] != k.shape[:-2] and not options.get("enable_gqa"))
        or (q.dim() == 2 and options.get("enable_gqa"))
        or 0 in (q.numel(), v.numel())
    ):
        return _UNSUPPORTED
    back_end = torch._fused_sdp_choice(q, k, v, mask, dropout, causal, **options)
    arguments = (q, k, v, causal, mask, options.get("scale"), None)
    try:
        return torch_attention.attend(arguments, _strides_as_pytorchs(q, v, back_end))
    except (TypeError, ValueError):  # PyTorch broadcasts more, or has its own message.
        return _UNSUPPORTED
    except torch.OutOfMemoryError:
        return "there was no memory for scratch"


def _attend(count: Count, always: bool, *arguments: Any, **options: Any) -> Any:
    q, k, v = arguments[:3]
    # Any other class is being traced, or has rules of its own.
    if type(q) in _TENSORS and len(shape := q.shape) >= 2 and k.dim() >= 2 and v.dim() >= 2:
        result = _try(always, *arguments, **options) if q.dtype is torch.float32 else "not float32"
        reason = result if isinstance(result, str) else ""
        count(reason, math.prod(shape[:-2]), shape[-2], k.shape[-2], shape[-1])
        return _PYTORCHS(*arguments, **options) if reason else result
    return _SDPA.decompose(*arguments, **options)


def take_over(count: Count, always: bool) -> object:
    """It lasts as long as the result does."""
    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    for key in ("AutogradCUDA", "CUDA"):
        library.impl(_SDPA, partial(_attend, count, always), key)
    return library
