"""Operations on float32 images of height x width."""

from __future__ import annotations

from typing import Any

from warpsmith._ops.dispatch import call
from warpsmith._ops.registry import Array, NoGradient, Output, op
from warpsmith._ops.shapes import like_first, shape_of


def _one_channel(rgb: Any) -> list[Output]:
    return [(shape_of("rgb", rgb, 3)[:2], None)]


def _counts(_: Any, bins: int) -> list[Output]:
    if not 1 <= bins < 2**31:
        raise ValueError(f"bins is {bins}, but must be from 1 to 2^31 - 1")
    return [((bins,), None)]


@op(_one_channel)
def grayscale(rgb: Array) -> Array:
    """0.299 R + 0.587 G + 0.114 B, from a float32 image of height x width x 3."""
    return call("grayscale", rgb)


@op(like_first, gradient=NoGradient.REFUSED)
def threshold(image: Array, level: float) -> Array:
    """255 where a float32 pixel is greater than `level`, else 0."""
    return call("threshold", image, level)


@op(like_first)
def box_blur(image: Array, kernel_size: int) -> Array:
    """The mean of those pixels of each centred, odd window that lie inside the image."""
    return call("box_blur", image, kernel_size)


@op(like_first, gradient=NoGradient.REFUSED)
def edge_detect(image: Array) -> Array:
    """The gradient's length by central differences, 0 on the border and at most 255."""
    return call("edge_detect", image)


@op(_counts, gradient=NoGradient.REFUSED)
def histogram(image: Array, bins: int) -> Array:
    """Counts, as float32, of the pixels' values clamped to the bins and truncated."""
    return call("histogram", image, bins)
