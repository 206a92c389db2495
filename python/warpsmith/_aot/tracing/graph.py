"""Cuts a model's trace into nodes and what is left to PyTorch, and plays that again."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from warpsmith._aot import torch_op
from warpsmith._aot.tracing import formulas
from warpsmith._aot.tracing.events import Buffer, Call, Device, Event, Launch, Value, leaves, mapped
from warpsmith._aot.tracing.formulas import Formula
from warpsmith._aot.tracing.nodes import Run


class Player(Protocol):
    def constant(self, buffer: Buffer) -> Any: ...
    def call(self, call: Call, args: Any, kwargs: Any) -> list[Any]: ...
    def leaf(self, leaf: Any) -> Any: ...
    def node(self, index: int, run: Run, inputs: list[Any]) -> Sequence[Any]: ...


def _is_computation(event: Event) -> bool:
    return isinstance(event, Call) and event.kind == "compute"


def _split(events: Sequence[Event]) -> list[Call | Run]:
    """Launches with no computation between them are one node. It makes its own blank buffers."""
    parts: list[Call | Run] = []
    filled, zeroed = set[Buffer](), set[Buffer]()
    for is_computation, group in itertools.groupby(events, _is_computation):
        span = [e for e in group if isinstance(e, Launch) or e.kind != "allocate"]
        if is_computation:
            parts += [event for event in span if isinstance(event, Call)]
            filled.update(buffer for event in span for buffer in event.buffers)
            continue
        used = {buffer for e in span if isinstance(e, Launch) for buffer in e.buffers}
        own = [
            event for event in span if used.intersection(event.buffers) or isinstance(event, Launch)
        ]
        for event in span:
            if isinstance(event, Call) and event not in own:
                parts.append(event)
                zeroed.update(event.buffers)
        if own:
            ordered = sorted(used, key=lambda buffer: buffer.number)
            inputs = [buffer for buffer in ordered if not buffer.is_blank or buffer in filled]
            earlier = [Call("zero", [b]) for b in ordered if b in zeroed and b not in inputs]
            parts.append(Run([*earlier, *own], inputs, [], []))
            filled.update(
                buffer
                for event in own
                for buffer in (event.written if isinstance(event, Launch) else event.buffers)
            )
    return parts


@dataclass
class Graph:
    inputs: list[Value]
    parts: list[Call | Run]
    results: list[Value]

    @staticmethod
    def of(inputs: list[Value], events: Sequence[Event], results: list[Value]) -> "Graph":
        """A node's outputs are the buffers that it writes and something later reads."""
        parts: list[Call | Run] = []
        live = {value.buffer for value in results}
        for part in reversed(_split(events)):
            if isinstance(part, Run):
                written = {
                    b
                    for e in part.events
                    for b in (e.written if isinstance(e, Launch) else e.buffers)
                }
                if not (outputs := sorted(written & live, key=lambda buffer: buffer.number)):
                    continue
                part = Run(
                    part.events, part.inputs, outputs, [buffer.shape() for buffer in outputs]
                )
            live.update(
                part.inputs
                if isinstance(part, Run)
                else part.buffers
                if part.kind == "compute"
                else []
            )
            parts.append(part)
        return Graph(inputs, parts[::-1], results)

    def runs(self) -> list[Run]:
        return [part for part in self.parts if isinstance(part, Run)]

    def play(self, inputs: Sequence[Any], player: Player) -> list[Any]:
        """Views and blank tensors are made when they are needed, so that after a node has replaced
        a buffer they are views of the new one."""
        known: dict[Buffer, dict[Value, Any]] = {
            v.buffer: {v: x} for v, x in zip(self.inputs, inputs, strict=True)
        }

        def run(call: Call) -> None:
            args, kwargs = mapped(
                call.arguments, lambda x: get(x) if isinstance(x, Value) else player.leaf(x)
            )
            for value, result in zip(call.results, player.call(call, args, kwargs), strict=False):
                known.setdefault(value.buffer, {}).setdefault(value, result)

        def get(value: Value) -> Any:
            if value not in known.setdefault(value.buffer, {}):
                if value.maker is None:
                    known[value.buffer][value] = player.constant(value.buffer)
                else:
                    run(value.maker)
            return known[value.buffer][value]

        nodes = itertools.count()
        for part in self.parts:
            if isinstance(part, Call):
                run(part)
                continue
            outputs = player.node(next(nodes), part, [get(buffer.owner) for buffer in part.inputs])
            known |= {b: {b.owner: output} for b, output in zip(part.outputs, outputs, strict=True)}
        return list(map(get, self.results))

    def outline(self, pinned: Mapping[str, int], point: Mapping[str, int]) -> list[str]:
        """Equal for two traces if one ONNX graph serves both, whatever their nodes launch, where
        the pinned sizes have those values."""
        outliner = _Outliner(pinned, point)
        results = self.play([f"input {n}" for n in range(len(self.inputs))], outliner)
        return [*outliner.effects, *results]


class _Outliner:
    """Plays a graph on labels, each of which says how a tensor was made."""

    def __init__(self, pinned: Mapping[str, int], point: Mapping[str, int]) -> None:
        self._pinned = pinned
        self._points = [
            {
                name: value * spread + n * (spread > 1)
                for n, (name, value) in enumerate(point.items())
            }
            | dict(pinned)
            for spread in (1, 101, 100_003)
        ]
        self.effects: list[str] = []

    def constant(self, buffer: Buffer) -> str:
        tensor = buffer.constant
        assert tensor is not None
        if isinstance(tensor, torch.nn.Parameter) or tensor.is_cuda or tensor.numel() > 2**16:
            return f"constant {id(tensor)}"
        return f"{tensor.dtype} {tensor.tolist()}"  # Each call may make it anew, as from NumPy.

    def _size(self, text: str) -> object:
        """With sizes pinned, two formulas are told apart by their values."""
        if not self._pinned:
            return text
        values = [formulas.evaluate(text, point) for point in self._points]
        return values if len(set(values)) > 1 else values[0]

    def leaf(self, leaf: Any) -> Any:
        return self._size(leaf) if isinstance(leaf, Formula) else leaf

    def call(self, call: Call, args: Any, kwargs: Any) -> list[str]:
        given = leaves(call.arguments, Value)
        name = getattr(call.function, "__name__", "")
        if name in ("contiguous", "expand", "expand_as", "view", "reshape", "repeat"):
            before, after = (
                [v.dtype, *map(self._size, v.shape)] for v in (given[0], call.results[0])
            )
            if before == after:
                return leaves([args, kwargs], str)[:1]
        if name == "scaled_dot_product_attention" and self._size(given[1].shape[-2]) == 1:
            kwargs = {key: value for key, value in kwargs.items() if key != "is_causal"}
        label = hashlib.sha256(repr([call.function, args, kwargs]).encode()).hexdigest()
        if call.mutates:
            self.effects.append(label)
        return [f"{label} {n}" for n in range(len(call.results))]

    def node(self, index: int, run: Run, inputs: list[str]) -> list[str]:
        layouts = [
            (b.owner.dtype, [*map(self._size, b.shape())], b.order)
            for b in run.inputs + run.outputs
        ]
        self.effects.append(repr([inputs, layouts]))
        return [f"node {index} {n}" for n in range(len(run.outputs))]


class Replay(torch.nn.Module):
    """The model, with a call of a bundle for each run of launches."""

    def __init__(
        self,
        graph: Graph,
        nodes: Sequence[tuple[torch_op.Opened, list[int]]],
        names: Mapping[int, str],
        device: torch.device,
    ) -> None:
        """Each node comes with the model's inputs that it takes only for their sizes. The names
        are of the model's tensors, by their ids."""
        super().__init__()
        self._graph, self._nodes, self._device = graph, nodes, device
        self.results = graph.results
        self._constants: dict[Buffer, str] = {}
        arguments = [
            p.arguments if isinstance(p, Call) else [b.owner for b in p.inputs] for p in graph.parts
        ]
        for buffer in dict.fromkeys(
            value.buffer for value in leaves([arguments, graph.results], Value)
        ):
            if buffer.constant is not None:
                name = names.get(id(buffer.constant), "constant").replace(".", "_")
                name = self._constants[buffer] = (
                    f"{name}_{buffer.number}" if hasattr(self, name) else name
                )
                self.register_buffer(name, buffer.constant.detach().to(device))

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        sizes: dict[str, Any] = {}
        given = []
        for value, tensor in zip(self._graph.inputs, inputs, strict=True):
            for name, extent in zip(value.shape, tensor.shape, strict=True):
                torch._check(sizes.setdefault(name, extent) == extent)  # type: ignore[no-untyped-call]
            order = value.buffer.order or ()
            given.append(_permuted(_permuted(tensor, order).contiguous(), _inverse(order)))
        return tuple(self._graph.play(given, _TensorPlayer(self, sizes, inputs)))


def _permuted(tensor: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    return tensor if list(order) == sorted(order) else tensor.permute(*order)


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@dataclass
class _TensorPlayer:
    module: Replay
    sizes: Mapping[str, Any]
    inputs: Sequence[torch.Tensor]

    def constant(self, buffer: Buffer) -> Any:
        if buffer not in self.module._constants:  # Only its shape or dtype is used.
            assert buffer.constant is not None
            return torch.empty(buffer.constant.shape, dtype=buffer.constant.dtype)
        return getattr(self.module, self.module._constants[buffer])

    def leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, Formula):
            return formulas.evaluate(leaf, self.sizes)
        return self.module._device if leaf is Device else leaf

    def call(self, call: Call, args: Any, kwargs: Any) -> list[Any]:
        assert call.function is not None
        function = torch_op.call if call.function is torch_op.OP else call.function
        if function is torch.Tensor.view and not leaves([args, kwargs], torch.dtype):
            # Another device may lay a result out otherwise than the trace did.
            function, args, kwargs = torch.Tensor.reshape, (*args, *kwargs.values()), {}
        return leaves(function(*args, **kwargs), torch.Tensor)

    def node(self, index: int, run: Run, inputs: list[Any]) -> list[torch.Tensor]:
        opened, carriers = self.module._nodes[index]
        dense = [_permuted(x, b.order or ()) for b, x in zip(run.inputs, inputs, strict=True)]
        outputs = torch_op.call(opened.key, [*dense, *(self.inputs[at] for at in carriers)], [], [])
        return [
            _permuted(y, _inverse(b.order or ())) for b, y in zip(run.outputs, outputs, strict=True)
        ]
