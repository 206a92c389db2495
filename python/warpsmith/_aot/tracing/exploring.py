"""Traces a function for each target, and again wherever other sizes take it down another path."""

import copy
import dis
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException

from warpsmith._aot import building
from warpsmith._aot.compiler import UnfitError
from warpsmith._aot.stand_in import StandIn
from warpsmith._aot.tables import Error
from warpsmith._aot.tracing import formulas
from warpsmith._aot.tracing.inputs import Example
from warpsmith._aot.tracing.launches import CompileError, Launches, Shared
from warpsmith._aot.tracing.recorder import Recorder
from warpsmith._aot.tracing.sizes import Point
from warpsmith._aot.tracing.symbols import Guards, Symbols

MOST_CASES = 24
"""For one architecture, and as many again may fail."""

T = TypeVar("T")


@dataclass
class Trace(Generic[T]):
    architecture: int
    guards: Guards
    found: T


def _is_deliberate(error: Exception) -> bool:
    """Whether it comes from a `raise` or an `assert` in the user's code or in Triton's."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or last.tb_frame.f_globals.get("__name__", "").startswith(
        ("torch.", "warpsmith.")
    ):
        return False
    return last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]


class _DeadEndError(Error):
    def __init__(self, cause: Exception, guards: Collection[str]) -> None:
        text = str(cause) if isinstance(cause, Error) else f"{type(cause).__name__}: {cause}"
        if isinstance(cause, DataDependentOutputException | DynamicOutputShapeException):
            text = f"it reads a tensor's values in Python ({cause}), so it cannot be recorded"
        super().__init__(text)
        self.guards = list(guards)
        self.is_ours = not isinstance(cause, CompileError) and not _is_deliberate(cause)
        """Otherwise the user's code fails at these sizes too."""


@contextmanager
def _undisturbed(function: object) -> Iterator[None]:
    """A module may keep what it computes, and must not be left with fake tensors."""
    owner = getattr(function, "__self__", function)
    modules = owner.modules() if isinstance(owner, torch.nn.Module) else []
    states = [
        (m, {k: copy.copy(v) if type(v) in (dict, list) else v for k, v in vars(m).items()})
        for m in modules
    ]
    try:
        yield
    finally:
        for module, state in states:
            for key, value in state.items():
                now = vars(module).get(key)
                if type(value) is dict and type(now) is dict:
                    now.clear()
                    now.update(value)
                elif type(value) is list and type(now) is list:
                    now[:] = value
                else:
                    vars(module)[key] = value
            for key in vars(module).keys() - state.keys():
                del vars(module)[key]


class Explorer(Generic[T]):
    def __init__(
        self,
        example: Example,
        shared: Shared,
        body: Callable[[Recorder, T | None], T],
        is_one_node: bool,
    ) -> None:
        """`body` calls the function. If given what it first found, it refuses to differ."""
        self._example, self._shared, self._body = example, shared, body
        self._is_one_node = is_one_node
        self._first: T | None = None
        self._symbolic_sms = True
        self.fixed: set[str] = set()
        """The sizes that only the example's value of is covered."""
        self.notes: list[str] = []

    def _holds(self, guards: Collection[str], point: Point, architecture: int) -> bool:
        try:
            return all(
                formulas.evaluate(text, point, self._shared.sm_count(architecture))
                for text in guards
            )
        except ZeroDivisionError:
            return False

    def _trace(self, architecture: int, point: Point, symbolic_sms: bool) -> Trace[T]:
        symbols = Symbols(point, self._shared.sm_count(architecture), symbolic_sms)
        recorder, stand_in = (
            Recorder(symbols, self._is_one_node),
            StandIn(architecture, symbols.sm_count),
        )
        try:
            with (
                _undisturbed(self._example.function),
                stand_in.in_triton(),
                stand_in.in_torch(),
                symbols.deciding(),
                Launches(recorder, architecture, self._shared).recording(),
            ):
                found = self._body(recorder, self._first)
            if not self._holds(symbols.guards(), point, architecture):
                raise Error("PyTorch treats a size of 0 or 1 in it specially")
        except Exception as error:
            guards = [g for g in symbols.guards() if self._holds([g], point, architecture)]
            small = [f"{name} == {value}" for name, value in point.items() if value < 2]
            raise _DeadEndError(error, [*guards, *small]) from error
        return Trace(architecture, symbols.guards(), found)

    def _fixed_roots(self, trace: Trace[T]) -> set[str]:
        """Those that the code needs as constants. A few values each get a case, but many cannot."""
        sizes, guards, fixed = self._example.sizes, list(trace.guards), set()
        for size in sizes.all.values():
            points = sizes.along(size.root, guards)
            alone = sum(self._holds(guards, point, trace.architecture) for point in points) <= 1
            is_few = size.high is not None and (size.high - size.low) // size.scale < MOST_CASES
            if alone and not is_few and any(f"{size.name} " in g and " == " in g for g in guards):
                fixed.add(size.root)
                self.fixed.add(size.name)
                self.notes.append(
                    f"the code needs {size.name} as a constant, so only {size.example} is covered"
                )
        return fixed

    def _for_architecture(self, architecture: int) -> list[Trace[T]]:
        sizes = self._example.sizes
        traces = [self._trace(architecture, sizes.generic(), self._symbolic_sms)]
        self._first = self._first or traces[0].found
        fixed, dead = self._fixed_roots(traces[0]), list[list[str]]()
        while True:
            regions = [*(list(trace.guards) for trace in traces), *dead]
            points = sizes.points([text for region in regions for text in region], fixed)
            uncovered = (
                p for p in points if not any(self._holds(r, p, architecture) for r in regions)
            )
            if (point := next(uncovered, None)) is None:
                return traces
            where = ", ".join(f"{name} = {value}" for name, value in point.items())
            if max(len(traces), len(dead)) >= MOST_CASES:
                self.notes.append(
                    f"after {MOST_CASES} cases, sizes such as {where} are left to be refused"
                )
                return traces
            try:
                traces.append(self._trace(architecture, point, self._symbolic_sms))
            except _DeadEndError as error:
                if point == sizes.example():
                    raise _DeadEndError(
                        Error(f"at {where}, unlike at sizes from 2: {error}"), []
                    ) from error
                dead.append(error.guards)
                if error.is_ours and 0 not in point.values():
                    self.notes.append(f"sizes such as {where} will be refused: {error}")

    def _explore(self, named: Sequence[int] | None, wanted: Sequence[int]) -> list[Trace[T]]:
        self._first, self.notes, self.fixed = None, [], set()

        def for_architecture(architecture: int) -> list[Trace[T]]:
            try:
                return self._for_architecture(architecture)
            except _DeadEndError as error:
                raise UnfitError(str(error)) from error.__cause__

        return building.for_targets(for_architecture, named, self.notes.append, wanted)

    def explore(self, named: Sequence[int] | None, wanted: Sequence[int]) -> list[Trace[T]]:
        """If none is named, any of the wanted architectures may fail, but not all."""
        try:  # Whatever keeps the number of SMs for good must be given a plain one.
            self._trace(wanted[-1], self._example.sizes.generic(), False)
        except _DeadEndError:
            return self._explore(named, wanted)
        try:
            self._trace(wanted[-1], self._example.sizes.generic(), True)
        except _DeadEndError as error:
            self._symbolic_sms = False
            traces = self._explore(named, wanted)
            self.notes.append(
                f"the number of SMs is fixed at {self._shared.sm_count(wanted[-1])}, "
                f"as otherwise: {error}"
            )
            return traces
        return self._explore(named, wanted)
