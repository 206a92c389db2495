"""What the tests of `warpsmith aot` share: compiling, and a host for TensorRT plugins."""

import ctypes
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from running import EXAMPLES, ROOT, has_cuda_build, run
from warpsmith._aot import cli, libraries
from warpsmith._aot.launcher import CTensor, Tensor, c_tensors
from warpsmith._aot.tables import Error

HERE = ROOT / "tests/deploy"
KERNELS = HERE / "kernels.py"
SPREAD = HERE / "spread.toml"
SOFTMAX = EXAMPLES / "deploy/softmax.toml"
MATMUL = EXAMPLES / "deploy/matmul.toml"
WIDTHS = "*fp64, i1, i8, i16, i32, i64, u8, u64, fp16, bf16, fp32, fp64, i16"

needs_launcher = pytest.mark.skipif(not has_cuda_build(), reason="no nvcc")
needs_tensorrt = pytest.mark.skipif(
    not (has_cuda_build() and os.environ.get("TensorRT_ROOT")),  # noqa: SIM112
    reason="TensorRT_ROOT does not name TensorRT's headers",
)
needs_onnxruntime = pytest.mark.skipif(
    not (has_cuda_build() and os.environ.get("ONNXRUNTIME_ROOT")),
    reason="ONNXRUNTIME_ROOT does not name ONNX Runtime's headers",
)

_SCRATCH = tempfile.TemporaryDirectory()


@functools.cache
def built(*arguments):
    """The folder that `warpsmith aot` wrote."""
    out = Path(tempfile.mkdtemp(dir=_SCRATCH.name))
    done = run("aot", *arguments, "--out", out)
    assert done.returncode == 0, done.stderr
    return out


def aot(*arguments, out):
    """In this process, which saves starting Triton again. Refusals are raised."""
    cli.run([*map(str, arguments), "--out", str(out)])
    return out


def signature_library(function, signature, *flags):
    """The C library of one of the test kernels."""
    out = built(f"{KERNELS}:{function}", "--signature", signature, "--emit", "library", *flags)
    library = ctypes.CDLL(out / f"lib{function}.so")
    getattr(library, f"{function}_last_error").restype = ctypes.c_char_p
    return library


def launch_widths(out, values):
    c = ctypes
    launch = signature_library("widths", WIDTHS, "--arch", "sm_80,sm_90").widths_launch
    launch.argtypes = (
        *(c.c_void_p, c.c_bool, c.c_int8, c.c_int16, c.c_int32, c.c_int64, c.c_uint8, c.c_uint64),
        *(c.c_float, c.c_float, c.c_float, c.c_double, c.c_int16, *[c.c_int64] * 3, c.c_void_p),
    )
    return launch(out, *values, 0, 1, 1, 1, None)


class _Field(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int32),
        ("length", ctypes.c_int32),
    )


_FIELD_TYPES = {
    ctypes.c_float: 1,
    ctypes.c_double: 2,
    ctypes.c_int16: 4,
    ctypes.c_int32: 5,
    ctypes.c_int64: 10,
}
_TEXT = 6


@functools.cache
def _host(name, *includes):
    path = Path(_SCRATCH.name, f"lib{name}.so")
    flags = ["-std=c++20", "-w", "-shared", "-fPIC", f"-I{ROOT / 'include'}", *includes]
    subprocess.run(["c++", *flags, HERE / f"{name}.cpp", "-o", path], check=True)
    return path


def host_path():
    headers = libraries.header_flag("NvInferRuntime.h", "TensorRT_ROOT")
    return _host("tensorrt_host", headers, libraries.cuda_header_flag())


def softmax_under_cuda_provider(x, y, scale, stream):
    """Through a stand-in for that provider of ONNX Runtime."""
    headers = libraries.header_flag("onnxruntime_c_api.h", "ONNXRUNTIME_ROOT")
    host_run = ctypes.CDLL(_host("onnxruntime_host", headers)).host_run
    host_run.restype = ctypes.c_char_p
    # A copy, since a library makes its ops once, for the first runtime that opens it.
    library = Path(_SCRATCH.name, "libfor_the_stand_in.so")
    if not library.exists():
        shutil.copy(built(SOFTMAX, "--emit", "onnxruntime") / "libsoftmax_onnxruntime.so", library)
    values = c_tensors([x, y]), ctypes.c_float(scale), ctypes.c_void_p(stream)
    assert host_run(os.fsencode(library), *values) is None


class TensorRtHost:
    """Builds an engine of one plugin layer, and runs it."""

    def __init__(self, plugin, name="", runtime=None, only_open=False, host=None):
        self._host = ctypes.CDLL(host or host_path())
        self._host.host_error.restype = self._host.host_take_log.restype = ctypes.c_char_p
        self._engine = ctypes.c_void_p()
        self.log()
        paths = os.fsencode(plugin), runtime and os.fsencode(runtime)
        self._check(
            self._host.host_open(*paths, only_open, name.encode(), ctypes.byref(self._engine))
        )

    def _check(self, status):
        if status:
            self.log()
            raise Error(self._host.host_error().decode())

    def log(self):
        return self._host.host_take_log().decode()

    def build(self, least, most, **attributes):
        """The serialised plugin, and its workspace in bytes. Attributes are ctypes numbers or
        string buffers."""
        fields = [
            _Field(
                name.encode(),
                ctypes.addressof(value),
                _FIELD_TYPES.get(type(value), _TEXT),
                1 if type(value) in _FIELD_TYPES else len(value),
            )
            for name, value in attributes.items()
        ]
        workspace, saved, size = (
            ctypes.c_size_t(),
            ctypes.create_string_buffer(4096),
            ctypes.c_int(4096),
        )
        given = (
            (_Field * len(fields))(*fields),
            len(fields),
            c_tensors(least),
            c_tensors(most),
            len(most),
        )
        self._check(
            self._host.host_build(
                self._engine, *given, ctypes.byref(workspace), saved, ctypes.byref(size)
            )
        )
        return saved.raw[: size.value], workspace.value

    def load(self, saved):
        self._check(self._host.host_load(self._engine, saved, len(saved)))

    def infer(self, inputs):
        tensors = (CTensor * 64)(*c_tensors(inputs))
        count = self._host.host_infer(self._engine, tensors)
        return [
            Tensor(t.dtype.decode(), tuple(t.shape[: t.rank]))
            for t in tensors[len(inputs) :][:count]
        ]

    def enqueue(self, inputs, outputs, workspace=None, stream=None):
        pointers = ctypes.c_void_p(workspace), ctypes.c_void_p(stream)
        self._check(
            self._host.host_enqueue(self._engine, c_tensors([*inputs, *outputs]), *pointers)
        )

    def close(self):
        self._host.host_close(self._engine)
