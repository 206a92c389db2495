"""A bundle's node as a PyTorch op, which `torch.compile` and `torch.export` can hold."""

import functools
import threading
import weakref
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from warpsmith._aot import bundle, onnx_export
from warpsmith._aot.launcher import Launcher, Shaped
from warpsmith._aot.tables import Error
from warpsmith._aot.torch_tensors import DTYPES, described, dtype_name

_MOST_SHAPES = 1024
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class _Thread(threading.local):
    device = -1
    """The one whose context this thread is known to have."""


_thread = _Thread()


def is_real(tensor: object) -> bool:
    return type(tensor) in _PLAIN


def is_unobserved(inputs: Sequence[torch.Tensor]) -> bool:
    """Whether a call may skip PyTorch's dispatcher, which takes about as long as a launch."""
    for tensor in inputs:
        if type(tensor) not in _PLAIN or (tensor.requires_grad and torch.is_grad_enabled()):
            return False
    return (
        len(inputs) > 0
        and inputs[0].is_cuda
        and not torch.overrides.has_torch_function(inputs)
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._is_tracing()
    )


class Opened:
    def __init__(self, data: bytes, key: str) -> None:
        self.data, self.key = data, key
        about = bundle.unpack(data)[0]
        self.node = about["node"]
        self._realigns = "plans" in about
        self._shaped: dict[object, tuple[Shaped, list[tuple[Any, torch.dtype]]]] = {}

    @functools.cached_property
    def _launcher(self) -> Launcher:
        return Launcher(self.data)

    def output_dtypes(self, inputs: Sequence[torch.Tensor]) -> list[torch.dtype]:
        name, known = self.node["name"], self.node["inputs"]
        if len(inputs) != len(known) or not all(isinstance(t, torch.Tensor) for t in inputs):
            raise TypeError(f"{name} takes the tensors {', '.join(i['name'] for i in known)}")
        for tensor, declared in zip(inputs, known, strict=True):
            least, most = declared["ranks"]
            if not least <= tensor.dim() <= most:
                ranks = f"from {least} to {most}" if least < most else least
                raise ValueError(
                    f"{name}: {declared['name']} has rank {tensor.dim()}, but must have {ranks}"
                )
        given = list(map(dtype_name, inputs))
        try:
            variant = bundle.variant_for(self.node, given)
        except ValueError as error:
            raise TypeError(f"{name}: {error}") from None
        return [DTYPES[dtype] for dtype in self.node["dtypes"][variant][len(given) :]]

    def attributes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """All of them, in the manifest's order and types."""
        values = {}
        for attribute in self.node["attributes"]:
            name, real = attribute["name"], attribute["type"] == "float"
            value = given.get(name, attribute["default"])
            if not isinstance(value, (int, float) if real else (int, torch.SymInt)):
                state = "missing" if value is None else repr(value)
                raise TypeError(
                    f"{self.node['name']}: the attribute {name} is {state}, "
                    f"but must be a plain {attribute['type']}"
                )
            values[name] = float(value) if real else value + 0
        for name in given:
            if name not in values:
                raise TypeError(f"{self.node['name']} has no attribute {name}")
        return values

    def named(self, wholes: Sequence[int], reals: Sequence[float]) -> dict[str, float]:
        lists: dict[str, Any] = {"int": iter(wholes), "float": iter(reals)}
        return {a["name"]: next(lists[a["type"]]) for a in self.node["attributes"]}

    def _shape(
        self, inputs: Sequence[torch.Tensor], attributes: Mapping[str, float]
    ) -> tuple[Shaped, list[tuple[Any, torch.dtype]]]:
        dtypes, device = self.output_dtypes(inputs), inputs[0].device
        if any(tensor.device != device for tensor in inputs):
            raise ValueError(f"{self.node['name']}: the inputs are not all on {device}")
        if len(self._shaped) >= _MOST_SHAPES:
            self._shaped.clear()
        shaped = Shaped(
            self._launcher, list(map(described, inputs)), self.attributes(attributes), len(dtypes)
        )
        return shaped, [(t.shape, dtype) for t, dtype in zip(shaped.outputs, dtypes, strict=True)]

    def run(
        self, inputs: Sequence[torch.Tensor], attributes: Mapping[str, float]
    ) -> list[torch.Tensor]:
        """On the current stream. What depends only on shapes is kept from call to call."""
        device = inputs[0].device
        index = device.index
        if index != _thread.device or index != torch._C._cuda_getDevice():
            with torch.cuda.device(device):
                torch.cuda.set_device(device)  # It gives a new thread the device's context.
                _thread.device = index
                return self.run(inputs, attributes)
        key = repr(attributes), *[(t.shape, t.dtype, t.get_device()) for t in inputs]
        found = self._shaped.get(key)
        if found is None:
            found = self._shaped[key] = self._shape(inputs, attributes)
        shaped, made = found
        kept, addresses = [], []
        for tensor in inputs:
            address = tensor.data_ptr()
            if not tensor.is_contiguous() or tensor.is_neg() or (address & 15 and self._realigns):
                kept.append(tensor.clone(memory_format=torch.contiguous_format))
                address = kept[-1].data_ptr()
            addresses.append(address)
        outputs = [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in made]
        workspace = 0
        if shaped.workspace_bytes:
            kept.append(torch.empty(shaped.workspace_bytes, dtype=torch.uint8, device=device))
            workspace = kept[-1].data_ptr()
        stream = torch._C._cuda_getCurrentRawStream(index)
        shaped.run(*addresses, *[output.data_ptr() for output in outputs], workspace, stream)
        return outputs


_open: "weakref.WeakValueDictionary[str, Opened]" = weakref.WeakValueDictionary()


def opened(data: bytes, path: Path) -> Opened:
    """Its key has the path, for a saved program, and a checksum, for a compiler's cache."""
    key = f"{zlib.crc32(data):08x}:{path}"
    return _open.get(key) or _open.setdefault(key, Opened(data, key))


@functools.lru_cache(256)
def find(key: str) -> Opened:
    """A graph may outlive its Node, or come from another process."""
    path = Path(key.partition(":")[2])
    found = _open.get(key) or opened(bundle.load(path), path)
    if found.key != key:
        raise Error(f"{path} has changed since this graph was made")
    return found


_library = torch.library.Library("warpsmith_deploy", "DEF")  # type: ignore[no-untyped-call]
_library.define("node(str bundle, Tensor[] inputs, SymInt[] wholes, float[] reals) -> Tensor[]")  # type: ignore[no-untyped-call]
OP = torch.ops.warpsmith_deploy.node.default


@torch.library.impl(_library, "node", "CUDA")
def _run(
    key: str, inputs: list[torch.Tensor], wholes: list[int], reals: list[float]
) -> list[torch.Tensor]:
    node = find(key)
    return node.run(inputs, node.named(wholes, reals))


@torch.library.register_fake("warpsmith_deploy::node", lib=_library)  # type: ignore[untyped-decorator]
def _fake(
    key: str, inputs: list[torch.Tensor], wholes: list[int], reals: list[float]
) -> list[torch.Tensor]:
    node = find(key)
    dtypes = node.output_dtypes(inputs)
    shapes = onnx_export.output_shapes(node.node, inputs, node.named(wholes, reals))
    return [inputs[0].new_empty(s, dtype=dtype) for s, dtype in zip(shapes, dtypes, strict=True)]


def call(
    key: str, inputs: list[torch.Tensor], wholes: list[int], reals: list[float]
) -> Sequence[torch.Tensor]:
    """The op, or while an ONNX exporter records, the plugins' node."""
    if not torch.onnx.is_in_onnx_export():
        return list(OP(key, inputs, wholes, reals))
    node = find(key)
    return onnx_export.record(
        node.node, inputs, node.named(wholes, reals), node.output_dtypes(inputs)
    )
