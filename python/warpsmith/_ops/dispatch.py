"""The way from a public function to its arguments' framework."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from warpsmith._ops.registry import OPS, type_name

_Results = TypeVar("_Results")

# By the class of the first argument, and then by the op's name.
_bound: dict[type, dict[str, Callable[..., Any]]] = {}


def _bind_all(name: str, first: object) -> dict[str, Callable[..., Any]]:
    for framework, array in (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array")):
        if isinstance(first, getattr(sys.modules.get(framework), array, ())):
            bind = importlib.import_module(f"warpsmith._frameworks.{framework}").bind
            return _bound.setdefault(type(first), {op.name: bind(op) for op in OPS.values()})
    raise TypeError(
        f"{name}: {OPS[name].parameters[0]} is of type {type_name(first)}, "
        "but must be a PyTorch tensor, a CuPy array or a JAX array, on a CUDA GPU"
    )


def call(name: str, *arguments: Any) -> _Results:  # type: ignore[type-var]
    """The caller's signature says what the results are."""
    results: _Results
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling():
        # torch.compile carries out an import as it traces, so this may be the first use.
        import warpsmith.torch  # noqa: F401

        results = getattr(torch.ops.warpsmith, name)(*arguments)
    else:
        bound = _bound.get(type(arguments[0])) or _bind_all(name, arguments[0])
        results = bound[name](*arguments)
    return results
