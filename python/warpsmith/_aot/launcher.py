"""The C++ launcher from Python, on plain addresses."""

import ctypes
import functools
import struct
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from warpsmith._aot.bundle import LIMIT_MIB
from warpsmith._aot.interface import MOST_RANK
from warpsmith._aot.tables import Error, read_bytes, within
from warpsmith._installation import prefix


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    address: int = 0


class CTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_char_p),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * MOST_RANK),
    )


class CNumber(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("is_real", ctypes.c_bool),
        ("whole", ctypes.c_int64),
        ("real", ctypes.c_double),
    )


def c_tensors(tensors: Sequence[Tensor]) -> "ctypes.Array[CTensor]":
    items = [
        CTensor(t.address, t.dtype.encode(), len(t.shape), t.shape[:MOST_RANK]) for t in tensors
    ]
    return (CTensor * len(items))(*items)


def c_numbers(numbers: Mapping[str, float]) -> "ctypes.Array[CNumber]":
    items = []
    for name, value in numbers.items():
        if isinstance(value, float):
            items.append(CNumber(name.encode(), True, 0, value))
        elif isinstance(value, int) and -(2**63) <= value < 2**63:
            items.append(CNumber(name.encode(), False, value))
        else:
            raise Error(f"the attribute {name} is {value!r}, but must be a float or a 64-bit int")
    return (CNumber * len(items))(*items)


@functools.cache
def _library() -> ctypes.CDLL:
    path = prefix() / "lib/libwarpsmith_launcher.so"
    if not path.is_file():
        raise Error("running a bundle needs the launcher, but warpsmith was built without CUDA")
    library = ctypes.CDLL(str(path))
    address, size = ctypes.c_void_p, ctypes.c_size_t
    library.warpsmith_bundle_error.restype = ctypes.c_char_p
    library.warpsmith_bundle_call.argtypes = (address, ctypes.c_bool, *(address, size) * 3, address)
    library.warpsmith_bundle_open.argtypes = (ctypes.c_char_p, size, address)
    library.warpsmith_shaped_open.argtypes = (address, *(address, size) * 2, address, address)
    return library


def _check(status: int) -> None:
    if status != 0:
        raise Error(_library().warpsmith_bundle_error().decode(errors="replace"))


class Launcher:
    def __init__(self, bundle: Path | bytes) -> None:
        self._kernel = ctypes.c_void_p()
        with within(bundle if isinstance(bundle, Path) else None):
            data = read_bytes(bundle, LIMIT_MIB) if isinstance(bundle, Path) else bundle
            _check(_library().warpsmith_bundle_open(data, len(data), ctypes.byref(self._kernel)))
        weakref.finalize(self, _library().warpsmith_bundle_close, self._kernel)

    def _call(
        self,
        inputs: Sequence[Tensor],
        outputs: "ctypes.Array[CTensor]",
        attributes: Mapping[str, float],
        stream: int | None,
    ) -> None:
        lists = (c_tensors(inputs), outputs, c_numbers(attributes))
        counted = (part for items in lists for part in (items, len(items)))
        _check(_library().warpsmith_bundle_call(self._kernel, stream is not None, *counted, stream))

    def infer(
        self, inputs: Sequence[Tensor], attributes: Mapping[str, float], outputs: int
    ) -> list[Tensor]:
        found = (CTensor * outputs)()
        self._call(inputs, found, attributes, None)
        return [Tensor(t.dtype.decode(), tuple(t.shape[: t.rank])) for t in found]

    def run(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        attributes: Mapping[str, float],
        stream: int = 0,
    ) -> None:
        self._call(inputs, c_tensors(outputs), attributes, stream)


class Shaped:
    """A call whose dtypes, shapes and attributes are settled, for the current GPU."""

    def __init__(
        self,
        launcher: Launcher,
        inputs: Sequence[Tensor],
        attributes: Mapping[str, float],
        outputs: int,
    ) -> None:
        self.outputs = launcher.infer(inputs, attributes, outputs)
        self._handle, workspace = ctypes.c_void_p(), ctypes.c_int64()
        given = c_tensors(inputs), len(inputs), c_numbers(attributes), len(attributes)
        found = ctypes.byref(self._handle), ctypes.byref(workspace)
        _check(_library().warpsmith_shaped_open(launcher._kernel, *given, *found))
        weakref.finalize(self, _library().warpsmith_shaped_close, self._handle)
        self.workspace_bytes = workspace.value
        self._pack = struct.Struct(f"{len(inputs) + outputs + 2}P").pack
        self._run = _library().warpsmith_shaped_run

    def run(self, *addresses: int) -> None:
        """They are of the inputs, the outputs, the workspace and the stream."""
        if self._run(self._handle, self._pack(*addresses)):
            _check(1)
