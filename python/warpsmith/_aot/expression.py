"""A manifest's expressions, from Python's syntax to the postfix steps that a bundle stores.

Whole numbers use only the operators that TensorRT has for symbolic extents, so `%`, the other
comparisons and logic are spelt in those.
"""

import ast
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from warpsmith._aot.signature import constant_value
from warpsmith._aot.tables import Error, shown, unknown, within

MOST_STEPS = 1000
Steps = list[Any]


@dataclass(frozen=True)
class Term:
    steps: Steps
    real: bool = False


@dataclass(frozen=True)
class Scope:
    names: Mapping[str, Term]
    inputs: Mapping[str, int]
    """The greatest rank of each, in order."""
    shapes: Mapping[str, Sequence[Term | None]] = field(default_factory=dict)
    """Of all the tensors, for their strides. None stands for any leading extents."""
    at_launch: bool = False
    """Whether there is a GPU to ask."""


def number(value: float) -> Term:
    constant_value(value)
    return Term([value], True) if isinstance(value, float) else Term([int(value)])


_ZERO, _ONE = number(0), number(1)


def apply(op: str, a: Term, b: Term) -> Term:
    if op in ("//", "cdiv") and (a.real or b.real):
        raise Error("//, % and cdiv take whole numbers")
    if op in ("//", "cdiv", "/") and b.steps == [0]:
        raise Error("it divides by zero")
    if len(a.steps) + len(b.steps) >= MOST_STEPS:
        raise Error(f"it takes more than {MOST_STEPS} steps")
    # A comparison of floats stays marked, since no symbolic extent can be made from it.
    return Term([*a.steps, *b.steps, op], a.real or b.real or op in ("/", "**"))


def _not(a: Term) -> Term:
    return apply("==", a, _ZERO)


_BINARY: dict[type[ast.AST], Callable[[Term, Term], Term]] = {
    ast.Add: lambda a, b: apply("+", a, b),
    ast.Sub: lambda a, b: apply("-", a, b),
    ast.Mult: lambda a, b: apply("*", a, b),
    ast.FloorDiv: lambda a, b: apply("//", a, b),
    ast.Mod: lambda a, b: apply("-", a, apply("*", apply("//", a, b), b)),
    ast.Div: lambda a, b: apply("/", a, b),
    ast.Pow: lambda a, b: apply("**", a, b),
    ast.Eq: lambda a, b: apply("==", a, b),
    ast.NotEq: lambda a, b: _not(apply("==", a, b)),
    ast.Lt: lambda a, b: apply("<", a, b),
    ast.Gt: lambda a, b: apply("<", b, a),
    ast.LtE: lambda a, b: apply("max", apply("<", a, b), apply("==", a, b)),
    ast.GtE: lambda a, b: apply("max", apply("<", b, a), apply("==", a, b)),
    ast.And: lambda a, b: _not(apply("max", _not(a), _not(b))),
    ast.Or: lambda a, b: _not(apply("min", _not(a), _not(b))),
}


def _input(name: str, scope: Scope) -> int:
    if name not in scope.inputs:
        raise unknown("input", name, scope.inputs)
    return list(scope.inputs).index(name)


def _axis(name: str, index: ast.expr) -> int:
    try:
        return int(ast.unparse(index))
    except ValueError:
        raise Error(f"the axis of {name} must be a plain whole number") from None


def product(terms: Sequence[Term]) -> Term:
    return functools.reduce(lambda a, b: apply("*", a, b), terms) if terms else _ONE


def _stride(name: str, index: ast.expr, scope: Scope) -> Term:
    if name not in scope.shapes:
        raise unknown("tensor", name, scope.shapes)
    shape, axis = scope.shapes[name], _axis(name, index)
    if None in shape and axis >= 0:
        raise Error(f"the rank of {name} is open, so count its axes from the end")
    if not -len(shape) <= axis < len(shape):
        raise Error(f"{name} has no axis {axis}")
    return product([extent for extent in shape[axis:][1:] if extent])


def _extent(name: str, index: ast.expr, scope: Scope) -> Term:
    position, axis = _input(name, scope), _axis(name, index)
    if not -scope.inputs[name] <= axis < scope.inputs[name]:
        raise Error(f"{name} has no axis {axis}")
    return Term([["extent", position, axis]])


def _lower(node: ast.expr, scope: Scope) -> Term:
    def fold(combine: Callable[[Term, Term], Term], nodes: Sequence[ast.expr]) -> Term:
        result = _lower(nodes[0], scope)
        for other in nodes[1:]:
            result = combine(result, _lower(other, scope))
        return result

    match node:
        case ast.Constant(value=int() | float() as value):
            return number(value)
        case ast.Name(id=name) if name in scope.names:
            return scope.names[name]
        case ast.Name(id=name) if name in scope.inputs:
            raise Error(f"{name} is a tensor; use {name}.shape[0] or numel({name})")
        case ast.Name(id=name):
            raise unknown("name", name, scope.names)
        case ast.Subscript(value=ast.Attribute(value=ast.Name(id=name), attr="shape")):
            return _extent(name, node.slice, scope)
        case ast.Call(func=ast.Name(id="numel"), args=[ast.Name(id=name)], keywords=[]):
            return Term([["elements", _input(name, scope)]])
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="stride"), args=[axis]):
            return _stride(name, axis, scope)
        case ast.Call(func=ast.Name(id="sm_count"), args=[], keywords=[]):
            if not scope.at_launch:
                raise Error("the shape of an input or output cannot depend on the GPU")
            return Term(["sm_count"])
        case ast.Call(func=ast.Name(id="next_power_of_2"), args=[argument], keywords=[]):
            if (term := _lower(argument, scope)).real:
                raise Error("next_power_of_2 takes a whole number")
            return Term([*term.steps, "next_power_of_2"])
        case (
            ast.Call(func=ast.Name(id="min" | "max" as op), args=[_, _, *_], keywords=[])
            | ast.Call(func=ast.Name(id="cdiv" as op), args=[_, _], keywords=[])
        ):
            return fold(lambda a, b: apply(op, a, b), node.args)
        case ast.Call():
            raise Error(
                f"{shown(ast.unparse(node))} is none of cdiv(a, b), min(a, b), max(a, b), "
                "next_power_of_2(a), numel(input), tensor.stride(axis) and sm_count()"
            )
        case ast.UnaryOp(op=ast.USub()):
            return apply("-", _ZERO, _lower(node.operand, scope))
        case ast.UnaryOp(op=ast.Not()):
            return _not(_lower(node.operand, scope))
        case ast.BinOp() if type(node.op) in _BINARY:
            return fold(_BINARY[type(node.op)], [node.left, node.right])
        case ast.BoolOp():
            return fold(_BINARY[type(node.op)], node.values)
        case ast.Compare() if all(type(op) in _BINARY for op in node.ops):
            sides = [node.left, *node.comparators]
            result = _ONE
            for at, comparison in enumerate(node.ops):
                result = apply("min", result, fold(_BINARY[type(comparison)], sides[at : at + 2]))
            return result
    raise Error(f"{shown(ast.unparse(node))} is not supported in an expression")


def lower(source: object, scope: Scope, *, whole: bool) -> Steps:
    """`source` is a string or a number. Nothing in it is ever executed."""
    with within(shown(source)):
        if not isinstance(source, int | float | str):
            raise Error("an expression must be a string or a number")
        if len(str(constant_value(source))) > MOST_STEPS:
            raise Error(f"it has more than {MOST_STEPS} characters")
        try:
            term = _lower(ast.parse(f"({source}\n)", mode="eval").body, scope)
        except (SyntaxError, RecursionError, MemoryError, ValueError) as error:
            if isinstance(error, Error):
                raise
            raise Error(f"it is no expression: {getattr(error, 'msg', error)}") from None
        if whole and term.real:
            raise Error("it uses floats where a whole number is needed; // and cdiv divide those")
        return term.steps


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "cdiv": lambda a, b: -(-a // b),
    "min": min,
    "max": max,
    "==": lambda a, b: int(a == b),
    "<": lambda a, b: int(a < b),
}


def evaluate(
    steps: Steps,
    shapes: Sequence[Sequence[Any]],
    attributes: Sequence[Any],
    operators: Mapping[str, Callable[[Any, Any], Any]] = OPERATORS,
    sm_count: int = 1,
) -> Any:
    """A whole expression, on numbers or on whatever `operators` take."""
    stack: list[Any] = []
    for step in steps:
        match step:
            case "sm_count":
                stack.append(sm_count)
            case "next_power_of_2":
                needed = (operators["<"](2**n // 2, stack[-1]) for n in range(49))
                powers = (operators["*"](is_so, 2**n) for n, is_so in enumerate(needed))
                stack[-1] = functools.reduce(operators["max"], powers)
            case str():
                stack[-2:] = [operators[step](*stack[-2:])]
            case ["attribute", index]:
                stack.append(attributes[index])
            case ["extent", index, axis]:
                if not -len(shapes[index]) <= axis < len(shapes[index]):
                    raise Error(f"input {index} has no axis {axis}")
                stack.append(shapes[index][axis])
            case ["elements", index]:
                stack.append(1)
                for extent in shapes[index]:
                    stack[-1] = operators["*"](stack[-1], extent)
            case _:
                stack.append(step)
    return stack[0]
