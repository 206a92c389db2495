"""What grades many submissions, and its form on this machine's own devices."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Protocol

from warpsmith._judge import ProblemError
from warpsmith._suites import machine, sharing
from warpsmith._suites.building import Builders, default_jobs, is_native
from warpsmith._suites.files.catalog import Submission
from warpsmith._suites.grader import Grader
from warpsmith._suites.settings import Record, Settings
from warpsmith._suites.turns import NeedsTheDevice, Turns

_MOST_GRADERS = 8  # On one GPU.
_JOBS_PER_GRADER = 2
_BYTES_PER_GRADER = 10 << 30
# For each device. What is put off waits for the rest of its batch, and so for their builds.
_BATCH = 100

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
        return grader.grade(submission, for_scores=True, build=build)
    except machine.MachineError:
        raise
    except ProblemError as error:
        return error


@contextlib.contextmanager
def _unshared(graders: Sequence[Grader]) -> Iterator[None]:
    """Meanwhile only one of them on each device may work."""
    for grader in graders:
        grader.release()
        grader.is_shared = False
    yield
    for grader in graders:
        grader.release()
        grader.is_shared = True


class LocalCrew:
    def __init__(self, choice: str | None, jobs: int | None) -> None:
        self._devices = machine.devices(choice)
        self._jobs = jobs or default_jobs(machine.survey()["memory"])
        self.kinds = {it.name for it in self._devices}

    def _graders_for(self, device: machine.Device) -> int:
        if not device.is_gpu:
            return 1
        by_cores = self._jobs // (_JOBS_PER_GRADER * len(self._devices))
        return max(1, min(_MOST_GRADERS, by_cores, int(device.memory // _BYTES_PER_GRADER)))

    def grade(self, submissions: Sequence[Submission], settings: Settings, finish: Finish) -> None:
        """With several graders on each device, and then with one for what needs all its memory."""
        with contextlib.ExitStack() as stack:
            native = sum(map(is_native, submissions))
            builders = Builders(self._jobs, self._devices[0], settings, native)
            stack.callback(builders.close)
            builds = {it: builders.start(it) for it in submissions}
            devices = self._devices[: len(submissions)]
            count = min(*map(self._graders_for, devices), len(submissions) // len(devices))
            graders = [
                stack.enter_context(contextlib.closing(Grader(device, settings, turns)))
                for device, turns in ((it, Turns() if count > 1 else None) for it in devices)
                for _ in range(count)
            ]
            if count > 1:
                builders.rehearse(submissions)
            put_off: set[Submission] = set()

            def work(grader: Grader, submission: Submission) -> None:
                try:
                    finish(submission, graded(grader, submission, builds[submission]))
                except NeedsTheDevice:
                    put_off.add(submission)

            def is_built(submission: Submission) -> bool:
                return (build := builds[submission]) is None or build.done()

            step = _BATCH * len(devices) if count > 1 else len(submissions)
            for batch in (submissions[i : i + step] for i in range(0, len(submissions), step)):
                list(sharing.share(by_problem(batch), graders, work, is_built, eager=count > 1))
                if left := [it for it in batch if it in put_off]:
                    with _unshared(graders):
                        list(sharing.share(by_problem(left), graders[::count], work))
