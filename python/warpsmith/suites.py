"""Grades submissions to a public suite one at a time. docs/suites.md is the guide.

with Grader() as grader:
    result = grader.grade("KernelBench/level1/19_ReLU.py", source=completion)
    reward = result.speedup if result else 0
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from warpsmith._judge import ProblemError
from warpsmith._suites import grader, machine, results, scores
from warpsmith._suites.files import catalog
from warpsmith._suites.files.cache import staged, write_whole
from warpsmith._suites.settings import Record, Settings

__all__ = ["Grade", "Grader", "ProblemError"]


@dataclass(frozen=True)
class Grade:
    """True only if it passed our check. As text it is the command line's table."""

    verdict: str
    detail: str
    official_verdict: str
    official_detail: str
    speedup: float | None  # Over the reference, if it passed either check and was timed.
    flags: tuple[str, ...]
    notes: tuple[str, ...]
    _record: Record = field(repr=False)
    _settings: Settings = field(repr=False)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        return results.rendered([self._record], self._settings, "text").rstrip()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a result file, for `warpsmith report` and `warpsmith compare`."""
        write_whole(Path(path), results.rendered([self._record], self._settings, "json"))


class Grader:
    """Holds one device. The last problem stays loaded, so take a problem's samples together.

    The arguments are the options of `warpsmith grade`. `device` is a GPU's index or "cpu", and
    `fit` is in bytes. One grader serves one thread.
    """

    def __init__(
        self,
        device: int | str | None = None,
        *,
        timed: bool = True,
        official: bool = False,
        dtype: str = "f32",
        precision: str | None = None,
        sizes: Mapping[str, int] | None = None,
        fit: int | None = None,
        full: bool = False,
        timeout: float = 10,
        seed: int | None = None,
    ) -> None:
        self._settings = Settings(
            timed=timed,
            seed=Settings().seed if seed is None else seed,
            dtype=dtype,
            precision=precision,
            sizes=dict(sizes or {}),
            fit=fit,
            full=full,
            official=official,
            timeout=timeout,
        )
        self._grader = grader.Grader(machine.devices(device)[0], self._settings)

    def grade(
        self,
        problem: str | os.PathLike[str],
        solution: str | os.PathLike[str] | None = None,
        *,
        source: str | None = None,
    ) -> Grade:
        """Takes a solution's file, or its Python `source`. A faulty problem is a ProblemError."""
        if (solution is None) == (source is None):
            raise ProblemError("give either a solution's file or its source")
        if solution is None:
            text = (source or "").encode(errors="replace").decode()
            solution = staged({"solution.py": text}) / "solution.py"
        submission = catalog.Submission(catalog.problem_at(Path(problem)), Path(solution))
        record = self._grader.grade(submission, for_scores=True)
        op = record["op"]
        flags = [*op.get("flags", ()), *(it for row in op["rows"] for it in row["flags"])]
        return Grade(
            verdict=op["verdict"],
            detail=op["detail"],
            official_verdict=op["official"]["verdict"],
            official_detail=op["official"]["detail"],
            speedup=scores.speedup(record),
            flags=tuple(dict.fromkeys(flags)),
            notes=tuple(record["notes"]),
            _record=record,
            _settings=self._settings,
        )

    def close(self) -> None:
        """Ends its processes, and frees the device."""
        self._grader.close()

    def __enter__(self) -> "Grader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
