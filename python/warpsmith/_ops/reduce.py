"""Reductions, in float32, float16 or bfloat16."""

from __future__ import annotations

from typing import Any

from warpsmith._ops.dispatch import call
from warpsmith._ops.registry import Array, NoGradient, Output, op
from warpsmith._ops.shapes import like_first, one_value


def _reduced(x: Any, dim: int, keepdim: bool, dtype: str | None = None) -> list[Output]:
    shape = list(x.shape)
    if not -len(shape) <= dim < len(shape):
        raise ValueError(f"dim is {dim}, but the input has rank {len(shape)}")
    if keepdim:
        shape[dim] = 1
    else:
        del shape[dim]
    return [(shape, dtype)]


def _positions(x: Any, dim: int, keepdim: bool) -> list[Output]:
    return _reduced(x, dim, keepdim, "int32")


@op(_reduced)
def sum_dim(x: Array, dim: int, keepdim: bool = False) -> Array:
    """The sum along axis `dim`; 0 if that is empty."""
    return call("sum_dim", x, dim, keepdim)


@op(_reduced)
def mean_dim(x: Array, dim: int, keepdim: bool = False) -> Array:
    """The mean along axis `dim`; NaN if that is empty."""
    return call("mean_dim", x, dim, keepdim)


@op(_reduced)
def max_dim(x: Array, dim: int, keepdim: bool = False) -> Array:
    """The largest value along axis `dim`, which must not be empty."""
    return call("max_dim", x, dim, keepdim)


@op(_reduced)
def min_dim(x: Array, dim: int, keepdim: bool = False) -> Array:
    """The smallest value along axis `dim`, which must not be empty."""
    return call("min_dim", x, dim, keepdim)


@op(_reduced)
def product_dim(x: Array, dim: int, keepdim: bool = False) -> Array:
    """The product along axis `dim`; 1 if that is empty."""
    return call("product_dim", x, dim, keepdim)


@op(_positions, gradient=NoGradient.INTEGERS)
def argmax(x: Array, dim: int, keepdim: bool = False) -> Array:
    """The first position of the largest value along axis `dim`, as int32."""
    return call("argmax", x, dim, keepdim)


@op(_positions, gradient=NoGradient.INTEGERS)
def argmin(x: Array, dim: int, keepdim: bool = False) -> Array:
    """The first position of the smallest value along axis `dim`, as int32."""
    return call("argmin", x, dim, keepdim)


@op(one_value)
def mse_loss(predictions: Array, targets: Array) -> Array:
    """The mean of (p - t)^2 over all elements."""
    return call("mse_loss", predictions, targets)


@op(one_value)
def triplet_margin(anchor: Array, positive: Array, negative: Array, margin: float = 1.0) -> Array:
    """The mean over rows of max(0, dist(a, p) - dist(a, n) + margin).

    dist(u, v) is sqrt(sum (u - v + 1e-6)^2).
    """
    return call("triplet_margin", anchor, positive, negative, margin)


@op(like_first)
def frobenius_norm(x: Array) -> Array:
    """x / sqrt(sum of x^2 over the whole array)."""
    return call("frobenius_norm", x)
