"""The example call: its tensors, their names, and which of their extents are dynamic."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch.utils import _pytree as pytree

from warpsmith._aot.tables import Error, shown, unknown
from warpsmith._aot.tracing.recorder import dense_order
from warpsmith._aot.tracing.sizes import Sizes, fresh_name
from warpsmith._aot.tracing.symbols import SYMBOLIC


@dataclass(frozen=True)
class Input:
    name: str
    example: torch.Tensor
    shape: list[str]
    order: tuple[int, ...]
    """Its axes from the outermost in memory."""

    def extents(self, sizes: Mapping[str, Any]) -> list[Any]:
        return [int(extent) if extent.isdigit() else sizes[extent] for extent in self.shape]


def _names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError):
        return ["x"] * count
    names = [p.name for p in parameters if p.kind <= p.VAR_POSITIONAL]
    return [*names, *(names[-1:] or ["x"]) * count][:count]


def _tensors(name: str, value: Any, dims: Any) -> Iterator[tuple[str, torch.Tensor, Any]]:
    """Each with its entry of dynamic_shapes, which is laid out as the inputs are."""
    if isinstance(value, torch.Tensor):
        yield name, value, dims
    elif not pytree.tree_is_leaf(value):
        parts = pytree.tree_flatten_with_path(value, is_leaf=lambda part: part is not value)[0]
        for (entry,), part in parts:
            key = getattr(entry, "idx", getattr(entry, "key", getattr(entry, "name", None)))
            try:
                inner = None if dims is None else dims[key]
            except (LookupError, TypeError):
                raise Error(f"dynamic_shapes has no entry {key!r} for {name}") from None
            yield from _tensors(f"{name}_{key}", part, inner)


def _parts(result: Any) -> Iterator[Any]:
    for leaf in pytree.tree_leaves(result):
        if dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            yield from _parts([getattr(leaf, field.name) for field in dataclasses.fields(leaf)])
        else:
            yield leaf


def _hides_tensors(value: Any, depth: int = 3) -> bool:
    if isinstance(value, torch.nn.Module | ModuleType | type) or depth == 0:
        return False
    parts = pytree.tree_leaves(getattr(value, "__dict__", {}))
    return any(torch.is_tensor(part) or _hides_tensors(part, depth - 1) for part in parts)


class Example:
    def __init__(
        self, function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any], dynamic: Any
    ) -> None:
        self.function = function
        args = (args,) if isinstance(args, torch.Tensor) else args
        if not isinstance(args, tuple | list):
            raise Error(f"example_inputs is {shown(args)}, but must be a tuple of the arguments")
        self._leaves, self._structure = pytree.tree_flatten((tuple(args), dict(kwargs)))
        names, values = [*_names(function, len(args)), *kwargs], [*args, *kwargs.values()]
        found = [
            t
            for entry in zip(names, values, self._entries(dynamic, names), strict=True)
            for t in _tensors(*entry)
        ]
        if not found:
            raise Error("example_inputs has no tensor")
        self.notes = dict.fromkeys(
            f"the tensors inside its {type(leaf).__name__} are fixed, and are no inputs"
            for leaf in self._leaves
            if not torch.is_tensor(leaf) and _hides_tensors(leaf)
        )
        """Of what is left out."""
        taken: list[str] = []
        for name, _, _ in found:
            taken.append(fresh_name(name, taken))
        self.sizes = Sizes()
        self.inputs = [
            self._input(n, x, dims, taken) for n, (_, x, dims) in zip(taken, found, strict=True)
        ]

    @staticmethod
    def _entries(dynamic: Any, names: list[str]) -> list[Any]:
        if dynamic is None or isinstance(dynamic, Mapping):
            for name in set(dynamic or ()).difference(names):
                raise unknown("argument in dynamic_shapes", str(name), names)
            return [(dynamic or {}).get(name) for name in names]
        if not isinstance(dynamic, tuple | list) or len(dynamic) > len(names):
            raise Error(f"dynamic_shapes must be a dict, or a tuple of up to {len(names)} entries")
        return [*dynamic, *[None] * len(names)][: len(names)]

    def _input(self, name: str, tensor: torch.Tensor, dims: Any, taken: list[str]) -> Input:
        if not isinstance(dims, Mapping | tuple | list | None):
            raise Error(
                f"dynamic_shapes has {shown(dims)} for {name}, but needs one such as {{0: 'n'}}"
            )
        shape = list(map(str, tensor.shape))
        for axis, dim in dims.items() if isinstance(dims, Mapping) else enumerate(dims or ()):
            if not isinstance(axis, int) or not -tensor.dim() <= axis < tensor.dim():
                raise Error(
                    f"dynamic_shapes has the axis {axis!r} for {name}, of rank {tensor.dim()}"
                )
            place = f"{name}.shape[{axis % tensor.dim()}]"
            shape[axis] = self.sizes.add(dim, tensor.shape[axis], place, taken) or shape[axis]
        return Input(name, tensor, shape, dense_order(tensor) or tuple(range(tensor.dim())))

    def call(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """The tensors that the function returns, when it is given these."""
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in self._leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self._structure)
        results = list(_parts(self.function(*args, **kwargs)))
        for result in results:
            if not isinstance(result, torch.Tensor | None):
                kind = (
                    "number"
                    if isinstance(result, (int, float, *SYMBOLIC))
                    else type(result).__name__
                )
                self.notes[f"it returns a {kind}, which is left out, as outputs are tensors"] = None
        return [result for result in results if isinstance(result, torch.Tensor)]

    def copies(self) -> list[torch.Tensor]:
        return [
            i.example.detach().clone().requires_grad_(i.example.requires_grad) for i in self.inputs
        ]
