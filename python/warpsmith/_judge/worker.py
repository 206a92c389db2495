"""Hands the process to the judge's library, which calls back to run a solution or a peer."""

import contextlib
import ctypes
import json
import sys
from collections.abc import Iterator
from typing import Any

from warpsmith._judge import kernel_watch
from warpsmith._judge.compilers import Clock, hashing_triton
from warpsmith._judge.protocol import MachineFault, Message, Runner, Stopped

_Callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)


class Session:
    """The callback through which the judge runs a solution."""

    def __init__(self, judge: ctypes.CDLL) -> None:
        self._judge = judge
        self._clock = Clock(judge.warpsmith_set_compiling)
        self._runner: Runner | None = None
        self._reply = ctypes.create_string_buffer(0)

    def serve(self) -> int:
        kernel_watch.install(self._judge)
        return int(self._judge.warpsmith_serve_python(_Callback(self)))

    def __call__(self, verb: bytes, request: bytes) -> int | None:
        try:
            reply = self._dispatch(verb.decode(), json.loads(request))
        except Stopped as stopped:
            reply = {"verdict": stopped.verdict, "detail": str(stopped)}
        except MachineFault as fault:
            reply = {"error": str(fault)}
        except BaseException as error:  # ctypes would print it and carry on.
            reply = {"verdict": "crash", "detail": f"{type(error).__name__}: {error}"}
        if reply is None:
            return None
        text = json.dumps(reply, ensure_ascii=False).encode(errors="replace")
        self._reply = ctypes.create_string_buffer(text)
        return ctypes.addressof(self._reply)

    def _dispatch(self, verb: str, request: Any) -> Message | None:
        if verb == "open":
            self._runner = self._open(request)
            return {"verdict": "pass", "detail": "", "versions": self._runner.versions}
        figures = getattr(self._runner, verb)(*([] if request is None else [request]))
        return None if figures is None else {"verdict": "pass", "detail": "", **figures}

    def _open(self, request: Message) -> Runner:
        if request["runner"] == "triton":
            with self._importing("PyTorch and Triton"):
                from warpsmith._judge.triton_runner import TritonRunner
            return TritonRunner(request, self._clock)
        with self._importing("PyTorch"):
            from warpsmith._judge.torch_peer import TorchPeer
        return TorchPeer(request)

    @contextlib.contextmanager
    def _importing(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ImportError, OSError) as error:
            raise Stopped(
                "skipped",
                f"{sys.executable} cannot import {what} ({error}); "
                "install it, or set WARPSMITH_PYTHON to a Python that has it",
            ) from None


def serve(library: str, for_triton: bool) -> int:
    # While the checker starts. The first request reports any failure.
    with contextlib.suppress(Exception), hashing_triton(for_triton):
        import torch  # noqa: F401
    # Global, because a user's problem takes its symbols from this library.
    judge = ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    return Session(judge).serve()
