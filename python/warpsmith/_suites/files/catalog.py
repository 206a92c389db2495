"""Finds a suite's problems, and pairs them with a folder of submissions."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from warpsmith._judge import ProblemError
from warpsmith._suites.files import trace
from warpsmith._suites.files.cache import digest
from warpsmith._suites.files.fields import read_json, read_text
from warpsmith._suites.files.task import Task

KERNELBENCH, TRACE, GPU_MODE = "kernelbench", "trace", "gpu-mode"
_SAMPLE = re.compile(r"level_(\d+)_problem_(\d+)_sample_(\d+)_kernel\.py")


def _check_name(path: Path) -> None:
    """Requests and results are JSON, which holds only Unicode."""
    shown = os.fsencode(path.absolute()).decode(errors="backslashreplace")
    if shown != str(path.absolute()):
        raise ProblemError(f"the path {shown} is not UTF-8; rename it")


@dataclass(frozen=True)
class Problem:
    suite: str
    path: Path  # The Python file, the definition or task.yml.

    def __post_init__(self) -> None:
        _check_name(self.path)

    @property
    def name(self) -> str:
        if self.suite == KERNELBENCH:
            level = self.level
            return self.path.stem if level is None else f"level{level}/{self.path.stem}"
        in_own_folder = self.path.name in ("definition.json", "task.yml")
        return self.path.parent.name if in_own_folder else self.path.stem

    @property
    def family(self) -> str:
        return self.suite if self.level is None else f"level{self.level}"

    @property
    def level(self) -> int | None:
        found = re.fullmatch(r"level(\d+)", self.path.parent.name)
        return int(found[1]) if found and self.suite == KERNELBENCH else None

    @property
    def number(self) -> int | None:
        found = re.match(r"(\d+)_", self.path.name)
        return int(found[1]) if found else None

    def checked_digest(self) -> str:
        """Of all that defines it. Malformed files are refused here, before anything starts."""
        texts: list[object] = [read_text(self.path)]
        if self.suite == TRACE:
            texts += [it.original for it in trace.Definition(self.path).workloads()]
        if self.suite == GPU_MODE:
            texts.append(Task(self.path).files)
        return digest(texts)


@dataclass(frozen=True)
class Submission:
    problem: Problem
    path: Path | None  # None for the reference itself.

    def __post_init__(self) -> None:
        if self.path:
            _check_name(self.path)

    @property
    def sample(self) -> int:
        found = _SAMPLE.fullmatch(self.path.name) if self.path else None
        return int(found[3]) if found else 0

    def checked_text(self) -> str:
        """All of its source."""
        if self.path is None:
            return ""
        if self.path.suffix == ".json" and self.problem.suite == TRACE:
            trace.Solution(self.path)
        elif self.path.suffix != ".py":
            kinds = "a .py file or a solution.json" if self.problem.suite == TRACE else "a .py file"
            raise ProblemError(f"{self.path}: a solution of {self.problem.name} must be {kinds}")
        return read_text(self.path)


def _real(path: Path) -> Path:
    """A link to a file keeps its name and place. Hugging Face's cache has nothing but such."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def problem_at(path: Path) -> Problem:
    path = _real(path)
    if path.is_dir():
        files = [path / it for it in ("definition.json", "task.yml") if (path / it).exists()]
        if not files:
            raise ProblemError(
                f"{path} has no definition.json or task.yml; `warpsmith grade` takes a whole suite"
            )
        path = files[0]
    suite = {".py": KERNELBENCH, ".json": TRACE, ".yml": GPU_MODE}.get(path.suffix)
    if suite is None:
        raise ProblemError(f"{path} is no KernelBench .py file, definition.json or task.yml")
    return Problem(suite, path)


def _natural(path: Path) -> list[object]:
    return [int(it) if i % 2 else it for i, it in enumerate(re.split(r"(\d+)", str(path)))]


def _files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise ProblemError(f"{folder} is not a folder")
    found = (it for it in folder.rglob("*.*") if it.is_file())
    shown = (it for it in found if not any(p[0] == "." for p in it.relative_to(folder).parts))
    return sorted(shown, key=_natural)


def _is_problem(path: Path, root: Path) -> bool:
    if path.suffix == ".py":
        return bool(re.match(r"\d+_", path.name)) and b"def get_inputs" in path.read_bytes()
    listed = any(
        it.name == "definitions" and (it.is_relative_to(root) or it.with_name("workloads").is_dir())
        for it in path.parents
    )
    return path.name in ("definition.json", "task.yml") or (listed and path.suffix == ".json")


def problems_in(path: Path) -> list[Problem]:
    path = _real(path)
    if path.is_file():
        return [problem_at(path)]
    found = [problem_at(it) for it in _files(path) if _is_problem(it, path)]
    if not found:
        raise ProblemError(
            f"{path} has no problem: no KernelBench file such as 1_Name.py, no definition.json, "
            "no folder named definitions, and no task.yml"
        )
    return found


def _shared_tail(problem: Problem, file: Path) -> int:
    """How many of the problem's innermost folders the file's path repeats."""
    ours = problem.path.parent.parts[::-1]
    theirs = file.with_suffix("").parts[::-1]
    if ours[0] not in theirs:
        return 0
    pairs = list(zip(ours, theirs[theirs.index(ours[0]) :], strict=False))
    return next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs))


class Pairing:
    """`faults` has a message for each file that looks like a submission, but cannot be one."""

    def __init__(self, problems: list[Problem], folder: Path) -> None:
        self.faults: list[str] = []
        self._problems = problems
        self._definitions: dict[str, list[Problem]] = {}
        for problem in (it for it in problems if it.suite == TRACE):
            try:
                name = read_json(problem.path).get("name").text()
                self._definitions.setdefault(name, []).append(problem)
            except ProblemError as error:
                self.faults.append(str(error))
        self._folder = folder.resolve()
        found: dict[Problem, list[Submission]] = {it: [] for it in problems}
        for file in _files(self._folder):
            try:
                if owner := self._owner(file):
                    found[owner].append(Submission(owner, file))
            except ProblemError as error:
                self.faults.append(str(error))
        self.submissions = [it for group in found.values() for it in group]

    def _owner(self, file: Path) -> Problem | None:
        if sample := _SAMPLE.fullmatch(file.name):
            level, number = int(sample[1]), int(sample[2])
            owners = [
                it
                for it in self._problems
                if it.suite == KERNELBENCH and it.number == number and it.level in (level, None)
            ]
        elif file.suffix == ".json" and self._definitions:
            if not any("solution" in it for it in file.parts[len(self._folder.parts) - 1 :]):
                text = file.read_bytes()
                if b'"entry_point"' not in text:
                    return None
            beside = [it for it in self._problems if it.path == file.with_name("definition.json")]
            owners = self._definitions.get(read_json(file).get("definition").text(), beside)
        elif file.suffix == ".py":
            owners = [
                it for it in self._problems if it.suite == GPU_MODE and _shared_tail(it, file)
            ]
            # In the suite's own folders, the harness lies beside the submissions.
            harness = file.name == "reference.py" or file.name.startswith(("eval", "template"))
            if harness or (owners and b"custom_kernel" not in file.read_bytes()):
                return None
        else:
            return None
        closest = max((_shared_tail(it, file) for it in owners), default=0)
        owners = [it for it in owners if _shared_tail(it, file) == closest]
        if len(owners) > 1:
            raise ProblemError(f"{file} fits both {owners[0].path} and {owners[1].path}")
        return owners[0] if owners else None
