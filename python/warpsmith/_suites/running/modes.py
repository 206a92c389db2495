"""Runs a suite's code unchanged at another precision, or on poisoned memory."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

_NARROW = (torch.float32, torch.float16, torch.bfloat16)


def _name(function: Any) -> str:
    return str(getattr(function, "__name__", ""))


class Poisoned(TorchFunctionMode):
    """Sets every bit of uninitialised tensors, which might otherwise hold an earlier answer."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if _name(func) in ("empty", "empty_like", "empty_strided", "new_empty"):
            raw = torch.empty(0, dtype=torch.uint8, device=result.device)
            raw.set_(result.untyped_storage()).fill_(1 if result.dtype == torch.bool else 0xFF)
        return result


def _wide_dtype(value: Any) -> Any:
    return torch.float64 if isinstance(value, torch.dtype) and value in _NARROW else value


def _wide_tensor(value: Any) -> Any:
    return value.double() if isinstance(value, Tensor) and value.dtype in _NARROW else value


class _Widened(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = _name(func), kwargs or {}
        if name in ("float", "half", "bfloat16"):
            return args[0].double()
        if name in ("rand", "randn"):  # The same numbers as the solution draws.
            return func(*args, **kwargs | {"dtype": torch.float32}).double()
        if name == "view" and any(isinstance(it, torch.dtype) for it in (*args, *kwargs.values())):
            if args[0].dtype == torch.float64:
                raise TypeError("it reads the bits of a real number")
            return _wide_tensor(func(*args, **kwargs))
        args, kwargs = tree_map(_wide_dtype, (args, kwargs))
        # Constants that were made outside this mode meet wide tensors here.
        types_met = {it.dtype for it in tree_leaves((args, kwargs)) if isinstance(it, Tensor)}
        if torch.float64 in types_met and not name.endswith("_") and "out" not in kwargs:
            args, kwargs = tree_map(_wide_tensor, (args, kwargs))
        return func(*args, **kwargs)


@contextlib.contextmanager
def widened() -> Iterator[None]:
    """FP32, FP16 and BF16 all become FP64. Casts to fewer bits quantise, and so stay."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _Widened():
            yield
    finally:
        torch.set_default_dtype(before)


@contextlib.contextmanager
def at_precision(precision: str | None, device: torch.device) -> Iterator[None]:
    """PyTorch's arithmetic under --precision. Its default has TF32 in cuDNN, but not in cuBLAS."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = cudnn.allow_tf32, matmul.allow_tf32
    cudnn.allow_tf32 = precision != "f32"
    matmul.allow_tf32 = precision not in (None, "f32")
    narrow = {"f16": torch.float16, "bf16": torch.bfloat16}.get(precision or "")
    try:
        with torch.autocast(device.type, narrow) if narrow else contextlib.nullcontext():
            yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = before
