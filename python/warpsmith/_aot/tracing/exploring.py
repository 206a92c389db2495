"""Traces a function for each target, and again wherever other sizes take it down another path."""

import copy
import dis
import itertools
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException

from warpsmith._aot import building
from warpsmith._aot.compiler import UnfitError
from warpsmith._aot.patching import users_line
from warpsmith._aot.stand_in import StandIn
from warpsmith._aot.tables import Error
from warpsmith._aot.tracing import formulas, small_sizes
from warpsmith._aot.tracing.events import Launch, leaves
from warpsmith._aot.tracing.inputs import Example
from warpsmith._aot.tracing.launches import CompileError, Launches, Shared
from warpsmith._aot.tracing.recorder import Recorder
from warpsmith._aot.tracing.sizes import Point
from warpsmith._aot.tracing.symbols import Guards, Symbols

MOST_CASES = 24
"""For one architecture, and as many again may fail."""
_OTHER_SM_COUNTS = (64, 192, 32, 16, 8)
"""Tried after the architecture's usual one, if a condition depends on it."""

T = TypeVar("T")


@dataclass
class Trace(Generic[T]):
    architecture: int
    guards: Guards
    found: T
    numbers: list[object]
    """Those that its launches are given."""
    fixed_at: dict[str, str]


def _holds(guards: Collection[str], point: Point, sms: int) -> bool:
    try:
        return all(formulas.evaluate(text, point, sms) for text in guards)
    except ZeroDivisionError:
        return False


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
        super().__init__(text + users_line([*traceback.walk_tb(cause.__traceback__)][::-1]))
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

    def _trace(self, architecture: int, point: Point, symbolic_sms: bool, sms: int = 0) -> Trace[T]:
        sms = sms or self._shared.sm_count(architecture)
        symbols = Symbols(point, sms, symbolic_sms)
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
            if not _holds(symbols.guards(), point, sms):
                raise Error(small_sizes.REFUSAL)
        except Exception as error:
            guards = [g for g in symbols.guards() if _holds([g], point, sms)]
            small = [f"{name} == {value}" for name, value in point.items() if value < 2]
            raise _DeadEndError(error, [*guards, *small]) from error
        steps = [event.step for event in recorder.events if isinstance(event, Launch)]
        numbers = leaves([[step["signature"], step["arguments"]] for step in steps], str)
        return Trace(architecture, symbols.guards(), found, numbers, symbols.fixed_at)

    def _is_alone(self, trace: Trace[T], root: str) -> bool:
        points = self._example.sizes.along(root, list(trace.guards))
        sms = self._shared.sm_count(trace.architecture)
        return sum(_holds(trace.guards, point, sms) for point in points) <= 1

    def _is_special_case(self, trace: Trace[T], root: str) -> bool:
        """Whether the code has a path for the example's value, and a general one for the next."""
        sizes = self._example.sizes
        points = list(sizes.along(root, []))
        at = points.index(sizes.generic()) if sizes.generic() in points else 0
        try:
            other = (points[at + 1 :] or points[at - 1 :])[0]
            return not self._is_alone(
                self._trace(trace.architecture, other, self._symbolic_sms), root
            )
        except (_DeadEndError, IndexError):
            return False

    def _fixed_roots(self, trace: Trace[T]) -> set[str]:
        """Those that the code needs as constants. A few values each get a case, but many cannot."""
        sizes, guards, fixed = self._example.sizes, list(trace.guards), set()
        for size in sizes.all.values():
            alone = self._is_alone(trace, size.root)
            is_few = size.high is not None and (size.high - size.low) // size.scale < MOST_CASES
            is_pinned = any(f"{size.name} " in g and " == " in g for g in guards)
            if alone and not is_few and is_pinned and not self._is_special_case(trace, size.root):
                fixed.add(size.root)
                self.fixed.add(size.name)
                self.notes.append(
                    f"the code needs {size.name} as a constant, so only {size.example} is covered"
                    + trace.fixed_at.get(size.name, "")
                )
        return fixed

    def _for_architecture(self, architecture: int) -> list[Trace[T]]:
        sizes = self._example.sizes
        traces = [self._trace(architecture, sizes.generic(), self._symbolic_sms)]
        self._first = self._first or traces[0].found
        fixed, dead = self._fixed_roots(traces[0]), list[list[str]]()
        usual = self._shared.sm_count(architecture)
        while True:
            regions = [*(list(trace.guards) for trace in traces), *dead]
            texts = [text for region in regions for text in region]
            follows_sms = any(formulas.SM_COUNT in text for text in texts)
            tries = itertools.product(
                [usual, *_OTHER_SM_COUNTS * follows_sms], sizes.points(texts, fixed)
            )
            uncovered = ((n, p) for n, p in tries if not any(_holds(r, p, n) for r in regions))
            if (found := next(uncovered, None)) is None:
                return traces
            sms, point = found
            named = point | ({formulas.SM_COUNT: sms} if sms != usual else {})
            where = ", ".join(f"{name} = {value}" for name, value in named.items())
            if max(len(traces), len(dead)) >= MOST_CASES:
                self.notes.append(
                    f"after {MOST_CASES} cases, sizes such as {where} are left to be refused"
                )
                return traces
            try:
                traces.append(self._trace(architecture, point, self._symbolic_sms, sms))
            except _DeadEndError as error:
                if named == sizes.example():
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
            earlier = self._trace(wanted[-1], self._example.sizes.generic(), True)
            if f"{formulas.SM_COUNT} == {self._shared.sm_count(wanted[-1])}" in earlier.guards:
                raise Error("every GPU with another number would be refused")
        except Error as error:
            self._symbolic_sms = False
            traces = self._explore(named, wanted)
            self.notes.append(
                f"the number of SMs is fixed at {self._shared.sm_count(wanted[-1])}, "
                f"as otherwise: {error}"
            )
            return traces
        traces = self._explore(named, wanted)
        later = next((t for t in traces if t.architecture == earlier.architecture), earlier)
        if later.numbers != earlier.numbers:
            self.notes.append(
                "a kernel's arguments change from call to call, as a random seed or a counter "
                "does, but are now fixed; pass such a value in a tensor"
            )
        return traces
