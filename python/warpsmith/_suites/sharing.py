"""Shares work among devices, a problem at a time, so that each reference is made once."""

import queue
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, Generic, TypeVar

Job = TypeVar("Job")
Hand = TypeVar("Hand")
Result = TypeVar("Result")


class _Jobs(Generic[Job]):
    def __init__(self, groups: Sequence[Sequence[Job]], is_ready: Callable[[Job], bool]) -> None:
        self._groups = [list(it) for it in groups]
        self._is_ready = is_ready
        self._lock = threading.Lock()
        self._held: dict[int, list[Job]] = {}
        self.stopped = False

    def take(self, hand: int) -> Job | None:
        """From its last group, or else one that nobody has, or else any. None at the end."""
        while not self.stopped:
            with self._lock:
                self._groups = [it for it in self._groups if it]
                if not self._groups:
                    break
                held = [id(it) for it in self._held.values()]
                own = self._held.get(hand, [])
                for group in [own, *sorted(self._groups, key=lambda it: id(it) in held)]:
                    for index, job in enumerate(group):
                        if self._is_ready(job):
                            self._held[hand] = group
                            return group.pop(index)
            time.sleep(0.05)
        return None


def share(
    groups: Sequence[Sequence[Job]],
    hands: Sequence[Hand],
    work: Callable[[Hand, Job], Result],
    is_ready: Callable[[Job], bool] = lambda _: True,
) -> Generator[tuple[Job, Result], None, None]:
    """Gives results as they come. The first error ends it, and is raised here."""
    jobs = _Jobs(groups, is_ready)
    done: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def serve(index: int) -> None:
        try:
            while (job := jobs.take(index)) is not None:
                done.put((job, work(hands[index], job)))
        except BaseException as error:
            done.put(error)

    for index in range(len(hands)):
        threading.Thread(target=serve, args=(index,), daemon=True).start()
    try:
        for _ in range(sum(map(len, groups))):
            if isinstance(found := done.get(), BaseException):
                raise found
            yield found
    finally:
        jobs.stopped = True


def tell(position: int, total: int, text: str) -> None:
    """A line of progress."""
    printable = "".join(it if it.isprintable() else " " for it in text)
    print(f"[{position}/{total}] {printable}", file=sys.stderr, flush=True)
