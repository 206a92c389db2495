"""The table of ops, and the way from a public function to its arguments' framework."""

from __future__ import annotations

import importlib
import numbers
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol, TypeVar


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
_Results = TypeVar("_Results")

ARRAY_KINDS = ("Array", "Array | None")
OPS: dict[str, Op] = {}


class Op:
    """`kinds` are the function's annotations, as they are spelt."""

    def __init__(self, function: Callable[..., Any], rule: Rule, strided: bool) -> None:
        annotations: dict[str, str] = dict(function.__annotations__)
        self.name = function.__name__
        self.results = annotations.pop("return").count("Array")
        self.parameters = tuple(annotations)
        self.kinds = tuple(annotations.values())
        self.defaults = function.__defaults__ or ()
        self.arrays = tuple(i for i, kind in enumerate(self.kinds) if kind in ARRAY_KINDS)
        self.rule = rule
        self.strided = strided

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
            if kind == "DType" or (kind == "Array | None" and value is None):
                return value
            if isinstance(value, array if kind in ARRAY_KINDS else symbolic):
                return value
            if (kind, type(value)) in (("bool", bool), ("str", str)):
                return value
            if kind in ("int", "UInt64") and _is_number(value, numbers.Integral):
                return int(value)
            if kind == "float" and _is_number(value, numbers.Real):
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
                    f"{self.name}: {name} is of type {_type_name(value)}, but must be {wanted}"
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
    "bool": "a bool",
    "str": "a str",
    "Sequence[int]": "a tuple of ints",
}


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _type_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def op(rule: Rule, strided: bool = False) -> Callable[[_Function], _Function]:
    """Enters a function in the table. `rule` takes its arguments and describes its outputs.

    A `strided` op takes its inputs as they lie, and any other gets dense copies.
    """

    def enter(function: _Function) -> _Function:
        OPS[function.__name__] = Op(function, rule, strided)
        return function

    return enter


# By the class of the first argument, and then by the op's name.
_bound: dict[type, dict[str, Callable[..., Any]]] = {}


def _bind_all(name: str, first: object) -> dict[str, Callable[..., Any]]:
    for framework, array in (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array")):
        if isinstance(first, getattr(sys.modules.get(framework), array, ())):
            bind = importlib.import_module(f"warpsmith._frameworks.{framework}").bind
            return _bound.setdefault(type(first), {op.name: bind(op) for op in OPS.values()})
    raise TypeError(
        f"{name}: {OPS[name].parameters[0]} is of type {_type_name(first)}, "
        "but must be a PyTorch tensor, a CuPy array or a JAX array, on a CUDA GPU"
    )


def call(name: str, *arguments: Any) -> _Results:  # type: ignore[type-var]
    """The caller's signature says what the results are."""
    results: _Results
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling():
        # torch.compile carries out an import as it traces, so this may be the first use.
        import warpsmith.torch  # noqa: F401

        results = getattr(torch.ops.warpsmith, name)(*arguments)
    else:
        bound = _bound.get(type(arguments[0])) or _bind_all(name, arguments[0])
        results = bound[name](*arguments)
    return results
