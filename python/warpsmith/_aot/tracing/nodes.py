"""From runs of launches to the manifests of nodes."""

import itertools
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from warpsmith._aot.tables import Error, Json
from warpsmith._aot.torch_tensors import dtype_name
from warpsmith._aot.tracing import formulas
from warpsmith._aot.tracing.events import Buffer, Event, Launch, Value, leaves
from warpsmith._aot.tracing.sizes import Sizes, fresh_name
from warpsmith._aot.tracing.symbols import Guards


def _number(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def declared(value: Value | torch.Tensor, shape: Sequence[str]) -> Json:
    return {"dtype": dtype_name(value), "shape": list(map(_number, shape))}


@dataclass(eq=False)
class Run:
    """What one node does in one trace."""

    events: list[Event]
    """Launches, and calls that zero a buffer."""
    inputs: list[Buffer]
    outputs: list[Buffer]
    output_shapes: list[list[str]]

    def __post_init__(self) -> None:
        if formulas.SM_COUNT in str(self.interface()):
            raise Error("the shape of a node's input or output follows the number of SMs")

    def interface(self) -> tuple[list[Json], list[Json]]:
        outputs = zip(self.outputs, self.output_shapes, strict=True)
        return [declared(b.owner, b.shape()) for b in self.inputs], [
            declared(b.owner, s) for b, s in outputs
        ]

    def launches(self) -> list[Launch]:
        return [event for event in self.events if isinstance(event, Launch)]

    def suggested_name(self, buffer: Buffer, otherwise: str) -> str:
        parameters = (
            launch.buffers[buffer] for launch in self.launches() if buffer in launch.buffers
        )
        return re.sub("_(ptr|desc)$|^desc_", "", next(parameters, otherwise), flags=re.IGNORECASE)

    def plan(self, inputs: Sequence[str], outputs: Sequence[str], taken: Collection[str]) -> Json:
        names = dict(zip(self.inputs, inputs, strict=False))
        written = {
            b for e in self.events for b in (e.written if isinstance(e, Launch) else e.buffers)
        }
        temporaries: Json = {}
        steps: list[Json] = []
        for buffer in dict.fromkeys([*(b for e in self.events for b in e.buffers), *self.outputs]):
            if buffer in self.outputs:
                name = outputs[self.outputs.index(buffer)]
            elif buffer in written or buffer not in names:
                name = fresh_name(self.suggested_name(buffer, "scratch"), [*taken, *temporaries])
                temporaries[name] = declared(buffer.owner, buffer.shape())
            else:
                continue
            if buffer in names:  # Other nodes may read an input, so the work is done on a copy.
                steps.append({"copy": names[buffer], "to": name})
            names[buffer] = name

        def source(given: Any) -> Any:
            if isinstance(given, str):
                return _number(given)
            name = names[given["tensor"]]
            layout = {k: list(map(_number, given[k])) for k in ("shape", "strides") if k in given}
            return name if len(given) == 1 else given | {"tensor": name} | layout

        for event in self.events:
            if isinstance(event, Launch):
                arguments = {name: source(given) for name, given in event.step["arguments"].items()}
                steps.append(
                    event.step
                    | {"grid": list(map(_number, event.step["grid"])), "arguments": arguments}
                )
            elif (zero := {"zero": names[event.buffers[0]]}) not in itertools.takewhile(
                lambda s: "zero" in s, steps[::-1]
            ):
                steps.append(zero)
        return {"temporaries": temporaries, "steps": steps} if temporaries else {"steps": steps}


@dataclass
class Case:
    """One node's part of one trace."""

    architecture: int
    guards: Guards
    run: Run


def sizes_used(cases: Sequence[Case], sizes: Sizes) -> set[str]:
    texts = [text for case in cases for text in case.guards]
    for run in (case.run for case in cases):
        texts += leaves([run.output_shapes, [b.shape() for b in run.inputs]], str)
        texts += leaves([b.shape() for event in run.events for b in event.buffers], str)
        texts += leaves([[e.step["grid"], e.step["arguments"]] for e in run.launches()], str)
    return {name for text in texts for name in formulas.names_in(text) if name in sizes.all}


def _merged(plans: list[tuple[Guards, Json]]) -> list[tuple[Guards, Json]]:
    """Two that differ only in which way one condition went are one without it."""
    for (a, one), (b, other) in itertools.combinations(plans, 2):
        own = [text for text in a if text not in b]
        if one == other and len(own) == 1 and b.keys() - a.keys() == {a[own[0]]}:
            common = {text: opposite for text, opposite in a.items() if text in b}
            return _merged([(common if g is a else g, p) for g, p in plans if g is not b])
    return plans


def manifest(
    cases: Sequence[Case], inputs: Json, output_names: Sequence[str], sizes: Sizes
) -> Json:
    """`inputs` declares those of the runs, and then any that only give a size."""
    outputs = dict(zip(output_names, cases[0].run.interface()[1], strict=True))
    taken = [*inputs, *outputs, *sizes.all]
    plans: dict[str, Json] = {}
    architectures = sorted({case.architecture for case in cases})
    by_architecture = {
        architecture: _merged(
            [
                (c.guards, c.run.plan(list(inputs), output_names, taken))
                for c in cases
                if c.architecture == architecture
            ]
        )
        for architecture in architectures
    }
    for architecture, own in by_architecture.items():
        for guards, plan in own:
            whole = ({"when": list(guards)} if guards else {}) | plan
            plans.setdefault(json.dumps(whole), {"arch": []} | whole)["arch"].append(
                f"sm_{architecture}"
            )
    if all(len(plan["arch"]) == len(architectures) for plan in plans.values()):
        for plan in plans.values():
            del plan["arch"]
    required = sizes.conditions(leaves([tensor["shape"] for tensor in inputs.values()], str))
    return {
        "arch": [f"sm_{architecture}" for architecture in architectures],
        "hooks": False,
        "aligned": True,
        **({"require": required} if required else {}),
        "inputs": inputs,
        "outputs": outputs,
        "plans": list(plans.values()),
    }
