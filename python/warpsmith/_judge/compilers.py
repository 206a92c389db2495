"""Keeps importing and compiling off a solution's clock, whichever tool does them."""

import contextlib
import fcntl
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# A solution is not at work while one of these files is on its stack.
_BUILDING = (
    "<frozen importlib._bootstrap",
    "torch/utils/cpp_extension.py",
    "torch/_dynamo/convert_frame.py",
    "torch/_inductor/compile_fx.py",
    "torch/_inductor/runtime/benchmarking.py",
    "cupy/cuda/compiler.py",
    "numba/core/compiler.py",
    "cutlass/base_dsl/compiler.py",
    "cuda/tile/_compile.py",
    "tilelang/engine/",
)


class Clock:
    """`tell` is given True whenever the time limit should pause, and False to resume it."""

    def __init__(self, tell: Callable[[bool], object]) -> None:
        self._tell = tell
        self._depth = 0
        self._lock = threading.Lock()
        self._watcher = threading.Thread(
            target=self._watch, args=(threading.get_ident(),), daemon=True
        )

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._depth += 1
            self._tell(True)
        try:
            yield
        finally:
            with self._lock:
                self._depth -= 1
                self._tell(self._depth > 0)

    def watch(self) -> None:
        """From now on it also pauses for builds that nobody announces."""
        if not self._watcher.is_alive():
            self._watcher.start()

    def _watch(self, thread: int) -> None:
        was_building = False
        while True:
            time.sleep(0.05)
            stack = traceback.walk_stack(sys._current_frames().get(thread))
            files = {frame.f_code.co_filename for frame, _ in stack}
            building = any(part in file for file in files for part in _BUILDING)
            with self._lock:
                if self._depth == 0 and (building or was_building):
                    self._tell(building)
            was_building = building


def usable_cores() -> int:
    """A container may see more than its quota lets it keep busy."""
    cores = len(os.sched_getaffinity(0))
    try:
        with open("/sys/fs/cgroup/cpu.max") as file:
            quota, period = map(int, file.read().split())
    except (OSError, ValueError):  # Its quota is "max".
        return cores
    return max(1, min(cores, quota // period))


@contextlib.contextmanager
def hashing_triton(wanted: bool = True) -> Iterator[None]:
    """Before its first kernel Triton hashes its own 400 MB library. This does that meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        if wanted:
            with contextlib.suppress(Exception):  # Whoever uses Triton reports that it is broken.
                from triton.runtime.cache import triton_key

                pool.submit(triton_key)
        yield


def use_locks_that_end_with_the_process() -> None:
    """PyTorch locks an extension's build by a file, on which all wait if its maker is killed."""
    from torch.utils import file_baton

    def acquire(baton: Any) -> bool:
        baton.fd = os.open(os.path.dirname(baton.lock_file_path), os.O_RDONLY)
        fcntl.flock(baton.fd, fcntl.LOCK_EX)
        return True

    baton: Any = file_baton.FileBaton
    baton.try_acquire = acquire
    baton.release = lambda self: os.close(self.fd)
