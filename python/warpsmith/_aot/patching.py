"""Replaces attributes of other libraries for a while."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_ABSENT = object()
_TOOLS = {"torch", "triton", "warpsmith", "sympy", "numpy", *sys.stdlib_module_names}


@contextmanager
def patched(owner: object, name: str, value: object) -> Iterator[None]:
    before = vars(owner).get(name, _ABSENT)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if before is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, before)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def is_users(frame: FrameType) -> bool:
    return _package(frame) not in _TOOLS


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first that is in the user's code, to end a message with."""
    places = (f" (at {f.f_code.co_filename}:{line})" for f, line in frames if is_users(f))
    return next(places, "")


def outside_torch(
    real: Callable[..., Any], instead: Callable[..., Any], depth: int = 1
) -> Callable[..., Any]:
    """`instead`, except to PyTorch's own code, which must go on seeing the truth."""

    def either(*args: Any, **kwargs: Any) -> Any:
        return (real if _package(sys._getframe(depth)) == "torch" else instead)(*args, **kwargs)

    return either
