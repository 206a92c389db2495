"""What a node launches where its Python copies, converts or fills a tensor."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl

from warpsmith._aot.tables import Error

_RANK = 6
_BLOCK = 1024


@triton.jit
def _advance(index, to, of, extent, to_stride, from_stride):  # type: ignore[no-untyped-def]
    position = (index % extent).to(tl.int64)
    return index // extent, to + position * to_stride, of + position * from_stride


# fmt: off
@triton.jit  # type: ignore[untyped-decorator]
def strided_copy(  # type: ignore[no-untyped-def]
    target, source, value, count,
    n0, to0, from0, n1, to1, from1, n2, to2, from2, n3, to3, from3, n4, to4, from4, to5, from5,
    BLOCK: tl.constexpr,
):
    # fmt: on
    """The axes are from the innermost. Without a source it stores `value`."""
    block = tl.program_id(0).to((tl.zeros((), tl.int32) + count).dtype)
    index = block * BLOCK + tl.arange(0, BLOCK)
    inside = index < count
    index, to, of = _advance(index, 0, 0, n0, to0, from0)
    index, to, of = _advance(index, to, of, n1, to1, from1)
    index, to, of = _advance(index, to, of, n2, to2, from2)
    index, to, of = _advance(index, to, of, n3, to3, from3)
    index, to, of = _advance(index, to, of, n4, to4, from4)
    if source is not None:
        value = tl.load(source + of + index.to(tl.int64) * from5, inside)
    if target.dtype.element_ty == tl.int1:
        value = value != 0
    tl.store(target + to + index.to(tl.int64) * to5, value, inside)


def copy(target: torch.Tensor, source: Any, order: Sequence[int] | None) -> None:
    """`source` is a tensor or a number, and `order` has the target's axes from the outermost."""
    is_tensor = isinstance(source, torch.Tensor)
    if not is_tensor and target.dtype == torch.float64:
        source = float(source)
        if torch.tensor(source, dtype=torch.float32).item() != source:
            raise Error(f"it fills an FP64 tensor with {source}, which FP32 cannot hold")
    strides = source.expand(target.shape).stride() if is_tensor else [0] * target.dim()
    axes = [(target.shape[a], target.stride(a), strides[a]) for a in order or range(target.dim())]
    axes = [axis for axis in axes[::-1] if not isinstance(axis[0], int) or axis[0] != 1]
    if len(axes) > _RANK:
        raise Error(f"it copies a tensor of rank {len(axes)}, but the limit is {_RANK}")
    *inner, outer = [*axes[:-1], *[(1, 0, 0)] * _RANK][: _RANK - 1] + (axes[-1:] or [(1, 0, 0)])
    strided_copy[(triton.cdiv(target.numel(), _BLOCK),)](
        target,
        source if is_tensor else None,
        None if is_tensor else source,
        target.numel(),
        *(number for axis in inner for number in axis),
        *outer[1:],
        BLOCK=_BLOCK,
    )
