"""Symbolic sizes for one trace, and the conditions under which the trace holds.

PyTorch takes every size to be 2 or more, and says nothing when that decides a comparison. So the
user's own comparisons are decided and recorded here, and only those inside PyTorch are left to it.
"""

import builtins
import functools
import math
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from warpsmith._aot import loading
from warpsmith._aot.patching import is_users, outside_torch, patched, users_line
from warpsmith._aot.tables import Error
from warpsmith._aot.tracing import formulas
from warpsmith._aot.tracing.sizes import Point

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

Guards = dict[str, str]
"""Conditions that hold, each with its opposite."""


def _extreme(plain: Callable[..., Any], symbolic: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Python's min or max, which would otherwise branch."""

    def either(*values: Any, **options: Any) -> Any:
        if len(values) > 1 and not options and any(type(v) in SYMBOLIC[:2] for v in values):
            return functools.reduce(symbolic, values)
        return plain(*values, **options)

    return either


def _also_symbolic(
    plain: Callable[..., Any], kinds: Collection[type], symbolic: Callable[[Any], Any]
) -> Callable[..., Any]:
    """A function of Python's that would otherwise ask for a plain number."""
    own = outside_torch(plain, symbolic, depth=2)

    @functools.wraps(plain)
    def either(value: Any, /) -> Any:
        return own(value) if type(value) in kinds else plain(value)

    return either


def _passing_for(kind: type) -> Callable[[Any, str], Any]:
    """A __getattribute__ under which the user's isinstance(size, int) holds."""

    def get(number: Any, name: str) -> Any:
        if name == "__class__":
            caller = sys._getframe(1)
            if caller.f_code.co_name == "__instancecheck__":  # As for numbers.Integral.
                caller = sys._getframe(2)
            if is_users(caller):
                return kind
        return object.__getattribute__(number, name)

    return get


class Symbols:
    def __init__(self, point: Point, sm_count: int, symbolic_sms: bool) -> None:
        self.point, self._sm_count = point, sm_count
        self.environment = ShapeEnv(
            allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False, duck_shape=False
        )
        self._names: dict[Any, str] = {}
        self._guards: Guards = {}
        self.fixed_at: dict[str, str] = {}
        """Where the code first wanted each size as a plain number."""
        self._logarithms: dict[Any, Any] = {}
        self.sizes = {name: self._symbol(name, value) for name, value in point.items()}
        self.sm_count = self._symbol(formulas.SM_COUNT, sm_count) if symbolic_sms else sm_count

    def _symbol(self, name: str, value: int) -> Any:
        source, hint = ConstantSource(f"size{len(self._names)}"), max(value, 2)
        symbol = self.environment.create_symbol(hint, source, DimDynamic.DYNAMIC, positive=None)
        self.environment.constrain_symbol_range(symbol, 2, 2**62)
        self._names[symbol] = name
        return self.environment.create_symintnode(symbol, hint=hint, source=source)

    def text(self, number: Any) -> str:
        if not isinstance(number, SYMBOLIC):
            return formulas.of_number(number)
        if number.node.shape_env not in (None, self.environment):
            raise Error("it kept a size from an earlier call; clear that cache")
        expression = sympy.sympify(number.node._expr)
        try:
            return formulas.of_sympy(expression, self._names)
        except Error:  # A manifest cannot say it, so its sizes stay as they are.
            values = {s: sympy.Integer(self.value(self._names[s])) for s in expression.free_symbols}
            for symbol in sorted(values, key=str):
                self._assume(sympy.Eq(symbol, values[symbol]), self._guards)
            return formulas.of_sympy(expression.xreplace(values), self._names)

    def value(self, text: str, point: Point | None = None) -> Any:
        return formulas.evaluate(text, self.point if point is None else point, self._sm_count)

    def _assume(self, condition: Any, into: Guards) -> None:
        try:
            text, opposite = (formulas.of_sympy(c, self._names) for c in (condition, ~condition))
            is_whole = not any(mark in text.replace("//", "") for mark in ("/", ".", "**"))
        except Error:
            is_whole = False
        if is_whole and condition.free_symbols:
            into[text] = opposite
        elif not is_whole:  # A manifest cannot say it, so its sizes stay as they are.
            for name in sorted(map(self._names.__getitem__, condition.free_symbols)):
                value = max(self.value(name), 2)
                into[f"{name} == {value}"] = f"{name} != {value}"

    def decide(self, truth: Any) -> bool:
        condition = sympy.sympify(truth.node._expr)
        values = {symbol: sympy.Integer(self.value(name)) for symbol, name in self._names.items()}
        holds = bool(condition.xreplace(values))
        self._assume(condition if holds else ~condition, self._guards)
        return holds

    def fix(self, number: Any) -> Any:
        """The plain number, which the trace then holds for alone."""
        if isinstance(number, torch.SymBool):
            return self.decide(number)
        if isinstance(number, torch.SymFloat):
            return number.node.guard_float("", 0)
        if isinstance(number, torch.SymInt):
            value = self.value(text := self.text(number))
            self.decide_that(number == value)
            for name in formulas.names_in(text) - self.fixed_at.keys():
                self.fixed_at[name] = users_line(traceback.walk_stack(sys._getframe()))
            return value
        return number

    def decide_that(self, *truths: Any) -> None:
        for truth in truths:
            self.fix(truth)

    def _bit_length(self, number: Any) -> int:
        length: int = self.value(self.text(number)).bit_length()
        self.decide_that(number >= (1 << length) // 2, number < 1 << length)
        return length

    def _next_power_of_2(self, number: Any, plain: Callable[[int], int]) -> int:
        if not isinstance(number, torch.SymInt):
            return plain(number)
        power = plain(self.value(self.text(number)))
        self.decide_that(number > power // 2, number <= power)
        return power

    def _rounding(self, plain: Callable[[Any], Any], is_up: bool) -> Callable[[Any], Any]:
        """A rounded logarithm holds from one power of two to the next."""

        def rounded(number: Any) -> Any:
            if (whole := self._logarithms.get(number.node._expr)) is None:
                return plain(number)
            return self._bit_length(whole - 1) if is_up else self._bit_length(whole) - 1

        return rounded

    def _log2(self, whole: Any) -> Any:
        if not self.fix(whole > 0):
            raise ValueError("math domain error")
        logarithm = vars(torch)["_sym_log2"](whole)
        self._logarithms[logarithm.node._expr] = whole
        return logarithm

    def _plainly(self, compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        return lambda a, b: self.fix(compare(a, b))

    def guards(self) -> Guards:
        found = dict(self._guards)
        for guard in self.environment.guards:
            self._assume(guard.expr, found)
        return found

    @contextmanager
    def deciding(self) -> Iterator[None]:
        power = loading.triton().next_power_of_2
        methods: list[tuple[type, str, Callable[..., Any]]] = [
            (torch.SymBool, "__bool__", self.decide),
            (torch.SymInt, "__bool__", lambda number: self.fix(number != 0)),
            (torch.SymInt, "__int__", self.fix),
            (torch.SymInt, "__index__", self.fix),
            (torch.SymInt, "__hash__", lambda number: hash(self.fix(number))),
            (torch.SymInt, "bit_length", self._bit_length),
            (torch.SymInt, "__divmod__", lambda a, b: (a // b, a % b)),
            (torch.SymFloat, "__ceil__", self._rounding(vars(torch.SymFloat)["__ceil__"], True)),
            (torch.SymFloat, "__floor__", self._rounding(vars(torch.SymFloat)["__floor__"], False)),
        ]
        functions: list[tuple[Any, str, Collection[type], Callable[[Any], Any]]] = [
            (builtins, "len", [FakeTensor], lambda tensor: tensor.shape[0]),
            (math, "sqrt", SYMBOLIC[:2], torch.sym_sqrt),
            (math, "log2", [torch.SymInt], self._log2),
        ]
        for name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
            # A plain bool, since it may be passed on to what takes nothing else.
            methods.append((torch.SymInt, name, self._plainly(getattr(torch.SymInt, name))))
        with ExitStack() as stack:
            for kind, name, own in methods:
                stack.enter_context(
                    patched(kind, name, outside_torch(getattr(kind, name, own), own))
                )
            stack.enter_context(
                patched(power, "fn", functools.partial(self._next_power_of_2, plain=power.fn))
            )
            for name, symbolic in (("min", torch.sym_min), ("max", torch.sym_max)):
                stack.enter_context(
                    patched(builtins, name, _extreme(getattr(builtins, name), symbolic))
                )
            for module, name, kinds, own in functions:
                either = _also_symbolic(getattr(module, name), kinds, own)
                stack.enter_context(patched(module, name, either))
            for kind, plain in ((torch.SymInt, int), (torch.SymFloat, float)):
                stack.enter_context(patched(kind, "__getattribute__", _passing_for(plain)))
            yield
