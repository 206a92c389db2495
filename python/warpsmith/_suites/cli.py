"""The command lines that src/cli/suites.cpp hands over."""

import argparse
import contextlib
import dataclasses
import json
import os
import secrets
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from warpsmith._judge import ProblemError
from warpsmith._suites import audit, machine, results, sweep
from warpsmith._suites.bulk import Bulk
from warpsmith._suites.cluster import Cluster
from warpsmith._suites.crew import Crew, LocalCrew
from warpsmith._suites.files import catalog
from warpsmith._suites.files.cache import write_whole
from warpsmith._suites.grader import Grader
from warpsmith._suites.journal import Journal
from warpsmith._suites.settings import DTYPES, PRECISIONS, Settings, parse_size


def _type_name(text: str) -> str:
    return text.lower().replace("fp", "f")


def _add_outputs(parser: argparse.ArgumentParser, *forms: str) -> None:
    for form in forms:
        text = f"write the results as {form.upper()}, to a file or standard output"
        parser.add_argument(f"--{form}", nargs="?", const="-", metavar="FILE", help=text)


def _parser(command: str, description: str, judges: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"warpsmith {command}", description=description, allow_abbrev=False
    )
    add = parser.add_argument
    add("--device", metavar="N", help="GPUs by index, such as 0 or 0,2, or cpu")
    add("--size", action="append", default=[], metavar="NAME=VALUE", help="set a size")
    add("--fit", metavar="BYTES", help="shrink the sizes until a run holds this much, such as 64m")
    add("-B", "--full", action="store_true", help="never shrink the sizes")
    add("--dtype", type=_type_name, choices=DTYPES, default="f32", help="of KernelBench's tensors")
    add("--seed", type=int, metavar="N", help="for the inputs; random by default")
    if judges:
        add("--precision", type=_type_name, choices=PRECISIONS, help="the lowest that is allowed")
        add("--official", action="store_true", help="judge by the suite's own check alone")
        add("--timeout", type=float, default=10, metavar="SECONDS", help="for one run (10)")
    return parser


def _settings(options: argparse.Namespace, timed: bool) -> Settings:
    sizes = {}
    for pair in (it for given in options.size for it in given.split(",")):
        name, _, value = pair.partition("=")
        sizes[name] = parse_size(value, f"in --size, {name}")
    names = ("seed", "dtype", "precision", "full", "official", "timeout", "dump", "kernels")
    given = {name: it for name in names if (it := getattr(options, name, None)) is not None}
    fit = None if options.fit is None else parse_size(options.fit, "--fit")
    return Settings(timed=timed, sizes=sizes, fit=fit, **given)


def _check_outputs(options: argparse.Namespace) -> None:
    """Before the work, and not after it."""
    paths = [it for form in ("json", "csv") if (it := getattr(options, form, None))]
    if len(set(paths)) < len(paths):
        raise ProblemError("--json and --csv need different files")
    for path in (Path(it) for it in paths if it != "-"):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ProblemError(f"cannot write {path}")


def _output(options: argparse.Namespace, render: Callable[[str], str]) -> None:
    paths = {form: getattr(options, form, None) for form in ("json", "csv")}
    print(render(next((form for form in paths if paths[form] == "-"), "text")), end="")
    for form, path in paths.items():
        if path and path != "-":
            write_whole(Path(path), render(form))


def _judge_one(command: str, words: list[str]) -> int:
    parser = _parser(command, "Judges a solution to a problem of a public suite.")
    add = parser.add_argument
    add("--problem", type=Path, required=True, help="a KernelBench file, or a problem's folder")
    add("--solution", type=Path, help="a .py file or a solution.json; else the reference itself")
    add("--dump", nargs="?", const="dump", metavar="DIR", help="save a wrong run's arrays")
    if command != "test":
        add("--kernels", action="store_true", help="list each kernel's time and resources")
        add("--profile", action="store_true", help="say what limits the slowest case")
    _add_outputs(parser, "json", "csv")
    options = parser.parse_args(words)
    settings = _settings(options, timed=command != "test")
    _check_outputs(options)
    submission = catalog.Submission(catalog.problem_at(options.problem), options.solution)
    submission.problem.checked_digest()
    submission.checked_text()
    device = machine.devices(options.device)[0]
    for name in ("kernels", "profile"):
        if getattr(options, name, False) and not device.is_gpu:
            raise ProblemError(f"--{name} needs a GPU")
    if getattr(options, "profile", False):
        settings = dataclasses.replace(settings, profiler=machine.survey()["ncu"])
        if not settings.profiler:
            raise ProblemError("--profile needs Nsight Compute's ncu, which is not on PATH")
    with contextlib.closing(Grader(device, settings)) as grader:
        grade = grader.grade(submission)
    _output(options, lambda form: results.rendered([grade], settings, form))
    return {"pass": 0, "skipped": 2}.get(grade["op"]["verdict"], 1)


def _grade(words: list[str]) -> int:
    parser = _parser("grade", "Judges a folder of submissions to a public suite.")
    add = parser.add_argument
    add("problems", type=Path, help="the suite, or a part of it")
    add("solutions", type=Path, nargs="?", help="the submissions; else each reference itself")
    add("-o", "--output", type=Path, default=Path("graded"), metavar="DIR", help="(graded)")
    add("--untimed", action="store_true", help="only check")
    add("-j", "--jobs", metavar="N", help="how many submissions to compile at once")
    add("--ray", metavar="ADDRESS", help="use the Ray cluster at HOST:PORT, or auto")
    options = parser.parse_args(words)
    settings = _settings(options, timed=not options.untimed)
    bulk = Bulk(options.problems, options.solutions)
    jobs = None if options.jobs is None else parse_size(options.jobs, "--jobs")
    crew: Crew = (
        LocalCrew(options.device, jobs)
        if options.ray is None
        else Cluster(options.ray, options.device, jobs)
    )
    with contextlib.closing(Journal(options.output)) as journal:
        seed = journal.seed(settings.seed)
        settings = (
            settings if options.seed is not None else dataclasses.replace(settings, seed=seed)
        )
        return bulk.run(options.output, journal, settings, crew)


def _audit(words: list[str]) -> int:
    parser = _parser("audit", "Names the problems whose own check is easy to fool.", judges=False)
    parser.add_argument("problems", type=Path, help="the suite, or a part of it")
    _add_outputs(parser, "json")
    options = parser.parse_args(words)
    settings = _settings(options, timed=False)
    _check_outputs(options)
    problems = catalog.problems_in(options.problems)
    found = audit.audit(problems, settings, machine.devices(options.device))
    texts = {"json": json.dumps(found, indent=1), "text": audit.table(found)}
    _output(options, lambda form: texts[form] + "\n")
    if errors := [it["error"] for it in found if "error" in it]:
        raise ProblemError("\nwarpsmith: ".join(errors))
    return int(any(map(audit.is_weak, found)))


def _sweep(command: str, words: list[str]) -> int:
    parser = argparse.ArgumentParser(f"warpsmith {command}", allow_abbrev=False)
    parser.add_argument("--sweep", action="append", metavar="NAME=A,B,...")
    parser.add_argument("--solution", type=Path, required=True)
    parser.add_argument("--seed", default=str(secrets.randbits(32)))
    _add_outputs(parser, "json", "csv")
    options, others = parser.parse_known_args(words)
    _check_outputs(options)
    arguments = [command, *others, f"--seed={options.seed}"]
    run, quickest = sweep.sweep(arguments, options.solution, options.sweep)
    ending = f"\n{quickest}" if quickest else ""
    _output(options, lambda form: results.shown(run, form) + ending * (form == "text"))
    return int(any(op["verdict"] != "pass" for op in run["ops"]))


def main(arguments: list[str]) -> int:
    command, *words = arguments
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        if command in ("grade", "audit"):
            status = (_grade if command == "grade" else _audit)(words)
        else:
            sweeps = any(it.partition("=")[0] == "--sweep" for it in words)
            status = (_sweep if sweeps else _judge_one)(command, words)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except (ProblemError, OSError) as error:
        print(f"warpsmith: {error}", file=sys.stderr)
        return 2
    return status
