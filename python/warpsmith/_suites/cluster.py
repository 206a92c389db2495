"""`grade --ray`: a crew with an actor on each GPU of a Ray cluster, or else on each node's CPU."""

import concurrent.futures
import logging
import os
import re
import socket
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any

from warpsmith._judge import ProblemError
from warpsmith._suites import building, crew, machine, sharing
from warpsmith._suites.files.cache import staged
from warpsmith._suites.files.catalog import Problem, Submission
from warpsmith._suites.grader import Grader
from warpsmith._suites.machine import MachineError
from warpsmith._suites.settings import Record, Settings

_START_SECONDS = 120
_MOST_AT_ONCE = 64
# A submission that has been on so many lost nodes may be what brings them down.
_MOST_LOSSES = 3


def _release() -> str:
    return f"{machine.survey()['version']} ({machine.survey()['commit']})"


class _Actor:
    """Compiles several submissions at once, and judges one at a time."""

    def __init__(self) -> None:
        self._turn = threading.Lock()

    def survey(self, on_gpu: bool, jobs: int | None, sharers: int) -> Record:
        self._device = machine.devices(0 if on_gpu else "cpu")[0]  # Ray shows it only its own.
        usual = max(1, building.default_jobs(machine.survey()["memory"]) // sharers)
        self._jobs = min(jobs or usual, _MOST_AT_ONCE - 1)
        return {"release": _release(), "kind": self._device.name, "jobs": self._jobs}

    def open(self, settings: Settings) -> None:
        self._grader = Grader(self._device, settings)
        self._builders = building.Builders(self._jobs, self._device, settings)

    def grade(self, given: Submission, digest: str, text: str) -> Record | ProblemError:
        self._require(given.problem, digest)
        submission = given
        if given.path and not self._has(given, text):
            name = given.path.name
            submission = Submission(given.problem, staged({name: text}) / name)
        if build := self._builders.start(submission):
            concurrent.futures.wait([build])
        with self._turn:
            return crew.graded(self._grader, submission, build)

    @staticmethod
    def _require(problem: Problem, digest: str) -> None:
        try:
            if problem.checked_digest() != digest:
                raise ProblemError(f"{problem.path} differs there")
        except ProblemError as error:
            raise MachineError(f"every node needs the suite at one path, but {error}") from None

    @staticmethod
    def _has(submission: Submission, text: str) -> bool:
        """The file itself is better than a copy, as it can import its neighbours."""
        try:
            return submission.checked_text() == text
        except ProblemError:
            return False


class _Hand:
    def __init__(self, actor: Any, node: str) -> None:
        self.actor = actor
        self.node = node
        self.jobs = 0
        self.is_lost = False


def _connect(address: str) -> Any:
    found = re.fullmatch(r"\[?([\w.:-]+?)\]?:([0-9]{1,5})", address, re.ASCII)
    if address != "auto" and not (found and int(found[2]) < 2**16):
        raise ProblemError(f"--ray is {address!r}, but must be HOST:PORT or auto")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise ProblemError("--ray needs Ray: pip install 'warpsmith[ray]'") from None
    try:
        if found:  # Ray itself would keep trying for many minutes.
            socket.create_connection((found[1], int(found[2])), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        raise MachineError(f"cannot join the Ray cluster at {address}: {error}") from None
    return ray


class Cluster:
    """It has the nodes that were there at its start. Its actors end with this process."""

    def __init__(self, address: str, choice: str | None, jobs: int | None) -> None:
        if choice not in (None, "cpu"):
            raise ProblemError("with --ray, Ray chooses the GPUs, so --device can only be cpu")
        self._ray = _connect(address)
        surveys = self._start_actors(choice is None, jobs)
        ready, _ = self._ray.wait([*surveys], num_returns=len(surveys), timeout=_START_SECONDS)
        self._hands: list[_Hand] = []
        self.kinds: set[str] = set()
        for survey, hand in surveys.items():
            try:
                if survey not in ready:
                    raise sharing.Lost(f"it was not free within {_START_SECONDS} s")
                found = self._result(hand, survey)
            except sharing.Lost as lost:
                print(f"A device of {hand.node} is left out: {lost}", file=sys.stderr)
                self._ray.kill(hand.actor)
                continue
            if found["release"] != _release():
                raise MachineError(
                    f"{hand.node} has warpsmith {found['release']}, not {_release()}"
                )
            hand.jobs = found["jobs"]
            self._hands.append(hand)
            self.kinds.add(found["kind"])
        if not self._hands:
            raise MachineError("no node of the cluster can grade; each needs warpsmith[suites]")

    def _start_actors(self, wants_gpus: bool, jobs: int | None) -> dict[Any, _Hand]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = [it for it in self._ray.nodes() if it["Alive"]]
        on_gpu = wants_gpus and any(it["Resources"].get("GPU") for it in nodes)
        kind = self._ray.remote(_Actor)
        surveys = {}
        for node in nodes:
            has = node["Resources"]
            count = int(has.get("GPU", 0)) if on_gpu else int(has.get("CPU", 0) >= 1)
            for _ in range(count):
                actor = kind.options(
                    num_gpus=int(on_gpu),
                    num_cpus=int(not on_gpu),
                    max_concurrency=_MOST_AT_ONCE,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
                ).remote()
                name = f"node {node['NodeManagerAddress']} ({node['NodeID'][:8]})"
                surveys[actor.survey.remote(on_gpu, jobs, count)] = _Hand(actor, name)
        if not surveys:
            raise MachineError("no node of the cluster offers a GPU or a CPU")
        return surveys

    def _result(self, hand: _Hand, call: Any) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(call)
        except errors.RayTaskError as error:
            raise MachineError(f"on {hand.node}: {error.cause}") from None
        except errors.RayError as error:
            raise sharing.Lost(str(error).strip().splitlines()[-1][:300]) from None

    def grade(
        self, submissions: Sequence[Submission], settings: Settings, finish: crew.Finish
    ) -> None:
        digests = {it: it.checked_digest() for it in {it.problem for it in submissions}}
        opening = {hand: hand.actor.open.remote(settings) for hand in self._hands}
        losses: Counter[Submission] = Counter()

        def work(hand: _Hand, submission: Submission) -> None:
            if losses[submission] >= _MOST_LOSSES:
                why = f"{submission.path} was given up, as {_MOST_LOSSES} devices were lost with it"
                return finish(submission, ProblemError(why))
            if hand.is_lost:
                raise sharing.Lost
            digest, text = digests[submission.problem], submission.checked_text()
            try:
                self._result(hand, opening[hand])
                found = self._result(hand, hand.actor.grade.remote(submission, digest, text))
            except sharing.Lost:
                losses[submission] += 1
                if not hand.is_lost:
                    hand.is_lost = True
                    print(f"Lost a device of {hand.node}; others take its work", file=sys.stderr)
                raise
            if not isinstance(found, ProblemError):
                found["op"]["solution"] = str(submission.path or "")
            finish(submission, found)

        compiles = any(map(building.is_native, submissions))
        # In turns, so that every device has a submission before any has a second.
        depth = 1 + compiles * max(it.jobs for it in self._hands)
        hands = [it for turn in range(depth) for it in self._hands if turn <= it.jobs]
        try:
            list(sharing.share(crew.by_problem(submissions), hands, work))
        except sharing.Lost:
            raise MachineError("every node is lost; run it again to go on from here") from None
