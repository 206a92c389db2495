"""`warpsmith grade`: a suite against a folder of submissions."""

import datetime
import itertools
import json
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from warpsmith._judge import ProblemError
from warpsmith._suites import exports, results, scores, sharing
from warpsmith._suites.crew import Crew
from warpsmith._suites.files import catalog
from warpsmith._suites.files.cache import write_whole
from warpsmith._suites.files.catalog import Problem, Submission
from warpsmith._suites.grader import unjudged
from warpsmith._suites.journal import Journal
from warpsmith._suites.machine import command_line, survey
from warpsmith._suites.settings import Record, Settings


@dataclass
class _Job:
    submission: Submission
    key: str = ""
    grade: Record | None = None
    is_faulty: bool = False  # The problem is, so there is no verdict.

    def finish(self, grade: Record) -> None:
        now = datetime.datetime.now(datetime.timezone.utc)
        self.grade = grade | {"time": now.isoformat(timespec="seconds")}

    def give_up(self, error: ProblemError) -> None:
        self.is_faulty = True
        self.finish(unjudged(self.submission, "skipped", str(error)))


class Bulk:
    def __init__(self, problems: Path, solutions: Path | None) -> None:
        self._problems = catalog.problems_in(problems)
        self._faults: list[str] = []
        submissions = [Submission(it, None) for it in self._problems]
        if solutions is not None:
            pairing = catalog.Pairing(self._problems, solutions)
            submissions, self._faults = pairing.submissions, pairing.faults
        if not submissions:
            raise ProblemError(
                next(iter(self._faults), "")
                or f"{solutions} has no submission to these problems; see docs/suites.md"
            )
        self._jobs = [_Job(it) for it in submissions]

    def _recall(self, journal: Journal, settings: Settings, crew: Crew) -> None:
        machine = [sorted(crew.kinds), survey()["version"], survey()["commit"]]
        digests: dict[Problem, str] = {}
        for job in self._jobs:
            problem = job.submission.problem
            try:
                digests[problem] = digests.get(problem) or problem.checked_digest()
            except ProblemError as error:
                job.give_up(error)
                continue
            try:
                job.key = journal.key(job.submission, digests[problem], settings, machine)
                job.grade = journal.find(job.key)
            except ProblemError as error:
                job.finish(unjudged(job.submission, "build error", str(error)))

    def _judge(self, journal: Journal, settings: Settings, crew: Crew) -> None:
        left = {it.submission: it for it in self._jobs if it.grade is None}
        if recalled := sum(bool(it.key and it.grade) for it in self._jobs):
            print(f"{recalled} of {len(self._jobs)} were graded before", file=sys.stderr)
        if not left:
            return
        positions, lock = itertools.count(len(self._jobs) - len(left) + 1), threading.Lock()

        def finish(submission: Submission, found: Record | ProblemError) -> None:
            job = left[submission]
            job.give_up(found) if isinstance(found, ProblemError) else job.finish(found)
            assert job.grade is not None
            # What was skipped may run once a package is installed or a file is mended.
            if job.grade["op"]["verdict"] != "skipped":
                journal.keep(job.key, job.grade)
            with lock:
                sharing.tell(next(positions), len(self._jobs), _line(submission, job.grade))

        start = time.monotonic()
        crew.grade([*left], settings, finish)
        seconds = time.monotonic() - start
        rate = f"{3600 * len(left) / seconds:.0f} an hour"
        print(f"Graded {len(left)} in {seconds:.0f} s, which is {rate}", file=sys.stderr)

    def _write(self, folder: Path, settings: Settings) -> str:
        complete = all(it.grade for it in self._jobs)
        grades = [
            it.grade or unjudged(it.submission, "skipped", "the run ended early")
            for it in self._jobs
        ]
        file = folder / "results.json"
        write_whole(file, results.rendered(grades, settings, "json", self._faults, complete))
        command_line("report", file, "-o", folder / "report.html")
        graded = [(it.submission, it.grade) for it in self._jobs if it.grade]
        found = scores.scores(self._problems, graded, settings.timed) | {"complete": complete}
        write_whole(folder / "scores.json", json.dumps(found, indent=1) + "\n")
        exports.export([it for it in graded if it[1]["op"]["verdict"] != "skipped"], folder)
        totals = Counter(it["op"]["verdict"] for it in grades).most_common()
        differing = sum(scores.passed(it, True) != scores.passed(it, False) for it in grades)
        return (
            f"{scores.table(found)}\n\n"
            f"{len(grades)} submissions to {len(self._problems)} problems: "
            f"{', '.join(f'{count} {verdict}' for verdict, count in totals)}. "
            f"The suite's own check differs on {differing}.\nThe report is {folder / 'report.html'}"
        )

    def run(self, folder: Path, journal: Journal, settings: Settings, crew: Crew) -> int:
        """Returns the exit status. What was finished is written even after an interrupt."""
        self._recall(journal, settings, crew)
        try:
            self._judge(journal, settings, crew)
        finally:
            print(self._write(folder, settings))
        faulty = (it.grade["op"]["detail"] for it in self._jobs if it.grade and it.is_faulty)
        if faults := dict.fromkeys([*self._faults, *faulty]):
            raise ProblemError("\nwarpsmith: ".join(faults))
        verdicts = {it.grade["op"]["verdict"] for it in self._jobs if it.grade}
        return 0 if verdicts.isdisjoint(results.FAILURES) else 1


def _line(submission: Submission, grade: Record) -> str:
    ours, official = grade["op"]["verdict"], grade["op"]["official"]["verdict"]
    ratio = scores.speedup(grade) if ours == "pass" else None
    name = f"{submission.problem.name} {submission.path.name if submission.path else ''}".strip()
    return f"{name}: {ours}{f', {ratio:.2f}x' if ratio else ''}" + (
        f" (officially {official})" if official != ours else ""
    )
