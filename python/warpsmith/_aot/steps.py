"""A manifest whose node takes several steps, and may have several plans of them."""

import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warpsmith._aot import bundle, expression, gpus, manifest
from warpsmith._aot.expression import Steps, lower
from warpsmith._aot.interface import Interface, Tensors
from warpsmith._aot.project import MOST_IMAGES, Built, Project, attempt, interface_hash
from warpsmith._aot.signature import SIZES
from warpsmith._aot.tables import Error, Json, Table, checked, digest, identifier, within

MOST_STEPS = 1024
_SHARED_KEYS = ("dtypes", "strict_hints", "hooks", "arch")
_KEYS = (
    *("format", "name", "aligned", *_SHARED_KEYS, *manifest.INTERFACE_KEYS),
    *("require", "plans", "temporaries", "steps"),
)
_LAUNCH_KEYS = ("kernel", "signature", "warps", "stages", "ctas", "options", "arguments", "grid")


@dataclass(frozen=True)
class _Plan:
    architectures: list[int]
    """Those that it was written for. None means all."""
    conditions: list[Json]
    tensors: Tensors
    steps: list[Json | Project]


def _sizes_behind(steps: Steps, multiple: int, node: Json) -> frozenset[str]:
    """What keeps an expression from always being a multiple, as far as trying it shows."""
    draw = random.Random(0)
    for _ in range(32):
        shapes = [[draw.randint(1, 999) for _ in range(i["ranks"][1])] for i in node["inputs"]]
        attributes = [draw.randint(1, 999) for _ in node["attributes"]]
        try:
            if (
                expression.evaluate(steps, shapes, attributes, sm_count=draw.randint(1, 199))
                % multiple
            ):
                break
        except ZeroDivisionError:
            break
    else:
        return frozenset()
    return frozenset(str(s) for s in steps if isinstance(s, list) or s == "sm_count") or frozenset(
        {""}
    )


def _fallbacks(launch: Project, node: Json, aligned: bool) -> list[frozenset[str]]:
    """The hints that each of a launch's kernels goes without. One odd size should not cost the
    hints on the other sizes and on the pointers."""
    assert launch.node is not None
    sources = launch.node.sources(launch.manifest.configs[0])
    hints = {name: a.hint for name, a in launch.arguments.items() if a.hint}
    behind = {}
    for name, hint in hints.items():
        if (steps := sources[name].get("value")) and hint > 1:
            if launch.arguments[name].pointer:
                dtype = launch.arguments[name].dtype(launch.manifest.variants[0])
                steps = [*steps, SIZES[dtype], "*"]
            behind[name] = _sizes_behind(steps, hint, node)
    sizes = sorted(frozenset[str]().union(*behind.values()))
    each = [frozenset(name for name in behind if size in behind[name]) for size in sizes]
    every = frozenset[str]().union(*each)
    tiers = [frozenset[str](), *(each if len(each) <= 3 else []), every]
    return list(dict.fromkeys(tiers if aligned else [*tiers, frozenset(hints)]))


class Pipeline:
    """Checks everything as it is made, before any time goes into compiling."""

    def __init__(self, values: Json, folder: Path, live: Mapping[str, Any] | None = None) -> None:
        manifest.check_format(values)
        self._table = table = Table("the manifest", values, _KEYS)
        self._folder, self._live = folder, live
        self.name = identifier("name", table.need("name", str))
        self.architectures = gpus.architectures(table.listed("arch")) if "arch" in table else None
        self._variants = manifest.variants_of(table)
        self._interface = Interface(table, self.name, self._variants)
        self._launches: dict[str, Project] = {}
        with within("require"):
            self._required = self._interface.conditions + self._conditions(table, "require")
        if "plans" in table and ("steps" in table or "temporaries" in table):
            raise Error("with plans, the steps and temporaries go in each plan")
        own = {key: values[key] for key in ("steps", "temporaries") if key in values}
        self._plans = []
        for number, plan in enumerate(table.listed("plans") if "plans" in table else [own], 1):
            with within(f"plan {number}" if "plans" in table else None):
                self._plans.append(self._plan(plan))
        if not self._launches:
            raise Error("no step launches a kernel")
        self.launches, self.interface = list(self._launches.values()), self._interface.json

    def _conditions(self, table: Table, key: str) -> list[Json]:
        scope = self._interface.scope(at_launch=True)
        return [{"holds": lower(t, scope, whole=True), "text": str(t)} for t in table.listed(key)]

    def _plan(self, values: object) -> _Plan:
        table = Table("it", values, ("arch", "when", "temporaries", "steps"))
        tensors = Tensors(self._interface, table.get("temporaries", {}))
        if len(listed := table.listed("steps")) > MOST_STEPS:
            raise Error(f"there are {len(listed)} steps, but the limit is {MOST_STEPS}")
        steps: list[Json | Project] = [{"to": index} for index in tensors.zeroed]
        for number, step in enumerate(listed, 1):
            with within(f"step {number}"):
                steps += self._step(checked("it", step, dict), tensors, table)
        made = set(self._interface.started)
        for step in steps:
            made |= step.tensors_passed() if isinstance(step, Project) else {step["to"]}
        self._interface.check_made(made)
        with within("when"):
            conditions = self._conditions(table, "when")
        architectures = gpus.architectures(table.listed("arch")) if "arch" in table else []
        return _Plan(architectures, conditions, tensors, steps)

    def _step(self, values: Json, tensors: Tensors, plan: Table) -> list[Json | Project]:
        if "zero" in values:
            return [{"to": tensors.writable(Table("it", values, ["zero"]).need("zero", str))}]
        if "copy" in values:
            table = Table("it", values, ("copy", "to"))
            source, target = table.need("copy", str), table.need("to", str)
            return [{"from": tensors.index(source), "to": tensors.writable(target)}]
        Table("it", values, _LAUNCH_KEYS)
        key = json.dumps([values, plan.values.get("temporaries")], default=str)
        if key not in self._launches:
            shared = {k: self._table.values[k] for k in _SHARED_KEYS if k in self._table}
            own = values | shared | {"name": f"{self.name[:90]}_{len(self._launches) + 1}"}
            launch = Project(manifest.parse(own, self._folder, self._live, is_step=True), tensors)
            if not launch.manifest.strict_hints:
                aligned = self._table.get("aligned", False)
                launch.fallbacks = _fallbacks(launch, self._interface.json, aligned)
            self._launches[key] = launch
        launch = self._launches[key]
        return [*({"to": index} for index in launch.zeroed), launch]

    def _plans_for(self, architecture: int) -> list[_Plan]:
        """An architecture that no plan names takes the plans of the latest one before it."""
        named = sorted({a for plan in self._plans for a in plan.architectures}) or [architecture]
        nearest = max((a for a in named if a <= architecture), default=named[0])
        return [plan for plan in self._plans if nearest in (plan.architectures or [nearest])]

    def build_for(self, architecture: int) -> list[tuple[Project, Built]]:
        steps = (step for plan in self._plans_for(architecture) for step in plan.steps)
        launches = dict.fromkeys(step for step in steps if isinstance(step, Project))
        work = [(launch, job) for launch in launches for job in launch.plan([architecture], {})]
        if len(work) > MOST_IMAGES:
            raise Error(f"that makes {len(work)} kernels, but the limit is {MOST_IMAGES}")
        built = []
        for (launch, job), result in zip(work, attempt(work), strict=True):
            built += [(launch, one) for one in launch.kept(job, result)]
        return built

    def files(self, built: Sequence[tuple[Project, Built]]) -> dict[str, bytes]:
        return {name: data for launch, one in built for name, data in launch.files([one]).items()}

    def bundle(self, built: Sequence[tuple[Project, Built]]) -> bytes:
        images: list[tuple[Json, bytes]] = []
        places: dict[tuple[Project, int, bool, int], list[int]] = {}
        for launch, (job, compiled) in built:
            architecture = job.target.architecture
            for is_ptx in [False, True][: 1 + (architecture == gpus.FALLBACK_ARCHITECTURE)]:
                key = launch, architecture, is_ptx, job.target.variant
                places.setdefault(key, []).append(len(images))
                images.append(launch.image(job, compiled, is_ptx))
        plans = [
            {
                "architecture": architecture,
                "ptx": is_ptx,
                "variant": variant,
                "conditions": plan.conditions,
                "require": self._required,
                "temporaries": plan.tensors.sizes(self._variants[variant]),
                "steps": [
                    {"launch": places[step, architecture, is_ptx, variant]}
                    if isinstance(step, Project)
                    else step
                    for step in plan.steps
                ],
            }
            for architecture, is_ptx, variant in dict.fromkeys(key[1:] for key in places)
            for plan in self._plans_for(architecture)
        ]
        kernels = [launch.kernel for launch in self.launches]
        workspaces = sorted({digest([p["conditions"], p["temporaries"]]) for p in plans})
        node = self._interface.json
        about = {
            "name": self.name,
            "entry": kernels[0].entry,
            "kernel_hash": digest(sorted({kernel.source for kernel in kernels})),
            "triton": kernels[0].triton_version,
            "variants": list(map(manifest.variant_name, self._variants)),
            "node": node | {"hash": digest([interface_hash(node, images), workspaces])},
            "plans": plans,
        }
        return bundle.pack(about, images)
