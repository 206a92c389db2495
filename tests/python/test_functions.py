"""The Python functions on PyTorch's tensors."""

import functools
import inspect
import re
import subprocess

import numpy as np
import pytest
import torch

import warpsmith
from op_cases import CASES, as_tuple, check
from running import ROOT, in_a_new_python, listed
from stand_in import DEVICE
from warpsmith._ops import elementwise
from warpsmith._ops.registry import OPS

every_op = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
OTHERS = ("cmake_prefix_path", "enable", "enabled", "disable", "summary")
BEHIND_AUTOGRAD = ("attention_forward", "attention_backward")


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device=DEVICE)


@functools.cache
def declarations():
    """As the compiler sees them, as some are made by macros."""
    folder = ROOT / "include/warpsmith/ops"
    texts = [
        re.sub(r"#include <.*|#include .*\.hpp.*|#pragma.*", "", h.read_text())
        for h in folder.iterdir()
    ]
    command = ["c++", "-E", "-P", "-xc++", f"-I{ROOT / 'include'}", "-"]
    code = subprocess.check_output(command, input="".join(texts), text=True)
    found = re.findall(r"(?<!inline )\bvoid (\w+)\((.*?)\);", code, re.S)
    return [pair for pair in found if pair[0] not in BEHIND_AUTOGRAD]


def test_every_op_has_a_function_and_a_case():
    assert set(dict(declarations())) == set(OPS) == set(CASES)
    assert set(warpsmith.__all__) == {*OPS, *OTHERS}
    served = {op for case in CASES.values() for op in case.ops}
    assert served == {op["name"] for op in listed()}


def test_parameters_have_the_names_and_order_of_the_headers():
    for name, declared in declarations():
        inputs = r"(?:(?:Strided|Optional)?In<.*?>+|View<const .*?>|float|int|std::u?int64_t) (\w+)"
        wanted = re.findall(rf"(?:^|,\s+)(?:std::optional<)?{inputs}", declared)
        ours = list(inspect.signature(getattr(warpsmith, name)).parameters)
        assert [parameter for parameter in ours if parameter in wanted] == wanted, name


def test_the_manual_names_every_function():
    named = set(re.findall(r"`(\w+)[`(]", (ROOT / "docs/python.md").read_text()))
    judged = re.findall(r"^### (.*)", (ROOT / "docs/ops.md").read_text(), re.M)
    assert set(OPS) - set(elementwise.__all__) <= named
    assert set(elementwise.__all__) <= {name.replace("-", "_") for name in judged}


@every_op
def test_matches_the_pytorch_form(case):
    function = getattr(warpsmith, case.name)
    for dtype in (torch.float32, torch.float16, torch.bfloat16)[: 3 if case.any_float else 1]:
        arguments = case.arguments(DEVICE, dtype)
        results = function(**dict(zip(OPS[case.name].parameters, arguments, strict=True)))
        first = as_tuple(results)[0]
        assert (first.shape, first.device) == (case.shape, arguments[0].device)
        assert not case.any_float or not first.is_floating_point() or first.dtype == dtype
        check(case, arguments, results)


def strided(tensor):
    """The same values, with the axes reversed in memory, gaps between them, and an offset."""
    room = tensor.new_empty(*reversed(tensor.shape), 2)
    return room[..., 1].permute(*reversed(range(tensor.dim()))).copy_(tensor)


def offset(tensor):
    return tensor.new_empty(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor)


@every_op
def test_takes_any_strides_and_offset(case):
    arguments = case.arguments(DEVICE)
    for move in (strided, offset):
        moved = OPS[case.name].with_arrays(arguments, move)
        check(case, arguments, getattr(warpsmith, case.name)(*moved))


@every_op
def test_refuses_each_array_in_a_wrong_dtype_rank_or_kind(case):
    op, arguments = OPS[case.name], case.arguments(DEVICE)
    for i in op.arrays:

        def call_with(value, i=i):
            getattr(warpsmith, case.name)(*arguments[:i], value, *arguments[i + 1 :])

        with pytest.raises(TypeError, match=f"^{op.name}: {op.parameters[i]} has dtype float64, "):
            call_with(arguments[i].double())
        with pytest.raises(TypeError, match=f"^{op.name}: {op.parameters[i]} is of type list, "):
            call_with(arguments[i].tolist())
        with pytest.raises(ValueError, match=f"^{op.name}: "):
            call_with(arguments[i][(None,) * 8])


def test_broadcast_and_negated_views_are_read_as_they_appear():
    row = torch.arange(4.0, device=DEVICE)
    assert warpsmith.sum_dim(row.expand(3, 4), 0).tolist() == [0, 3, 6, 9]
    assert warpsmith.matrix_scalar(row._neg_view(), 2).tolist() == [0, -2, -4, -6]


def test_defaults_and_other_spellings_of_scalars():
    x = torch.tensor([[-100.0, 2.0]], device=DEVICE)
    assert warpsmith.leaky_relu(x).tolist() == [[-1, 2]]
    assert warpsmith.leaky_relu(x, np.float32(0.5)).tolist() == [[-50, 2]]
    assert warpsmith.leaky_relu(x, 2).tolist() == [[-200, 2]]
    assert warpsmith.sum_dim(x, np.int64(-1)).tolist() == [-98]
    assert warpsmith.linear(x, ones(1, 2)).tolist() == [[-98]]
    assert warpsmith.argmax(x, 1).dtype == torch.int32


def test_outputs_follow_each_calls_own_shapes_dtypes_and_integers():
    for _ in range(2):  # The second time, their shapes are remembered.
        for dtype in (torch.float32, torch.bfloat16):
            for shape in ((2, 3), (3, 2), (2, 3, 1), (0, 3)):
                x = torch.ones(shape, dtype=dtype, device=DEVICE)
                for dim, keepdim in ((0, False), (1, False), (1, True)):
                    got, wanted = warpsmith.sum_dim(x, dim, keepdim), x.sum(dim, keepdim)
                    torch.testing.assert_close(got, wanted, check_stride=x.numel() > 0)
    assert all(warpsmith.relu(ones(n)).shape == (n,) for n in range(1100))


SAME_AS_PYTORCH = {
    "gelu(x)": "gelu(x)",
    "gelu(x, approximate='tanh')": "gelu(x, approximate='tanh')",
    "cosine_distance(x, x + row)": "cosine_similarity(x, x + row, dim=-1).neg() + 1",
    "rms_norm(x)": "rms_norm(x, [7], eps=1e-5)",
    "rms_norm(x, 0)": "rms_norm(x, [7], eps=0)",
    "rms_norm(x, weight=row)": "rms_norm(x, [7], row, 1e-5)",
    "layer_norm(x)": "layer_norm(x, [7])",
    "layer_norm(x, row)": "layer_norm(x, [7], row)",
    "layer_norm(x, beta=plane, epsilon=0.5)": "layer_norm(x, [5, 7], None, plane, 0.5)",
}


@pytest.mark.parametrize("call", SAME_AS_PYTORCH)
def test_options_give_pytorchs_values_and_gradients(call):
    torch.manual_seed(0)
    shapes = {"x": (3, 5, 7), "row": (7,), "plane": (5, 7)}
    arrays = {name: torch.randn(s, device=DEVICE, requires_grad=True) for name, s in shapes.items()}

    def outcome(module, text):
        y = eval(f"module.{text}", {"module": module, **arrays})
        return y, torch.autograd.grad(y.sin().sum(), [*arrays.values()], materialize_grads=True)

    wanted = outcome(torch.nn.functional, SAME_AS_PYTORCH[call])
    torch.testing.assert_close(outcome(warpsmith, call), wanted)


def test_a_modulus_may_take_all_64_bits():
    p, ys = 2**64 - 59, ones(1, dtype=torch.uint64)
    for function in (warpsmith.ecc_point_negation, torch.ops.warpsmith.ecc_point_negation):
        assert function(ys, ys, p).tolist() == [[1, p - 1]]


def test_empty_and_rank_0_tensors():
    assert warpsmith.relu(ones(0, 3)).shape == (0, 3)
    assert warpsmith.relu(ones()).tolist() == 1
    assert warpsmith.matmul(ones(2, 0), ones(0, 3)).tolist() == [[0] * 3] * 2
    assert warpsmith.max_pool_2d(ones(0, 8), 2, 2).shape == (0, 4)
    assert warpsmith.poly_multiply_ff(*[ones(0, dtype=torch.uint32)] * 2).shape == (0,)


@pytest.mark.parametrize("swizzled", [False, True])
def test_scales_of_one_layout_are_not_taken_for_the_other(swizzled):
    x = ones(128, 128)  # Both layouts have 512 scales.
    codes, scales = warpsmith.mxfp8_quantize(x, swizzled)
    back = warpsmith.mxfp8_dequantize(codes, scales, torch.bfloat16, swizzled)
    assert back.dtype == torch.bfloat16 and back.float().equal(x)
    with pytest.raises(ValueError, match=f"but with swizzled={not swizzled} must have shape"):
        warpsmith.mxfp8_dequantize(codes, scales, swizzled=not swizzled)


def test_bev_ranks_may_be_int64_but_not_mixed():
    case = CASES["bev_pool_v2"]
    depth, feat, *ranks, cells = case.arguments(DEVICE)
    wide = (depth, feat, *(rank.long() for rank in ranks), list(cells))
    check(case, wide, warpsmith.bev_pool_v2(*wide))
    with pytest.raises(TypeError, match="ranks_feat has dtype int32, but must be int64"):
        warpsmith.bev_pool_v2(*wide[:3], *ranks[1:], cells)


REFUSALS = {
    "relu(np.ones(3))": (TypeError, "x is of type numpy.ndarray, but must be a PyTorch tensor, "),
    "relu(ones(3).to_sparse())": (TypeError, "layout torch.sparse_coo"),
    "relu(ones(3).int())": (TypeError, "dtype int32, but must be float32, float16 or bfloat16"),
    "vector_addition(ones(3), ones(3).half())": (TypeError, "float16, but must be float32"),
    "vector_addition(ones(3), ones(1))": (ValueError, "shape (1), but must have shape (3)"),
    "vector_addition(ones(3), ones(3).to('meta'))": (ValueError, "b is on meta, but a is on"),
    "leaky_relu(ones(3), '1')": (TypeError, "alpha is of type str, but must be a float"),
    "leaky_relu(ones(3), ones())": (TypeError, "alpha is of type torch.Tensor"),
    "leaky_relu(ones(3), 1e39)": (ValueError, "alpha is 1e+39, which is past FP32's range"),
    "softmax(ones(3), 1)": (ValueError, "dim is 1, but the input has rank 1"),
    "softmax(ones(3), -2)": (ValueError, "dim is -2, but the input has rank 1"),
    "softmax(ones(3), 2**32)": (ValueError, "dim is 4294967296, but must be from"),
    "softmax(ones(3), 2**64)": (ValueError, "dim does not fit in 64 bits"),
    "gelu(ones(3), 'erf')": (ValueError, "approximate is 'erf', but must be 'none' or 'tanh'"),
    "gelu(ones(3), True)": (TypeError, "approximate is of type bool, but must be a str"),
    "rms_norm(ones(64), 64)": (TypeError, "epsilon is the int 64, but must be a float"),
    "rms_norm(ones(64), 64.0)": (ValueError, "epsilon is 64, the length of a row"),
    "rms_norm(ones(64), (64,))": (TypeError, "epsilon is of type tuple"),
    "rms_norm(ones(2, 3), weight=ones(2))": (ValueError, "must match the last axes of (2, 3)"),
    "layer_norm(ones(64), 64)": (TypeError, "gamma is of type int"),
    "sum_dim(ones(3), 0.0)": (TypeError, "dim is of type float, but must be an int"),
    "sum_dim(ones(3), True)": (TypeError, "dim is of type bool"),
    "sum_dim(ones(3), -2)": (ValueError, "dim is -2, but the input has rank 1"),
    "matmul(ones(2, 3), ones(4, 5))": (ValueError, "(4, 5), but must have shape (3, 5)"),
    "matmul(ones(5, 2, 3), ones(6, 3, 4))": (ValueError, "their leading axes must be equal or 1"),
    "addmm(ones(2), ones(2, 3), ones(3, 4))": (ValueError, "(2), but must broadcast to (2, 4)"),
    "linear(ones(2, 3), ones(4, 3), ones(3))": (ValueError, "the bias has shape (3)"),
    "linear_relu(ones(2, 3), ones(4, 3), None)": (TypeError, "bias is of type NoneType"),
    "avg_pool_1d(ones(9), 2, 0)": (ValueError, "stride is 0, but must be 1 or more"),
    "avg_pool_2d(ones(9), 2, 2)": (ValueError, "but must have rank 2"),
    "max_pool_1d(ones(3), 5, 1)": (ValueError, "the window spans 5 elements"),
    "conv_1d(ones(9), ones(2))": (ValueError, "its extents must be odd"),
    "histogram(ones(9), 2**40)": (ValueError, "bins is 1099511627776, but must be from 1"),
    "mxfp4_quantize(ones(2, 33))": (ValueError, "k is 33, but must be a multiple of 32"),
    "mxfp8_dequantize(ones(32).byte(), ones(1).byte(), 'half')": (TypeError, "a torch.dtype"),
    "mxfp8_dequantize(ones(32).byte(), ones(1).byte(), torch.int8)": (TypeError, "dtype int8"),
    "ecc_point_negation(*[ones(1, dtype=torch.uint64)] * 2, -1)": (ValueError, "p is -1"),
}


@pytest.mark.parametrize("call", REFUSALS)
def test_a_refusal_names_the_op_and_the_cause(call):
    kind, cause = REFUSALS[call]
    with pytest.raises(kind, match=f"^{call.split('(')[0]}: .*{re.escape(cause)}"):
        eval(f"warpsmith.{call}")


def test_random_windows_get_the_shape_that_the_library_wants():
    """The library checks each output's shape, so a rule that differs from it is refused."""
    random = np.random.default_rng(1)
    taken = 0
    for length, size, stride, padding, dilation in random.integers(0, 7, (300, 5)).tolist():
        x, window = ones(3 * length + 1), (size, stride, padding, dilation)
        try:
            wanted = torch.nn.functional.max_pool1d(x[None].cpu().requires_grad_(), *window)[0]
        except RuntimeError:
            with pytest.raises(ValueError, match=r"kernel_size|stride|padding|dilation"):
                warpsmith.max_pool_1d(x, *window)
        else:
            assert warpsmith.max_pool_1d(x, *window).shape == wanted.shape
            taken += 1
    assert taken > 20


def test_importing_loads_no_framework_and_no_extension():
    code = "import sys, warpsmith; hasattr(warpsmith, 'torch'); print(*sys.modules)"
    loaded = in_a_new_python(code).split()
    assert "warpsmith" in loaded
    assert not {"torch", "numpy", "cupy", "jax", "_warpsmith"} & set(loaded)


def test_the_real_extension_refuses_host_memory():
    code = """import torch, warpsmith
try: warpsmith.relu(torch.ones(3))
except ValueError as error: print(error)"""
    assert in_a_new_python(code) == "relu: x is on the CPU, but must be on a CUDA GPU"
