"""The streaming ops are as accurate as PyTorch at the same dtype, both measured against FP64."""

import ctypes
import inspect
import re

import pytest
import torch

from running import BUILD, listed
from warpsmith import _reference

pytestmark = pytest.mark.gpu

OPS = [
    op
    for op in listed()
    if op["family"] in ("elementwise", "rowwise", "reduce") and "arg" not in op["name"]
]
DTYPES = {"": torch.float32, "_f16": torch.float16, "_bf16": torch.bfloat16}
SIDE = 1000
OPTIONS = {"alpha": 0.25, "scalar": 0.3125, "margin": 1.0, "dim": 1}


def call_library(op, suffix, inputs, output):
    """Drives the C entry point from the op's signature, with square arrays."""
    sizes = {"D1": 1, "D2": 1, "size": SIDE**2, "ndim": 2}
    if (
        op["family"] == "elementwise"
        and "size_t m" not in op["signature"]
        and op["name"] != "matrix-scalar"
    ):
        sizes["n"] = SIDE**2
    pointers = iter(inputs)
    arguments = []
    for kind, name in re.findall(r"[(,] ?([^,()]+) (\w+)", op["signature"]):
        if name == "shape":
            arguments.append((ctypes.c_size_t * 2)(SIDE, SIDE))
        elif kind.endswith("*"):
            arguments.append(
                ctypes.c_void_p((next(pointers) if "const" in kind else output).data_ptr())
            )
        elif kind == "float":
            arguments.append(ctypes.c_float(OPTIONS[name]))
        else:
            arguments.append(ctypes.c_size_t((sizes | OPTIONS).get(name, SIDE)))
    library = ctypes.CDLL(BUILD / "lib/libwarpsmith.so")
    getattr(library, f"warpsmith_solution_{op['name'].replace('-', '_')}{suffix}")(*arguments)


def draw(op, scale, dtype):
    names = re.findall(r"const float\* (\w+)", op["signature"])
    shapes = [
        (SIDE,) if name in ("diagonal_a", "gamma", "beta") else (SIDE, SIDE) for name in names
    ]
    values = [torch.randn(shape, device="cuda") * scale for shape in shapes]
    if op["name"] == "product-dim":
        values = [1 + x / scale / 50 for x in values]
    return [x.to(dtype) for x in values]


@pytest.mark.parametrize("suffix", DTYPES, ids=["f32", "f16", "bf16"])
@pytest.mark.parametrize("op", OPS, ids=lambda op: op["name"])
def test_is_as_accurate_as_pytorch(op, suffix):
    torch.manual_seed(0)
    dtype, form = DTYPES[suffix], _reference.find(op["name"])
    wanted = () if inspect.isbuiltin(form) else inspect.signature(form).parameters
    options = {name: value for name, value in OPTIONS.items() if name in wanted}
    for scale in (1e-3, 1, 8):
        inputs = draw(op, scale, dtype)
        exact = form(*(x.double() for x in inputs), **options)
        ours = torch.full_like(exact, torch.nan, dtype=dtype)
        call_library(op, suffix, inputs, ours)
        errors = [(y.double() - exact).abs() for y in (ours, form(*inputs, **options))]
        # Half a step of the dtype is the least that any result can promise.
        limits = torch.finfo(dtype)
        rounding = (exact.abs().clamp(min=limits.tiny) * limits.eps / 2) * (
            2 if exact.numel() == 1 else 1
        )
        for measure in (torch.mean, torch.max):
            assert measure(errors[0]) <= 2 * max(
                measure(errors[1].nan_to_num(0, 0)), measure(rounding)
            )
