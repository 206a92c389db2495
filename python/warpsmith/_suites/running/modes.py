"""Runs a suite's code unchanged on another device, or at another precision."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

_NARROW = (torch.float32, torch.float16, torch.bfloat16)
_TORCH = torch.__path__[0]
_GENERATOR: Any = torch.Generator


def _name(function: Any) -> str:
    return str(getattr(function, "__name__", ""))


def _is_cuda(value: Any) -> bool:
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"


class _Placed(TorchFunctionMode):
    def __init__(self, device: torch.device, pretends: bool) -> None:
        self._device = device
        self._pretends = pretends

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = _name(func), dict(kwargs or {})
        if name == "cuda":
            return args[0].to(self._device)
        if name == "to":
            args = [self._device if _is_cuda(it) else it for it in args]
        if _is_cuda(kwargs.get("device")):
            kwargs["device"] = self._device
        if self._device.type == "meta":
            if name == "linspace":  # Models read their constants from it.
                kwargs["device"] = "cpu"
            if name in ("item", "cpu") and args[0].is_meta:
                return 1 if name == "item" else args[0]
        if self._pretends and name == "__get__" and func.__self__ is Tensor.is_cuda:
            caller = sys._getframe(1)
            while caller.f_back and caller.f_code.co_name == "__torch_function__":
                caller = caller.f_back
            return not caller.f_code.co_filename.startswith(_TORCH)
        return func(*args, **kwargs)


class _AnyGenerator(type):
    def __call__(cls, device: Any = "cpu") -> Any:
        return _GENERATOR("cpu")

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _GENERATOR)


@contextlib.contextmanager
def placed(device: torch.device, pretends: bool = False) -> Iterator[None]:
    """Off the GPU, what asks for CUDA gets `device`. If it `pretends`, `is_cuda` is true too."""
    if device.type == "cuda":
        yield
        return
    with (
        mock.patch.object(torch, "Generator", _AnyGenerator("Generator", (), {})),
        mock.patch.object(torch.cuda, "synchronize", lambda device=None: None),
        mock.patch.object(torch.cuda.device, "__init__", lambda it, _: setattr(it, "idx", -1)),
        _Placed(device, pretends),
    ):
        yield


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
