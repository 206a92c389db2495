"""A value of a JSON or YAML file, which knows where it is when it must be refused."""

import json
import math
import reprlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

from warpsmith._judge import ProblemError

_MOST_BYTES = 64 << 20
_REQUIRED = object()


def read_text(path: Path) -> str:
    try:
        if path.exists() and not path.is_file():
            raise ProblemError(f"{path} is not a file")
        if path.stat().st_size > _MOST_BYTES:
            raise ProblemError(f"{path} is over 64 MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ProblemError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise ProblemError(f"{path} is not UTF-8 text") from None


@dataclass(frozen=True)
class Field:
    value: Any
    file: str
    key: str = ""

    def fail(self, complaint: str) -> NoReturn:
        raise ProblemError(f"{self.file}: {self.key or 'its content'} {complaint}")

    def refuse(self, wanted: str) -> NoReturn:
        self.fail(f"is {reprlib.repr(self.value)}, but must be {wanted}")

    def get(self, name: str, default: Any = _REQUIRED) -> "Field":
        """Null counts as missing, where there is a default."""
        if not isinstance(self.value, dict):
            self.refuse("an object")
        key = f"{self.key}.{name}" if self.key else name
        if default is _REQUIRED and name not in self.value:
            Field(None, self.file, key).fail("is missing")
        value = self.value.get(name)
        return Field(
            default if value is None and default is not _REQUIRED else value, self.file, key
        )

    def members(self) -> dict[str, "Field"]:
        if not isinstance(self.value, dict) or not all(isinstance(it, str) for it in self.value):
            self.refuse("an object")
        return {name: self.get(name) for name in self.value}

    def elements(self) -> list["Field"]:
        if not isinstance(self.value, list):
            self.refuse("a list")
        return [Field(it, self.file, f"{self.key}[{i}]") for i, it in enumerate(self.value)]

    def text(self) -> str:
        if not isinstance(self.value, str):
            self.refuse("text")
        try:
            self.value.encode()
        except UnicodeError:
            self.refuse("text that UTF-8 can hold")
        return self.value

    def texts(self) -> list[str]:
        return [it.text() for it in self.elements()]

    def one_of(self, choices: Collection[str]) -> str:
        if not isinstance(self.value, str) or self.value not in choices:
            self.refuse(f"one of {', '.join(choices)}")
        return self.value

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            self.refuse("true or false")
        return self.value

    def count(self) -> int:
        if type(self.value) is not int or not 0 <= self.value < 2**63:
            self.refuse("a whole number, 0 or more")
        return self.value

    def number(self, most: float = math.inf) -> float:
        if type(self.value) not in (int, float) or not 0 <= self.value <= min(most, 1e308):
            self.refuse("a number, 0 or more" if most == math.inf else f"from 0 to {most}")
        return float(self.value)

    def inner_path(self) -> str:
        """The name of a file that is to be written into a folder."""
        path = PurePosixPath(self.text())
        if not path.parts or path.is_absolute() or ".." in path.parts or "\0" in self.value:
            self.refuse("a relative path that stays inside its folder")
        return str(path)


def parse_json(text: str, where: str) -> Field:
    try:
        return Field(json.loads(text), where)
    except (ValueError, RecursionError) as error:
        raise ProblemError(f"{where} is not JSON: {error}") from None


def read_json(path: Path) -> Field:
    return parse_json(read_text(path), str(path))
