"""PyTorch's tensors in the launcher's terms."""

from typing import Protocol

import torch

from warpsmith._aot.launcher import Tensor
from warpsmith._aot.tables import Error

DTYPES = {
    "i1": torch.bool,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "u16": torch.uint16,
    "u32": torch.uint32,
    "u64": torch.uint64,
    "fp8e4nv": torch.float8_e4m3fn,
    "fp8e5": torch.float8_e5m2,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp32": torch.float32,
    "fp64": torch.float64,
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class Typed(Protocol):
    @property
    def dtype(self) -> torch.dtype: ...


def dtype_name(tensor: Typed) -> str:
    if tensor.dtype not in _NAMES:
        raise Error(f"a tensor is {tensor.dtype}, which is none of Triton's dtypes")
    return _NAMES[tensor.dtype]


def described(tensor: torch.Tensor) -> Tensor:
    """The tensor must be contiguous, and outlive what is done with the result."""
    return Tensor(dtype_name(tensor), tuple(tensor.shape), tensor.data_ptr())
