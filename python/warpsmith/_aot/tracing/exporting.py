"""A model as an ONNX graph, in which each run of Triton launches is a node."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from warpsmith._aot import torch_op
from warpsmith._aot.tables import Error, Json, digest
from warpsmith._aot.tracing import nodes
from warpsmith._aot.tracing.events import Call
from warpsmith._aot.tracing.exploring import Explorer
from warpsmith._aot.tracing.graph import Graph, Replay
from warpsmith._aot.tracing.inputs import Example
from warpsmith._aot.tracing.nodes import Case
from warpsmith._aot.tracing.recorder import Recorder
from warpsmith._aot.tracing.session import Session
from warpsmith._aot.tracing.sizes import fresh_name


def _record(example: Example, recorder: Recorder, first: Graph | None) -> Graph:
    sizes = recorder.symbols.sizes
    inputs = [
        recorder.new_input(i.extents(sizes), i.example.dtype, i.order) for i in example.inputs
    ]
    with torch.no_grad(), recorder.recording():
        results = example.call(
            [
                t.requires_grad_(i.example.requires_grad)
                for t, i in zip(inputs, example.inputs, strict=True)
            ]
        )
    if not results:
        raise Error("it returns no tensor")
    graph = Graph.of(
        list(map(recorder.value, inputs)), recorder.events, list(map(recorder.value, results))
    )
    for given, value in zip(example.inputs, graph.inputs, strict=True):
        if value.buffer in recorder.changed and all(
            r.buffer is not value.buffer for r in graph.results
        ):
            note = f"it writes to {given.name}, which a graph's caller will not see; return it too"
            example.notes[note] = None
    point = recorder.symbols.point
    if first is None or graph.outline({}, point) == first.outline({}, point):
        return graph
    # Code often skips what would do nothing to a size of 1, and then the general graph holds too.
    small = {name: value for name, value in point.items() if value < 2}
    if not small or graph.outline(small, point) != first.outline(small, point):
        raise Error("there the model makes other PyTorch calls, so it would need another graph")
    recorder.symbols.decide_that(*(sizes[name] == value for name, value in small.items()))
    return graph


def _manifest(cases: Sequence[Case], example: Example) -> tuple[Json, list[int]]:
    """Also the model's inputs that the node needs for sizes which its own do not show."""
    run, sizes = cases[0].run, example.sizes
    inputs: Json = {}
    for buffer, declared in zip(run.inputs, run.interface()[0], strict=True):
        inputs[fresh_name(run.suggested_name(buffer, "x"), [*inputs, *sizes.all])] = declared
    missing = nodes.sizes_used(cases, sizes).difference(*(b.shape() for b in run.inputs))
    carriers = []
    for at, given in enumerate(example.inputs):
        if missing.intersection(given.shape) or not inputs:
            carriers.append(at)
            missing.difference_update(given.shape)
            name = fresh_name(f"shape_of_{given.name}", [*inputs, *sizes.all])
            inputs[name] = nodes.declared(given.example, given.shape)
    outputs: list[str] = []
    for buffer in run.outputs:
        name = "new_" * (buffer in run.inputs) + run.suggested_name(buffer, "y")
        outputs.append(fresh_name(name, [*inputs, *outputs, *sizes.all]))
    return nodes.manifest(cases, inputs, outputs, sizes), carriers


def _to_onnx(
    replay: Replay, example: Example, fixed: set[str], path: Path, opset: int | None
) -> None:
    point = example.sizes.generic()
    unnamed = point.keys() - fixed
    axes: list[dict[int, Any] | None] = []
    for given in example.inputs:
        dynamic: dict[int, Any] = {}
        for axis, size in enumerate(given.shape):
            if size in point and size not in fixed:  # The exporter takes each name once.
                dynamic[axis] = size if size in unnamed else torch.export.Dim.DYNAMIC
                unnamed.discard(size)
        axes.append(dynamic or None)
    names = [given.name for given in example.inputs]
    outputs: list[str] = []
    for _ in replay.results:
        outputs.append(fresh_name("output", [*names, *outputs]))
    try:
        program = torch.onnx.export(
            replay.eval(),
            tuple(torch.empty(i.extents(point), dtype=i.example.dtype) for i in example.inputs),
            input_names=names,
            output_names=outputs,
            dynamic_shapes=(tuple(axes),) if any(axes) else None,
            opset_version=opset,
            dynamo=True,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise Error(f"torch.onnx.export fails on its PyTorch calls: {str(cause)[:500]}") from error
    assert program is not None
    program.save(path)


def export(
    example: Example, session: Session, verify: bool, opset: int | None
) -> tuple[Path, list[Path], list[Path]]:
    """The paths of the graph, the manifests and the libraries."""
    explorer = Explorer[Graph](
        example, session.shared, lambda r, first: _record(example, r, first), False
    )
    traces = explorer.explore(session.named, session.wanted)
    session.notes += explorer.notes
    graph = traces[0].found
    compiled: dict[str, torch_op.Opened] = {}
    used = []
    for runs in zip(*(trace.found.runs() for trace in traces), strict=True):
        cases = [Case(t.architecture, t.guards, run) for t, run in zip(traces, runs, strict=True)]
        values, carriers = _manifest(cases, example)
        # Layers that are alike share a node, and no two models' nodes have one name.
        kernel = runs[0].launches()[0].step["kernel"].rpartition(":")[2]
        name = f"{session.name[:40]}_{fresh_name(kernel, [])[:40]}_{digest(values)[:6]}"
        if name not in compiled:
            domain = f"warpsmith.{session.name}"[:100]
            compiled[name] = session.compile({"name": name, "domain": domain} | values)
        used.append((compiled[name], carriers))
    calls = [p for p in graph.parts if isinstance(p, Call) and p.function is torch_op.OP]
    keys = dict.fromkeys([*(o.key for o in compiled.values()), *(c.arguments[0][0] for c in calls)])
    if not keys:
        raise Error("the model launches no Triton kernel; torch.onnx.export is all that it needs")

    model, names = example.function, {}
    if isinstance(model, torch.nn.Module):
        names = {
            id(tensor): name for name, tensor in (*model.named_parameters(), *model.named_buffers())
        }
    if verify and session.device is not None:
        session.compare(Replay(graph, used, names, session.device))
    libraries = session.link([torch_op.find(key).data for key in keys])
    with tempfile.TemporaryDirectory() as draft:
        file = f"{session.name}.onnx"
        _to_onnx(
            Replay(graph, used, names, torch.device("cpu")),
            example,
            explorer.fixed,
            Path(draft, file),
            opset,
        )
        paths = session.write(libraries | {name: Path(draft, name) for name in os.listdir(draft)})
    return session.out / file, [session.out / f"{name}.toml" for name in compiled], paths
