"""What to compile: a TOML manifest, or the same keys from the command line."""

import itertools
import math
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from warpsmith._aot import gpus, signature
from warpsmith._aot.signature import Entry, Value
from warpsmith._aot.tables import (
    Error,
    Json,
    Table,
    checked,
    identifier,
    read_text,
    shown,
    unknown,
    within,
)

FORMAT = 1
MOST_VARIANTS = 64
MOST_CANDIDATES = 256

INTERFACE_KEYS = ("node", "version", "namespace", "domain", "inputs", "outputs", "attributes")
NODE_KEYS = (*INTERFACE_KEYS, "arguments", "grid", "require", "cases", "tune")
_KEYS = (
    *("format", "name", "kernel", "signature", "arch", "dtypes", "steps", "plans"),
    *("warps", "stages", "ctas", "options", "strict_hints", "hooks", *NODE_KEYS),
)
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*){100}""")
_SETTINGS = {"warps": (1, 2, 4, 8, 16, 32), "stages": range(1, 17), "ctas": (1, 2, 4, 8, 16)}


@dataclass(frozen=True)
class Config:
    """What may differ between cases, and what tuning changes."""

    warps: int = 4
    stages: int = 3
    ctas: int = 1
    constants: dict[str, Value] = field(default_factory=dict)
    """Those that differ from the signature's."""
    when: str | None = None

    def changed(self, changes: Json) -> "Config":
        """Each key is warps, stages, ctas or the name of a constant."""
        config = self
        for key, value in changes.items():
            if key not in _SETTINGS:
                with within(key):
                    constants = config.constants | {key: signature.constant_value(value)}
                config = replace(config, constants=constants)
            elif checked(key, value, int) in _SETTINGS[key]:
                config = replace(config, **{key: value})
            else:
                kind = "a number" if key == "stages" else "a power of two"
                raise Error(
                    f"{key} is {shown(value)}, but must be {kind} from 1 to {_SETTINGS[key][-1]}"
                )
        return config


@dataclass(frozen=True)
class Function:
    """A function in a Python file, or in a module of that name."""

    place: Path | str
    name: str
    live: Any = None
    """The function itself, if this process has it already."""


@dataclass(frozen=True)
class Tuning:
    samples: Function
    reference: Function
    rtol: float
    atol: float
    candidates: list[Json]


@dataclass(frozen=True)
class Manifest:
    name: str
    kernel: Function
    signature: list[Entry]
    architectures: list[int] | None
    """None leaves the choice to `aot`."""
    variants: list[dict[str, str]]
    """Each gives every name in `dtypes` one of its values."""
    configs: list[Config]
    """The cases in order, and last the one for all other shapes."""
    options: Json
    strict_hints: bool
    hooks: bool
    """Whether to follow those of the kernel's autotuner and heuristics."""
    tuning: Tuning | None
    table: Table
    """For the keys that describe the node."""


def variant_name(variant: dict[str, str]) -> str:
    return "_".join(variant.values())


def read_toml(path: Path) -> Json:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    text = read_text(path, 1)
    if _DEEP_KEY.search(text):  # The parser would take minutes and gigabytes over a long one.
        raise Error("a key has more than 100 dotted parts")
    try:
        values: Json = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(f"it is not TOML: {str(error)[:500]}") from None
    return values


def _function(
    table: Table, key: str, folder: Path, live: Mapping[str, Any] | None = None
) -> Function:
    path, _, name = (text := table.need(key, str)).rpartition(":")
    if not path or "\0" in path or not name.isidentifier() or len(text) > 4096:
        raise Error(f"{key} is {shown(text)}, but must be FILE.py:FUNCTION or MODULE:FUNCTION")
    is_name = all(map(str.isidentifier, path.split("."))) and not path.lower().endswith(".py")
    is_module = is_name and not os.path.exists(folder / path)
    return Function(path if is_module else folder / path, name, (live or {}).get(text))


def _dtypes(values: Json) -> dict[str, list[str]]:
    table = Table("dtypes", values, values)
    dtypes = {}
    for name in values:
        if identifier("a name in dtypes", name) in signature.SIZES:
            raise Error(f"dtypes cannot redefine {name}")
        choices = [checked(f"dtypes.{name}", choice, str) for choice in table.listed(name)]
        if not choices:
            raise Error(f"dtypes.{name} is empty")
        for choice in choices:
            if choice not in signature.SIZES:
                raise unknown(f"dtype for {name}", choice, signature.SIZES)
        dtypes[name] = list(dict.fromkeys(choices))
    return dtypes


def _combinations(choices: dict[str, list[Any]], limit: int) -> list[Json]:
    if (count := math.prod(map(len, choices.values()))) > limit:
        raise Error(f"there are {count} combinations, but the limit is {limit}")
    return [dict(zip(choices, one, strict=True)) for one in itertools.product(*choices.values())]


def _tuning(values: Json, folder: Path) -> Tuning:
    table = Table("tune", values, values)
    own = ("samples", "reference", "rtol", "atol")
    choices = {key: table.listed(key) for key in values if key not in own}
    if not choices or not all(choices.values()):
        raise Error("there is nothing to try; give lists such as warps = [4, 8]")
    candidates = _combinations(choices, MOST_CANDIDATES)
    for candidate in candidates:
        Config().changed(candidate)

    def tolerance(key: str) -> float:
        value = values.get(key, 1e-3)
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise Error(f"{key} is {shown(value)}, but must be a finite number from 0")
        return float(value)

    samples, reference = (_function(table, key, folder) for key in own[:2])
    return Tuning(samples, reference, tolerance("rtol"), tolerance("atol"), candidates)


def _configs(table: Table) -> list[Config]:
    base = Config().changed({key: table.values[key] for key in _SETTINGS if key in table})
    configs = []
    for number, case in enumerate(table.listed("cases"), 1):
        with within(f"case {number}"):
            when = Table("a case", case, case).need("when", str)
            changes = {key: value for key, value in case.items() if key != "when"}
            configs.append(replace(base.changed(changes), when=when))
    return [*configs, base]


def check_format(values: Json) -> None:
    if (version := values.get("format", FORMAT)) != FORMAT:
        raise Error(f"format is {shown(version)}, but this warpsmith reads {FORMAT}")


def variants_of(table: Table) -> list[dict[str, str]]:
    dtypes = _dtypes(table.get("dtypes", {}))
    with within("dtypes"):
        return _combinations(dtypes, MOST_VARIANTS)


def parse(
    values: Json, folder: Path, live: Mapping[str, Any] | None = None, *, is_step: bool = False
) -> Manifest:
    """Of one kernel. Files are relative to `folder`, and `live` has kernels by their key."""
    check_format(values)
    table = Table("the manifest", values, _KEYS)
    kernel = _function(table, "kernel", folder, live)
    dtypes = _dtypes(table.get("dtypes", {}))
    entries = signature.parse(table.need("signature", str), dtypes)
    used = {entry.type for entry in entries if isinstance(entry, signature.Argument)}
    for name in () if is_step else dtypes.keys() - used:
        raise Error(f"dtypes has {name}, which the signature does not use")
    variants = variants_of(table)
    with within("tune"):
        tuning = _tuning(table.need("tune", dict), folder) if "tune" in table else None
    return Manifest(
        name=identifier("name", table.get("name", kernel.name.lstrip("_"))),
        kernel=kernel,
        signature=entries,
        architectures=gpus.architectures(table.listed("arch")) if "arch" in table else None,
        variants=variants,
        configs=_configs(table),
        options=table.get("options", {}),
        strict_hints=table.get("strict_hints", False),
        hooks=table.get("hooks", True),
        tuning=tuning,
        table=table,
    )
