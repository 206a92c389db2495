"""Gives PyTorch's long FP32 sums the error that they have when terms are added one by one.

PyTorch adds in a tree. A plain loop is as honest, and over n terms errs by about sqrt(n) roundings.
"""

import contextlib
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from warpsmith._judge.observer import Observer, Watch, tensors_in

_ROUNDING = 2**-24
_SHORTEST = 1 << 14  # The least bounds have room for shorter sums.
# Of a sum and of a whole output. Three times this is allowed, and a rounding to FP16 makes four.
_MOST_ERROR = 2**-14.5


def _terms(name: str, arguments: Any, results: list[Tensor]) -> int:
    """How many the operator adds for each of its sums."""
    inputs = tensors_in(arguments)
    if re.fullmatch(r"(add|badd)?b?m[mv]|v?dot", name):
        return inputs[-2].shape[-1]
    if name in ("cumsum", "_softmax", "_log_softmax"):
        return inputs[0].shape[arguments[1]] if inputs[0].dim() else 1
    if name == "convolution":
        return inputs[1].numel() // max(results[0].shape[1], 1)
    # A norm also returns its statistics.
    if re.search(r"sum|mean|norm(_|$)|^var|^std|loss|avg_pool", name):
        return inputs[0].numel() // min(it.numel() for it in results) if inputs else 1
    return 1


class _OneByOne(Observer):
    def __init__(self) -> None:
        super().__init__()
        self.has_changed_any = False

    def observe(self, operator: Any, arguments: Any, options: dict[str, Any], result: Any) -> None:
        results = [it for it in tensors_in(result) if it.dtype == torch.float32 and it.numel()]
        terms = _terms(operator.__name__, arguments, results) if results else 1
        if terms >= _SHORTEST:
            self.has_changed_any = True
            error = min(_ROUNDING * math.sqrt(terms), _MOST_ERROR)
            # Terms of one sign leave a bias besides the noise.
            generator = torch.Generator(results[0].device).manual_seed(terms)
            factors = torch.empty_like(results[0])
            results[0].mul_(factors.uniform_(1 + error / 2, 1 + 3 * error / 2, generator=generator))


def _towards(plain: Tensor, moved: Tensor) -> Tensor:
    """The errors of several sums add up, and later steps may magnify them."""
    if plain.dtype != torch.float32:
        return plain
    change = (moved - plain).nan_to_num_(0, 0, 0)
    distance, size = (
        float(torch.linalg.vector_norm(it, dtype=torch.float64))
        for it in (change, plain.nan_to_num(0, 0, 0))
    )
    return change.mul_(min(1, _MOST_ERROR * size / distance)).add_(plain) if distance else plain


def as_by_loops(reference: Callable[[Watch], Sequence[Tensor]]) -> list[Tensor]:
    """`reference` must run inside what it is given, and be repeatable."""
    mode = _OneByOne()
    moved = [it.detach() for it in reference(mode)]
    if not mode.has_changed_any:
        return moved
    plain = reference(contextlib.nullcontext())
    return [_towards(it.detach(), other) for it, other in zip(plain, moved, strict=True)]
