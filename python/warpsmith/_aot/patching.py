"""Replaces attributes of other libraries for a while."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_ABSENT = object()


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


def outside_torch(real: Callable[..., Any], instead: Callable[..., Any]) -> Callable[..., Any]:
    """`instead`, except to PyTorch's own code, which must go on seeing the truth."""

    def either(*args: Any, **kwargs: Any) -> Any:
        package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        return (real if package == "torch" else instead)(*args, **kwargs)

    return either
