"""Lets several graders use one device: they get ready side by side, and then take turns.

One solution is alive at a time, and nothing else runs on the device while anything is timed or
tuned. Getting ready takes longer than a turn's untimed runs, so each turn would wait for whatever
began beside it. It is therefore held back until no turn is wanted, and then one wait serves all.
"""

import contextlib
import re
import threading
from collections.abc import Iterator

from warpsmith._suites.settings import Record


class NeedsTheDevice(Exception):
    """The submission must be graded while no other grader holds any of the device's memory."""


def tunes_itself(text: str) -> bool:
    """Whether this source picks its kernels by timing them."""
    return bool(re.search(r"autotun|do_bench|\.benchmark|torch\.compile|inductor", text, re.I))


class Turns:
    def __init__(self) -> None:
        self.solution = threading.Lock()  # Held throughout a turn.
        self.baselines: dict[str, Record] = {}  # Written in a turn.
        # A station has ended out of turn, and what it ran may still be on the device.
        self.are_over = False
        self._changed = threading.Condition()
        self._users = 0
        self._turns = 0  # Under way or waited for.
        self._holder: int | None = None  # The thread whose turn it is.

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Others may finish what they are doing, but begin no more. It may be nested."""
        if self._holder == threading.get_ident():
            yield
            return
        with self._changed:
            self._turns += 1
        try:
            with self.solution:
                self._holder = threading.get_ident()
                try:
                    yield
                finally:
                    self._holder = None
        finally:
            with self._changed:
                self._turns -= 1
                self._changed.notify_all()

    @contextlib.contextmanager
    def beside_others(self) -> Iterator[None]:
        """In the caller's own turn, or else once nobody wants one."""
        with self._changed:
            self._changed.wait_for(lambda: not self._turns or self._holder == threading.get_ident())
            self._users += 1
        try:
            yield
        finally:
            with self._changed:
                self._users -= 1
                self._changed.notify_all()

    @contextlib.contextmanager
    def alone(self, wanted: bool = True) -> Iterator[None]:
        """A turn, in which the others have finished."""
        if not wanted:
            yield
            return
        with self.turn():
            with self._changed:
                self._changed.wait_for(lambda: self._users == 0)
            yield
