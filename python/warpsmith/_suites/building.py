"""Compiles submissions on the CPUs, ahead of the GPU that will judge them."""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from warpsmith._judge.compilers import usable_cores
from warpsmith._suites import opened
from warpsmith._suites.files.catalog import KERNELBENCH, Submission
from warpsmith._suites.machine import Device, server
from warpsmith._suites.settings import Record, Settings

_LIMIT_SECONDS = 600
_BYTES_PER_BUILD = 4 << 30  # nvcc on PyTorch's headers.
_MOST_NICENESS = 10
_REHEARSALS_PER_PROCESS = 32  # They must fit in one argument of a command.


def default_jobs(memory: float) -> int:
    return max(1, min(usable_cores() - 1, int(memory // _BYTES_PER_BUILD)))


def is_native(submission: Submission) -> bool:
    native = r"cpp_extension|\"entry_point\"\s*:\s*\"[^\"]*\.(cu|cpp|cc|cxx|c)::"
    return bool(re.search(native, submission.checked_text()))


class Builders:
    def __init__(self, jobs: int, device: Device, settings: Settings, builds: int = 0) -> None:
        """With few `builds`, each compiles more than two files at once. 0 is not known."""
        self._pool = ThreadPoolExecutor(jobs)
        self._rehearsing = ThreadPoolExecutor(1)
        self._rehearsals_at_once = max(1, jobs // 4, jobs - builds)
        self._files_at_once = max(min(2, jobs), jobs // (builds or jobs))
        self._positions = itertools.count()
        self._device = device
        self._settings = settings
        self._running: set[subprocess.Popen[str]] = set()
        self._lock = threading.Lock()
        self._closed = False

    def start(self, submission: Submission) -> "Future[str] | None":
        """Gives the compiler's messages if it fails. None if there is nothing to build."""
        return self._pool.submit(self._build, submission) if is_native(submission) else None

    def rehearse(self, submissions: Sequence[Submission]) -> "list[Future[str]]":
        """Fills Triton's cache, in this order. Nothing need wait, and the results mean nothing."""
        requests = [
            self._request(it)
            for it in submissions
            if it.problem.suite == KERNELBENCH and not is_native(it)
        ]
        requests = [it for it in requests if it["uses_triton"]]
        step, at_once = _REHEARSALS_PER_PROCESS, self._rehearsals_at_once
        return [
            self._rehearsing.submit(
                self._run, "rehearse", {"requests": requests[i : i + step], "at_once": at_once}
            )
            for i in range(0, len(requests), step)
        ]

    def _request(self, submission: Submission) -> Record:
        return opened.solution_record(submission) | {
            "problem": opened.problem_record(submission.problem, self._settings, self._device),
            "budget": opened.default_budget(self._settings, self._device),
            "architecture": self._device.architecture,
        }

    def _build(self, submission: Submission) -> str:
        # The GPU waits for the first builds, and the graders come before all later ones.
        niceness = min(next(self._positions), _MOST_NICENESS)
        return self._run("build", self._request(submission), niceness)

    def _run(self, role: str, request: Record, niceness: int = _MOST_NICENESS) -> str:
        with self._lock:
            if self._closed:
                return ""
            process = subprocess.Popen(
                server(role, json.dumps(request | {"niceness": niceness})),
                env={"MAX_JOBS": str(self._files_at_once)}
                | self._device.environment(sees_gpu=False),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                errors="replace",
                start_new_session=True,
            )
            self._running.add(process)
        timer = threading.Timer(_LIMIT_SECONDS, self._end, [process])
        timer.start()
        assert process.stdout is not None
        with process:
            failure = process.stdout.read(1 << 20)
            timer.cancel()
            self._end(process)
        return failure

    def _end(self, process: "subprocess.Popen[str]") -> None:
        with self._lock, contextlib.suppress(ProcessLookupError, KeyError):
            self._running.remove(process)
            os.killpg(process.pid, signal.SIGKILL)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for process in list(self._running):
            self._end(process)
        self._pool.shutdown(cancel_futures=True)
        self._rehearsing.shutdown(cancel_futures=True)
