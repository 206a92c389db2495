"""Reads what users type, with errors that name the key."""

import difflib
import hashlib
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Json = dict[str, Any]

_KINDS: dict[type, str] = {
    bool: "true or false",
    dict: "a table",
    float: "a number",
    int: "a whole number",
    list: "a list",
    str: "a string",
}


class Error(ValueError):
    """Bad input. The message says which, and what is accepted."""


@contextmanager
def within(place: object) -> Iterator[None]:
    """Starts the message of any Error with `place`, if there is one."""
    try:
        yield
    except Error as error:
        if place is None:
            raise
        raise type(error)(f"{str(place)[:500]}: {error}") from None


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def shown(value: object) -> str:
    try:
        text = repr(value)
    except ValueError:  # Python prints no number of thousands of digits.
        return "a huge number"
    return text if len(text) <= 80 else text[:77] + "..."


def unknown(what: str, name: str, known: Collection[str]) -> Error:
    near = difflib.get_close_matches(name[:80], known, 1)
    hint = (
        f"did you mean {near[0]}?"
        if near
        else f"the choices are: {', '.join(known)[:2000] or 'none'}"
    )
    return Error(f"unknown {what} {shown(name)}; {hint}")


def checked(name: str, value: object, kind: type[T]) -> T:
    if type(value) is not kind:
        raise Error(f"{name} is {shown(value)}, but must be {_KINDS[kind]}")
    return value


def identifier(what: str, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
        raise Error(
            f"{what} is {shown(name)}, but must be up to 100 ASCII letters, digits and "
            "underscores, not starting with a digit"
        )
    return name


def read_bytes(path: Path, limit_mib: int) -> bytes:
    try:
        if not path.is_file():
            raise Error("it is not a file" if path.exists() else "there is no such file")
        if path.stat().st_size > limit_mib << 20:
            raise Error(f"it has {path.stat().st_size} bytes, but the limit is {limit_mib} MiB")
        return path.read_bytes()
    except OSError as error:
        raise Error(f"cannot read it: {error.strerror}") from None


def read_text(path: Path, limit_mib: int) -> str:
    data = read_bytes(path, limit_mib)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise Error(f"it is not UTF-8 or UTF-16 text, at byte {error.start}") from None


class Table:
    def __init__(self, name: str, values: object, keys: Collection[str]) -> None:
        self.values: Json = checked(name, values, dict)
        for key in self.values:
            if len(key) > 100:
                raise Error(f"the key {shown(key)} has {len(key)} characters, but the limit is 100")
            if key not in keys:
                raise unknown("key", key, keys)

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def need(self, key: str, kind: type[T]) -> T:
        if key not in self.values:
            raise Error(f"{key} is missing")
        return checked(key, self.values[key], kind)

    def get(self, key: str, default: T) -> T:
        return checked(key, self.values.get(key, default), type(default))

    def listed(self, key: str) -> list[Any]:
        """A list, or one value that stands for a list of it."""
        value = self.values.get(key, [])
        return value if isinstance(value, list) else [value]
