"""The products on a GPU, at sizes that reach every kernel, beside cuBLAS and FP64."""

import ctypes
import functools
import math

import pytest
import torch

from operand_kinds import KINDS, decades, normal, worst_error
from running import BUILD, assert_sanitizer_clean

pytestmark = pytest.mark.gpu

SUFFIXES = {torch.float32: "", torch.float16: "_f16", torch.bfloat16: "_bf16"}
# (m, n, k). tests/products/plan_test.cpp checks which kernel each reaches.
SHAPES = [
    (70, 90, 24),
    (131, 197, 8191),
    (60, 132, 516),
    (3001, 252, 28),
    (500, 508, 500),
    (100, 380, 4100),
    (1000, 1016, 1028),
    (500, 1000, 500),
    (1020, 2040, 580),
    (40000, 100, 292),
    (1020, 2040, 4100),
    (1000, 1016, 1027),
    (1403, 1411, 1027),
    (4000, 4088, 1096),
    (4000, 4088, 2124),
    (30000, 256, 32),
    (30000, 256, 64),
    (50001, 391, 252),
    (100003, 3, 3),
    (3, 5, 100003),
    (128, 124, 100000),
    (70, 8200, 1032),
    (70, 24584, 1032),
]
# Where a few terms make up a sum, cuBLAS is all but exact, and the split's own rounding shows.
SPLIT_ERROR = 2.0**-22


@functools.cache
def library():
    loaded = ctypes.CDLL(str(BUILD / "lib" / "libwarpsmith.so"))
    loaded.warpsmith_last_error.restype = ctypes.c_char_p
    return loaded


def call(op, inputs, shape, *sizes, integers=()):
    output = torch.full(shape, math.nan, dtype=inputs[0].dtype, device="cuda")
    pointers = [ctypes.c_void_p(x.data_ptr()) for x in (*inputs, output)]
    function = getattr(library(), f"warpsmith_solution_{op}{SUFFIXES[output.dtype]}")
    function(*pointers, *map(ctypes.c_size_t, sizes), *integers)
    assert library().warpsmith_last_error() is None
    return output


def multiply(a, b):
    (m, k), n = a.shape, b.shape[1]
    return call("matrix_multiplication", (a, b), (m, n), m, n, k)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(1)


def row_errors(got, want):
    return (got.double() - want).norm(dim=1) / want.norm(dim=1)


def assert_as_accurate(got, a, b, floor):
    want = a.double() @ b.double()
    ours, theirs = row_errors(got, want), row_errors(a @ b, want)
    # Where a few results make up a row's norm, each library is lucky on some rows.
    assert ours.max() <= max(2 * theirs.max(), floor)
    assert ours.mean() <= 2 * theirs.mean() or ours.max() <= floor


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("data", KINDS)
def test_every_fp32_element_is_accurate(data, shape):
    m, n, k = shape
    a, b = KINDS[data](normal(m, k), normal(k, n))
    got = multiply(a, b)
    assert worst_error(got, a, b) <= max(2.0**-20, 2 * worst_error(a @ b, a, b))
    if data in ("normal", "positive", "rows", "columns"):
        assert_as_accurate(got, a, b, SPLIT_ERROR)


@pytest.mark.parametrize(
    "shape", [(1000, 1016, 1028), (4000, 4088, 1096), (50001, 391, 252)], ids=str
)
def test_hopper_does_not_shrink_sums_and_keeps_integers(shape):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("no Hopper")
    m, n, k = shape
    a, b = normal(m, k), normal(k, n)
    want = a.double() @ b.double()
    assert ((multiply(a, b) - want) * want).sum().abs() <= 2.0**-25 * want.square().sum()
    a, b = (100 * a).round(), (100 * b).round()
    assert multiply(a, b).double().equal(a.double() @ b.double())


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_selections_are_exact(shape):
    m, n, k = shape
    a, b = normal(m, k) * decades(70, m, k), normal(k, n) * decades(70, k, n)
    rows, columns = (torch.randint(k, (count,), device="cuda") for count in (m, n))
    depths = torch.arange(k, device="cuda")
    assert multiply((rows[:, None] == depths).float(), b).equal(b[rows])
    assert multiply(a, (depths[:, None] == columns).float()).equal(a[:, columns])


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_is_as_accurate_as_cublas(dtype, shape):
    m, n, k = shape
    a, b = normal(m, k).to(dtype), normal(k, n).to(dtype)
    assert_as_accurate(multiply(a, b), a, b, 0)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", SUFFIXES, ids=str)
def test_transposed_weight_and_bias(dtype, shape):
    m, n, k = shape
    x, weight, bias = (t.to(dtype) for t in (normal(m, k), normal(n, k), normal(n)))
    want = torch.addmm(bias.double(), x.double(), weight.double().T).relu()
    got = call("gemm_relu", (x, weight, bias), (m, n), m, k, n)
    torch.testing.assert_close(got.double(), want, rtol=torch.finfo(dtype).eps, atol=1e-6 * k)


INT8_DATA = list(KINDS)[: list(KINDS).index("one hot")]


# (m, n, k, group): exact bytes, twice; split and shared along k; split; decoded beforehand.
@pytest.mark.parametrize(
    "shape",
    [
        (1100, 2051, 1152, 128),
        (3000, 3001, 256, 64),
        (70, 200, 4096, 64),
        (1100, 2051, 1056, 48),
        (300, 200, 1001, 7),
    ],
    ids=str,
)
@pytest.mark.parametrize("data", INT8_DATA)
def test_int8_weights_are_as_accurate_as_decoding_them(data, shape):
    m, n, k, group = shape
    a, b = KINDS[data](normal(m, k), normal(k, n))
    scales = b[::group].T.contiguous()
    weights = torch.randint(-128, 128, (n, k), dtype=torch.int8, device="cuda")
    got = call("int8_weight_gemm", (a, weights, scales), (m, n), m, n, k, integers=[group])
    exact = (weights * scales.double().repeat_interleave(group, 1)).T
    want = a.double() @ exact
    ours, theirs = row_errors(got, want), row_errors(a @ exact.float(), want)
    assert ours.max() <= max(2 * theirs.max(), SPLIT_ERROR)


@pytest.mark.parametrize("n", [1100, 3001, 6200, 13700])  # The last takes several FP32 panels.
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("side", ["upper", "lower"])
def test_triangles_ignore_the_other_half(side, dtype, n):
    keep = torch.triu if side == "upper" else torch.tril
    inside = keep(torch.ones(n, n, dtype=torch.bool, device="cuda"))
    a, b = (normal(n, n).to(dtype) for _ in range(2))
    got = call(f"{side}_trig_matmul", [x.where(inside, math.nan) for x in (a, b)], (n, n), n)
    assert not got.masked_fill(inside, 0).any()
    rows = slice(None, None, 1 + n // 1000)
    assert_as_accurate(got[rows], keep(a)[rows], keep(b), SPLIT_ERROR)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_nan_and_infinity_stay_in_their_lines(shape):
    m, n, k = shape
    a, b = normal(m, k), normal(k, n)
    a[1, 1], a[m - 1, k - 1], b[0, n // 2] = math.nan, math.inf, -math.inf
    want = a.double() @ b.double()
    torch.testing.assert_close(multiply(a, b).double(), want, rtol=0, atol=1e-3, equal_nan=True)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_lines_of_zeros_give_zeros_or_nan(shape):
    m, n, k = shape
    a, b = normal(m, k), normal(k, n)
    a[::7], b[:, ::5] = 0, 0
    a[1, k - 1] = math.inf
    want = a.double() @ b.double()
    torch.testing.assert_close(multiply(a, b).double(), want, rtol=0, atol=1e-3, equal_nan=True)


def test_operands_too_large_for_one_panel():
    a, b = normal(200, 2**20), normal(2**20, 210)
    assert row_errors(multiply(a, b), a.double() @ b.double()).max() < 2e-6


def test_more_rows_than_one_panel():
    a, b = normal(2**21 + 300, 36), normal(36, 132)
    got = multiply(a, b)
    assert got.isfinite().all()
    assert_as_accurate(got[::101], a[::101], b, SPLIT_ERROR)


# (m, n, k): a small product for each kernel, and for each way to share k between blocks.
# tests/products/plan_test.cpp checks which kernel each reaches. Some go round their rings.
SANITIZED = {
    ("f32", "tuned"): [
        (70, 90, 23),
        (130, 2900, 23),
        (70, 132, 132),
        (130, 1412, 132),
        (70, 132, 28),
        (130, 2900, 260),
        (130, 900, 516),
        (30000, 124, 260),
        (260, 1412, 516),
        (130, 4100, 259),
        (260, 700, 1023),
        (70, 16392, 131),
        (3, 90, 23),
        (70, 90, 1027),
        (260, 1412, 1027),
        (4000, 1016, 131),
        (1020, 2040, 2116),
        (33000, 132, 196),
    ],
    ("f16", "tuned"): [
        (70, 90, 23),
        (70, 90, 1027),
        (260, 2900, 23),
        (260, 8200, 23),
        (4000, 1016, 23),
        (70, 1016, 1032),
        (70, 16392, 1032),
    ],
    ("f32", "portable"): [(400, 4100, 259), (260, 1412, 1023)],
    ("f16", "portable"): [(70, 90, 23), (70, 90, 515)],
}
# Between them, these two read b both ways round.
SIZES = {"matrix-multiplication": "m={},n={},k={}", "gemm-relu": "B={},M={},N={}"}


@pytest.mark.parametrize("op", SIZES)
@pytest.mark.parametrize(
    ("dtype", "path", "shape"),
    [(*kind, shape) for kind, shapes in SANITIZED.items() for shape in shapes],
    ids=str,
)
def test_the_sanitizer_finds_nothing_in_any_kernel(dtype, path, shape, op):
    assert_sanitizer_clean(
        op,
        *("--dtype", dtype, "--cases", "public", "--size", SIZES[op].format(*shape)),
        env={"WARPSMITH_PORTABLE": str(int(path == "portable"))},
    )


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_the_sanitizer_finds_nothing_in_empty_tiles(dtype):
    assert_sanitizer_clean(
        "lower-trig-matmul", "--dtype", dtype, "--cases", "public", "--size", "n=1100"
    )


@pytest.mark.parametrize("sizes", ["m=70,n=50,k=192", "m=70,n=200,k=4096"])
def test_the_sanitizer_finds_nothing_in_the_int8_kernel(sizes):
    assert_sanitizer_clean(
        "int8-weight-gemm", "--cases", "public", "--size", f"{sizes},group_size=64"
    )
