"""The processes in which a problem in Python lives.

  (no arguments)                answers the command line's questions, on the socket at its input
  LIBRARY BACKEND               is that back end's native worker, or the checker
  LIBRARY --script FILE ARGS    is the Python worker that FILE is

A user's solution runs only in a native worker, and there only for --kernels.
"""

import contextlib
import ctypes
import json
import os
import runpy
import sys
from pathlib import Path
from typing import Any

from warpsmith._judge import ProblemError, kernel_watch

_Callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


class Host:
    """The callback through which the judge asks about problems."""

    def __init__(self) -> None:
        self._sessions: dict[str, Any] = {}
        self._reply = ctypes.create_string_buffer(0)

    def __call__(self, line: bytes) -> int:
        self._reply = ctypes.create_string_buffer(self.answer(line))
        return ctypes.addressof(self._reply)

    def answer(self, line: bytes) -> bytes:
        try:
            reply = json.dumps({"result": self._dispatch(json.loads(line))}, allow_nan=False)
        except BaseException as error:  # ctypes would print it and carry on.
            kind = type(error).__name__
            text = str(error) if isinstance(error, ProblemError) else f"{kind}: {error}"
            text = text[:4000].encode(errors="replace").decode()
            reply = json.dumps({"out of memory" if "MemoryError" in kind else "error": text})
        sys.stdout.flush()
        return reply.encode()

    def _dispatch(self, request: dict[str, Any]) -> Any:
        try:
            from warpsmith._judge.session import Session
        except (ImportError, OSError) as error:
            raise ProblemError(
                f"{sys.executable} cannot import PyTorch and NumPy ({error}); "
                "install them, or set WARPSMITH_PYTHON to a Python that has them"
            ) from None
        file = request["file"]
        if file not in self._sessions:
            self._sessions[file] = Session(Path(file))
        return getattr(self._sessions[file], request["do"])(request)


def _serve_socket() -> None:
    # Off standard input, where the user's code might read.
    socket = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    host = Host()
    with open(socket, "rb") as requests, open(socket, "wb", closefd=False) as replies:
        for line in requests:
            replies.write(host.answer(line) + b"\n")
            replies.flush()


def install(judge: ctypes.CDLL, host: Host) -> object:
    """What it returns must be kept."""
    callback = _Callback(host)
    judge.warpsmith_host_python_problems(callback)
    return callback


def main(arguments: list[str]) -> int:
    if not arguments:
        _serve_socket()
        return 0
    # While the other processes start. The first question reports any failure.
    with contextlib.suppress(Exception):
        import torch  # noqa: F401
    judge = ctypes.CDLL(arguments[0], ctypes.RTLD_GLOBAL)
    _kept = install(judge, Host())
    if arguments[1] != "--script":
        kernel_watch.install(judge)
        return int(judge.warpsmith_serve_backend(arguments[1].encode()))
    sys.argv = arguments[2:]
    runpy.run_path(sys.argv[0], run_name="__main__")
    return 0
