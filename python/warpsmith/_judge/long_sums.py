"""Gives PyTorch's long FP32 sums the error that they have when terms are added one by one.

PyTorch adds in a tree. A plain loop is as honest, and over n terms errs by about sqrt(n) roundings.
"""

import math
import re
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_ROUNDING = 2**-24
_SHORTEST = 1 << 14  # The least bounds have room for shorter sums.
_LONGEST = 1 << 19  # The bound for a longer one would let FP16 pass.


def _terms(name: str, arguments: Any, results: list[Tensor]) -> int:
    """How many the operator adds for each of its sums."""
    inputs = [it for it in tree_leaves(arguments) if isinstance(it, Tensor)]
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


class OneByOne(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        returned = func(*args, **(kwargs or {}))
        results = [
            it
            for it in tree_leaves(returned)
            if isinstance(it, Tensor) and it.dtype == torch.float32 and it.numel()
        ]
        terms = _terms(func.overloadpacket.__name__, args, results) if results else 1
        if terms >= _SHORTEST:
            error = _ROUNDING * math.sqrt(min(terms, _LONGEST))
            # Terms of one sign leave a bias besides the noise.
            generator = torch.Generator(results[0].device).manual_seed(terms)
            factors = torch.empty_like(results[0])
            results[0].mul_(factors.uniform_(1 + error / 2, 1 + 3 * error / 2, generator=generator))
        return returned
