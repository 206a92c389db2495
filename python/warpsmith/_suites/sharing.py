"""Shares work among devices, a problem at a time, so that each reference is made once."""

import itertools
import queue
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, Generic, TypeVar

Job = TypeVar("Job")
Hand = TypeVar("Hand")
Result = TypeVar("Result")
Test = Callable[[Job], bool]


class Lost(Exception):
    """Raised by work whose hand is gone for good. Its job goes to another."""


class _Jobs(Generic[Job]):
    def __init__(self, groups: Sequence[Sequence[Job]], tests: Sequence[Test[Job]]) -> None:
        self._groups = [list(it) for it in groups]
        self._tests = tests
        self._lock = threading.Lock()
        self._held: dict[int, list[Job]] = {}
        self.stopped = False

    def take(self, hand: int) -> Job | None:
        """From its last group, or else one that nobody has, or else any. Waits until stopped."""
        while not self.stopped:
            with self._lock:
                self._groups = [it for it in self._groups if it]
                held = [id(it) for it in self._held.values()]
                own = self._held.get(hand, [])
                groups = [own, *sorted(self._groups, key=lambda it: id(it) in held)]
                for is_ready, group in itertools.product(self._tests, groups):
                    for index, job in enumerate(group):
                        if is_ready(job):
                            self._held[hand] = group
                            return group.pop(index)
            time.sleep(0.05)
        return None

    def give_back(self, job: Job) -> None:
        with self._lock:
            self._groups.append([job])


def share(
    groups: Sequence[Sequence[Job]],
    hands: Sequence[Hand],
    work: Callable[[Hand, Job], Result],
    is_ready: Test[Job] = lambda _: True,
    eager: bool = False,
) -> Generator[tuple[Job, Result], None, None]:
    """Gives results as they come. The first error ends it, as does the loss of the last hand.

    A hand that is listed several times has that many jobs at once. If `eager`, a hand that finds no
    job ready takes one that is not.
    """
    jobs = _Jobs(groups, [is_ready, lambda _: True] if eager else [is_ready])
    done: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def serve(hand: Hand) -> None:
        try:
            while (job := jobs.take(id(hand))) is not None:
                done.put((job, work(hand, job)))
        except BaseException as error:
            if isinstance(error, Lost) and job is not None:
                jobs.give_back(job)
            done.put(error)

    for hand in hands:
        threading.Thread(target=serve, args=(hand,), daemon=True).start()
    jobs_left, hands_left = sum(map(len, groups)), len(hands)
    try:
        while jobs_left:
            found = done.get()
            if isinstance(found, Lost) and (hands_left := hands_left - 1):
                continue
            if isinstance(found, BaseException):
                raise found
            jobs_left -= 1
            yield found
    finally:
        jobs.stopped = True


def tell(position: int, total: int, text: str) -> None:
    """A line of progress."""
    printable = "".join(it if it.isprintable() else " " for it in text)
    print(f"[{position}/{total}] {printable}", file=sys.stderr, flush=True)
