"""`warpsmith audit`: the problems whose own check is easy to fool."""

import contextlib
from collections.abc import Sequence

from warpsmith._judge import ProblemError
from warpsmith._suites import sharing
from warpsmith._suites.files.catalog import Problem
from warpsmith._suites.grader import Grader
from warpsmith._suites.machine import Device, MachineError
from warpsmith._suites.settings import Record, Settings


def _audit(grader: Grader, problem: Problem) -> Record:
    try:
        return grader.audit(problem)
    except MachineError:
        raise
    except ProblemError as error:
        return {"name": problem.name, "error": str(error)}


def audit(problems: list[Problem], settings: Settings, devices: Sequence[Device]) -> list[Record]:
    found = {}
    with contextlib.ExitStack() as stack:
        graders = [
            stack.enter_context(contextlib.closing(Grader(it, settings)))
            for it in devices[: len(problems)]
        ]
        for problem, result in sharing.share([[it] for it in problems], graders, _audit):
            found[problem] = result
            sharing.tell(len(found), len(problems), problem.name)
    return [found[it] for it in problems]


def is_weak(result: Record) -> bool:
    return bool(result.get("accepts") or result.get("fails_its_reference"))


def table(results: list[Record]) -> str:
    weak = [it for it in results if is_weak(it)]
    width = max((len(it["name"]) for it in weak), default=0)
    lines = []
    for result in weak:
        parts = [f"passes {', '.join(result['accepts'])}"] * bool(result["accepts"])
        parts += ["fails its own reference"] * result["fails_its_reference"]
        lines.append(f"{result['name']:{width}}  {'; '.join(parts)}")
    audited = [it for it in results if "error" not in it]
    lines += [""] * bool(lines)
    lines.append(f"{len(weak)} of {len(audited)} problems have a weak check.")
    if resized := sum(it["resized"] for it in audited):
        lines.append(
            f"{resized} ran at other sizes than the suite's, which can change this; see -B."
        )
    return "\n".join(lines)
