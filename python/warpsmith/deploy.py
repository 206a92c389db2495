"""A kernel from `warpsmith aot` in a PyTorch model: run it, and export it as one ONNX node."""

import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from warpsmith._aot import bundle as _bundle
from warpsmith._aot import onnx_export as _onnx_export
from warpsmith._aot.launcher import Launcher as _Launcher
from warpsmith._aot.torch_tensors import DTYPES as _DTYPES
from warpsmith._aot.torch_tensors import described as _described
from warpsmith._aot.torch_tensors import dtype_name as _dtype_name

__all__ = ["Node"]


class Node:
    """Call it with the manifest's inputs in order, and its attributes by name.

    Under `torch.onnx.export` it becomes the node that the bundle's plugins implement. Otherwise
    CUDA tensors run the bundle's own code on the current stream. `reference`, which takes the same
    arguments, serves all other tensors, and any call that needs a gradient.
    """

    def __init__(
        self, bundle: str | os.PathLike[str], reference: Callable[..., Any] | None = None
    ) -> None:
        self._path = Path(bundle).absolute()
        self._node = _bundle.read(self._path)[0]["node"]
        if self._node is None:
            raise ValueError(f"{bundle} has no inputs and outputs; compile a manifest with them")
        self._reference = reference
        self._launcher: _Launcher | None = None
        self._opening = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a module that holds one can be copied and pickled."""
        return Node, (self._path, self._reference)

    def __call__(self, *inputs: torch.Tensor, **attributes: float) -> Any:
        """The output, or a tuple of them."""
        dtypes, values = self._output_dtypes(inputs), self._attributes(attributes)
        needs_gradient = torch.is_grad_enabled() and any(t.requires_grad for t in inputs)
        if torch.onnx.is_in_onnx_export():
            outputs = _onnx_export.record(self._node, inputs, values, dtypes)
        elif inputs[0].is_cuda and not needs_gradient:
            outputs = self._run(inputs, values)
        elif self._reference is not None:
            return self._reference(*inputs, **values)
        else:
            cause = "an input requires grad" if needs_gradient else "the inputs are not on a GPU"
            raise ValueError(f"{self._node['name']}: {cause}, and the Node has no reference")
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _output_dtypes(self, inputs: Sequence[torch.Tensor]) -> list[torch.dtype]:
        name, known = self._node["name"], self._node["inputs"]
        if len(inputs) != len(known) or not all(isinstance(t, torch.Tensor) for t in inputs):
            raise TypeError(f"{name} takes the tensors {', '.join(i['name'] for i in known)}")
        for tensor, declared in zip(inputs, known, strict=True):
            least, most = declared["ranks"]
            if not least <= tensor.dim() <= most:
                ranks = f"from {least} to {most}" if least < most else least
                raise ValueError(
                    f"{name}: {declared['name']} has rank {tensor.dim()}, but must have {ranks}"
                )
        given = list(map(_dtype_name, inputs))
        try:
            variant = _bundle.variant_for(self._node, given)
        except ValueError as error:
            raise TypeError(f"{name}: {error}") from None
        return [_DTYPES[dtype] for dtype in self._node["dtypes"][variant][len(given) :]]

    def _attributes(self, given: dict[str, float]) -> dict[str, float]:
        """All of them, in the manifest's order and types."""
        values: dict[str, float] = {}
        for attribute in self._node["attributes"]:
            name, real = attribute["name"], attribute["type"] == "float"
            value = given.pop(name, attribute["default"])
            if not isinstance(value, int | float if real else int):
                state = "missing" if value is None else repr(value)
                raise TypeError(
                    f"{self._node['name']}: the attribute {name} is {state}, "
                    f"but must be a plain {attribute['type']}"
                )
            values[name] = float(value) if real else int(value)
        if given:
            raise TypeError(f"{self._node['name']} has no attribute {next(iter(given))}")
        return values

    def _run(
        self, inputs: Sequence[torch.Tensor], attributes: dict[str, float]
    ) -> list[torch.Tensor]:
        device = inputs[0].device
        if any(tensor.device != device for tensor in inputs):
            raise ValueError(f"{self._node['name']}: the inputs are not all on {device}")
        with self._opening:
            self._launcher = self._launcher or _Launcher(self._path)
        dense = [tensor.resolve_neg().contiguous() for tensor in inputs]
        given = list(map(_described, dense))
        shapes = self._launcher.infer(given, attributes, len(self._node["outputs"]))
        outputs = [torch.empty(s.shape, dtype=_DTYPES[s.dtype], device=device) for s in shapes]
        with torch.cuda.device(device):
            torch.cuda.set_device(device)  # It gives a new thread the device's context.
            stream = torch.cuda.current_stream().cuda_stream
            self._launcher.run(given, list(map(_described, outputs)), attributes, stream)
        return outputs
