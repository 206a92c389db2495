"""Norms and softmax, in float32, float16 or bfloat16. A row is the last axis."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from warpsmith._ops.dispatch import call
from warpsmith._ops.registry import Array, Output, op
from warpsmith._ops.shapes import like_first, rows_of


def _one_a_row(predictions: Any, _: Any) -> list[Output]:
    return [(rows_of("predictions", predictions)[0], None)]


def _rms_norm_in_parts(_: Any, x: Any, epsilon: float, weight: Any) -> Any:
    """On a GPU, the backward of PyTorch 2.11's own rms_norm misreads a symbolic width."""
    wide = x.float()
    axes = tuple(range(-1 if weight is None else -weight.dim(), 0))
    y = wide * (wide.square().mean(axes, keepdim=True) + epsilon).rsqrt()
    return (y if weight is None else y * weight).to(x.dtype)


@op(like_first, gradient=_rms_norm_in_parts)
def rms_norm(x: Array, epsilon: float = 1e-5, weight: Array | None = None) -> Array:
    """x / sqrt(mean(x^2) + epsilon) * weight.

    The mean is over the last axes of x, as many as the weight has, or one without it.
    """
    if type(epsilon) is not float and isinstance(epsilon, Integral) and epsilon != 0:
        raise TypeError(
            f"rms_norm: epsilon is the int {epsilon}, but must be a float such as 1e-5; "
            "the size of a row comes from x"
        )
    return call("rms_norm", x, epsilon, weight)


@op(like_first)
def l1_norm(x: Array) -> Array:
    """x / (sum |x| + 1e-10), along the last axis."""
    return call("l1_norm", x)


@op(like_first)
def l2_norm(x: Array) -> Array:
    """x / (sqrt(sum x^2) + 1e-10), along the last axis."""
    return call("l2_norm", x)


@op(like_first)
def max_normalize(x: Array) -> Array:
    """x / max |x|, along the last axis. A row of zeros gives NaN."""
    return call("max_normalize", x)


@op(like_first)
def mean_subtract(x: Array) -> Array:
    """x - mean(x), along the last axis."""
    return call("mean_subtract", x)


def _layer_norm_in_parts(torch: Any, x: Any, gamma: Any, beta: Any, epsilon: float) -> Any:
    row = next((weight.shape for weight in (gamma, beta) if weight is not None), x.shape[-1:])
    return torch.nn.functional.layer_norm(x, row, gamma, beta, epsilon)


@op(like_first, gradient=_layer_norm_in_parts)
def layer_norm(
    x: Array, gamma: Array | None = None, beta: Array | None = None, epsilon: float = 1e-5
) -> Array:
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta.

    The mean and the biased variance are over the last axes of x, as many as gamma or beta has,
    or one without them.
    """
    return call("layer_norm", x, gamma, beta, epsilon)


def _batch_norm_in_parts(torch: Any, x: Any, epsilon: float) -> Any:
    return torch.nn.functional.batch_norm(x, None, None, training=True, eps=epsilon)


@op(like_first, gradient=_batch_norm_in_parts)
def batch_norm(x: Array, epsilon: float = 1e-5) -> Array:
    """(x - mean) / sqrt(variance + epsilon), with statistics for each index of axis 1."""
    return call("batch_norm", x, epsilon)


@op(like_first)
def softmax(x: Array, dim: int = -1) -> Array:
    """exp(x - max) / sum exp(x - max), along axis `dim`."""
    return call("softmax", x, dim)


@op(like_first)
def log_softmax(x: Array) -> Array:
    """x - max - ln(sum exp(x - max)), along the last axis."""
    return call("log_softmax", x)


@op(_one_a_row, gradient="cosine-similarity")
def cosine_distance(predictions: Array, targets: Array) -> Array:
    """One value a row: 1 - the cosine of the angle between the two."""
    return call("cosine_distance", predictions, targets)
