"""A Python function that launches Triton kernels, as one node."""

from dataclasses import dataclass
from pathlib import Path

import torch

from warpsmith._aot.tables import Error
from warpsmith._aot.tracing import nodes
from warpsmith._aot.tracing.events import Buffer, Launch
from warpsmith._aot.tracing.exploring import Explorer
from warpsmith._aot.tracing.inputs import Example, Input
from warpsmith._aot.tracing.nodes import Case, Run
from warpsmith._aot.tracing.recorder import Recorder, dense_order
from warpsmith._aot.tracing.session import Session
from warpsmith._aot.tracing.sizes import fresh_name


@dataclass
class _Found:
    run: Run
    changed: list[int]
    """The inputs that the function writes to and does not return. They are the last outputs."""


def _as_in_example(tensor: torch.Tensor, given: Input) -> torch.Tensor:
    """A node's inputs are contiguous, but the function may count on the example's layout."""
    if list(given.order) != sorted(given.order):
        back = sorted(range(tensor.dim()), key=given.order.__getitem__)
        tensor = tensor.permute(*given.order).contiguous().permute(*back)
    return tensor.requires_grad_(given.example.requires_grad)


def _is_whole(recorder: Recorder, tensor: torch.Tensor) -> bool:
    """Whether its buffer can serve as a contiguous output."""
    buffer = recorder.value(tensor).buffer
    in_order = dense_order(tensor) == tuple(range(tensor.dim()))
    return in_order and tensor.dtype == buffer.owner.dtype and recorder.fills_buffer(tensor)


def _record(example: Example, recorder: Recorder, first: _Found | None) -> _Found:
    sizes = recorder.symbols.sizes
    inputs = [
        recorder.new_input(i.extents(sizes), i.example.dtype, range(len(i.shape)))
        for i in example.inputs
    ]
    outputs: dict[Buffer, list[str]] = {}
    with recorder.recording():
        given = list(map(_as_in_example, inputs, example.inputs))
        buffers = [recorder.value(tensor).buffer for tensor in given]
        before = [len(recorder.writers(buffer)) for buffer in buffers]
        results = example.call(given)
        returned = [recorder.value(t).buffer for t in results if recorder.fills_buffer(t)]
        changed = [
            at
            for at, b in enumerate(buffers)
            if len(recorder.writers(b)) > before[at] and b not in returned
        ]
        changed = first.changed if first else changed
        for tensor in (t.detach() for t in [*results, *(given[at] for at in changed)]):
            if recorder.value(tensor).buffer in outputs or not _is_whole(recorder, tensor):
                tensor = tensor.clone(memory_format=torch.contiguous_format)
            outputs[recorder.value(tensor).buffer] = list(recorder.value(tensor).shape)
    if any(
        b.constant is not None for b in [*outputs, *(b for e in recorder.events for b in e.buffers)]
    ):
        raise Error(
            "it uses a tensor that is none of its inputs; pass that as one, "
            "or let warpsmith.deploy.export store it in a graph"
        )
    if not outputs:
        raise Error("it returns no tensor, and writes to none of its inputs")
    run = Run(
        recorder.events,
        [recorder.value(t).buffer for t in inputs],
        list(outputs),
        list(outputs.values()),
    )
    if first is None and not any(isinstance(event, Launch) for event in run.events):
        raise Error("it launches no Triton kernel")
    if first is not None and run.interface() != first.run.interface():
        raise Error("its outputs have other dtypes or shapes there")
    return _Found(run, changed)


def capture(example: Example, session: Session, verify: bool) -> list[Path]:
    """The paths of the libraries."""
    explorer = Explorer[_Found](
        example, session.shared, lambda r, first: _record(example, r, first), True
    )
    traces = explorer.explore(session.named, session.wanted)
    session.notes += explorer.notes
    first = traces[0].found
    inputs = dict(zip((i.name for i in example.inputs), first.run.interface()[0], strict=True))
    wanted = ["output"] * (len(first.run.outputs) - len(first.changed))
    outputs: list[str] = []
    for name in [*wanted, *(f"new_{example.inputs[at].name}" for at in first.changed)]:
        outputs.append(fresh_name(name, [*inputs, *outputs, *example.sizes.all]))
    cases = [Case(trace.architecture, trace.guards, trace.found.run) for trace in traces]
    names = {"name": session.name, "domain": f"warpsmith.{session.name}"[:100]}
    opened = session.compile(names | nodes.manifest(cases, inputs, outputs, example.sizes))
    if verify:
        session.compare(lambda *tensors: opened.run(tensors, {}), first.changed)
    return session.write(session.link([opened.data]))
