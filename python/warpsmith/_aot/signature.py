"""Signatures such as "*fp32:16, i32, 1024", and their match with a Triton function."""

import ast
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from warpsmith._aot.tables import Error, shown, unknown, within

SIZES = {
    **{"i1": 1, "i8": 1, "i16": 2, "i32": 4, "i64": 8, "u8": 1, "u16": 2, "u32": 4, "u64": 8},
    **{"fp8e4nv": 1, "fp8e5": 1, "fp16": 2, "bf16": 2, "fp32": 4, "fp64": 8},
}
HINTS = [2**n for n in range(11)]
SPELT = r"tl\.\w+|@\w+|float\('(-?inf|nan)'\)"
"""The constants that JSON cannot hold, which stay text until they are compiled."""
_ENDS_A_CALL = re.compile(r"float\('[^']*'\)$")

Value = int | float | str | None


@dataclass(frozen=True)
class Argument:
    type: str
    """A dtype, or a name that stands for several."""
    pointer: bool
    hint: int
    """What it is a multiple of, or 1 if it equals 1, or 0."""
    tile: tuple[int, ...] = ()
    """A tensor descriptor is a pointer that has one."""
    nan: bool = False
    """Whether the descriptor pads with NaN."""
    item: int | None = None
    """Its place in a tuple."""

    def dtype(self, dtypes: Mapping[str, str]) -> str:
        return dtypes.get(self.type, self.type)


@dataclass(frozen=True)
class Constant:
    value: Value
    name: str | None = None
    item: int | None = None


Entry = Argument | Constant


@dataclass(frozen=True)
class Parameter:
    """Of a Triton function."""

    name: str
    constexpr: bool
    default: Constant | None


def flattened(arguments: Mapping[str, Argument]) -> dict[str, Argument]:
    """What a launch passes: after a descriptor's address come its extents and its strides."""
    found = {}
    for name, argument in arguments.items():
        found[name] = argument
        for key, dtype in (("shape", "i32"), ("strides", "i64")):
            axes = range(len(argument.tile))
            found |= {f"{name}.{key}[{axis}]": Argument(dtype, False, 0) for axis in axes}
    return found


def is_real(dtype: str) -> bool:
    return dtype[0] in "fb"


def constant_value(value: object) -> Value:
    if isinstance(value, float) and not math.isfinite(value):
        raise Error(f"the constant {value} is not finite")
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise Error("the constant does not fit 64 bits")
    if value is None or isinstance(value, int | float | str):
        return value
    raise Error(f"{shown(value)} is no number, string, True, False or None")


def _argument(name: str, pointer: bool, hint: str | None, choices: Sequence[str]) -> Argument:
    if not pointer and any(dtype.startswith("fp8") for dtype in choices):
        raise Error("an 8-bit float can only be pointed to")
    if hint is None:
        return Argument(name, pointer, 0)
    if hint not in map(str, HINTS):
        raise Error(f"the hint is {shown(hint)}, but must be a power of two up to {HINTS[-1]}")
    if not pointer and any(map(is_real, choices)):
        raise Error("only pointers and whole numbers take a hint")
    if pointer and hint == "1":
        raise Error("the hint 1 says that a number equals 1, so a pointer cannot take it")
    return Argument(name, pointer, int(hint))


def _descriptor(text: str, dtypes: Collection[str]) -> Argument:
    extents = r"\d{1,7}(?:,\d{1,7}){0,4}"
    match = re.fullmatch(rf"tensordesc<(\w+)\[({extents})\]>(:nan)?", re.sub(r"\s", "", text))
    if not match:
        raise Error("a descriptor has a dtype and up to 5 extents, as tensordesc<fp16[128, 64]>")
    if match[1] not in SIZES and match[1] not in dtypes:
        raise unknown("type", match[1], [*SIZES, *dtypes])
    return Argument(match[1], True, 0, tuple(map(int, match[2].split(","))), bool(match[3]))


def _entry(text: str, dtypes: Mapping[str, Sequence[str]]) -> Entry:
    if re.match(r"tensordesc\b", text):
        return _descriptor(text, dtypes)
    typed = re.fullmatch(r"(\*?)\s*([A-Za-z_]\w*)\s*(?::\s*(.*))?", text)
    if typed and text not in ("True", "False", "None"):
        name = typed[2]
        if name not in SIZES and name not in dtypes:
            raise unknown("type", name, [*SIZES, *dtypes])
        return _argument(name, bool(typed[1]), typed[3], dtypes.get(name, [name]))
    named = re.fullmatch(r"([A-Za-z_]\w*)\s*=\s*(.*)", text)
    name, literal = named.groups() if named else (None, text)
    if re.fullmatch(SPELT, literal):
        return Constant(literal, name)
    try:
        value = ast.literal_eval(literal)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise Error("it is no type such as *fp32:16 or i32, and no constant such as 1024") from None
    return Constant(constant_value(value), name)


def parse(text: str, dtypes: Mapping[str, Sequence[str]]) -> list[Entry]:
    if len(text) > 10_000:
        raise Error(f"the signature has {len(text)} characters, but the limit is 10000")
    up_to_comma = r"""((?:"[^"]*"|'[^']*'|\[[\d,\s]{0,99}\]|[^,])*),"""
    parts = [part.strip() for part in re.findall(up_to_comma, text + ",")]
    if not parts[-1]:
        parts.pop()
    entries: list[Entry] = []
    item = None
    for number, part in enumerate(parts, 1):
        with within(f"entry {number} of the signature, {shown(part)}"):
            if part.startswith("(") and item is None:
                item, part = 0, part[1:].strip()
            is_last = item is not None and part.endswith(")") and not _ENDS_A_CALL.search(part)
            if own := part.removesuffix(")").strip() if is_last else part:
                entries.append(replace(_entry(own, dtypes), item=item))
            elif not (is_last and item):  # Only a tuple's last comma has nothing after it.
                _entry(own, dtypes)
            item = None if item is None or is_last else item + 1
    if item is not None:
        raise Error("a tuple in the signature has no closing parenthesis")
    return entries


def _members(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Those of each parameter."""
    members: list[list[Entry]] = []
    for entry in entries:
        if not entry.item:
            members.append([])
        members[-1].append(entry)
    return members


def parameter_of(name: str, entry: Entry) -> str:
    """The items of a tuple NAME are bound as NAME_0, NAME_1 and so on."""
    return name if entry.item is None else name.removesuffix(f"_{entry.item}")


def bind(
    entries: Sequence[Entry], parameters: Sequence[Parameter], at_run_time: Collection[str] = ()
) -> dict[str, Entry]:
    """By name, in the function's order. Parameters past the last entry take their defaults. Those
    in `at_run_time` may be arguments even if they are marked tl.constexpr."""
    given = _members(entries)
    rest = [parameter.default for parameter in parameters[len(given) :]]
    if len(given) > len(parameters) or None in rest:
        names = ", ".join(parameter.name for parameter in parameters)
        raise Error(
            f"the signature has {len(given)} entries, "
            f"but the kernel has {len(parameters)} parameters: {names}"
        )
    bound: dict[str, Entry] = {}
    given += [[default] for default in rest if default]
    pairs = ((p, entry) for p, members in zip(parameters, given, strict=True) for entry in members)
    for parameter, entry in pairs:
        name = parameter.name if entry.item is None else f"{parameter.name}_{entry.item}"
        if name in bound:
            raise Error(f"{name} is both a parameter and an item of a tuple")
        is_movable = entry.item is None and name in at_run_time
        if isinstance(entry, Argument) and parameter.constexpr and not is_movable:
            raise Error(
                f"the signature gives {parameter.name} the type {entry.type}, "
                "but it is a tl.constexpr and needs a value"
            )
        if isinstance(entry, Constant) and entry.name not in (None, name):
            raise Error(f"the signature has {entry.name} where the kernel has {name}")
        bound[name] = entry
    return bound


def check_constants(names: Collection[str], bound: Mapping[str, Entry]) -> None:
    constants = [name for name, entry in bound.items() if isinstance(entry, Constant)]
    for name in names:
        if name not in constants:
            raise unknown("constant", name, constants)
