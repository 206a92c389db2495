"""What a trace holds. Every size in it is the text of a formula."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from warpsmith._aot.tables import Json


@dataclass(eq=False)
class Buffer:
    """One allocation."""

    number: int
    owner: "Value" = field(init=False)
    """The tensor that it was made for."""
    order: tuple[int, ...] | None = None
    """The owner's axes from the outermost in memory, if it fills the buffer."""
    is_blank: bool = False
    """Whether it was made with no values but perhaps zeros, so that a node can make it itself."""
    constant: torch.Tensor | None = None
    """A weight, or another tensor that was there before the call."""

    def shape(self) -> list[str]:
        """Of the contiguous tensor that has its bytes."""
        assert self.order is not None
        return [self.owner.shape[axis] for axis in self.order]


@dataclass(eq=False)
class Value:
    """A tensor."""

    buffer: Buffer
    dtype: torch.dtype
    shape: tuple[str, ...]
    maker: "Call | None" = None


@dataclass(eq=False)
class Call:
    """Of a PyTorch function."""

    kind: Literal["view", "allocate", "zero", "compute"]
    buffers: list[Buffer]
    """Those that it zeroes, or for a computation all that it is given."""
    function: Callable[..., Any] | None = None
    arguments: Any = ((), {})
    results: list[Value] = field(default_factory=list)
    mutates: bool = False


@dataclass(eq=False)
class Launch:
    step: Json
    """As in a manifest, but that each pointer's "tensor" is a Buffer."""
    buffers: dict[Buffer, str]
    """With the first parameter that points to each."""
    written: set[Buffer]


Event = Call | Launch


class Device:
    """Marks a device among the arguments of a recorded call."""


def mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    """With each leaf changed. Unlike PyTorch's trees, this also looks into slices."""
    if isinstance(item, slice):
        return slice(*mapped((item.start, item.stop, item.step), change))
    if isinstance(item, tuple | list):
        return (list if isinstance(item, list) else tuple)(mapped(part, change) for part in item)
    if isinstance(item, dict):
        return {key: mapped(part, change) for key, part in item.items()}
    return change(item)


def leaves(item: Any, kind: type | tuple[type, ...]) -> list[Any]:
    found: list[Any] = []
    mapped(item, found.append)
    return [leaf for leaf in found if isinstance(leaf, kind)]
