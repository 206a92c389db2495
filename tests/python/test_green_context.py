"""The ops in a green context, which has only some of the GPU's SMs."""

from contextlib import contextmanager

import pytest
import torch
from torch.nn import functional

import warpsmith
from op_cases import CASES, check
from operand_kinds import normal

pytestmark = pytest.mark.gpu

# Each has work for more blocks than the context can hold at once.
LARGE = {
    "cumsum": (lambda: [normal(1 << 22)], lambda x: x.cumsum(0)),
    "array_sort": (lambda: [(normal(1 << 22) * 1e8).int()], lambda x: x.sort().values),
    "frobenius_norm": (lambda: [normal(2048, 4096)], lambda x: x / x.norm()),
    "mse_loss": (lambda: [normal(2048, 4096), normal(2048, 4096)], functional.mse_loss),
    "softmax": (lambda: [normal(2, 1 << 22)], lambda x: x.softmax(-1)),
    "matmul": (lambda: [normal(3000, 4096), normal(4096, 3000)], torch.matmul),
    "scaled_dot_attention": (
        lambda: [normal(4, 16, 512, 64) for _ in range(3)],
        functional.scaled_dot_product_attention,
    ),
}


@contextmanager
def made_current(context):
    context.set_context()
    try:
        yield
    finally:
        context.pop_context()


def on_its_stream(context):
    return torch.cuda.stream(context.Stream())


@pytest.fixture(scope="module")
def context():
    normal(1)  # It is carved out of the primary context.
    return torch.cuda.green_contexts.GreenContext.create(32, 0)


@pytest.fixture(params=[made_current, on_its_stream])
def in_green(request, context):
    def run(name, arguments):
        torch.cuda.synchronize()
        with request.param(context):
            results = getattr(warpsmith, name)(*arguments)
            torch.cuda.current_stream().synchronize()
        return results

    return run


@pytest.mark.parametrize("name", LARGE)
def test_grids_fit_the_context(in_green, name):
    make, reference = LARGE[name]
    arguments = make()
    wanted = reference(*(x.double() for x in arguments))
    error = in_green(name, arguments).reshape(wanted.shape) - wanted
    assert error.norm() <= (0 if name == "array_sort" else 1e-5) * wanted.norm()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_function_is_right(in_green, case):
    arguments = case.arguments("cuda")
    check(case, arguments, in_green(case.name, arguments))
