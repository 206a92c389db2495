"""Pools and convolutions of one float32 channel, with no batch axis."""

from __future__ import annotations

from typing import Any

from warpsmith._ops.dispatch import call
from warpsmith._ops.registry import Array, Output, op
from warpsmith._ops.shapes import like_first, pooled


def _convolved_and_pooled(x: Any, _: Any, *window: int) -> list[Output]:
    return pooled(x, *window)


@op(pooled)
def avg_pool_1d(x: Array, kernel_size: int, stride: int, padding: int = 0) -> Array:
    """The mean of each window of a float32 vector, in which padding counts as zeros."""
    return call("avg_pool_1d", x, kernel_size, stride, padding)


@op(pooled)
def avg_pool_2d(x: Array, kernel_size: int, stride: int, padding: int = 0) -> Array:
    """The mean of each window of a float32 matrix, in which padding counts as zeros."""
    return call("avg_pool_2d", x, kernel_size, stride, padding)


@op(pooled)
def avg_pool_3d(x: Array, kernel_size: int, stride: int, padding: int = 0) -> Array:
    """The mean of each window of a float32 volume, in which padding counts as zeros."""
    return call("avg_pool_3d", x, kernel_size, stride, padding)


@op(pooled)
def max_pool_1d(
    x: Array, kernel_size: int, stride: int, padding: int = 0, dilation: int = 1
) -> Array:
    """The largest value of each window of a float32 vector."""
    return call("max_pool_1d", x, kernel_size, stride, padding, dilation)


@op(pooled)
def max_pool_2d(
    x: Array, kernel_size: int, stride: int, padding: int = 0, dilation: int = 1
) -> Array:
    """The largest value of each window of a float32 matrix."""
    return call("max_pool_2d", x, kernel_size, stride, padding, dilation)


@op(pooled)
def max_pool_3d(
    x: Array, kernel_size: int, stride: int, padding: int = 0, dilation: int = 1
) -> Array:
    """The largest value of each window of a float32 volume."""
    return call("max_pool_3d", x, kernel_size, stride, padding, dilation)


@op(like_first)
def conv_1d(x: Array, filter: Array) -> Array:
    """A float32 vector correlated with a centred filter of odd extents, zero-padded."""
    return call("conv_1d", x, filter)


@op(like_first)
def conv_2d(x: Array, filter: Array) -> Array:
    """A float32 matrix correlated with a centred filter of odd extents, zero-padded."""
    return call("conv_2d", x, filter)


@op(like_first, gradient="conv-square-3d")
def conv_3d(x: Array, filter: Array) -> Array:
    """A float32 volume correlated with a centred filter of odd extents, zero-padded."""
    return call("conv_3d", x, filter)


def _conv2d_relu_hardswish_in_parts(torch: Any, x: Any, filter: Any) -> Any:
    """The reference overwrites what autograd needs."""
    return torch.nn.functional.hardswish(torch.ops.warpsmith.conv_2d(x, filter).relu())


@op(like_first, gradient=_conv2d_relu_hardswish_in_parts)
def conv2d_relu_hardswish(x: Array, filter: Array) -> Array:
    """hardswish(relu(conv_2d(x, filter)))."""
    return call("conv2d_relu_hardswish", x, filter)


@op(_convolved_and_pooled)
def conv1d_maxpool1d(
    x: Array, filter: Array, kernel_size: int, stride: int, padding: int = 0, dilation: int = 1
) -> Array:
    """max_pool_1d(conv_1d(x, filter), ...)."""
    return call("conv1d_maxpool1d", x, filter, kernel_size, stride, padding, dilation)
