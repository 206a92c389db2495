"""A bundle file: a header, JSON, and the code of each image, which the JSON points into.

The header is little-endian: the magic, the format, the CRC-32 of all that follows the header, and
the sizes of the JSON and of the code. src/deploy/bundle.cpp reads it for the launcher.
"""

import json
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

from warpsmith._aot.tables import Error, Json, read_bytes, within

FORMAT = 2
"""Format 1 is the same without plans, assumptions, descriptors and outputs in place."""
LIMIT_MIB = 1024
_MAGIC = b"WSBUNDLE"
_HEADER = struct.Struct("<8sIIQQ")


def seal(text: bytes, code: bytes) -> bytes:
    body = text + code
    if _HEADER.size + len(body) > LIMIT_MIB << 20:
        raise Error(f"the bundle would have {len(body)} bytes, but the limit is {LIMIT_MIB} MiB")
    return _HEADER.pack(_MAGIC, FORMAT, zlib.crc32(body), len(text), len(code)) + body


def pack(about: Json, images: Sequence[tuple[Json, bytes]]) -> bytes:
    offsets: dict[bytes, int] = {}
    end = 0
    for _, code in images:
        if code not in offsets:
            offsets[code], end = end, end + len(code)
    placed = [meta | {"offset": offsets[code], "size": len(code)} for meta, code in images]
    text = json.dumps(about | {"images": placed}, separators=(",", ":"), allow_nan=False)
    return seal(text.encode(), b"".join(offsets))


def unpack(data: bytes) -> tuple[Json, bytes]:
    """The JSON and the code."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise Error("this is no bundle from `warpsmith aot`")
    _, version, checksum, text_size, code_size = _HEADER.unpack_from(data)
    if not 1 <= version <= FORMAT:
        raise Error(f"the bundle has format {version}, but this warpsmith reads 1 to {FORMAT}")
    body = data[_HEADER.size :]
    if len(body) != text_size + code_size or zlib.crc32(body) != checksum:
        raise Error("the bundle is cut short or damaged")
    return json.loads(body[:text_size]), body[text_size:]


def read(path: Path) -> tuple[Json, bytes]:
    with within(path):
        return unpack(read_bytes(path, LIMIT_MIB))


def load(path: Path) -> bytes:
    """The whole file, if it is a sound bundle."""
    with within(path):
        unpack(data := read_bytes(path, LIMIT_MIB))
        return data


def variant_for(node: Json, dtypes: list[str]) -> int:
    """The first of the node's variants that takes inputs of these dtypes."""
    accepted = [types[: len(node["inputs"])] for types in node["dtypes"]]
    if dtypes not in accepted:
        raise Error(f"the inputs are {dtypes}, but must be one of {accepted}")
    return accepted.index(dtypes)
