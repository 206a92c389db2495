"""A call's arguments or results as flat arrays for the judge, and back."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from warpsmith._judge import ProblemError
from warpsmith._judge.definition import DTYPE_NAMES
from warpsmith._suites.settings import Record

# All other types are bytes to the judge.
_NATIVE = DTYPE_NAMES | {torch.float64: "f64"}
REALS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def dtype_of(leaf: Record) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, leaf["dtype"])
    return dtype


def flatten(value: Any, tensors: list[Tensor]) -> Any:
    """Appends its tensors, and gives the rest in a form that JSON holds."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return {"tensor": len(tensors) - 1}
    if isinstance(value, tuple | list):
        kind = "tuple" if isinstance(value, tuple) else "list"
        return {kind: [flatten(it, tensors) for it in value]}
    if isinstance(value, dict):
        return {"dict": [[flatten(it, tensors) for it in pair] for pair in value.items()]}
    if isinstance(value, torch.dtype):
        return {"dtype": dtype_name(value)}
    if value is None or isinstance(value, int | float | str):
        return {"value": value}
    raise ProblemError(
        f"a {type(value).__name__} cannot be passed between processes; only tensors, numbers, "
        "text, and tuples, lists and dicts of them can"
    )


def rebuild(tree: Any, tensors: Sequence[Tensor]) -> Any:
    ((kind, held),) = tree.items()
    if kind == "tensor":
        return tensors[held]
    if kind in ("tuple", "list"):
        return (tuple if kind == "tuple" else list)(rebuild(it, tensors) for it in held)
    if kind == "dict":
        return {rebuild(key, tensors): rebuild(it, tensors) for key, it in held}
    return getattr(torch, held) if kind == "dtype" else held


def _span(shape: Sequence[int], strides: Sequence[int]) -> int:
    steps = zip(shape, strides, strict=True)
    return 0 if 0 in shape else 1 + sum((extent - 1) * stride for extent, stride in steps)


def describe(tensor: Tensor) -> Record:
    """With its strides, and the array in which the judge holds it."""
    native = tensor.dtype in _NATIVE
    span = _span(tensor.shape, tensor.stride())
    shaped = native and tensor.is_contiguous() and tensor.dim() > 0
    return {
        "shape": list(tensor.shape),
        "strides": list(tensor.stride()),
        "dtype": dtype_name(tensor.dtype),
        "stored": _NATIVE.get(tensor.dtype, "u8"),
        "extents": list(tensor.shape) if shaped else [span * (1 if native else tensor.itemsize)],
        "bytes": span * tensor.itemsize,
        "requires_grad": tensor.requires_grad,
    }


def view(array: Tensor, leaf: Record) -> Tensor:
    """An array of reals keeps its own type, which may be wider than the leaf's."""
    flat = array.view(-1)
    if not array.is_floating_point():
        flat = flat.view(dtype_of(leaf))
    tensor = flat.as_strided(leaf["shape"], leaf["strides"])
    return tensor.requires_grad_() if leaf["requires_grad"] else tensor


def stored(tensor: Tensor) -> Tensor:
    """The inverse of `view`: all the memory that it spans."""
    flat = tensor.detach().as_strided((_span(tensor.shape, tensor.stride()),), (1,))
    return flat if tensor.dtype in _NATIVE else flat.view(torch.uint8)


def bytes_of(tensor: Tensor) -> int:
    return _span(tensor.shape, tensor.stride()) * tensor.itemsize
