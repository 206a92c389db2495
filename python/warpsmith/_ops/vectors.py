"""Scans, sorting and arithmetic modulo a prime, all on vectors."""

from __future__ import annotations

from typing import Any

from warpsmith._ops.dispatch import call
from warpsmith._ops.registry import Array, Output, UInt64, op
from warpsmith._ops.shapes import like_first, shape_of


def _coefficients(a: Any, _: Any) -> list[Output]:
    (n,) = shape_of("a", a, 1)
    return [((0 if n == 0 else 2 * n - 1,), None)]


def _points(xs: Any, *_: Any) -> list[Output]:
    return [((*shape_of("xs", xs, 1), 2), None)]


@op(like_first)
def cumsum(x: Array) -> Array:
    """y[i] = x[0] + ... + x[i], for a float32 vector."""
    return call("cumsum", x)


@op(like_first)
def cumprod(x: Array) -> Array:
    """y[i] = x[0] * ... * x[i], for a float32 vector."""
    return call("cumprod", x)


@op(like_first)
def running_sum_1d(x: Array, window: int) -> Array:
    """The sum of each centred, odd window of a float32 vector, with zeros outside it."""
    return call("running_sum_1d", x, window)


@op(like_first)
def array_sort(keys: Array) -> Array:
    """An int32 vector in ascending order."""
    return call("array_sort", keys)


@op(like_first)
def vector_multiply_ff(a: Array, b: Array) -> Array:
    """a * b mod 2^31 - 1, for uint32 vectors."""
    return call("vector_multiply_ff", a, b)


@op(_coefficients)
def poly_multiply_ff(a: Array, b: Array) -> Array:
    """The product mod 2^31 - 1 of two polynomials of n uint32 coefficients, lowest first."""
    return call("poly_multiply_ff", a, b)


@op(_points)
def ecc_point_negation(xs: Array, ys: Array, p: UInt64) -> Array:
    """Rows of (xs[i], -ys[i] mod p), for uint64 vectors."""
    return call("ecc_point_negation", xs, ys, p)
