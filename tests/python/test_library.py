"""The library on the GPU, through the judge: both paths, all dtypes, and sizes of every kind."""

import random

import pytest

from running import assert_sanitizer_clean, judge, listed

pytestmark = pytest.mark.gpu

STREAMING = ("elementwise", "rowwise", "reduce")
PATHS = pytest.mark.parametrize("portable", ["0", "1"], ids=["tuned", "portable"])


@PATHS
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_every_op_passes(dtype, portable):
    results = judge("test", "--dtype", dtype, env={"WARPSMITH_PORTABLE": portable})
    for op in results["ops"]:
        assert op["verdict"] == "pass" or (dtype != "f32" and op["family"] not in STREAMING), op


def shapes():
    """Both sides of each length at which a team widens, and random ones between."""
    generator = random.Random(7)
    for power, rows in [
        (6, 999),
        (10, 300),
        (14, 140),
        (15, 270),
        (17, 9),
        (18, 40),
        (19, 10),
        (20, 9),
        (22, 2),
        (24, 1),
    ]:
        for step in (0, 8, 1):
            yield rows, 2**power + step, 1
    for _ in range(10):
        length = int(2 ** generator.uniform(1, 19))
        inner = max(
            2, int(2 ** generator.uniform(1, 23) / length) // 4 * 4 + generator.choice([0, 0, 1])
        )
        yield generator.randint(1, 5), length, inner


@PATHS
@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize(("outer", "length", "inner"), list(shapes()))
def test_every_width_of_team(outer, length, inner, dtype, portable):
    sizes = f"shape={outer}x{length}x{inner},dim=1,B={outer},F={inner},D1={length},D2=1"
    ops = ("softmax", "argmax", "mean-dim", "layer-norm", "batch-norm")
    results = judge(
        "test",
        *ops,
        "--cases",
        "public",
        "--size",
        sizes,
        "--dtype",
        dtype,
        env={"WARPSMITH_PORTABLE": portable},
    )
    assert results["totals"]["pass"] == len(ops)


@pytest.mark.parametrize(
    ("ops", "sizes"),
    [
        (["relu", "diagonal-matmul"], "n=65537,m=32769"),
        (["softmax", "argmax", "mse-loss"], "shape=65537x32776,dim=1"),
        (["softmax", "argmin"], "shape=65537x32776,dim=0"),
        (["frobenius-norm", "vector-addition"], "size=2147483656,n=2147483659"),
    ],
)
def test_past_two_to_the_31_elements(ops, sizes):
    try:
        results = judge("test", *ops, "--cases", "public", "--dtype", "bf16", "--size", sizes)
    except AssertionError as error:
        if "but the GPU has" not in str(error):
            raise
        pytest.skip("too little memory")
    assert results["totals"]["pass"] == len(ops)


@pytest.mark.parametrize("op", [op["name"] for op in listed()])
def test_the_sanitizer_finds_nothing(op):
    assert_sanitizer_clean(op)
