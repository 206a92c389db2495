"""A problem as its user gave it, checked and put into one form."""

import copy
import inspect
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import torch

from warpsmith._judge import ProblemError, formula, npy
from warpsmith._judge.formula import Formula, Numbers

Shape = Formula | Sequence[Formula]
Function = Callable[..., Any]
Source = Function | Path

DTYPE_NAMES = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int32: "i32",
    torch.int64: "i64",
}
_MOST_CASES = 1000


class Array:
    """An input or an output, for when a shape alone does not say enough.

    Without a `dtype` it takes the run's. `values` draws an input: it gets the shape, and by name
    whichever sizes it declares, as in `lambda shape, n: torch.randint(n, shape)`. The default is
    `torch.randn`, with a few outliers in some runs, and an input of integers has none.
    """

    def __init__(
        self, shape: Shape, dtype: torch.dtype | None = None, values: Function | None = None
    ) -> None:
        several = isinstance(shape, Sequence) and not isinstance(shape, str)
        extents: Any = shape if several else [shape]
        self.shape = tuple(map(formula.checked, extents))
        if dtype is not None and dtype not in DTYPE_NAMES:
            known = ", ".join(map(str, DTYPE_NAMES))
            raise ProblemError(f"the dtype is {dtype!r}, but must be one of {known}")
        if values is not None and not callable(values):
            raise ProblemError("`values` must be a function; a file belongs in a case")
        self.dtype = dtype
        self.values = values

    @property
    def _whole(self) -> bool:
        return self.dtype is not None and not self.dtype.is_floating_point


@dataclass
class Case:
    numbers: dict[str, int | float]
    sources: dict[str, Source] = field(default_factory=dict)  # In place of the inputs' own.

    @property
    def note(self) -> str:
        return ", ".join(
            source.name if isinstance(source, Path) else f"other {name}"
            for name, source in self.sources.items()
        )


def parameters_of(function: Function) -> Mapping[str, inspect.Parameter] | None:
    """None for a built-in function that does not tell."""
    try:
        return inspect.signature(getattr(function, "forward", function)).parameters
    except (TypeError, ValueError):
        return None


def _arrays(what: str, given: Mapping[str, Shape | Array]) -> dict[str, Array]:
    if not isinstance(given, Mapping) or not given:
        raise ProblemError(f"`{what}` must map names to shapes, such as {{'x': ('rows', 'n')}}")
    return {name: it if isinstance(it, Array) else Array(it) for name, it in given.items()}


def _slug(reference: Function) -> str:
    name = getattr(getattr(reference, "func", reference), "__name__", type(reference).__name__)
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "problem"


def _moved(module: torch.nn.Module, device: torch.device, dtype: torch.dtype) -> Function:
    return copy.deepcopy(module).to(device, dtype)


def _tolerance(name: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 <= value < math.inf:
        raise ProblemError(f"{name} is {value!r}, but must be a finite number, 0 or more")
    return float(value)


class Definition:
    def __init__(
        self,
        reference: Function,
        inputs: Mapping[str, Shape | Array],
        outputs: Mapping[str, Shape | Array],
        cases: Sequence[Mapping[str, Any]],
        edges: Sequence[Mapping[str, Any]],
        default_edges: bool,
        name: str | None,
        rtol: float | None,
        atol: float | None,
        work: Mapping[str, Formula | None],
    ) -> None:
        if not callable(reference):
            raise ProblemError(f"the reference is {reference!r}, but must be a function")
        self.reference = reference
        self.name = _slug(reference) if name is None else name
        self.inputs = _arrays("inputs", inputs)
        self.outputs = _arrays("outputs", outputs)
        self.arrays = self.inputs | self.outputs
        self.default_edges = default_edges
        self.measured = rtol is None and atol is None
        self.rtol = 1e-4 if rtol is None else _tolerance("rtol", rtol)
        self.atol = None if atol is None else _tolerance("atol", atol)
        self.work = {key: formula.checked(it) for key, it in work.items() if it is not None}
        self._parameters = parameters_of(reference)
        self._modules: dict[tuple[torch.device, torch.dtype], Function] = {}

        # A name that only enters an output's formula, such as a stride, is an option.
        extents = [extent for array in self.inputs.values() for extent in array.shape]
        extents += [
            it for array in self.outputs.values() for it in array.shape if it.isidentifier()
        ]
        self.sizes = list(dict.fromkeys(name for it in extents for name in formula.names_in(it)))
        self.cases = self._read_cases("cases", cases, least=1)
        self.edges = self._read_cases("edges", edges, least=0)
        if not self.cases:
            raise ProblemError("`cases` is empty, but needs at least one, such as [{'n': 4096}]")
        self.options = self._find_options()
        self._check_names()
        for case in self.cases + self.edges:
            self._complete(case)

    def shapes(self, numbers: Numbers) -> dict[str, tuple[int, ...]]:
        return {name: formula.shape_of(it.shape, numbers) for name, it in self.arrays.items()}

    def call(self, inputs: Sequence[torch.Tensor], numbers: Numbers) -> Any:
        """Calls the reference, with inputs by name if it has those names and else in order."""
        taken = self._parameters or {}
        values = {name: it for name, it in numbers.items() if self._takes(name)}
        reference = self._beside(inputs)
        if self._by_name(taken):
            return reference(**dict(zip(self.inputs, inputs, strict=True)), **values)
        return reference(*inputs, **values)

    def _beside(self, inputs: Sequence[torch.Tensor]) -> Function:
        """The reference, with any weights on the inputs' device and in their type."""
        if not isinstance(self.reference, torch.nn.Module):
            return self.reference
        reals = [it.dtype for it in inputs if it.is_floating_point()]
        key = (inputs[0].device, reals[0] if reals else torch.get_default_dtype())
        if key not in self._modules:
            untraced = torch.compiler.disable(_moved)  # type: ignore[no-untyped-call]
            self._modules[key] = untraced(self.reference, *key)
        return self._modules[key]

    def draws_by_default(self, case: Case) -> list[str]:
        """The inputs whose values the user left to the judge."""
        inputs = self.inputs.items()
        return [name for name, it in inputs if it.values is None and name not in case.sources]

    def _by_name(self, taken: Mapping[str, inspect.Parameter]) -> bool:
        return all(
            name in taken and taken[name].kind != inspect.Parameter.POSITIONAL_ONLY
            for name in self.inputs
        )

    def _takes(self, name: str) -> bool:
        taken = self._parameters
        if taken is not None and name in taken:
            return True
        open_ended = taken is None or any(it.kind == it.VAR_KEYWORD for it in taken.values())
        return open_ended and name not in self.sizes

    def _read_cases(self, what: str, cases: Sequence[Mapping[str, Any]], least: int) -> list[Case]:
        if not isinstance(cases, Sequence) or not all(isinstance(it, Mapping) for it in cases):
            raise ProblemError(f"`{what}` must be a list of dicts, such as [{{'n': 4096}}]")
        if len(cases) > _MOST_CASES:
            raise ProblemError(f"`{what}` has {len(cases)} cases, but may have {_MOST_CASES}")
        read = [self._read_case(case) for case in cases]
        for case in read:
            for name in self.sizes:
                size = case.numbers.get(name)
                if size is None:
                    raise ProblemError(f"the case {formula.text_of(case.numbers)} lacks {name}")
                if not isinstance(size, int) or size < least:
                    raise ProblemError(
                        f"{name} is {size} in `{what}`, but must be a whole number from {least}"
                    )
        return read

    def _read_case(self, given: Mapping[str, Any]) -> Case:
        case = Case({})
        for name, value in given.items():
            if name in self.inputs:
                if not isinstance(value, str | os.PathLike) and not callable(value):
                    raise ProblemError(f"in a case, {name} must be a .npy file or a function")
                case.sources[name] = value if callable(value) else Path(value).absolute()
            elif isinstance(value, Integral):
                case.numbers[name] = int(value)
            elif isinstance(value, Real) and abs(float(value)) <= torch.finfo(torch.float32).max:
                case.numbers[name] = float(value)
            else:
                raise ProblemError(
                    f"a case gives {name} the value {value!r}, but it is no input, "
                    "so it must be a number that a float holds"
                )
        for name, source in case.sources.items():
            if isinstance(source, Path):
                extents = zip(self.inputs[name].shape, npy.mapped(source).shape, strict=False)
                for extent, size in extents:
                    if extent in self.sizes:
                        case.numbers.setdefault(extent, size)
                if len(npy.mapped(source).shape) != len(self.inputs[name].shape):
                    raise self._misfit(name, source, f"({', '.join(self.inputs[name].shape)})")
        return case

    def _misfit(self, name: str, file: Path, wanted: object) -> ProblemError:
        return ProblemError(
            f"{file} has the shape {npy.mapped(file).shape}, but {name} is {wanted}"
        )

    def check_fit(self, case: Case, numbers: Numbers) -> None:
        shapes = self.shapes(numbers)
        for name, source in case.sources.items():
            if isinstance(source, Path) and npy.mapped(source).shape != shapes[name]:
                raise self._misfit(name, source, f"{shapes[name]} at {formula.text_of(numbers)}")

    def _find_options(self) -> dict[str, type]:
        """A float if any case, the default or the annotation says so, and else an int."""
        options: dict[str, type] = {}
        for case in self.cases + self.edges:
            for name, value in case.numbers.items():
                if name not in self.sizes and options.get(name) is not float:
                    options[name] = type(value)
        for name, parameter in (self._parameters or {}).items():
            said = isinstance(parameter.default, float) or parameter.annotation in (float, "float")
            if name in options and said:
                options[name] = float
        return options

    def _check_names(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", str(self.name)):
            raise ProblemError(
                f"the name {self.name!r} must be lower-case letters, digits and hyphens"
            )
        for name in self.inputs.keys() & self.outputs.keys():
            before, after = self.inputs[name], self.outputs[name]
            if (before.shape, before.dtype) != (after.shape, after.dtype):
                raise ProblemError(f"{name} is changed in place, so it needs one shape and dtype")
        names = [*self.arrays, *self.options, *self.sizes]
        for name in names:
            if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
                raise ProblemError(f"the name {name!r} is no C identifier")
            if names.count(name) > 1:
                raise ProblemError(f"two of the arrays, sizes and options are named {name}")
        formulas = [
            *(it for array in self.outputs.values() for it in array.shape),
            *self.work.values(),
        ]
        used = {name for it in formulas for name in formula.names_in(it)}
        if unknown := sorted(used - {*self.sizes, *self.options}):
            raise ProblemError(f"no case gives a value for {', '.join(unknown)}")
        drawing: list[object] = [it.values for it in self.inputs.values()]
        drawing += [it for case in self.cases + self.edges for it in case.sources.values()]
        used.update(name for it in drawing if callable(it) for name in parameters_of(it) or ())
        for name in self.options:
            if name not in used and not self._takes(name):
                raise ProblemError(f"a case gives {name}, which is in no shape and no function")
        for name, array in self.outputs.items():
            if array.values is not None and array is not self.inputs.get(name):
                raise ProblemError(f"{name} is an output, so it takes no `values`")

    def _complete(self, case: Case) -> None:
        """Gives it every option and size, in the order of the solution's parameters."""
        given = case.numbers
        case.numbers = {}
        for name, kind in self.options.items():
            default = getattr((self._parameters or {}).get(name), "default", None)
            if name not in given and not isinstance(default, int | float):
                raise ProblemError(f"the case {formula.text_of(given)} lacks {name}")
            case.numbers[name] = kind(given.get(name, default))
        case.numbers |= {name: given[name] for name in self.sizes}
        self.check_fit(case, case.numbers)
        for name, array in self.inputs.items():
            if array._whole and array.values is None and name not in case.sources:
                raise ProblemError(
                    f"{name} holds integers, so it needs `values`, "
                    "such as lambda shape, n: torch.randint(n, shape)"
                )


class Defined:
    """The part of `warpsmith.judge.Problem` by which it is found in a file."""

    _definition: Definition
