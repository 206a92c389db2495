"""Writes a manifest as a person would lay it out."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from warpsmith._aot.tables import Error, Json

_HEADER = (
    "# Recorded by warpsmith.deploy ({:08x}). After an edit, compile it with `warpsmith aot`.\n"
)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_inline(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _table(values: Json, path: str) -> list[str]:
    lines, nested = [], []
    for key, value in values.items():
        if key in ("plans", "steps") and value:
            for item in value:
                nested += ["", f"[[{path}{key}]]", *_table(item, f"{path}{key}.")]
        elif isinstance(value, dict):
            lines += [
                f"{key}.{json.dumps(n) if re.search('[^A-Za-z0-9_]', n) else n} = {_inline(v)}"
                for n, v in value.items()
            ]
        else:
            lines.append(f"{key} = {_inline(value)}")
    return lines + nested


def text(values: Json) -> bytes:
    body = "\n".join([*_table(values, ""), ""]).encode()
    return _HEADER.format(zlib.crc32(body)).encode() + body


def check_replaceable(path: Path) -> None:
    if path.exists():
        header, _, body = path.read_bytes().partition(b"\n")
        if header + b"\n" != _HEADER.format(zlib.crc32(body)).encode():
            raise Error(f"{path} was written or edited by hand; move it, or choose another name")
