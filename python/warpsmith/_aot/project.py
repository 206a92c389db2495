"""A manifest bound to its kernel: which images to compile, and the files that they make."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from warpsmith._aot import bundle, compiler, gpus, signature
from warpsmith._aot.compiler import Compiled
from warpsmith._aot.expression import Scope, Term, lower
from warpsmith._aot.interface import Interface, Tensors
from warpsmith._aot.manifest import NODE_KEYS, Config, Manifest, variant_name
from warpsmith._aot.node import Node
from warpsmith._aot.signature import Argument, Constant
from warpsmith._aot.tables import Error, Json, digest, within
from warpsmith._aot.wrappers import Choice, Wrappers

MOST_IMAGES = 1024


@dataclass(frozen=True)
class Target:
    architecture: int
    variant: int
    case: int


@dataclass(frozen=True)
class Job:
    target: Target
    config: Config
    fallback: int = 0
    """Which of the project's sets of hints it goes without."""
    choice: Choice = field(default_factory=Choice)

    @property
    def hinted(self) -> bool:
        return self.fallback == 0

    @property
    def chosen(self) -> Config:
        return replace(self.config, constants=self.config.constants | self.choice.constants)


Built = tuple[Job, Compiled]


class Project:
    def __init__(self, manifest: Manifest, tensors: Tensors | None = None) -> None:
        """A step of a longer node is given that node's tensors."""
        self.manifest, self.name, self.architectures = (
            manifest,
            manifest.name,
            manifest.architectures,
        )
        latest = (manifest.architectures or gpus.DEFAULT_ARCHITECTURES)[-1]
        self.kernel = compiler.Kernel(manifest.kernel, manifest.options, latest)
        sources = manifest.table.get("arguments", dict[str, Any]())
        self.entries = signature.bind(manifest.signature, self.kernel.parameters, sources)
        self.arguments = {n: e for n, e in self.entries.items() if isinstance(e, Argument)}
        for number, config in enumerate(manifest.configs, 1):
            with within(f"case {number}"):
                signature.check_constants(config.constants, self.entries)
        if manifest.tuning:
            with within("tune"):
                tuned = Config().changed(manifest.tuning.candidates[0])
                signature.check_constants(tuned.constants, self.entries)
        hinted = frozenset(name for name, argument in self.arguments.items() if argument.hint)
        self.fallbacks = [frozenset[str](), *[hinted] * bool(hinted and not manifest.strict_hints)]
        """The hints that each kernel goes without, in the order that the launcher tries them."""
        self._wrappers = Wrappers(self.kernel.layers if manifest.hooks else [], self.arguments)

        self.node = None if tensors is None else Node(manifest, self.entries, tensors)
        if tensors is None and any(key in manifest.table for key in NODE_KEYS):
            constants = self.entries.keys() - self.arguments.keys()
            interface = Interface(manifest.table, manifest.name, manifest.variants, constants)
            self.node = Node(manifest, self.entries, Tensors(interface, {}))
            interface.check_made(self.tensors_passed())
        self.interface = self.node.json if self.node else None
        self.zeroed = self._zeroed()
        """The tensors that the kernel's hooks clear."""
        if tensors is None and self.node:
            for index in self.zeroed:
                self.node.json["outputs"][index - len(self.node.json["inputs"])]["zero"] = True

    def tensors_passed(self) -> set[int]:
        assert self.node is not None
        sources = self.node.sources(self.manifest.configs[-1]).values()
        return {source["tensor"] for source in sources if "tensor" in source}

    def _constants(self, config: Config) -> Json:
        return {
            name: self.kernel.constant(config.constants.get(name, entry.value))
            for name, entry in self.entries.items()
            if isinstance(entry, Constant)
        }

    def _zeroed(self) -> list[int]:
        names = {
            n for c in self.manifest.configs for n in self._wrappers.zeroed(self._constants(c))
        }
        indices = []
        for name in sorted(names):
            with within(f"the autotuner zeroes {name}"):
                if not self.node or "value" in self.node.sources(self.manifest.configs[-1])[name]:
                    raise Error(
                        "only a manifest that passes a whole tensor there knows its size; write "
                        "one, or zero it before each launch and say hooks = false (--no-hooks)"
                    )
                indices.append(self.node.tensors.writable(self.node.tensor_of(name)))
        return indices

    def jobs(self, target: Target, config: Config) -> list[Job]:
        """In the order that the launcher tries them."""
        return [
            Job(target, config, fallback, choice)
            for choice in self._wrappers.choices(self._constants(config))
            for fallback in range(len(self.fallbacks))
        ]

    def plan(self, architectures: Iterable[int], tuned: Mapping[Target, Config]) -> list[Job]:
        jobs = []
        for architecture in architectures:
            for variant in range(len(self.manifest.variants)):
                for case, config in enumerate(self.manifest.configs):
                    target = Target(architecture, variant, case)
                    jobs += self.jobs(target, tuned.get(target, config))
        if len(jobs) > MOST_IMAGES:
            raise Error(f"that makes {len(jobs)} kernels, but the limit is {MOST_IMAGES}")
        return jobs

    def stem(self, job: Job) -> str:
        parts = [
            self.manifest.name,
            f"sm_{job.target.architecture}",
            variant_name(self.manifest.variants[job.target.variant]),
            "" if job.config.when is None else f"case{job.target.case + 1}",
            *(f"{name}_{value}".replace("/", "_") for name, value in job.choice.constants.items()),
            "" if job.hinted else f"unhinted{job.fallback if len(self.fallbacks) > 2 else ''}",
        ]
        return ".".join(filter(None, parts))

    def _assumptions(self, job: Job, compiled: Compiled) -> list[Json]:
        numbers = {
            name: Term([["attribute", index]], signature.is_real(argument["type"]))
            for index, argument in enumerate(compiled.meta["arguments"])
            if (name := argument["name"]) and not argument["pointer"]
        }
        return [
            {"holds": lower(holds, Scope(numbers, {}), whole=False), "text": text}
            for holds, text in (*job.choice.assumes, *compiled.assumes)
        ]

    def compile(self, job: Job) -> Compiled | Error:
        """Call it under `compiler.compiling_for`."""
        plain = {
            name: replace(self.arguments[name], hint=0) for name in self.fallbacks[job.fallback]
        }
        dtypes = self.manifest.variants[job.target.variant]
        try:
            with within(self.stem(job)):
                made = self.kernel.compile(
                    self.entries | plain, dtypes, job.chosen, job.target.architecture
                )
                for name in sorted(made.written) if self.node else ():
                    assert self.node is not None
                    self.node.tensors.writable(self.node.tensor_of(name))
                return replace(made, meta=made.meta | {"assumes": self._assumptions(job, made)})
        except Error as error:
            return error

    @staticmethod
    def kept(job: Job, result: Compiled | Error) -> list[Built]:
        """Without a kernel for some other outcome of a heuristic, that outcome is refused."""
        if not isinstance(result, Error):
            return [(job, result)]
        if job.choice.constants:
            return []
        raise result

    def build_for(
        self, architecture: int, tuned: Mapping[Target, Config] | None = None
    ) -> list[Built]:
        jobs = self.plan([architecture], tuned or {})
        results = attempt([(self, job) for job in jobs])
        return [one for pair in zip(jobs, results, strict=True) for one in self.kept(*pair)]

    def files(self, built: Sequence[Built]) -> dict[str, bytes]:
        files = {}
        for job, compiled in built:
            about = {"format": bundle.FORMAT, "triton": self.kernel.triton_version}
            meta = about | compiled.meta | {"when": job.config.when}
            files[f"{self.stem(job)}.ptx"] = compiled.ptx.encode()
            files[f"{self.stem(job)}.cubin"] = compiled.cubin
            files[f"{self.stem(job)}.meta.json"] = (json.dumps(meta, indent=2) + "\n").encode()
        return files

    def image(self, job: Job, compiled: Compiled, is_ptx: bool) -> tuple[Json, bytes]:
        meta: Json = compiled.meta | {"variant": job.target.variant, "ptx": is_ptx}
        if self.node:
            sources = self.node.sources(job.chosen)
            meta["arguments"] = [a | sources[a["name"]] for a in meta["arguments"]]
            meta |= self.node.launch_rules(job.chosen)
        return meta, compiled.ptx.encode() if is_ptx else compiled.cubin

    def bundle(self, built: Sequence[Built]) -> bytes:
        images = [self.image(job, compiled, False) for job, compiled in built]
        images += [
            self.image(job, compiled, True)
            for job, compiled in built
            if job.target.architecture == gpus.FALLBACK_ARCHITECTURE
        ]
        about = {
            "name": self.manifest.name,
            "entry": self.kernel.entry,
            "kernel_hash": digest(self.kernel.source),
            "triton": self.kernel.triton_version,
            "variants": list(map(variant_name, self.manifest.variants)),
            "node": self.node and self.node.json | {"hash": interface_hash(self.node.json, images)},
        }
        return bundle.pack(about, images)


def interface_hash(node: Json, images: Sequence[tuple[Json, bytes]]) -> str:
    """Of what an engine fixes when it is built. Engines store it, so for one manifest it must stay
    the same in every release."""
    scratch = {
        digest(
            [meta["variant"], meta["grid"], meta["ctas"], p["scratch_size"], p["scratch_alignment"]]
        )
        for meta, _ in images
        for p in meta["parameters"]
        if p.get("scratch_size")
    }
    shapes = [[output[key] for key in ("like", "dropped", "extents")] for output in node["outputs"]]
    attributes = [[attribute["name"], attribute["type"]] for attribute in node["attributes"]]
    return digest([node["dtypes"], shapes, attributes, sorted(scratch)])


def attempt(work: Sequence[tuple[Project, Job]]) -> list[Compiled | Error]:
    """The jobs are for one architecture."""
    if not work:
        return []
    with (
        compiler.compiling_for(work[0][1].target.architecture),
        ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool,
    ):
        return list(pool.map(lambda pair: pair[0].compile(pair[1]), work))
