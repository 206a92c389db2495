"""Compiles a Triton file for its edge cases on idle cores, while the worker has the first cases.

Nearly every edge case needs a variant of its own, and the worker would compile them one by one.
Forks of it call the solution on zeros in the host's memory, with launches that only compile, and so
fill Triton's cache. Nothing else leaves them, so whatever goes wrong there only costs time.
"""

import contextlib
import math
import os
import signal
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from warpsmith._judge.compilers import usable_cores
from warpsmith._judge.placing import placed
from warpsmith._judge.protocol import Message
from warpsmith._judge.tensors import DTYPES, UNSIGNED

_MOST_FORKS = 12
_SPARED_CORES = 2  # For the worker and the checker.
_LIMIT_SECONDS = 120
_started: set[str] = set()


def _value(argument: Message) -> Any:
    if "value" in argument:
        return argument["value"]
    dtype = UNSIGNED.get(argument["dtype"]) or DTYPES[argument["dtype"]]
    if "extents" in argument:
        return torch.tensor(argument["extents"], dtype=dtype)
    shape, offset = argument["shape"], argument["offset"]
    return torch.zeros(math.prod(shape) + offset, dtype=dtype)[offset:].view(shape)


def _rehearse(request: Message, cases: list[list[Message]], load: Callable[[str], Any]) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    # A closed number would be used again, and then closed by its first owner.
    for descriptor in map(int, os.listdir("/dev/fd")):
        os.dup2(nowhere, descriptor)
    os.nice(10)
    signal.alarm(_LIMIT_SECONDS)
    torch.set_num_threads(1)
    from warpsmith._judge.triton_interpreter import install

    machine = install(request["architecture"], compiles=True)
    machine.interprets = False
    with machine.running(math.inf), placed(torch.device("cpu"), pretends=True):
        solution = load(request["file"])
        for arguments in cases:
            with contextlib.suppress(Exception):
                solution(*map(_value, arguments))


def start(request: Message, load: Callable[[str], Any]) -> None:
    """Once for a file, before the worker loads it."""
    file, cases = request["file"], request["edge_cases"]
    if file in _started:
        return
    _started.add(file)
    text = Path(file).read_bytes()
    if b"triton" not in text or b"cpp_extension" in text:  # A fork would build it for no GPU.
        return
    forks = min(usable_cores() - _SPARED_CORES, _MOST_FORKS, len(cases))
    for index in range(forks):
        with warnings.catch_warnings(), contextlib.suppress(OSError):
            warnings.simplefilter("ignore", DeprecationWarning)  # No other thread is in Python.
            if os.fork() == 0:
                try:
                    _rehearse(request, cases[index::forks], load)
                finally:
                    os._exit(0)
