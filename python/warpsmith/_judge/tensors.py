"""The judge's arrays as PyTorch's tensors."""

import ctypes
import math
from types import SimpleNamespace
from typing import Any

import torch

from warpsmith._judge.protocol import Message, Stopped

VERSION = str(torch.__version__)

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i8": torch.int8,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    # PyTorch has little arithmetic on these as unsigned types.
    "u32": torch.int32,
    "u64": torch.int64,
}
UNSIGNED = {"u32": torch.uint32, "u64": torch.uint64}


def as_tensor(array: dict[str, Any]) -> torch.Tensor:
    """A view of the judge's memory."""
    dtype = DTYPES[array["dtype"]]
    size = math.prod(array["shape"]) * dtype.itemsize
    if size == 0:
        return torch.empty(array["shape"], dtype=dtype, device="cuda" if array["on_gpu"] else "cpu")
    if array["on_gpu"]:
        interface = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (array["address"], False),
            "version": 2,
        }
        raw = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
    else:
        raw = torch.frombuffer(
            (ctypes.c_uint8 * size).from_address(array["address"]), dtype=torch.uint8
        )
    return raw.view(dtype).view(array["shape"])


def require_gpu(arguments: list[Message]) -> None:
    if any(a.get("on_gpu") for a in arguments) and not torch.cuda.is_available():
        raise Stopped("skipped", f"PyTorch {VERSION} cannot use the GPU")


def release_memory() -> None:
    if torch.cuda.memory_reserved() > 1 << 30:
        torch.cuda.empty_cache()
