"""Each op in eager PyTorch, with a single built-in function wherever there is one.

They are the judge's peer, and in FP64 the oracle for its C++ references. Each module has
`REFERENCES` for one family, and the elementwise ones stand beside their functions in `_ops`. A
reference takes the op's inputs in order, and by name whichever sizes and scalars it declares. It
returns a tensor, or a tuple of them for several outputs.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

Reference = Callable[..., Any]


@dataclass
class _Marked:
    function: Reference

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        return self.function(*inputs, **options)


class Oracle(_Marked):
    """A reference that is no fair peer, such as a Python loop. It is never timed."""


class Prepared(_Marked):
    """A reference that does untimed work on new inputs, and returns the function to time."""


_own: dict[str, Reference] = {}
_declared: dict[str, Reference] = {}


def declare(op: str, reference: Reference) -> None:
    """For one that takes the `torch` module first, so that its file need not import that."""
    _declared[op] = reference


def register(op: str, reference: Reference) -> None:
    """For a user's problem, which may have a built-in op's name."""
    _own[op] = reference


def find(op: str) -> Reference | None:
    if op in _own:
        return _own[op]
    if op in _declared:
        return partial(_declared[op], importlib.import_module("torch"))
    for module in pkgutil.iter_modules(__path__):
        family = importlib.import_module(f"{__name__}.{module.name}")
        references: dict[str, Reference] = family.REFERENCES
        if op in references:
            return references[op]
    return None
