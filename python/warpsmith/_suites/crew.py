"""What grades many submissions, and its form on this machine's own devices."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Protocol

from warpsmith._judge import ProblemError
from warpsmith._suites import machine, sharing
from warpsmith._suites.building import Builders, default_jobs, is_native
from warpsmith._suites.files.catalog import Submission
from warpsmith._suites.grader import Grader, unjudged
from warpsmith._suites.settings import Record, Settings

Finish = Callable[[Submission, Record | ProblemError], None]


class Crew(Protocol):
    kinds: set[str]  # The names of its devices.

    def grade(self, submissions: Sequence[Submission], settings: Settings, finish: Finish) -> None:
        """Calls `finish` once for each, from any thread, with its grade or its problem's fault."""


def by_problem(submissions: Sequence[Submission]) -> list[list[Submission]]:
    return [[*group] for _, group in itertools.groupby(submissions, lambda it: it.problem)]


def graded(
    grader: Grader, submission: Submission, build: "Future[str] | None"
) -> Record | ProblemError:
    try:
        if failure := build.result() if build else "":
            return unjudged(submission, "build error", failure)
        return grader.grade(submission, for_scores=True)
    except machine.MachineError:
        raise
    except ProblemError as error:
        return error


class LocalCrew:
    def __init__(self, choice: str | None, jobs: int | None) -> None:
        self._devices = machine.devices(choice)
        self._jobs = jobs or default_jobs(machine.survey()["memory"])
        self.kinds = {it.name for it in self._devices}

    def grade(self, submissions: Sequence[Submission], settings: Settings, finish: Finish) -> None:
        with contextlib.ExitStack() as stack:
            native = sum(map(is_native, submissions))
            builders = Builders(self._jobs, self._devices[0], settings, native)
            stack.callback(builders.close)
            graders = [
                stack.enter_context(contextlib.closing(Grader(it, settings)))
                for it in self._devices[: len(submissions)]
            ]
            builds = {it: builders.start(it) for it in submissions}

            def work(grader: Grader, submission: Submission) -> None:
                finish(submission, graded(grader, submission, builds[submission]))

            def is_built(submission: Submission) -> bool:
                return (build := builds[submission]) is None or build.done()

            list(sharing.share(by_problem(submissions), graders, work, is_built))
