"""PyTorch's tensors, and the ops in torch.ops.warpsmith."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from warpsmith import _extension
from warpsmith._frameworks import torch_gradients
from warpsmith._ops.registry import OPS, Arguments, Op

if not hasattr(Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"warpsmith needs PyTorch 2.11 or later, but this is {torch.__version__}")

Allocator = Callable[[], Tensor]

_TENSORS = (Tensor, torch.nn.Parameter)
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# For each annotation, its type in a schema and the classes that need no closer look.
_KINDS: dict[str, tuple[str, tuple[type, ...]]] = {
    "Array": ("Tensor", _TENSORS),
    "Array | None": ("Tensor?", (*_TENSORS, type(None))),
    "int": ("int", (int,)),
    "UInt64": ("Scalar", (int,)),  # A schema's int is signed.
    "float": ("float", (float, int)),
    "float | None": ("float?", (float, int, type(None))),
    "bool": ("bool", (bool,)),
    "str": ("str", (str,)),
    "DType": ("ScalarType?", (torch.dtype, type(None))),
    "Sequence[int]": ("SymInt[]", (tuple, list)),
}


def _outputs(op: Op, arguments: Arguments) -> Iterator[tuple[Sequence[int], torch.dtype]]:
    for shape, dtype in op.outputs(arguments):
        yield shape, getattr(torch, dtype) if type(dtype) is str else dtype or arguments[0].dtype


def _allocate(op: Op, arguments: Arguments) -> list[Tensor]:
    # By keyword, or PyTorch's parser spends 2 us finding that the shape is no integer.
    new = arguments[0].new_empty
    return [new(size=shape, dtype=dtype) for shape, dtype in _outputs(op, arguments)]


def _allocator(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Allocator:
    """Inductor's own way skips the argument parser and the dispatcher, but takes no device."""
    empty = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}", None)
    if empty is None or (device.type != "cpu" and device.index != torch.cuda.current_device()):
        return partial(torch.empty, size=shape, dtype=dtype, device=device)
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return partial(empty, tuple(shape), tuple(strides), dtype)


def _plan(op: Op, arguments: Arguments) -> list[Allocator]:
    return [_allocator(*output, arguments[0].device) for output in _outputs(op, arguments)]


def _shortcut(op: Op, otherwise: Callable[[Arguments], Any]) -> Callable[..., Any]:
    """Launches at once where it can. src/bindings/torch_shortcut.hpp says when."""
    classes = tuple(_KINDS[kind][1] for kind in op.kinds)
    plan = partial(_plan, op)
    shortcut = _extension.load().TorchShortcut(
        op.launch, op.strided, classes, op.defaults, plan, otherwise
    )
    return shortcut.call  # type: ignore[no-any-return]


def bind(op: Op) -> Callable[..., Any]:
    return _shortcut(op, partial(_dispatch, op))


def _dispatch(op: Op, arguments: Arguments) -> Any:
    arguments = op.checked(arguments, Tensor, "a PyTorch tensor", _SYMBOLIC)
    if "DType" in op.kinds:
        dtype = arguments[op.kinds.index("DType")]
        if dtype is not None and not isinstance(dtype, torch.dtype):
            raise TypeError(f"{op.name}: dtype is {dtype!r}, but must be a torch.dtype or None")
    return getattr(torch.ops.warpsmith, op.name).default(*arguments)


def _real_kernel(op: Op, arguments: Arguments) -> Any:
    def readable(tensor: Tensor) -> Tensor:
        if tensor.layout is not torch.strided:
            raise TypeError(f"{op.name}: an input has layout {tensor.layout}, but must be strided")
        return tensor if op.strided else tensor.contiguous()

    arguments = op.with_arrays(arguments, readable)
    outputs = _allocate(op, arguments)
    op.launch(arguments, outputs, None)
    return op.returned(outputs)


def _fake_kernel(op: Op, *given: Any) -> Any:
    # The dispatcher drops any last arguments that are the defaults.
    arguments = given + op.defaults[len(op.defaults) + len(given) - len(op.kinds) :]
    for i in op.arrays:
        if arguments[i] is not None and arguments[i].device != arguments[0].device:
            raise ValueError(
                f"{op.name}: {op.parameters[i]} is on {arguments[i].device}, "
                f"but {op.parameters[0]} is on {arguments[0].device}"
            )
    return op.returned(_allocate(op, arguments))


def _schema(op: Op) -> str:
    defaults = [""] * (len(op.kinds) - len(op.defaults)) + [f"={value!r}" for value in op.defaults]
    parameters = (
        f"{_KINDS[kind][0]} {name}{default}"
        for name, kind, default in zip(op.parameters, op.kinds, defaults, strict=True)
    )
    results = ", ".join(["Tensor"] * op.results)
    return f"{op.name}({', '.join(parameters)}) -> ({results})"


def _register(op: Op) -> None:
    layout = torch.Tag.flexible_layout if op.strided else torch.Tag.needs_contiguous_strides
    _LIBRARY.define(_schema(op), tags=(torch.Tag.pt2_compliant_tag, layout))
    overload = getattr(torch.ops.warpsmith, op.name).default
    _LIBRARY.impl(op.name, _shortcut(op, partial(torch_gradients.record, op, overload)), "Autograd")
    # For every device, so that the launch itself can say what is wrong with one.
    _LIBRARY.impl(op.name, _shortcut(op, partial(_real_kernel, op)), "CompositeExplicitAutograd")
    torch.library.register_fake(overload, partial(_fake_kernel, op), lib=_LIBRARY)


_extension.load()  # If it is missing, that is said before anything is half registered.
_LIBRARY: Any = torch.library.Library("warpsmith", "DEF")  # type: ignore[no-untyped-call]
for _op in OPS.values():
    _register(_op)
