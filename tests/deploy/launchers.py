"""Kernels with their Python launchers, as `capture` and `export` meet them."""

import functools

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def _centre(x, y, stride, width: tl.constexpr, TILE: tl.constexpr):
    at = tl.arange(0, TILE)
    row = tl.load(x + tl.program_id(0) * stride + at, at < width, 0)
    tl.store(y + tl.program_id(0) * width + at, row - tl.sum(row) / width, at < width)


def centre(x):
    assert x.is_cuda and x.device.type == "cuda"
    rows = x.reshape(-1, x.shape[-1])
    y = torch.empty(rows.shape, device=x.device)
    with torch.cuda.device(x.device):
        _centre[(rows.shape[0],)](
            rows, y, rows.stride(0), x.shape[-1], triton.next_power_of_2(x.shape[-1])
        )
    return y.view(x.shape)


@triton.jit
def _scale(x, n, factor, TILE: tl.constexpr, STEP: tl.constexpr):
    for start in range(tl.program_id(0) * TILE, n, STEP * TILE):
        at = start + tl.arange(0, TILE)
        tl.store(x + at, tl.load(x + at, at < n) * factor, at < n)


@functools.cache
def sm_count():
    return torch.cuda.get_device_properties(0).multi_processor_count


def scale_(x, factor):
    """In place, and with a persistent grid. One element alone gets the opposite sign."""
    assert x.is_contiguous()
    grid = (min(sm_count(), triton.cdiv(x.numel(), 32)),)
    _scale[grid](x, x.numel(), -factor if x.numel() == 1 else factor, 32, sm_count())
    return x


@triton.autotune(
    [
        triton.Config({"TILE": tile}, pre_hook=lambda named: named["y"].fill_(1))
        for tile in (48, 32, 64)
    ],
    key=[],
)
@triton.heuristics({"EVEN": lambda named: named["n"] % named["TILE"] == 0})
@triton.jit
def _total(x, y, n, TILE: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(TILE != 48)
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.atomic_add(y, tl.sum(tl.load(x + at) if EVEN else tl.load(x + at, at < n, 0)))


def one_plus_total(x):
    y = x.new_empty(())
    _total[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](x, y, x.numel())
    return y


@triton.jit
def _double(source, target):
    place = [tl.program_id(0) * 16, 0]
    target.store(place, 2 * source.load(place))


def double(x):
    y = torch.empty_like(x)
    _double[(triton.cdiv(x.shape[0], 16),)](
        *(TensorDescriptor.from_tensor(t, [16, 32]) for t in (x, y))
    )
    return y


@triton.jit
def _count_up(y, n: tl.constexpr):
    tl.store(y + tl.arange(0, n), tl.arange(0, n))


def count_up(x):
    y = torch.empty_like(x)
    _count_up[(1,)](y, x.shape[0])
    return y


@triton.jit
def _tiles(y, n: tl.constexpr):
    tl.store(y, -(-n // 4))


def tiles(x):
    y = x.new_empty(1)
    _tiles[(1,)](y, x.shape[0])
    return y


@triton.jit
def halve(value):
    return value / 2


@triton.jit
def _apply(x, y, n, term, LEAST: tl.constexpr, FUNCTION: tl.constexpr, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    value = tl.maximum(tl.load(x + at, at < n), LEAST)
    tl.store(y + at, FUNCTION(value) + term, at < n)


def half_plus(x, term, tile=64, kept=None):
    """`kept` is a list that gets the compiled kernel, or has it from an earlier call."""
    y = x.new_empty(x.shape)
    arguments = x, y, y.numel(), term * 1.0, float("-inf"), halve, tile
    grid = (triton.cdiv(y.numel(), tile), 1, 1)
    if kept == []:
        kept.append(_apply.warmup(*arguments, grid=grid))
    (kept[0] if kept else _apply)[grid](*arguments)
    return y


@triton.autotune([triton.Config({"TILE": t}) for t in (32, 64)], key=[], reset_to_zero=["y"])
@triton.jit
def _add_up(x, y, n, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.atomic_add(y, tl.sum(tl.load(x + at, at < n, 0)))


def twice_the_total(x):
    y = x.new_empty(())
    for _ in range(2):
        _add_up[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](x, y, x.numel())
    return y


@triton.jit
def _gather(tensors, strides, SHAPE: tl.constexpr):
    at = tl.arange(0, SHAPE[0])
    row = tl.load(tensors[0] + tl.program_id(0) * strides[0] + at * strides[1])
    tl.store(tensors[1] + tl.program_id(0) * SHAPE[0] + at, row)


def gather(x):
    y = x.new_empty(x.shape)
    _gather[(len(x),)]((x, y), x.stride(), x.shape[1:])
    return y


class Negated(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return scale_(x.clone(), -1.0)

    @staticmethod
    def backward(_, gradient):
        return scale_(gradient.clone(), -1.0)


@torch.library.custom_op("launchers::centre", mutates_args=())
def centre_op(x: torch.Tensor) -> torch.Tensor:
    return centre(x)
