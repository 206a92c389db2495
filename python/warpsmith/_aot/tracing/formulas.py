"""PyTorch's symbolic numbers, as the text of a manifest's expressions."""

import functools
import math
import re
from collections.abc import Mapping
from types import CodeType
from typing import Any

import torch

from warpsmith._aot.tables import Error

SM_COUNT = "sm_count()"

_INFIX = {
    **{"FloorDiv": "//", "CleanDiv": "//", "Mod": "%", "PythonMod": "%"},
    **{"IntTrueDiv": "/", "FloatTrueDiv": "/", "FloatPow": "**", "And": "and", "Or": "or"},
    **{"Equality": "==", "Unequality": "!=", "LessThan": "<=", "GreaterThan": ">="},
    **{"StrictLessThan": "<", "StrictGreaterThan": ">", "Add": "+", "Mul": "*"},
}
_CALLS = {"Min": "min", "Max": "max", "CeilDiv": "cdiv"}
_ROUNDED = {"CeilToInt": "cdiv({}, {})", "FloorToInt": "{} // {}"}


class Formula(str):
    """Marks a number among the arguments of a recorded call."""


def of_number(value: float) -> str:
    if math.isnan(value):
        raise Error("an argument is NaN, which a manifest cannot hold")
    if math.isinf(value):
        return f"{math.copysign(1e308, value)} * 10"
    return repr(int(value) if isinstance(value, bool) else value)


def of_sympy(expression: Any, names: Mapping[Any, str]) -> str:
    def part(operand: Any) -> str:
        text = of_sympy(operand, names)
        return text if re.fullmatch(r"[\w.]+(\([^()]*\))?", text) else f"({text})"

    kind, operands = type(expression).__name__, expression.args
    if expression in names:
        return names[expression]
    if expression.is_Integer or expression.is_Float:
        return of_number(int(expression) if expression.is_Integer else float(expression))
    if kind in ("BooleanTrue", "BooleanFalse"):
        return of_number(bool(expression))
    if kind in _INFIX:
        return f" {_INFIX[kind]} ".join(map(part, operands))
    if kind in _CALLS:
        return f"{_CALLS[kind]}({', '.join(of_sympy(operand, names) for operand in operands)})"
    if kind in _ROUNDED and type(operands[0]).__name__ == "IntTrueDiv":
        return _ROUNDED[kind].format(*map(part, operands[0].args))
    if kind in ("Pow", "PowByNatural") and operands[1].is_Integer and 0 < operands[1] <= 8:
        return " * ".join([part(operands[0])] * int(operands[1]))
    if kind == "BitwiseFn_bitwise_and":
        for number, mask in (operands, operands[::-1]):
            if mask.is_Integer and mask >= 0 and int(mask + 1).bit_count() == 1:
                return f"{part(number)} % {mask + 1}"
            if mask.is_Integer and mask < 0 and int(-mask).bit_count() == 1:
                return f"{part(number)} // {-mask} * {-mask}"
    forms = {"Not": "not {}", "ToFloat": "1.0 * {}", "OpaqueUnaryFn_sqrt": "{} ** 0.5"}
    forms["Abs"] = "max({0}, -{0})"
    if kind in forms:
        return forms[kind].format(part(operands[0]))
    raise Error(f"a manifest cannot express {expression}")


def names_in(text: str) -> set[str]:
    return set(re.findall(r"\b[A-Za-z_]\w*\b(?!\()", text))


@functools.lru_cache(4096)
def _compiled(text: str) -> CodeType:
    return compile(text, "<formula>", "eval")


def evaluate(text: str, sizes: Mapping[str, Any], sm_count: int = 1) -> Any:
    """Only for text that this module wrote. The sizes may be symbolic."""
    functions = {
        "__builtins__": {},
        "min": lambda *values: functools.reduce(torch.sym_min, values),
        "max": lambda *values: functools.reduce(torch.sym_max, values),
        "cdiv": lambda a, b: (a + b - 1) // b,
        "sm_count": lambda: sm_count,
    }
    return eval(_compiled(text), functions, sizes)
