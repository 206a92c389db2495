"""Attention in float32, float16 or bfloat16, with sums in float32."""

from __future__ import annotations

from typing import Any

from warpsmith._ops.dispatch import call
from warpsmith._ops.registry import Array, AsAttention, Output, op
from warpsmith._ops.shapes import rows_of


def _row_of_values(q: Any, _k: Any, v: Any, *_: Any) -> list[Output]:
    return [((*rows_of("q", q)[0], rows_of("v", v)[1]), None)]


@op(_row_of_values, strided=True, gradient=AsAttention())
def scaled_dot_attention(
    q: Array,
    k: Array,
    v: Array,
    causal: bool = False,
    mask: Array | None = None,
    scale: float | None = None,
    lengths: Array | None = None,
) -> Array:
    """softmax(scale * q * k^T + mask) * v. The default scale is 1 / sqrt(width).

    q is (..., heads, queries, width), and k and v are (..., key heads, keys, width), where v may
    have a width of its own and the key heads divide the heads. All are read in place.

    With `causal`, query i sees keys 0 to i. The mask broadcasts to (..., heads, queries, keys): it
    is True where a query sees a key, or has q's dtype and is added. `lengths` is int32, has q's
    first axes, and gives each sequence's number of keys. A query that sees no key gives zeros.
    """
    return call("scaled_dot_attention", q, k, v, causal, mask, scale, lengths)
