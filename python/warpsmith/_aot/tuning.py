"""`--tune`: tries each candidate on the samples, and keeps a record that later builds can use."""

import json
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from warpsmith._aot import expression, signature
from warpsmith._aot.bundle import variant_for
from warpsmith._aot.compiler import Compiled
from warpsmith._aot.launcher import Tensor
from warpsmith._aot.manifest import Config, variant_name
from warpsmith._aot.project import Job, Project, Target, attempt
from warpsmith._aot.tables import Error, Json, Table, checked, read_text, within

FORMAT = 1


@dataclass(frozen=True)
class Sample:
    inputs: list[Tensor]
    attributes: dict[str, float]


class Bench(Protocol):
    gpu: str
    architecture: int
    samples: list[Sample]

    def measure(self, bundle: Path, samples: Sequence[int]) -> list[float]:
        """Microseconds for each sample. An Error says why the candidate is to be dropped."""


def _target(project: Project, sample: Sample, architecture: int) -> Target:
    """Where the launcher would send the sample."""
    assert project.node is not None
    node = project.node.json
    variant = variant_for(node, [tensor.dtype for tensor in sample.inputs])
    values = [sample.attributes.get(a["name"], a["default"]) for a in node["attributes"]]
    if None in values:
        raise Error(f"the attribute {node['attributes'][values.index(None)]['name']} is missing")
    shapes = [tensor.shape for tensor in sample.inputs]
    conditions = (project.node.launch_rules(config)["when"] for config in project.manifest.configs)
    case = next(
        case
        for case, when in enumerate(conditions)
        if when is None or expression.evaluate(when, shapes, values)
    )
    return Target(architecture, variant, case)


def _try(
    project: Project, bench: Bench, job: Job, built: Compiled | Error, samples: list[int]
) -> Json:
    if isinstance(built, Error):
        return {"dropped": str(built)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "candidate.bundle")
        try:
            path.write_bytes(project.bundle([(job, built)]))
            times = bench.measure(path, samples)
        except Error as error:
            return {"dropped": str(error)}
    return {"us": statistics.geometric_mean(times), "samples_us": times}


def tune(project: Project, bench: Bench, say: Callable[[str], None]) -> Json:
    manifest = project.manifest
    assert manifest.tuning is not None
    groups: dict[Target, list[int]] = defaultdict(list)
    for index, sample in enumerate(bench.samples):
        with within(f"sample {index + 1}"):
            groups[_target(project, sample, bench.architecture)].append(index)

    results = []
    for target, samples in groups.items():
        config = manifest.configs[target.case]
        candidates = [{}, *manifest.tuning.candidates]  # The manifest's own choice comes first.
        jobs = [project.jobs(target, config.changed(changes))[0] for changes in candidates]
        say(f"Tuning {project.stem(jobs[0])} on {len(samples)} samples:")
        trials: list[Json] = []
        compiled = attempt([(project, job) for job in jobs])
        for changes, job, built in zip(candidates, jobs, compiled, strict=True):
            trial = {"changes": changes} | _try(project, bench, job, built, samples)
            outcome = f"{trial['us']:.2f} us" if "us" in trial else f"dropped: {trial['dropped']}"
            label = " ".join(f"{key}={value}" for key, value in changes.items()) or "as written"
            say(f"  {label}: {outcome.splitlines()[0]}")
            trials.append(trial)
        right = [trial for trial in trials if "us" in trial]
        if not right:
            raise Error(
                f"no candidate for {project.stem(jobs[0])} is right: {trials[0]['dropped']}"
            )
        results.append(
            {
                "dtypes": variant_name(manifest.variants[target.variant]),
                "when": config.when,
                "winner": min(right, key=lambda trial: trial["us"])["changes"],
                "trials": trials,
            }
        )
    return {
        "format": FORMAT,
        "gpu": bench.gpu,
        "architecture": bench.architecture,
        "triton": project.kernel.triton_version,
        "entry": project.kernel.entry,
        "results": results,
    }


def read_record(path: Path) -> Json:
    text = read_text(path, 64)
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(f"it is not JSON: {error}") from None
    return checked("it", values, dict)


def winners(project: Project, record: Json) -> dict[Target, Config]:
    manifest = project.manifest
    table = Table("it", record, record)
    if table.need("format", int) != FORMAT:
        raise Error(f"it has format {record['format']}, but this warpsmith reads {FORMAT}")
    if table.need("entry", str) != project.kernel.entry:
        raise Error(f"it is for the kernel {record['entry']}, not {project.kernel.entry}")
    variants = list(map(variant_name, manifest.variants))
    cases = [config.when for config in manifest.configs]
    found = {}
    for values in table.need("results", list):
        result = Table("a result", values, values)
        dtypes, when = result.need("dtypes", str), values.get("when")
        if dtypes not in variants or when not in cases:
            raise Error(f"the manifest has no dtypes {dtypes!r} with the case {when!r}; tune again")
        target = Target(table.need("architecture", int), variants.index(dtypes), cases.index(when))
        found[target] = manifest.configs[target.case].changed(result.need("winner", dict))
        signature.check_constants(found[target].constants, project.entries)
    return found
