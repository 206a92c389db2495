"""PyTorch's default back end for attention is not always its fastest, so each shape tries them."""

import math
import statistics
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from warpsmith._reference import Prepared, Reference

_FUSED = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)

# Preparing a back end takes too long to do for every small edge case.
_LEAST_ELEMENTS_TO_TUNE = 1 << 18

_fastest: dict[object, SDPBackend] = {}


def _attend(
    backend: SDPBackend | None, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool
) -> Tensor:
    grouped = q.shape[1] != k.shape[1]
    with sdpa_kernel(backend) if backend is not None else nullcontext():
        return functional.scaled_dot_product_attention(q, k, v, mask, 0, causal, enable_gqa=grouped)


def _milliseconds(call: Callable[[], Tensor]) -> float:
    """Infinite if the back end does not take these inputs."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            call()
    except RuntimeError:
        return math.inf
    # Filling this empties L2, and keeps the GPU busy while the call is enqueued.
    filler = torch.empty(1 << 29, dtype=torch.uint8, device="cuda")
    times = []
    for _ in range(5):
        start, end = (torch.Event(enable_timing=True) for _ in range(2))
        filler.zero_()
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times)


def _by_fastest(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool
) -> Callable[[], Tensor]:
    def by(backend: SDPBackend | None) -> Callable[[], Tensor]:
        return partial(_attend, backend, q, k, v, mask, causal)

    # The fused back ends need aligned arrays.
    if not q.is_cuda or any(x is not None and x.data_ptr() % 16 != 0 for x in (q, k, v, mask)):
        return by(SDPBackend.MATH)
    if max(q.numel(), k.numel()) < _LEAST_ELEMENTS_TO_TUNE:
        return by(None)
    key = (q.shape, q.stride(), k.shape, q.dtype, causal, mask is not None and mask.shape)
    if key not in _fastest:
        times = {backend: _milliseconds(by(backend)) for backend in _FUSED}
        best = min(times, key=times.__getitem__)
        _fastest[key] = best if math.isfinite(times[best]) else SDPBackend.MATH
    return by(_fastest[key])


def _masked(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor, lengths: Tensor, causal: int
) -> Callable[[], Tensor]:
    """A model builds its mask once for all layers, so that is not timed."""
    mask = bias[None] if len(bias) else None
    keys = torch.arange(k.shape[1], device=q.device)
    if len(lengths):
        written = keys < lengths.view(-1, 1, 1, 1)
        mask = torch.where(written, q.new_zeros(()) if mask is None else mask, -math.inf)
    if causal and mask is not None:
        queries = torch.arange(q.shape[1], device=q.device)
        mask, causal = mask.where(keys <= queries[:, None], -math.inf), False
    attend = _by_fastest(
        q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), mask, bool(causal)
    )
    return lambda: attend().transpose(1, 2)


REFERENCES: dict[str, Reference] = {
    "scaled-dot-attention": Prepared(lambda q, k, v: _by_fastest(q, k, v, None, False)),
    "masked-attention": Prepared(_masked),
}
