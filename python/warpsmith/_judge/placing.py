"""Runs code that asks for CUDA, unchanged, on another device."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_TORCH = torch.__path__[0]
_GENERATOR: Any = torch.Generator
_RECURRENCES = ("lstm", "gru", "rnn_tanh", "rnn_relu")


def _is_cuda(value: Any) -> bool:
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"


def _recurrence_shapes(func: Any, sequence: Tensor, *others: Any) -> tuple[Tensor, ...]:
    """From one step. On the meta device PyTorch takes each in Python, at seconds a layer."""
    axis = int(others[-1])  # batch_first
    output, *states = func(sequence.narrow(axis, 0, 1), *others)
    return output.new_empty((*sequence.shape[:2], output.shape[2])), *states


class _Placed(TorchFunctionMode):
    def __init__(self, device: torch.device, pretends: bool) -> None:
        self._device = device
        self._pretends = pretends

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = str(getattr(func, "__name__", "")), dict(kwargs or {})
        if name == "cuda":
            return args[0].to(self._device)
        if name == "to":
            args = [self._device if _is_cuda(it) else it for it in args]
        if _is_cuda(kwargs.get("device")):
            kwargs["device"] = self._device
        if self._device.type == "meta":
            if name == "linspace":  # Models read their constants from it.
                kwargs["device"] = "cpu"
            if name in _RECURRENCES and isinstance(args[3], bool):  # Else its input is packed.
                return _recurrence_shapes(func, *args)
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
