"""PyTorch's default back end for attention is not always its fastest, so each shape tries them."""

import math
import statistics
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from warpsmith._reference import Prepared, Reference

_FUSED = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)

# Preparing a back end takes too long to do for every small edge case.
_LEAST_ELEMENTS_TO_TUNE = 1 << 18

_fastest: dict[tuple[torch.Size, torch.dtype], SDPBackend] = {}


def _attend(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(q, k, v)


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


def _attention(q: Tensor, k: Tensor, v: Tensor) -> Callable[[], Tensor]:
    # The fused back ends need aligned arrays.
    if not q.is_cuda or any(x.data_ptr() % 16 != 0 for x in (q, k, v)):
        return partial(_attend, SDPBackend.MATH, q, k, v)
    if q.numel() < _LEAST_ELEMENTS_TO_TUNE:
        return partial(functional.scaled_dot_product_attention, q, k, v)
    key = (q.shape, q.dtype)
    if key not in _fastest:
        times = {backend: _milliseconds(partial(_attend, backend, q, k, v)) for backend in _FUSED}
        best = min(times, key=times.__getitem__)
        _fastest[key] = best if math.isfinite(times[best]) else SDPBackend.MATH
    return partial(_attend, _fastest[key], q, k, v)


REFERENCES: dict[str, Reference] = {"scaled-dot-attention": Prepared(_attention)}
