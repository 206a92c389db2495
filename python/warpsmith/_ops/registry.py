"""The table of ops: each one's signature, outputs and gradient."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

from warpsmith import _reference


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Array = TypeVar("Array", bound=SupportsDLPack)
"""A PyTorch tensor, a CuPy array or a JAX array. A call's results are of its inputs' kind."""

DType = Any
"""A dtype of the arrays' framework."""

UInt64 = int

Arguments = tuple[Any, ...]
# A shape, and a dtype: the framework's, its name, or None for that of the first input.
Output = tuple[Sequence[int], DType]
Rule = Callable[..., list[Output]]
_Function = TypeVar("_Function", bound=Callable[..., Any])

ARRAY_KINDS = ("Array", "Array | None")
OPS: dict[str, Op] = {}


class NoGradient(enum.Enum):
    INTEGERS = enum.auto()
    """The results are integers, which none flows through."""
    REFUSED = enum.auto()
    """An input that requires one is an error."""


@dataclass(frozen=True)
class AsProduct:
    """The op is beta * addend + alpha * matmul(a, b), whose gradients are products again."""

    parts: Callable[..., Arguments]
    """From the op's arguments to the addend, a, b, and (beta, alpha, plain)."""


class AsAttention:
    """The op is attention, which has a backward kernel."""


Gradient = NoGradient | AsProduct | AsAttention | str | Callable[..., Any]
"""For the last two kinds, the backward pass works the op out again and differentiates that. A str
names its PyTorch reference. A function takes the `torch` module, and then the op's arguments."""


class Op:
    """`kinds` are the function's annotations, as they are spelt."""

    def __init__(
        self, function: Callable[..., Any], rule: Rule, strided: bool, gradient: Gradient | None
    ) -> None:
        annotations: dict[str, str] = dict(function.__annotations__)
        self.name = function.__name__
        self.results = annotations.pop("return").count("Array")
        self.parameters = tuple(annotations)
        self.kinds = tuple(annotations.values())
        self.defaults = function.__defaults__ or ()
        self.arrays = tuple(i for i, kind in enumerate(self.kinds) if kind in ARRAY_KINDS)
        self.rule = rule
        self.strided = strided
        self.gradient = gradient or self.name.replace("_", "-")

    @cached_property
    def launch(self) -> Callable[[Arguments, list[Any], int | None], None]:
        """Takes the arguments, the outputs, and a stream or None for the framework's current."""
        from warpsmith import _extension

        return _extension.load().Launcher(self.name, self.parameters)  # type: ignore[no-any-return]

    def outputs(self, arguments: Arguments) -> list[Output]:
        try:
            return self.rule(*arguments)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None

    def returned(self, outputs: list[Any]) -> Any:
        return outputs[0] if self.results == 1 else tuple(outputs)

    def checked(
        self, arguments: Arguments, array: type, noun: str, symbolic: tuple[type, ...] = ()
    ) -> Arguments:
        """The arguments, with scalars as Python's own types. Refuses any of a wrong type."""

        def accepted(kind: str, value: Any) -> Any:
            if kind == "DType" or (kind.endswith("| None") and value is None):
                return value
            if isinstance(value, array if kind in ARRAY_KINDS else symbolic):
                return value
            if (kind, type(value)) in (("bool", bool), ("str", str)):
                return value
            if kind in ("int", "UInt64") and _is_number(value, numbers.Integral):
                return int(value)
            if kind in ("float", "float | None") and _is_number(value, numbers.Real):
                return float(value)
            if kind == "Sequence[int]" and isinstance(value, (tuple, list)):
                return tuple(accepted("int", item) for item in value)
            raise TypeError

        checked = []
        for name, kind, value in zip(self.parameters, self.kinds, arguments, strict=True):
            try:
                checked.append(accepted(kind, value))
            except TypeError:
                wanted = _WANTED.get(kind, f"{noun}, as {self.parameters[0]} is")
                raise TypeError(
                    f"{self.name}: {name} is of type {type_name(value)}, but must be {wanted}"
                ) from None
        return tuple(checked)

    def with_arrays(self, arguments: Arguments, convert: Callable[[Any], Any]) -> Arguments:
        """The arguments with each array converted."""
        converted = list(arguments)
        for i in self.arrays:
            if converted[i] is not None:
                converted[i] = convert(converted[i])
        return tuple(converted)


_WANTED = {
    "int": "an int",
    "UInt64": "an int",
    "float": "a float",
    "float | None": "a float or None",
    "bool": "a bool",
    "str": "a str",
    "Sequence[int]": "a tuple of ints",
}


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def type_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def op(
    rule: Rule,
    strided: bool = False,
    gradient: Gradient | None = None,
    reference: _reference.Reference | None = None,
) -> Callable[[_Function], _Function]:
    """Enters a function in the table. `rule` takes its arguments and describes its outputs.

    A `strided` op takes its inputs as they lie, and any other gets dense copies. The default
    gradient is that of the PyTorch reference of the function's name. A short `reference` can stand
    here, and takes the `torch` module first.
    """

    def enter(function: _Function) -> _Function:
        OPS[function.__name__] = Op(function, rule, strided, gradient)
        if reference:
            _reference.declare(function.__name__.replace("_", "-"), reference)
        return function

    return enter
