"""The Python products on batched and strided operands, and their gradients."""

import random

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import warpsmith
from operand_kinds import KINDS, normal, worst_error
from stand_in import DEVICE
from warpsmith import _takeover

SHAPES = [
    ((5,), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 4, 5), (5,)),
    ((2, 4, 5), (5, 3)),
    ((4, 5), (2, 5, 3)),
    ((2, 1, 4, 5), (6, 5, 3)),
    ((2, 0, 4, 5), (1, 5, 3)),
]


class Names(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        self.seen.add(function.name())
        return function(*arguments, **(options or {}))


def two_gradients(function, inputs):
    """The result, its gradients, and those of their squares."""
    result = function(*inputs)
    first = torch.autograd.grad(result.square().sum(), inputs, create_graph=True)
    return result, first, torch.autograd.grad(sum(x.square().sum() for x in first), inputs)


def assert_like(ours, theirs, *shapes):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, device=DEVICE, requires_grad=True) for shape in shapes]
    with Names() as names:
        got = two_gradients(ours, inputs)
    torch.testing.assert_close(got, two_gradients(theirs, inputs), rtol=1e-3, atol=1e-3)
    assert not names.seen & {"aten::mm", "aten::bmm", "aten::addmm", "aten::mv", "aten::dot"}


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_matmul_broadcasts_as_pytorch_does_with_gradients_of_our_own(shapes):
    assert_like(warpsmith.matmul, torch.matmul, *shapes)
    ours = lambda c, a, b: warpsmith.addmm(c, a, b, 0.5, -2)  # noqa: E731
    assert_like(ours, lambda c, a, b: 0.5 * c - 2 * (a @ b), (), *shapes)


@pytest.mark.parametrize("rows", [(), (2, 4)])
def test_layers_have_gradients_of_our_own(rows):
    linear, shapes = torch.nn.functional.linear, ((*rows, 5), (3, 5), (3,))
    assert_like(warpsmith.linear, linear, *shapes)
    assert_like(warpsmith.linear_relu, lambda *x: linear(*x).relu(), *shapes)
    assert_like(warpsmith.linear_swish, lambda *x: torch.nn.functional.silu(linear(*x)), *shapes)


def test_views_are_not_copied():
    heads = torch.randn(2, 6, 3, 8, device=DEVICE).transpose(1, 2)
    with Names() as names:
        got = warpsmith.matmul(heads, heads.mT[..., :5])
    torch.testing.assert_close(got, heads @ heads.mT[..., :5])
    assert not names.seen & {"aten::clone", "aten::contiguous"}


def laid_out(choose, x):
    """The same values: transposed or not, in a larger array, and with the leading axes mixed."""
    order = [*range(x.dim())]
    choose.shuffle(order)
    order.remove(last := x.dim() - choose.choice((1, 2)))
    order.append(last)
    margin = choose.choice((0, 0, 8, 3))
    room = x.new_empty([x.shape[axis] + margin * (axis == last) for axis in order])
    return room[..., margin:].permute([order.index(axis) for axis in range(x.dim())]).copy_(x)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(8))
def test_random_shapes_layouts_and_values(seed):
    choose = random.Random(seed)
    torch.manual_seed(seed)
    for _ in range(150):
        batch = choose.choice([(), (), (3,), (2, 5), (150,), (2, 3, 2)])
        unit = choose.choice((1, 8, 8))
        m, n, k = (unit * int((most / unit) ** choose.random()) for most in (3000, 3000, 20000))
        if torch.Size(batch).numel() * (m * n + (m + n) * k) > 3e7:
            continue
        dtype = choose.choice([torch.float32] * 4 + [torch.float16, torch.bfloat16])
        kind = choose.choice(list(KINDS)) if dtype == torch.float32 and k > 1 else "normal"
        a, b = (x.to(dtype) for x in KINDS[kind](normal(m, k), normal(k, n)))
        a = laid_out(choose, a * (1 + torch.rand(*batch, 1, 1, device="cuda", dtype=dtype)))
        b = laid_out(choose, b * torch.rand(*batch[choose.randint(0, 1) :], 1, 1).to(b))
        case = kind, dtype, a.shape, a.stride(), b.shape, b.stride()
        got = warpsmith.matmul(a, b)
        assert worst_error(got, a, b) <= max(2.0**-20, 2 * worst_error(a @ b, a, b)), case
        if kind == "normal":
            added = normal(*choose.choice([(n,), (m, 1), got.shape])).to(dtype)
            want = 0.5 * added.double() - 2 * (a.double() @ b.double())
            error = (warpsmith.addmm(added, a, b, 0.5, -2) - want).abs().max()
            assert error <= 8 * torch.finfo(dtype).eps * (want.abs().max() + k**0.5), case


@pytest.mark.gpu
@pytest.mark.usefixtures("fresh_takeover")
@pytest.mark.parametrize("layout", range(4))
def test_some_tiles_of_a_large_product_need_more_range(layout):
    a, b = KINDS["two kernels"](normal(4000, 2124), normal(2124, 4088))
    a[torch.arange(4000, device="cuda") // 64 % 3 == 0] = 1
    a, b = (x.T.contiguous().T if layout >> i & 1 else x for i, x in enumerate((a, b)))
    got = warpsmith.matmul(a, b)
    assert worst_error(got, a, b) <= max(2.0**-20, 2 * worst_error(a @ b, a, b))
    bias = normal(4088) / 100
    torch.testing.assert_close(warpsmith.linear_relu(a, b.T, bias), (got + bias).relu())
    halves = a.unflatten(0, (2, -1)), torch.stack([b, b])
    torch.testing.assert_close(warpsmith.matmul(*halves).flatten(0, 1), got, rtol=1e-5, atol=1e-36)
    _takeover._redirect(always=True)
    torch.testing.assert_close(got.clone().addmm_(a, b), 2 * got, rtol=1e-5, atol=1e-36)
    assert warpsmith.summary().taken == 1


@pytest.mark.gpu
@pytest.mark.parametrize("least", [1, 1e-38])
def test_a_large_product_of_huge_and_faint_values_needs_more_range(least):
    a, b = KINDS["opposed"](normal(4000, 2124), normal(2124, 4088))
    # Some rows' only terms with weight come from elements whose BF16 thirds would be subnormal.
    a[::300], b[1] = 0, 1e30
    a[::300, 0], a[::300, 1], b[0] = 1e10, least * normal(14), 0
    a[:, 1] *= a[:, 0] == 1e10
    assert worst_error(warpsmith.matmul(a, b), a, b) <= max(2.0**-20, 2 * worst_error(a @ b, a, b))


@pytest.mark.gpu
def test_a_large_product_that_needs_more_range_overflows_to_infinity():
    a, b = (torch.full((4096, 4096), 2.0**power, device="cuda") for power in (60, 80))
    a[:, 0], b[0] = 2.0**120, 0
    assert warpsmith.matmul(a, b).isposinf().all()


@pytest.mark.gpu
@pytest.mark.parametrize("n", [64, 128, 192, 256])
def test_short_tiles_follow_each_other_through_the_staging(n):
    a, b = ((4 * normal(*shape)).round().half() for shape in ((300_000, 64), (64, n)))
    assert warpsmith.matmul(a, b).equal((a.float() @ b.float()).half())


@pytest.mark.gpu
def test_scratch_comes_from_pytorchs_allocator():
    a = normal(4096, 4096)
    for function in (lambda: warpsmith.matmul(a, a), lambda: warpsmith.array_sort(a.int().ravel())):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        assert torch.cuda.max_memory_allocated() > before + 2 * a.nbytes
        assert torch.cuda.memory_allocated() == before
