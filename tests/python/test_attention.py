"""Attention in the forms that models use, against FP64, directly and under enable()."""

import math
import random

import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import stand_in
import warpsmith
from warpsmith import _takeover

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("fresh_takeover")]
DEVICE = stand_in.DEVICE
ROUNDING = {torch.float32: 2**-17, torch.float16: 2**-8, torch.bfloat16: 2**-6}
FEW_QUERIES = ((1, 700), (5, 1030), (16, 300), (3, 9), (40, 2100))
LENGTHS = (*FEW_QUERIES, (70, 200), (130, 130), (197, 197), (260, 65), (256, 384), (400, 257))
# Of keys, and of values if they differ.
WIDTHS = ((8, 32, 63, 64, 64, 80, 128, 128, 200, 300), (24, 136, 330))
NARROW = ((8, 32, 40, 63, 64, 80, 128), (24, 72))
every_dtype = pytest.mark.parametrize("dtype", ROUNDING, ids=str)


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


def exact(q, k, v, causal=False, mask=None, scale=None, lengths=None):
    k, v = (x.double().repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q.double() @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    seen = torch.ones_like(scores, dtype=torch.bool)
    if causal:
        seen = seen.tril()
    if lengths is not None:
        seen = seen & (torch.arange(k.shape[-2], device=DEVICE) < lengths.view(-1, 1, 1, 1))
    if mask is not None and mask.dtype is torch.bool:
        seen = seen & mask
    elif mask is not None:
        scores, seen = scores + mask, seen & (mask != -math.inf)
    weights = scores.where(seen, -math.inf).where(seen.any(-1, keepdim=True), 0).softmax(-1)
    return weights.where(seen, 0) @ v


def worst_error(got, q, k, v, **options):
    """Over sum(p * |v|), element by element."""
    magnitudes = exact(q, k, v.abs(), **options) + 2.0**-100
    return ((got - exact(q, k, v, **options)).abs() / magnitudes).nan_to_num(math.inf).max().item()


def random_call(seed, dtype, lengths=LENGTHS, widths=WIDTHS):
    pick = random.Random(seed).choice
    batch, key_heads, group = pick((1, 2, 3)), pick((1, 2)), pick((1, 1, 2, 3))
    queries, keys = pick(lengths)
    width = pick(widths[0])
    value_width = pick((width, width, width, *widths[1]))

    def laid_out(heads, rows, columns):
        return pick(
            [
                lambda: normal(batch, heads, rows, columns, dtype=dtype),
                lambda: normal(batch, rows, heads, columns, dtype=dtype).transpose(1, 2),
                lambda: normal(batch, rows, 3, heads, columns, dtype=dtype)[:, :, 1].transpose(
                    1, 2
                ),
                lambda: normal(batch, heads, rows + 9, columns, dtype=dtype)[:, :, :rows],
            ]
            * 4
            + [
                lambda: normal(batch, heads, columns, rows, dtype=dtype).mT,
                lambda: normal(1, heads, rows, columns, dtype=dtype).expand(batch, -1, -1, -1),
            ]
        )()

    heads, columns = key_heads * group, torch.arange(keys, device=DEVICE)
    ends = torch.randint(keys + 1, (batch,), device=DEVICE, dtype=torch.int32)
    distance = columns - torch.arange(queries, device=DEVICE)[:, None]
    padding = columns < ends.view(-1, 1, 1, 1)
    mask = pick(
        [
            lambda: None,
            lambda: None,
            lambda: padding,
            lambda: ~padding.expand(-1, 1, queries, -1).contiguous(),
            lambda: (distance - 70).abs() < 150,
            lambda: normal(batch, heads, queries, keys) > 0.5,
            lambda: normal(queries, 1) > -1,
            lambda: normal(1, heads, queries, keys, dtype=dtype),
            lambda: normal(keys, queries, dtype=dtype).T,
            lambda: torch.where(padding, 0, -math.inf).to(dtype),
        ]
    )()
    options = {
        "causal": pick((False, False, True)),
        "mask": mask,
        "scale": pick((None, None, None, 0.05, -0.1)),
        "lengths": pick((None, None, ends.flip(0))),
    }
    sizes = ((heads, queries, width), (key_heads, keys, width), (key_heads, keys, value_width))
    return [laid_out(*size) for size in sizes], options


@every_dtype
@pytest.mark.parametrize("seed", range(100))
def test_any_form_is_accurate(seed, dtype):
    arrays, options = random_call(seed, dtype)
    got = warpsmith.scaled_dot_attention(*arrays, **options)
    assert worst_error(got, *arrays, **options) <= ROUNDING[dtype]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("seed", range(40))
def test_decoding_is_accurate(seed, dtype):
    arrays, options = random_call(
        seed, dtype, ((1, 256), (1, 1501), (3, 700), (8, 333), (16, 520)), NARROW
    )
    got = warpsmith.scaled_dot_attention(*arrays, **options)
    assert worst_error(got, *arrays, **options) <= ROUNDING[dtype]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("seed", range(24))
def test_a_bias_with_aligned_rows_is_accurate(seed, dtype):
    pick = random.Random(seed).choice
    (queries, keys), width = pick(((130, 8), (77, 136), (256, 256), (523, 776))), pick((40, 128))
    q, k, v = (normal(9, 8, rows, width, dtype=dtype) for rows in (queries, keys, keys))
    distance = torch.arange(keys, device=DEVICE) - torch.arange(queries, device=DEVICE)[:, None]
    bias = pick(
        [
            normal(9, 8, queries, keys + 8, dtype=dtype)[..., 8:],
            normal(8, 1, keys, dtype=dtype),
            normal(queries, keys).where(distance.abs() < 101, -math.inf).to(dtype),
            torch.where(distance[0] < keys - 5, 0, -math.inf).to(dtype),
        ]
    )
    options = {"mask": bias, "causal": pick((False, True))}
    got = warpsmith.scaled_dot_attention(q, k, v, **options)
    assert worst_error(got, q, k, v, **options) <= ROUNDING[dtype]


@pytest.mark.parametrize("widths", [WIDTHS, NARROW], ids=["any", "narrow"])
@pytest.mark.parametrize("seed", range(100, 160))
def test_gradients_are_accurate_and_repeat(seed, widths):
    arrays, options = random_call(seed, torch.float32, widths=widths)
    leaves = [x for x in (*arrays, options["mask"]) if x is not None and x.is_floating_point()]
    for leaf in leaves:
        leaf.requires_grad_()
    want = exact(*arrays, **options)
    gradient = normal(*want.shape)
    first, second = (
        torch.autograd.grad(warpsmith.scaled_dot_attention(*arrays, **options), leaves, gradient)
        for _ in range(2)
    )
    wanted = torch.autograd.grad(want, leaves, gradient.double())
    for got, again, right in zip(first, second, wanted, strict=True):
        # A gradient is a difference of terms of the size of the output's, and may cancel whole.
        assert (got - right).norm() <= 3e-6 * max(right.norm(), gradient.norm())
        assert got.equal(again)


@pytest.mark.parametrize("width", [32, 64, 128])
def test_gradients_keep_faint_rows_and_columns(width):
    q, k, v, gradient = (normal(1, 2, 200, width) for _ in range(4))
    across, down = (torch.logspace(-12, 12, n, device=DEVICE) for n in (width, 200))
    leaves = [x.requires_grad_() for x in (q * across, k / across, v * across)]
    gradient *= down[:, None] / across
    got = torch.autograd.grad(warpsmith.scaled_dot_attention(*leaves), leaves, gradient)
    wanted = torch.autograd.grad(exact(*leaves), leaves, gradient.double())
    scales = (down[:, None] / across, across, 1 / across)
    for ours, right, scale in zip(got, wanted, scales, strict=True):
        assert ((ours - right).double() / scale).norm() <= 3e-6 * (right.double() / scale).norm()


@pytest.mark.parametrize("width", [64, 128])
def test_a_later_nan_leaves_earlier_gradients_alone(width):
    q, k, v = (normal(1, 2, 200, width) for _ in range(3))
    leaves = [x.requires_grad_() for x in (q, normal(200, 200))]
    spoilt = v.index_fill(2, torch.tensor(100, device=DEVICE), math.nan)
    got, wanted = (
        torch.autograd.grad(attend(q, k, values, True, leaves[1]).sum(), leaves)
        for attend, values in ((warpsmith.scaled_dot_attention, spoilt), (exact, v))
    )
    for ours, right in zip(got, wanted, strict=True):
        torch.testing.assert_close(ours[..., :100, :], right[..., :100, :])
        assert ours[..., 100:, 0].isnan().all()


@every_dtype
@pytest.mark.parametrize("width", [32, 64, 128, 256])
def test_blocks_take_many_tiles_of_unequal_length(width, dtype):
    q, k, v = (normal(24, 300, 8, width, dtype=dtype).transpose(1, 2) for _ in range(3))
    lengths = torch.randint(301, (24,), device=DEVICE, dtype=torch.int32)
    window = torch.ones(300, 300, dtype=torch.bool, device=DEVICE).triu(-100).tril(50)
    for options in ({}, {"lengths": lengths}, {"causal": True}, {"mask": window}):
        got = warpsmith.scaled_dot_attention(q, k, v, **options)
        assert worst_error(got, q, k, v, **options) <= ROUNDING[dtype]


def test_leading_axes_may_have_any_strides():
    q, k, v = (normal(3, 2, 2, 4, 20, 16).permute(2, 0, 1, 3, 4, 5) for _ in range(3))
    mask = normal(3, 1, 1, 20, 20)
    got = warpsmith.scaled_dot_attention(q, k, v, mask=mask)
    assert worst_error(got, q, k, v, mask=mask) <= 2**-17


def with_massive_token(x):
    x[..., 77, :] *= 1e6
    return x


HARD_VALUES = {
    "lognormal values": lambda q, k, v: (3 * q, k, (4 * v).exp()),
    "sharp scores and zeros": lambda q, k, v: (12 * q, k, v.relu()),
    "a massive value": lambda q, k, v: (q, k, with_massive_token(v)),
    "a massive key": lambda q, k, v: (q, with_massive_token(k), v),
    "large scores": lambda q, k, v: (100 * q, 100 * k, v),
    "a faint column": lambda q, k, v: (q, k, v * torch.logspace(-12, 0, 64, device=DEVICE)),
}


@pytest.mark.parametrize("kind", HARD_VALUES)
def test_fp32_keeps_small_terms(kind):
    arrays = HARD_VALUES[kind](*(normal(4, 4, 256, 64) for _ in range(3)))
    theirs = worst_error(functional.scaled_dot_product_attention(*arrays), *arrays)
    assert worst_error(warpsmith.scaled_dot_attention(*arrays), *arrays) <= max(2**-17, 2 * theirs)


@every_dtype
@pytest.mark.parametrize("queries", [4, 200])
@pytest.mark.parametrize("how", ["causal", "mask", "bias", "lengths"])
def test_what_is_hidden_does_not_matter(how, queries, dtype):
    q, k, v = (normal(2, 2, rows, 64, dtype=dtype) for rows in (queries, 400, 400))
    seen = torch.arange(400, device=DEVICE) < 203
    seen[50] = how in ("causal", "lengths")
    options = {
        "causal": {"causal": True},
        "mask": {"mask": seen},
        "bias": {"mask": torch.where(seen, 0, -math.inf).to(dtype)},
        "lengths": {"lengths": torch.tensor([203, 203], device=DEVICE, dtype=torch.int32)},
    }[how]
    spoilt = [x.where(seen[:, None], math.nan).requires_grad_() for x in (k, v)]
    got = warpsmith.scaled_dot_attention(q.requires_grad_(), *spoilt, **options)
    assert worst_error(got, q, k, v, **options) <= ROUNDING[dtype]
    if dtype is torch.float32:
        assert all(x.isfinite().all() for x in torch.autograd.grad(got.sum(), [q, *spoilt]))


@every_dtype
def test_a_later_nan_leaves_earlier_queries_alone(dtype):
    q, k, v = (normal(1, 2, 200, 64, dtype=dtype) for _ in range(3))
    spoilt = v.index_fill(2, torch.tensor(100, device=DEVICE), math.nan)
    got = warpsmith.scaled_dot_attention(q, k, spoilt, causal=True)
    assert got[:, :, 100:].isnan().all()
    assert worst_error(got[:, :, :100], q[:, :, :100], k, v, causal=True) <= ROUNDING[dtype]


def test_a_row_of_the_least_bias_is_an_average_as_in_pytorch():
    q, k, v = (normal(1, 2, 150, 64).requires_grad_() for _ in range(3))
    mask = torch.full((150, 150), torch.finfo().min, device=DEVICE).triu(-3)
    got, want = warpsmith.scaled_dot_attention(q, k, v, mask=mask), exact(q, k, v, mask=mask)
    torch.testing.assert_close(got, want.float())
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), v)[0] for x in (got, want)))


def attention_calls():
    return {calls.reason: calls.count for calls in warpsmith.summary().calls if calls.attention}


@pytest.mark.parametrize("key_heads", [4, 2])
def test_enable_takes_attention_with_pytorchs_strides_to_any_order(key_heads):
    def results(*arrays):
        output = functional.scaled_dot_product_attention(*arrays, is_causal=True, enable_gqa=True)
        return output, *torch.autograd.grad(output.square().sum(), arrays)

    arrays = [normal(2, 130, heads, 64).transpose(1, 2) for heads in (4, key_heads, key_heads)]
    arrays = [x.requires_grad_() for x in arrays]
    theirs, right = results(*arrays), results(*(x.double() for x in arrays))
    _takeover._redirect(always=True)
    ours = results(*arrays)
    assert attention_calls() == {"": 1} and ours[0].stride() == theirs[0].stride()
    for got, want in zip(ours, right, strict=True):
        assert (got - want).norm() <= 1.5e-6 * want.norm()

    def second(attend):
        (slope,) = torch.autograd.grad(attend(*arrays).square().sum(), arrays[0], create_graph=True)
        return torch.autograd.grad(slope.square().sum(), arrays[1])[0]

    got = second(lambda *x: functional.scaled_dot_product_attention(*x, enable_gqa=True))
    assert (got - second(exact)).norm() <= 1e-5 * got.norm()
    warpsmith.disable()
    assert results(*arrays)[0].equal(theirs[0]) and attention_calls() == {"": 2}


def test_enable_leaves_what_it_lacks_or_the_program_chose():
    q, attend = normal(1, 2, 130, 64), functional.scaled_dot_product_attention
    _takeover._redirect(always=True)
    attend(q, q, q, dropout_p=0.5)
    attend(q.half(), q.half(), q.half())
    assert attend(q.expand(3, -1, -1, -1), q, q).shape[0] == 3
    with sdpa_kernel(SDPBackend.MATH):
        attend(q, q, q)
    with torch.inference_mode():
        attend(*[q.clone()] * 3)
    torch.testing.assert_close(
        torch.compile(attend, backend="aot_eager", fullgraph=True)(q, q, q), exact(q, q, q).float()
    )
    assert attention_calls() == {
        "": 1,
        "attention with dropout": 1,
        "not float32": 1,
        "attention with these arguments is not supported": 1,
        "the program chose an attention back end": 1,
    }
    with pytest.raises(RuntimeError):
        attend(q, q[..., :32], q)


def test_enable_takes_multihead_attention_with_padding():
    layer = torch.nn.MultiheadAttention(512, 8, batch_first=True, device=DEVICE)
    x = normal(8, 512, 512)
    padding = torch.arange(512, device=DEVICE) >= torch.randint(100, 512, (8, 1), device=DEVICE)
    theirs = layer(x, x, x, key_padding_mask=padding, need_weights=False)[0]
    with warpsmith.enabled():
        ours = layer(x, x, x, key_padding_mask=padding, need_weights=False)[0]
    assert attention_calls() == {"": 1}
    assert (ours - theirs).norm() <= 3e-6 * theirs.norm()
