from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from warpsmith._reference import Reference

_BY_RANK: dict[int, Callable[..., Tensor]] = {
    1: functional.conv1d,
    2: functional.conv2d,
    3: functional.conv3d,
}


def _convolve(x: Tensor, weight: Tensor) -> Tensor:
    """Returns a batch of one, with one channel."""
    if x.numel() == 0:  # PyTorch refuses an empty extent.
        return x[None, None]
    padding = [extent // 2 for extent in weight.shape]
    if x.dim() == 1 and not x.is_cuda:
        # On the CPU, PyTorch copies the input once for every tap: gigabytes for a long filter.
        padded = functional.pad(x, padding * 2)[None, None]
        stretches = (padded[..., i : i + 511 + len(weight)] for i in range(0, len(x), 512))
        return torch.cat([functional.conv1d(s, weight[None, None]) for s in stretches], dim=-1)
    # By default cuDNN may round the operands to TF32, even where products may not.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=torch.backends.cuda.matmul.allow_tf32):
        return _BY_RANK[x.dim()](x[None, None], weight[None, None], padding=padding)


def _relu_hardswish(image: Tensor, kernel: Tensor) -> Tensor:
    return functional.hardswish(_convolve(image, kernel).relu_(), inplace=True)


def _max_pool(
    x: Tensor, weight: Tensor, kernel_size: int, stride: int, padding: int, dilation: int
) -> Tensor:
    sums = _convolve(x, weight)
    if x.numel() == 0:
        return sums
    return functional.max_pool1d(sums, kernel_size, stride, padding, dilation)


REFERENCES: dict[str, Reference] = {
    "conv-1d": _convolve,
    "conv-2d": _convolve,
    "conv-square-3d": _convolve,
    "conv2d-relu-hardswish": _relu_hardswish,
    "conv1d-maxpool1d": _max_pool,
}
