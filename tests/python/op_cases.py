"""A call of every Python function, and its result by the op's PyTorch reference on the CPU.

Extents and scalars all differ, so that arguments in the wrong order give another result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch.nn import functional

from warpsmith import _reference
from warpsmith._ops import elementwise
from warpsmith._ops.registry import OPS
from warpsmith._reference.quant import _swizzle, _unswizzle


@cache
def form(op):
    found = _reference.find(op)
    return (lambda *a, **k: found(*a, **k)()) if isinstance(found, _reference.Prepared) else found


@dataclass
class Case:
    name: str
    make: Callable[[], tuple]
    """Gives every argument, with tensors on the CPU."""
    shape: tuple
    """Of the first result."""
    reference: Callable
    ops: tuple
    """The judge's ops that the function serves."""
    any_float: bool

    def arguments(self, device, dtype=torch.float32):
        def placed(value):
            if not isinstance(value, torch.Tensor):
                return value
            return value.to(device, dtype if value.is_floating_point() else None)

        torch.manual_seed(0)
        return tuple(map(placed, self.make()))

    def expected(self, *arguments):
        """A tuple. Floats are worked on in FP64."""

        def widened(value):
            if not isinstance(value, torch.Tensor):
                return value
            return value.cpu().double() if value.is_floating_point() else value.cpu()

        results = self.reference(*map(widened, arguments))
        return results if isinstance(results, tuple) else (results,)


CASES: dict[str, Case] = {}


def add(names, make, shape, reference=None, ops=None, any_float=True):
    for name in names.split():
        served = (ops or name.replace("_", "-")).split()
        works_out = reference(form(served[0])) if reference else form(served[0])
        CASES[name] = Case(name, make, shape, works_out, tuple(served), any_float)


def fixed(*arguments, **options):
    add(*arguments, **options, any_float=False)


def without_option(f):
    return lambda *arguments: f(*arguments[:-1])


r = torch.randn
X = (3, 5, 7)


def of_kinds(name):
    return lambda: tuple(3 * r(X) if kind == "Array" else 0.3 for kind in OPS[name].kinds)


for each in elementwise.__all__:
    add(each, of_kinds(each), X)
add(
    "gelu",
    lambda: (3 * r(X), "none"),
    X,
    lambda _: lambda x, form: functional.gelu(x, approximate=form),
)
add("kl_loss", lambda: (torch.rand(X) + 0.1, torch.rand(X) + 0.1), X)
add("diagonal_matmul", lambda: (r(5), r(5, 7)), (5, 7))

add("l1_norm l2_norm max_normalize mean_subtract log_softmax frobenius_norm", lambda: (r(X),), X)
add("softmax", lambda: (r(X), -2), X)
add("cosine_distance", lambda: (r(X), r(X)), (3, 5), ops="cosine-similarity")


def row_of(x, *weights):
    return next((weight.shape for weight in weights if weight is not None), x.shape[-1:])


add(
    "rms_norm",
    lambda: (r(X), 0.5, r(5, 7)),
    X,
    lambda _: lambda x, e, weight: functional.rms_norm(x, row_of(x, weight), weight, e),
)
add(
    "layer_norm",
    lambda: (r(X), r(5, 7), r(5, 7), 0.5),
    X,
    lambda _: lambda x, g, b, e: functional.layer_norm(x, row_of(x, g, b), g, b, e),
)
add(
    "batch_norm",
    lambda: (r(X), 0.5),
    X,
    lambda _: lambda x, e: functional.batch_norm(x, None, None, training=True, eps=e),
)

add("sum_dim max_dim product_dim argmax", lambda: (r(X), 1, False), (3, 7), without_option)
add("mean_dim min_dim argmin", lambda: (r(X), -3, True), (1, 5, 7), without_option)
add("mse_loss", lambda: (r(X), r(X)), ())
add("triplet_margin", lambda: (r(5, 7), r(5, 7), r(5, 7), 0.7), ())

fixed("cumsum cumprod", lambda: (torch.rand(37) + 0.5,), (37,))
fixed("running_sum_1d", lambda: (r(37), 5), (37,))
fixed("array_sort", lambda: (torch.randint(-99, 99, (37,), dtype=torch.int32),), (37,))

for rank, extents in enumerate([(23,), (23, 17), (23, 17, 12)], start=1):
    fixed(
        f"avg_pool_{rank}d",
        lambda extents=extents: (r(extents), 5, 3, 2),
        (8, 6, 4)[:rank],
        lambda f: lambda x, k, s, p: f(x, kernel_size=k, stride=s, padding=p),
    )
    fixed(
        f"max_pool_{rank}d",
        lambda extents=extents: (r(extents), 4, 3, 1, 2),
        (7, 5, 3)[:rank],
        lambda f: lambda x, k, s, p, d: f(x, kernel_size=k, stride=s, padding=p, dilation=d),
    )
fixed("conv_1d", lambda: (r(23), r(5)), (23,))
fixed("conv_2d conv2d_relu_hardswish", lambda: (r(9, 11), r(3, 5)), (9, 11))
fixed("conv_3d", lambda: (r(6, 9, 11), r(1, 3, 5)), (6, 9, 11), ops="conv-square-3d")
fixed("conv1d_maxpool1d", lambda: (r(23), r(5), 4, 3, 1, 2), (7,))

fixed("grayscale", lambda: (r(5, 7, 3),), (5, 7))
fixed("threshold", lambda: (r(5, 7), 0.25), (5, 7))
fixed("box_blur", lambda: (r(9, 11), 3), (9, 11))
fixed("edge_detect", lambda: (r(9, 11),), (9, 11))
fixed("histogram", lambda: (9 * torch.rand(9, 11), 6), (6,))

PRODUCTS = "matrix-multiplication square-matmul symmetric-matmul matmul-3d matmul-4d"
Y = (3, 5, 9)
add("matmul", lambda: (r(X), r(7, 9), False), Y, without_option, PRODUCTS)
add(
    "addmm",
    lambda: (r(9), r(X), r(3, 7, 9), 0.5, 1.5, False),
    Y,
    lambda _: lambda input, a, b, beta, alpha, plain: beta * input + alpha * (a @ b),
    "matrix-multiplication",
)
for side in ("upper", "lower"):
    add(
        f"{side}_triangular_matmul",
        lambda: (r(6, 6), r(6, 6), True),
        (6, 6),
        without_option,
        f"{side}-trig-matmul",
    )
add("matrix_vector", lambda: (r(5, 7), r(7)), (5,))
add("matrix_power", lambda: (r(6, 6) / 3, 3, False), (6, 6), without_option)
add(
    "linear",
    lambda: (r(X), r(9, 7), r(9), False),
    Y,
    lambda _: without_option(functional.linear),
    "gemm-relu",
)
add("linear_relu", lambda: (r(X), r(9, 7), r(9), False), Y, without_option, "gemm-relu")
add("linear_swish", lambda: (r(X), r(9, 7), r(9), 1.5, True), Y, without_option, "matmul-swish")
add("matmul_swish", lambda: (r(X), r(7, 9), 1.5, False), Y, without_option, "matmul-swish-scaling")
add(
    "matmul_gated_leaky_relu",
    lambda: (r(X), r(7, 9), r(Y), 0.3, False),
    Y,
    without_option,
    "gemm-multiply-leakyrelu",
)
add("matmul_sigmoid_sum", lambda: (r(X), r(7, 9), False), (), without_option)


def attention(q, k, v, causal, mask, scale, lengths):
    k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT * (scale or 1 / math.sqrt(q.shape[-1]))
    hidden = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1) & causal
    if lengths is not None:
        hidden = hidden | (torch.arange(k.shape[-2]) >= lengths.view(-1, 1, 1, 1))
    return (scores + (0 if mask is None else mask)).masked_fill(hidden, -math.inf).softmax(-1) @ v


add(
    "scaled_dot_attention",
    lambda: (
        *(r(2, 6, 5, 16), r(2, 3, 7, 16), r(2, 3, 7, 8)),
        *(True, r(6, 1, 7), 0.3, torch.tensor([7, 3], dtype=torch.int32)),
    ),
    (2, 6, 5, 8),
    lambda _: attention,
    ops="scaled-dot-attention masked-attention",
)

BLOCKS = {"mxfp4": (32, 16), "mxfp8": (32, 32), "nvfp4": (16, 8)}


def laid_out(kind, codes, scales, was_swizzled, swizzled):
    rows, blocks = len(codes), codes.shape[1] // BLOCKS[kind][1]
    plain = _unswizzle(scales, rows, blocks) if was_swizzled else scales
    return _swizzle(plain.contiguous()) if swizzled else plain.contiguous()


def quantize(kind, x, *options):
    codes, scales = form(f"{kind}-quantize")(x.float(), *options[:-1])
    codes = codes.flatten(1)
    return codes, laid_out(kind, codes, scales, kind == "nvfp4", options[-1])


def dequantize(kind, codes, scales, *options):
    scales = laid_out(kind, codes, scales, options[-1], kind == "nvfp4")
    return form(f"{kind}-dequantize")(codes, scales, *options[:-2])


def block_product(kind, op, *arguments):
    *operands, swizzled = arguments
    a, b = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    arrays = [(x[0], laid_out(kind, x[0], x[1], swizzled, True)) for x in (a, b)]
    return form(op)(*arrays[0], *arrays[1], *a[2:], *b[2:])


def add_format(kind, swizzled):
    def factor(value):
        return (value,) if kind == "nvfp4" else ()

    def operand(rows, value):
        return *quantize(kind, r(rows, 64), *factor(value), swizzled), *factor(value)

    add(
        f"{kind}_quantize",
        lambda: (r(5, 64), *factor(64.0), swizzled),
        (5, 64 // BLOCKS[kind][0] * BLOCKS[kind][1]),
        lambda _: lambda *arguments: quantize(kind, *arguments),
    )
    fixed(
        f"{kind}_dequantize",
        lambda: (*operand(5, 64.0), None, swizzled),
        (5, 64),
        lambda _: lambda *arguments: dequantize(kind, *arguments),
    )
    for product, rows, shape in [("gemm", 7, (5, 7)), ("gemv", 1, (5,))][: 1 + (kind == "nvfp4")]:
        fixed(
            f"{kind}_{product}",
            lambda rows=rows: (*operand(5, 64.0), *operand(rows, 8.0), swizzled),
            shape,
            lambda _, op=f"{kind}-{product}": lambda *given: block_product(kind, op, *given),
        )


add_format("mxfp4", swizzled=False)
add_format("mxfp8", swizzled=True)
add_format("nvfp4", swizzled=True)
fixed(
    "int8_weight_gemm",
    # In eighths, so that the scales' gradient, a sum that cancels, is the same in any order.
    lambda: (
        (8 * r(5, 64)).round() / 8,
        torch.randint(-99, 99, (7, 64), dtype=torch.int8),
        r(7, 4) / 99,
        16,
    ),
    (5, 7),
)


def graph():
    weights = torch.randint(1, 20, (9, 9)).float()
    return weights + weights.T


fixed("shortest_path", lambda: (graph().triu(), 2), (9,))
fixed("all_pairs_shortest_path", lambda: (graph().triu(),), (9, 9))
fixed("min_spanning_tree", lambda: (graph(),), ())


def words(dtype):
    return torch.randint(2**31, (11,)).to(dtype)


def negated(xs, ys, p):
    """The form's integers are signed, so it cannot take a prime past 2^63."""
    rows = [[x, -y % p] for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]
    return torch.tensor(rows, dtype=torch.uint64)


for name, length in (("vector_multiply_ff", 11), ("poly_multiply_ff", 21)):
    fixed(
        name,
        lambda: (words(torch.uint32), words(torch.uint32)),
        (length,),
        lambda f: lambda a, b: f(a.long(), b.long()),
    )
fixed(
    "ecc_point_negation",
    lambda: (words(torch.uint64), words(torch.uint64), 2**61 - 1),
    (11, 2),
    lambda _: negated,
)


def bev_arguments():
    lengths = torch.tensor([3, 1, 6], dtype=torch.int32)
    cells = torch.tensor([7, 0, 11], dtype=torch.int32).repeat_interleave(lengths)
    ranks = (torch.randint(n, (10,), dtype=torch.int32) for n in (24, 6))
    return r(2, 4, 3), r(2, 3, 5), *ranks, cells, lengths.cumsum(0).int() - lengths, lengths, (3, 4)


add(
    "bev_pool_v2",
    bev_arguments,
    (3, 4, 5),
    lambda f: (
        lambda depth, feat, *rest: f(
            depth.flatten(), feat.flatten(0, -2), *rest[:-1], math.prod(rest[-1])
        )
    ),
)

TOLERANCES = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def check(case, arguments, results):
    """Compares a call's results, as tensors, with the form's."""
    for got, wanted in zip(as_tuple(results), case.expected(*arguments), strict=True):
        wanted = wanted.reshape(got.shape)
        if got.is_floating_point():
            tolerance = TOLERANCES[got.dtype]
            torch.testing.assert_close(
                got.cpu().double(), wanted.double(), rtol=tolerance, atol=tolerance
            )
        else:
            assert got.tolist() == wanted.tolist()
