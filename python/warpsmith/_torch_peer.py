"""Runs an op's PyTorch form, eager or compiled, on the judge's arrays."""

import contextlib
import ctypes
import inspect
import math
import os
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

import warpsmith
from warpsmith import _forms
from warpsmith._worker import Message, Stopped

VERSION = str(torch.__version__)

_DTYPES = {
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


def _as_tensor(array: dict[str, Any]) -> torch.Tensor:
    """A view of the judge's memory."""
    dtype = _DTYPES[array["dtype"]]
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


def _require_gpu(arguments: list[Message]) -> None:
    if any(a.get("on_gpu") for a in arguments) and not torch.cuda.is_available():
        raise Stopped("skipped", f"PyTorch {VERSION} cannot use the GPU")


def _release_memory() -> None:
    if torch.cuda.memory_reserved() > 1 << 30:
        torch.cuda.empty_cache()


def _compiled(form: _forms.Form, options: dict[str, Any]) -> _forms.Form:
    """For one case: its sizes and scalars are constants, as they would be in a model."""
    # A pool of compilers takes longer to start than the one or two kernels take to build.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    # Inductor pickles, and pickle asks every loaded module for `torch`. That would import
    # warpsmith.torch, which fails in a build without the extension module.
    vars(warpsmith).setdefault("torch", None)
    # After a few shapes of one function, Dynamo would fall back to eager mode.
    torch.compiler.reset()

    def call(*inputs: torch.Tensor) -> Any:
        return form(*inputs, **options)

    return torch.compile(call, dynamic=False)


class TorchPeer:
    """PyTorch allocates its own result, so the copy to the judge's output is not timed."""

    def __init__(self, request: Message) -> None:
        self.versions = {"pytorch": VERSION}
        self._compiles = request["runner"] == "torch.compile"
        form = _forms.find(request["op"])
        if form is None or (request["timed"] and isinstance(form, _forms.Oracle)):
            raise Stopped("stub")
        # A Python loop would be unrolled, and what is timed of a prepared form is a library's call.
        if self._compiles and isinstance(form, _forms.Oracle | _forms.Prepared):
            raise Stopped("stub")
        self._form = form
        self._narrow = {"f16": torch.float16, "bf16": torch.bfloat16}.get(request["precision"])
        self._autocast: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        lower = request["precision"] != "f32"
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = lower
        self._bound: Callable[[], Any] | None = None
        self._timed: Callable[[], Any] | None = None
        self._outputs: list[torch.Tensor] = []
        self._result: Any = None

    def bind(self, arguments: list[Message]) -> None:
        _require_gpu(arguments)
        function = getattr(self._form, "function", self._form)
        wanted = () if inspect.isbuiltin(function) else inspect.signature(function).parameters
        options = {a["name"]: a["value"] for a in arguments if a.get("name") in wanted}
        inputs = [_as_tensor(a) for a in arguments if a["kind"] in ("input", "in place")]
        if self._narrow and any(it.dtype == torch.float32 for it in inputs):
            self._autocast = torch.autocast(inputs[0].device.type, self._narrow)
        if self._compiles:
            self._bound = partial(_compiled(self._form, options), *inputs)
        else:
            self._bound = partial(self._form, *inputs, **options)
        self._outputs = [_as_tensor(a) for a in arguments if a["kind"] in ("output", "in place")]

    def refresh(self) -> None:
        assert self._bound is not None
        with self._autocast:
            self._timed = self._bound() if isinstance(self._form, _forms.Prepared) else self._bound

    def run(self) -> None:
        assert self._timed is not None
        self._result = None  # Frees the last result first, so that its memory is used again.
        with self._autocast:
            self._result = self._timed()

    def collect(self) -> None:
        results = self._result if isinstance(self._result, tuple) else (self._result,)
        for output, result in zip(self._outputs, results, strict=True):
            output.copy_(result.reshape(output.shape))

    def close(self) -> None:
        self._bound = self._timed = self._result = None
        self._outputs = []
        _release_memory()
