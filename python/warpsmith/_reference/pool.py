from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from warpsmith._reference import Reference


def _average(pool: Callable[..., Tensor]) -> Reference:
    def reference(x: Tensor, kernel_size: int, stride: int, padding: int) -> Tensor:
        if x.numel() == 0:
            return x
        # avg_pool3d refuses an input that is smaller than the window before it is padded.
        if min(x.shape) < kernel_size:
            x, padding = functional.pad(x, [padding] * 2 * x.dim()), 0
        return pool(x[None], kernel_size, stride, padding)

    return reference


def _maximum(pool: Callable[..., Tensor]) -> Reference:
    def reference(x: Tensor, kernel_size: int, stride: int, padding: int, dilation: int) -> Tensor:
        return pool(x[None], kernel_size, stride, padding, dilation) if x.numel() else x

    return reference


REFERENCES: dict[str, Reference] = {
    "avg-pool-1d": _average(functional.avg_pool1d),
    "avg-pool-2d": _average(functional.avg_pool2d),
    "avg-pool-3d": _average(functional.avg_pool3d),
    "max-pool-1d": _maximum(functional.max_pool1d),
    "max-pool-2d": _maximum(functional.max_pool2d),
    "max-pool-3d": _maximum(functional.max_pool3d),
}
