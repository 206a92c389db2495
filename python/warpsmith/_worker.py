"""Hands the process to the judge's library, which calls back to run a solution or a peer."""

import contextlib
import ctypes
import json
import sys
from collections.abc import Iterator
from typing import Any, Protocol

from warpsmith._compilers import Clock

_Callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)
Message = dict[str, Any]


class Stopped(BaseException):
    """Ends a request with a verdict. A solution's `except Exception` does not swallow it."""

    def __init__(self, verdict: str, detail: str = "") -> None:
        super().__init__(detail)
        self.verdict = verdict


class MachineFault(BaseException):
    """Ends the whole run, for a cause such as a full disk that is not the solution's."""


class Runner(Protocol):
    """The Python side of the judge's `Solution`."""

    versions: dict[str, str]

    def bind(self, arguments: list[Message]) -> None: ...
    def refresh(self) -> None: ...
    def run(self) -> Message | None: ...
    def collect(self) -> None: ...
    def close(self) -> None: ...


class _Session:
    def __init__(self, judge: ctypes.CDLL) -> None:
        self._clock = Clock(judge.warpsmith_set_compiling)
        self._runner: Runner | None = None
        self._reply = ctypes.create_string_buffer(0)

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
                from warpsmith._triton_runner import TritonRunner
            return TritonRunner(request, self._clock)
        with self._importing("PyTorch"):
            from warpsmith._torch_peer import TorchPeer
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


def serve(library: str) -> int:
    # While the checker starts. The first request reports any failure.
    with contextlib.suppress(Exception):
        import torch  # noqa: F401
    # Global, because a user's problem takes its symbols from this library.
    judge = ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    return int(judge.warpsmith_serve_python(_Callback(_Session(judge))))
