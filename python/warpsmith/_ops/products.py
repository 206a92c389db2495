"""Matrix products, in float32, float16 or bfloat16, with sums in float32.

Float32 operands go to the tensor cores as pairs of float16 values wherever that is quicker and as
accurate. `plain=True` keeps them to float32 multiply-adds. Transposed, sliced and broadcast
operands are read in place.
"""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

from warpsmith._ops.dispatch import call
from warpsmith._ops.registry import Array, AsProduct, Output, op
from warpsmith._ops.shapes import like_first, one_value, rows_of, shape_of


def _product(a: Any, b: Any, *_: Any) -> list[Output]:
    rows, k = rows_of("a", a)
    depth, n = shape_of("b", b, 2)
    if depth != k:
        raise ValueError(f"b has shape {(depth, n)}, but must have shape {(k, n)}")
    return [((*rows, n), None)]


def _broadcast_product(a: Any, b: Any, *_: Any) -> list[Output]:
    (rows, k), (leading, last) = rows_of("a", a), rows_of("b", b)
    wanted = (*leading[:-1], k, last) if leading else (k,)
    if (*leading, last) != wanted:
        raise ValueError(f"b has shape {(*leading, last)}, but must have shape {wanted}")
    batch = []
    for left, right in zip_longest(reversed(rows[:-1]), reversed(leading[:-1]), fillvalue=1):
        if right != 1 and left != 1 and left != right:
            raise ValueError(
                f"a has shape {(*rows, k)} and b {wanted}, "
                "but their leading axes must be equal or 1"
            )
        batch.append(left if right == 1 else right)
    return [((*reversed(batch), *rows[-1:], *([last] if leading else [])), None)]


def _added_product(_input: Any, a: Any, b: Any, *_: Any) -> list[Output]:
    return _broadcast_product(a, b)


def _layer(x: Any, weight: Any, *_: Any) -> list[Output]:
    rows, k = rows_of("x", x)
    n, depth = shape_of("weight", weight, 2)
    if depth != k:
        raise ValueError(f"weight has shape {(n, depth)}, but must have shape {(n, k)}")
    return [((*rows, n), None)]


def _one_a_row(a: Any, _: Any) -> list[Output]:
    return [(rows_of("a", a)[0], None)]


@op(
    _broadcast_product,
    strided=True,
    gradient=AsProduct(lambda a, b, plain: (None, a, b, (0, 1, plain))),
)
def matmul(a: Array, b: Array, plain: bool = False) -> Array:
    """a (..., m, k) times b (..., k, n). The leading axes broadcast, and either may be a vector.

    `plain` keeps float32 off the tensor cores.
    """
    return call("matmul", a, b, plain)


@op(
    _added_product,
    strided=True,
    gradient=AsProduct(lambda input, a, b, *options: (input, a, b, options)),
)
def addmm(
    input: Array, a: Array, b: Array, beta: float = 1.0, alpha: float = 1.0, plain: bool = False
) -> Array:
    """beta * input + alpha * matmul(a, b), where the input broadcasts, as a bias does."""
    return call("addmm", input, a, b, beta, alpha, plain)


@op(like_first, gradient="upper-trig-matmul")
def upper_triangular_matmul(a: Array, b: Array, plain: bool = False) -> Array:
    """The product of two square matrices whose elements below the diagonal count as zero."""
    return call("upper_triangular_matmul", a, b, plain)


@op(like_first, gradient="lower-trig-matmul")
def lower_triangular_matmul(a: Array, b: Array, plain: bool = False) -> Array:
    """The product of two square matrices whose elements above the diagonal count as zero."""
    return call("lower_triangular_matmul", a, b, plain)


@op(_one_a_row, gradient=lambda _, a, x: a @ x)
def matrix_vector(a: Array, x: Array) -> Array:
    """a (..., k) times x (k)."""
    return call("matrix_vector", a, x)


@op(like_first)
def matrix_power(a: Array, exponent: int, plain: bool = False) -> Array:
    """A square matrix to a power of 0 or more."""
    return call("matrix_power", a, exponent, plain)


@op(
    _layer,
    strided=True,
    gradient=AsProduct(lambda x, w, bias, plain: (bias, x, w.transpose(0, -1), (1, 1, plain))),
)
def linear(x: Array, weight: Array, bias: Array | None = None, plain: bool = False) -> Array:
    """x (..., k) times the transpose of weight (n, k), plus bias (n)."""
    return call("linear", x, weight, bias, plain)


@op(
    _layer,
    strided=True,
    gradient=lambda torch, *arguments: torch.ops.warpsmith.linear(*arguments).relu(),
)
def linear_relu(x: Array, weight: Array, bias: Array, plain: bool = False) -> Array:
    """max(0, z), where z = linear(x, weight, bias)."""
    return call("linear_relu", x, weight, bias, plain)


def _linear_swish_in_parts(
    torch: Any, x: Any, weight: Any, bias: Any, scale: float, plain: bool
) -> Any:
    return torch.nn.functional.silu(torch.ops.warpsmith.linear(x, weight, bias, plain)) * scale


@op(_layer, strided=True, gradient=_linear_swish_in_parts)
def linear_swish(
    x: Array, weight: Array, bias: Array, scale: float = 1.0, plain: bool = False
) -> Array:
    """scale * z * sigmoid(z), where z = linear(x, weight, bias)."""
    return call("linear_swish", x, weight, bias, scale, plain)


def _matmul_swish_in_parts(torch: Any, a: Any, b: Any, scale: float, plain: bool) -> Any:
    return torch.nn.functional.silu(torch.ops.warpsmith.matmul(a, b, plain)) * scale


@op(_product, strided=True, gradient=_matmul_swish_in_parts)
def matmul_swish(a: Array, b: Array, scale: float = 1.0, plain: bool = False) -> Array:
    """scale * z * sigmoid(z), where z = matmul(a, b)."""
    return call("matmul_swish", a, b, scale, plain)


def _matmul_gated_leaky_relu_in_parts(
    torch: Any, a: Any, b: Any, gate: Any, slope: float, plain: bool
) -> Any:
    return torch.nn.functional.leaky_relu(torch.ops.warpsmith.matmul(a, b, plain) * gate, slope)


@op(_product, strided=True, gradient=_matmul_gated_leaky_relu_in_parts)
def matmul_gated_leaky_relu(
    a: Array, b: Array, gate: Array, slope: float = 0.01, plain: bool = False
) -> Array:
    """z if z > 0, else slope * z, where z = matmul(a, b) * gate."""
    return call("matmul_gated_leaky_relu", a, b, gate, slope, plain)


@op(
    one_value,
    strided=True,
    gradient=lambda torch, *arguments: torch.ops.warpsmith.matmul(*arguments).sigmoid().sum(),
)
def matmul_sigmoid_sum(a: Array, b: Array, plain: bool = False) -> Array:
    """The sum of sigmoid(z) over all of z = matmul(a, b)."""
    return call("matmul_sigmoid_sum", a, b, plain)
