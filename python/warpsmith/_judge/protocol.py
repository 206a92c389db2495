"""What passes between a Python worker and the solution or peer that it runs."""

from typing import Any, Protocol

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
