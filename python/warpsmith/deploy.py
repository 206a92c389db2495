"""Ships Triton kernels from PyTorch: one function as a node, or a whole model as an ONNX graph."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from warpsmith._aot import bundle as _bundle
from warpsmith._aot import gpus as _gpus
from warpsmith._aot import loading as _loading
from warpsmith._aot import torch_op as _torch_op

__all__ = ["Captured", "Exported", "Node", "capture", "export", "load"]


class Node:
    """Call it with the manifest's inputs in order, and its attributes by name.

    CUDA tensors run the bundle's own code on the current stream. Under `torch.compile` and
    `torch.export` it is one op, and under `torch.onnx.export` the node that the bundle's plugins
    implement. `reference`, which takes the same arguments, serves all other tensors, and any call
    that needs a gradient.
    """

    def __init__(
        self, bundle: str | os.PathLike[str], reference: Callable[..., Any] | None = None
    ) -> None:
        self.bundle = Path(bundle).absolute()
        self._opened = _torch_op.opened(_bundle.load(self.bundle), self.bundle)
        if self._opened.node is None:
            raise ValueError(f"{bundle} has no inputs and outputs; compile a manifest with them")
        self._reference = reference

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a module that holds one can be copied and pickled."""
        return Node, (self.bundle, self._reference)

    def __call__(self, *inputs: torch.Tensor, **attributes: float) -> Any:
        """The output, or a tuple of them."""
        if not torch.compiler.is_compiling() and _torch_op.is_unobserved(inputs):
            outputs = self._opened.run(inputs, attributes)
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        self._opened.output_dtypes(inputs)
        values = self._opened.attributes(attributes)
        needs_gradient = torch.is_grad_enabled() and any(t.requires_grad for t in inputs)
        if not torch.onnx.is_in_onnx_export() and (needs_gradient or not inputs[0].is_cuda):
            if self._reference is not None:
                return self._reference(*inputs, **values)
            if not torch.compiler.is_exporting():
                cause = (
                    "an input requires grad" if needs_gradient else "the inputs are not on a GPU"
                )
                name = self._opened.node["name"]
                raise ValueError(f"{name}: {cause}, and the Node has no reference")
        wholes = [value for value in values.values() if not isinstance(value, float)]
        reals = [value for value in values.values() if isinstance(value, float)]
        results = _torch_op.call(self._opened.key, list(inputs), wholes, reals)
        return results[0] if len(results) == 1 else tuple(results)


class Captured(Node):
    """The Node that `capture` made, with the files that it wrote."""

    def __init__(self, bundle: Path, libraries: list[Path]) -> None:
        super().__init__(bundle)
        self.manifest = self.bundle.with_suffix(".toml")
        self.libraries = libraries


@dataclass(frozen=True)
class Exported:
    """The files that `export` wrote."""

    graph: Path
    manifests: list[Path]
    libraries: list[Path]


def _name_of(function: Callable[..., Any]) -> str:
    from warpsmith._aot.tracing.sizes import fresh_name

    owner = getattr(function, "__self__", None)
    named = owner if isinstance(owner, type) else getattr(function, "func", function)
    return fresh_name(
        getattr(named, "__name__", type(named).__name__).replace("<lambda>", "node"), []
    )


def capture(
    function: Callable[..., Any],
    example_inputs: tuple[Any, ...],
    out: str | os.PathLike[str] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    name: str | None = None,
    arch: str | Collection[str] | None = None,
    emit: str | Collection[str] = (),
    cpu: str | None = None,
    verify: bool = True,
) -> Captured:
    """Makes one node of a function that launches Triton kernels, by running it on fake tensors.

    It writes NAME.toml, NAME.bundle and the libraries in `emit` to `out`, which is NAME.aot by
    default. `dynamic_shapes` is as for `torch.export`, and also takes plain names. Arguments that
    are no tensors are fixed. If the example is on a GPU, the autotuners' winners are taken from
    there, and `verify` compares the bundle with the function. `arch`, `emit` and `cpu` are as for
    `warpsmith aot`.
    """
    _loading.triton()
    from warpsmith._aot.tracing import capturing, inputs, session

    name = name or _name_of(function)
    example = inputs.Example(function, example_inputs, kwargs or {}, dynamic_shapes)
    work = session.Session(example, name, out or f"{name}.aot", arch=arch, emit=emit, cpu=cpu)
    libraries = capturing.capture(example, work, verify)
    return Captured(work.out / f"{name}.bundle", libraries)


def export(
    model: Callable[..., Any],
    example_inputs: tuple[Any, ...],
    out: str | os.PathLike[str],
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    name: str = "model",
    arch: str | Collection[str] | None = None,
    emit: str | Collection[str] = (),
    cpu: str | None = None,
    verify: bool = True,
    opset_version: int | None = None,
) -> Exported:
    """Writes a model as NAME.onnx, in which its Triton launches are nodes, and for each kind in
    `emit` one library of all those nodes. The other arguments are as for `capture`."""
    _loading.triton()
    from warpsmith._aot.tracing import exporting, inputs, session

    example = inputs.Example(model, example_inputs, kwargs or {}, dynamic_shapes)
    with torch.no_grad():
        work = session.Session(example, name, out, arch=arch, emit=emit, cpu=cpu)
    return Exported(*exporting.export(example, work, verify, opset_version))


def load(path: str | os.PathLike[str], arch: str = "sm_90") -> ModuleType:
    """Imports a Python file that expects a GPU. If there is none, the file is told of one of that
    architecture, and its top-level statements that need a real one are skipped."""
    _loading.triton()
    return _loading.module(Path(path), _gpus.architectures([arch])[-1])
