import torch
from torch import Tensor
from torch.nn import functional

from warpsmith._reference import Reference


def _running_sum(x: Tensor, W: int) -> Tensor:
    """Cut into rows of one window's length, each window is a row's suffix and the next's prefix.

    A convolution with ones takes W times the work, and a difference of prefix sums loses the
    windows that follow a huge value.
    """
    n = x.numel()
    radius = min(W // 2, n)
    if radius == 0:
        return x.clone()
    length = 2 * radius
    rows = functional.pad(x, (radius, radius + -n % length)).view(-1, length)
    suffixes = rows[:-1].flip(1).cumsum(1).flip(1)
    return (suffixes + rows[1:].cumsum(1)).view(-1)[:n]


REFERENCES: dict[str, Reference] = {
    "cumsum": lambda x: torch.cumsum(x, 0),
    "cumprod": lambda x: torch.cumprod(x, 0),
    "running-sum-1d": _running_sum,
}
