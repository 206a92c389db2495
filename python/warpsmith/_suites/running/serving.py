"""The processes in which a suite's code runs.

station LIBRARY   answers the requests of src/backends/station.cpp, on the socket at its input
checker LIBRARY   holds a problem, and worker LIBRARY a solution. They are forks of a station,
                  which has paid for the imports and has run neither
build REQUEST     compiles a solution without a GPU, and prints any failure
rehearse REQUEST  compiles the Triton kernels of several solutions without a GPU, each in a fork
"""

import ctypes
import importlib
import json
import os
import signal
import sys
import threading
import traceback
import warnings

from warpsmith._judge import host
from warpsmith._judge.compilers import hashing_triton
from warpsmith._judge.protocol import Stopped
from warpsmith._suites.settings import Record

_Fork = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int, ctypes.c_int)
_NOT_INITIALIZED = 3
_REHEARSAL_SECONDS = 60
# PyTorch imports these only when they are needed, which takes seconds.
_LATE_IMPORTS = ("torch._dynamo", "torch.fx.experimental.symbolic_shapes", "setuptools")


def _serve(role: str, judge: ctypes.CDLL) -> int:
    from warpsmith._suites.running import checking, solving

    if role == "worker":
        solving.warm_up()
        return solving.SuiteSession(judge).serve()
    _kept = host.install(judge, checking.SuiteHost())
    return int(judge.warpsmith_serve_backend(b"checker"))


def _has_started_cuda() -> bool:
    """A fork of such a process could not use the GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _NOT_INITIALIZED)


def _import_for_forks(*modules: str) -> None:
    # With this, asking whether there is a GPU does not start CUDA.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    with hashing_triton():
        importlib.import_module("torch")
    for name in (*(f"warpsmith._suites.running.{it}" for it in modules), *_LATE_IMPORTS):
        importlib.import_module(name)
    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]


def _fork() -> int:
    with warnings.catch_warnings():
        # The other threads only pass on output or wait for input, and hold no lock of Python's.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _station(library: str, judge: ctypes.CDLL) -> int:
    _import_for_forks("checking", "solving")
    may_fork = not _has_started_cuda()
    sys.dont_write_bytecode = True

    def fork(role: bytes, input: int, output: int) -> int:
        try:
            child = _fork()
        except OSError:
            return -1
        if child != 0:
            return child
        status = 2
        try:
            os.setpgid(0, 0)
            for source, target in ((input, 0), (output, 1), (output, 2)):
                os.dup2(source, target)
            os.closerange(3, max(map(int, os.listdir("/dev/fd"))) + 1)
            if not may_fork:
                os.execv(sys.executable, [sys.executable, sys.argv[0], role.decode(), library])
            status = _serve(role.decode(), judge)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)

    os._exit(judge.warpsmith_serve_station(_Fork(fork)))


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _build(asked: Record) -> int:
    from warpsmith._suites.running import solving, subjects

    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        subject = subjects.open_subject(asked["problem"])
        solving.load(subject, subject.cases()[0], asked["file"], asked["builds"])
    except Stopped as stopped:
        # Other failures may be for want of a GPU, and are left for a worker to find.
        if "Error building extension" in str(stopped):
            print(stopped, file=report, flush=True)
    os._exit(0)


def _rehearse(asked: Record) -> int:
    _kept = os.dup(1)  # The parent takes its closing for the end.
    os.dup2(2, 1)
    _import_for_forks("rehearsing")
    from warpsmith._suites.running import rehearsing

    for started, each in enumerate(asked["requests"]):
        if started >= asked["at_once"]:
            os.wait()
        if _fork() == 0:
            try:
                os.close(_kept)
                signal.alarm(_REHEARSAL_SECONDS)
                rehearsing.rehearse(each)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
    for _ in asked["requests"][: asked["at_once"]]:
        os.wait()
    os._exit(0)


def main(arguments: list[str]) -> int:
    role, argument = arguments
    sys.dont_write_bytecode = role != "station"
    if role in ("build", "rehearse"):
        threading.Thread(target=_end_with_the_parent, daemon=True).start()
        asked = json.loads(argument)
        os.nice(asked["niceness"])
        return (_build if role == "build" else _rehearse)(asked)
    judge = ctypes.CDLL(argument, ctypes.RTLD_GLOBAL)
    return _station(argument, judge) if role == "station" else _serve(role, judge)
