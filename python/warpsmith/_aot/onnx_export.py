"""Puts a bundle's node into the graph that either of PyTorch's ONNX exporters is recording."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from warpsmith._aot.expression import OPERATORS, evaluate
from warpsmith._aot.tables import Json
from warpsmith._aot.tensorrt_rules import extra_attributes

Operators = Mapping[str, Callable[[Any, Any], Any]]


def _on_known(operator: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    return None if a is None or b is None else operator(a, b)


# The legacy exporter has None for a dynamic extent. The current one has symbols, which a plain
# min or comparison would fix at their sample values.
_PARTLY_KNOWN: Operators = {name: functools.partial(_on_known, f) for name, f in OPERATORS.items()}
_sym_ite: Callable[..., Any] = torch.sym_ite
_SYMBOLIC: Operators = OPERATORS | {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "==": lambda a, b: _sym_ite(a == b, 1, 0),
    "<": lambda a, b: _sym_ite(a < b, 1, 0),
}


def _shapes(
    node: Json,
    inputs: Sequence[Sequence[Any]],
    attributes: Mapping[str, float],
    operators: Operators,
) -> list[list[Any]]:
    shapes = []
    for output in node["outputs"]:
        like = [] if output["like"] is None else list(inputs[output["like"]])
        own = [evaluate(e, inputs, list(attributes.values()), operators) for e in output["extents"]]
        shapes.append(like[: len(like) - output["dropped"]] + own)
    return shapes


def output_shapes(
    node: Json, inputs: Sequence[torch.Tensor], attributes: Mapping[str, float]
) -> list[list[Any]]:
    """Symbolic extents stay symbolic."""
    return _shapes(node, [tensor.shape for tensor in inputs], attributes, _SYMBOLIC)


def _record_legacy(
    node: Json,
    inputs: Sequence[torch.Tensor],
    attributes: Mapping[str, float],
    dtypes: Sequence[torch.dtype],
) -> Sequence[torch.Tensor]:
    class Recorded(torch.autograd.Function):
        @staticmethod
        def forward(_: Any, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
            shapes = _shapes(
                node, [list(map(int, t.shape)) for t in tensors], attributes, OPERATORS
            )
            return tuple(
                tensors[0].new_zeros(s, dtype=d) for s, d in zip(shapes, dtypes, strict=True)
            )

        @staticmethod
        def symbolic(graph: Any, *values: Any) -> Any:
            suffixed = {
                f"{k}_{'f' if isinstance(v, float) else 'i'}": v for k, v in attributes.items()
            }
            made = graph.op(
                f"{node['domain']}::{node['name']}",
                *values,
                outputs=len(dtypes),
                **suffixed,
                **{f"{k}_s": v for k, v in extra_attributes(node, attributes).items()},
            )
            sizes = [
                value.type().varyingSizes() or [None] * tensor.dim()
                for value, tensor in zip(values, inputs, strict=True)
            ]
            shapes = _shapes(node, sizes, attributes, _PARTLY_KNOWN)
            for value, shape, dtype in zip(
                made if len(dtypes) > 1 else [made], shapes, dtypes, strict=True
            ):
                value.setType(values[0].type().with_dtype(dtype).with_sizes(shape))
            return made

    apply: Callable[..., Sequence[torch.Tensor]] = Recorded.apply
    return apply(*inputs)


def record(
    node: Json,
    inputs: Sequence[torch.Tensor],
    attributes: Mapping[str, float],
    dtypes: Sequence[torch.dtype],
) -> Sequence[torch.Tensor]:
    """The outputs have the right shapes and dtypes, but no meaningful values."""
    if torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        return _record_legacy(node, inputs, attributes, dtypes)
    return torch.onnx.ops.symbolic_multi_out(
        f"{node['domain']}::{node['name']}",
        inputs,
        {**attributes, **extra_attributes(node, attributes)},
        dtypes=dtypes,
        shapes=output_shapes(node, inputs, attributes),
        version=1,
    )
