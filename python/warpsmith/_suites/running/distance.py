"""How far a result is from FP64, beside how far the reference itself is."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from warpsmith._suites.running.layout import REALS

# Beyond this, FP64 says little about what the reference means.
_MOST_ERROR = 2**-4
_MARGIN = 2
_PIECE = 1 << 25


def _errors(got: Tensor, exact: Tensor) -> tuple[float, float]:
    """Relative, in the 2-norm and in the largest element."""
    squares = wanted_squares = worst = largest = 0.0
    for ours, wanted in zip(
        *(torch.split(it.flatten(), _PIECE) for it in (got, exact)), strict=True
    ):
        if len(ours) == 0:
            continue
        rounded = wanted.to(ours.dtype)
        special = ~rounded.isfinite() & ((ours == rounded) | (ours.isnan() & wanted.isnan()))
        error = (ours - wanted).masked_fill_(special, 0).abs_().nan_to_num_(math.inf, math.inf)
        size = wanted.nan_to_num(0, 0, 0).abs_()
        squares += float(error.square().sum())
        wanted_squares += float(size.square().sum())
        worst, largest = max(worst, float(error.max())), max(largest, float(size.max()))
    if worst == 0 or wanted_squares == 0:
        return (0, 0) if worst == 0 else (math.inf, math.inf)
    return math.sqrt(squares / wanted_squares), worst / largest


def is_ill_conditioned(own: Sequence[Tensor], exact: Sequence[Tensor]) -> bool:
    pairs = zip(own, exact, strict=True)
    return any(it.dtype in REALS and not _errors(it, wide)[0] <= _MOST_ERROR for it, wide in pairs)


def is_no_worse(got: Sequence[Tensor], own: Sequence[Tensor], exact: Sequence[Tensor]) -> bool:
    """Than the reference in its own types. An integer must equal the one or the other."""
    for ours, theirs, wide in zip(got, own, exact, strict=True):
        if ours.dtype not in REALS:
            if not ((ours == theirs) | (ours == wide)).all():
                return False
            continue
        rounding = torch.finfo(ours.dtype).eps
        errors = zip(_errors(ours, wide), _errors(theirs, wide), strict=True)
        if not all(mine <= max(_MARGIN * other, rounding) for mine, other in errors):
            return False
    return True
