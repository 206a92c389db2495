"""Runs an op's PyTorch reference, eager or compiled, on the judge's arrays."""

import contextlib
import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import warpsmith
from warpsmith import _reference
from warpsmith._judge.protocol import Message, Stopped
from warpsmith._judge.tensors import VERSION, as_tensor, release_memory, require_gpu


def _compiled(reference: _reference.Reference, options: dict[str, Any]) -> _reference.Reference:
    """For one case: its sizes and scalars are constants, as they would be in a model."""
    # A pool of compilers takes longer to start than the one or two kernels take to build.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    # Inductor pickles, and pickle asks every loaded module for `torch`. That would import
    # warpsmith.torch, which fails in a build without the extension module.
    vars(warpsmith).setdefault("torch", None)
    # After a few shapes of one function, Dynamo would fall back to eager mode.
    torch.compiler.reset()

    def call(*inputs: torch.Tensor) -> Any:
        return reference(*inputs, **options)

    return torch.compile(call, dynamic=False)


class TorchPeer:
    """PyTorch allocates its own result, so the copy to the judge's output is not timed."""

    def __init__(self, request: Message) -> None:
        self.versions = {"pytorch": VERSION}
        self._compiles = request["runner"] == "torch.compile"
        reference = _reference.find(request["op"])
        if reference is None or (request["timed"] and isinstance(reference, _reference.Oracle)):
            raise Stopped("stub")
        # A Python loop would be unrolled, and a prepared reference times only a library's call.
        if self._compiles and isinstance(reference, _reference.Oracle | _reference.Prepared):
            raise Stopped("stub")
        self._reference = reference
        self._narrow = {"f16": torch.float16, "bf16": torch.bfloat16}.get(request["precision"])
        self._autocast: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        lower = request["precision"] != "f32"
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = lower
        self._bound: Callable[[], Any] | None = None
        self._timed: Callable[[], Any] | None = None
        self._outputs: list[torch.Tensor] = []
        self._result: Any = None

    def bind(self, arguments: list[Message]) -> None:
        require_gpu(arguments)
        function = getattr(self._reference, "function", self._reference)
        wanted = () if inspect.isbuiltin(function) else inspect.signature(function).parameters
        options = {a["name"]: a["value"] for a in arguments if a.get("name") in wanted}
        inputs = [as_tensor(a) for a in arguments if a["kind"] in ("input", "in place")]
        if self._narrow and any(it.dtype == torch.float32 for it in inputs):
            self._autocast = torch.autocast(inputs[0].device.type, self._narrow)
        if self._compiles:
            self._bound = partial(_compiled(self._reference, options), *inputs)
        else:
            self._bound = partial(self._reference, *inputs, **options)
        self._outputs = [as_tensor(a) for a in arguments if a["kind"] in ("output", "in place")]

    def refresh(self) -> None:
        assert self._bound is not None
        with self._autocast:
            self._timed = (
                self._bound() if isinstance(self._reference, _reference.Prepared) else self._bound
            )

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
        release_memory()
