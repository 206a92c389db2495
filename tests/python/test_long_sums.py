"""Which of PyTorch's operators get the error of a plain loop, and how much."""

import pytest
import torch
from torch.nn import functional

from warpsmith._judge.long_sums import as_by_loops

SUMS = {
    "product": lambda x: x @ x.T,
    "linear": lambda x: functional.linear(x, x, x[:, 0]),
    "batched": lambda x: torch.einsum("bk,bk->b", x, x),
    "vector": lambda x: x @ x[0],
    "sum": lambda x: x.sum(1),
    "mean": lambda x: x.T.mean(0, keepdim=True),
    "variance": lambda x: x.var(1),
    "norm": lambda x: x.norm(dim=1),
    "running": lambda x: x.cumsum(-1),
    "softmax": lambda x: x.softmax(1),
    "layer norm": lambda x: functional.layer_norm(x, x.shape[1:]),
    "batch norm": lambda x: functional.batch_norm(x.T, None, None, training=True),
    "loss": lambda x: functional.mse_loss(x[0], x[1]),
    "convolution": lambda x: functional.conv1d(x[:, None], x[:2, None]),
}


def change(function, length, dtype=torch.float32):
    x = torch.rand(4, length, generator=torch.Generator().manual_seed(1), dtype=dtype)
    kept, state = x.clone(), torch.get_rng_state()

    def reference(watch):
        with watch:
            return [function(x)]

    (moved,) = as_by_loops(reference)
    assert torch.equal(x, kept) and torch.equal(torch.get_rng_state(), state)
    plain = function(x)
    return float((moved - plain).norm() / plain.norm())


@pytest.mark.parametrize("name", SUMS)
def test_only_long_sums_in_fp32_change(name):
    assert 0.49 < change(SUMS[name], 1 << 16) / 2**-16 < 1.51
    assert change(SUMS[name], 1 << 13) == change(SUMS[name], 1 << 16, torch.float64) == 0


@pytest.mark.parametrize(
    "function",
    [
        SUMS["softmax"],
        lambda x: x / x.norm(),
        lambda x: x * x.sum() * x.mean() * x.var(),
        lambda x: x.mean(1) - 0.499,
    ],
)
def test_no_sums_add_up_to_what_would_let_fp16_pass(function):
    in_fp16 = 1.8e-4
    assert 0 < 3 * change(function, 1 << 20) < 0.75 * in_fp16


def test_a_higher_order_operator_is_left_alone():
    assert change(lambda x: torch.cond(x[0, 0] > 0, torch.sin, torch.cos, (x,)), 8) == 0


def test_what_adds_nothing_is_exact():
    for function in (torch.relu, torch.amax, lambda x: x[:, :1].expand(4, 1 << 16).sum(0)):
        assert change(function, 1 << 16) == 0
