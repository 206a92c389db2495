from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from warpsmith._reference import Prepared, Reference


def _grayscale(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.unbind(-1)
    return (red * 0.299).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _threshold(image: Tensor, threshold_value: float) -> Callable[[], Tensor]:
    # Given numbers, `where` would make these two tensors on every call.
    white, black = image.new_full((), 255), image.new_zeros(())
    return lambda: torch.where(image > threshold_value, white, black)


def _box_blur(image: Tensor, kernel_size: int) -> Tensor:
    """One axis at a time, which is several times faster than one square window."""
    if image.numel() == 0:
        return image
    down, across = (min(kernel_size // 2, length) for length in image.shape)
    blurred = image[None]
    for radii in ((down, 0), (0, across)):
        size = [2 * radius + 1 for radius in radii]
        blurred = functional.avg_pool2d(blurred, size, 1, radii, count_include_pad=False)
    return blurred


def _edge_detect(image: Tensor) -> Tensor:
    if min(image.shape) < 3:
        return torch.zeros_like(image)
    # Halving the differences would cancel in the scaling.
    inner = torch.hypot(image[1:-1, 2:] - image[1:-1, :-2], image[2:, 1:-1] - image[:-2, 1:-1])
    largest = inner.amax()
    return functional.pad(inner, (1, 1, 1, 1)).mul_(torch.where(largest == 0, 0, 255 / largest))


def _histogram(image: Tensor, num_bins: int) -> Tensor:
    clamped = image.clamp(0, num_bins - 1)
    if num_bins & (num_bins - 1):  # histc scales by it, which can round a value into the next bin.
        clamped = clamped.double().floor() + 0.5
    return torch.histc(clamped, num_bins, 0, num_bins)


REFERENCES: dict[str, Reference] = {
    "grayscale": _grayscale,
    "threshold": Prepared(_threshold),
    "box-blur": _box_blur,
    "edge-detect": _edge_detect,
    "histogram": _histogram,
}
