"""BF16 arithmetic for Triton's interpreter, which would compute on the bits as integers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter


def _is_bf16(value: Any) -> bool:
    # The result of a comparison keeps its operands' type, and holds bools.
    is_handle = isinstance(value, interpreter.TensorHandle)
    return is_handle and value.dtype == tl.bfloat16 and value.data.dtype == np.uint16


def _widened(value: Any) -> Any:
    if not _is_bf16(value):
        return value
    data = np.asarray(value.data.astype(np.uint32) << np.uint32(16))
    return interpreter.TensorHandle(data.view(np.float32), tl.float32)


def _rounded(data: Any) -> Any:
    bits = torch.from_numpy(np.array(data, np.float32)).bfloat16().view(torch.uint16)
    return interpreter.TensorHandle(bits.numpy(), tl.bfloat16)


def _in_fp32(operation: Callable[..., Any]) -> Callable[..., Any]:
    def mended(*operands: Any) -> Any:
        if not any(map(_is_bf16, operands)):
            return operation(*operands)
        result = operation(*map(_widened, operands))
        return _rounded(result.data) if result.data.dtype == np.float32 else result

    return mended


def mend() -> None:
    builder, reduction = interpreter.interpreter_builder, interpreter.ReduceOps
    cast, total = builder.cast_impl, reduction.sum

    def mended_cast(source: Any, to: Any) -> Any:
        source = _widened(source)
        return _rounded(source.data) if to.scalar == tl.bfloat16 else cast(source, to)

    def mended_total(self: Any, block: Any) -> Any:
        if not _is_bf16(block.handle):
            return total(self, block)
        sums = _widened(block.handle).data.sum(self.axis, keepdims=self.keep_dims)
        return self.to_tensor(_rounded(sums).data, block.dtype)

    for name in ("binary_op", "ternary_op", "create_fma"):
        setattr(builder, name, _in_fp32(getattr(builder, name)))
    builder.get_bf16 = lambda value: _rounded([value])
    builder.cast_impl, reduction.sum = mended_cast, mended_total
