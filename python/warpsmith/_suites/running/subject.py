"""What the judge needs of a problem, whichever suite it is from."""

import abc
import contextlib
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from warpsmith._judge import ProblemError
from warpsmith._judge.evaluation import explained
from warpsmith._suites.running import layout
from warpsmith._suites.running.shrinking import Sizes
from warpsmith._suites.settings import OUT_OF_MEMORY, Record, Settings

Function = Callable[..., Any]
Lazy = Callable[[], Sequence[Any]]
Variation = Callable[[list[Any]], list[Any]]


@dataclass
class Call:
    """A reference or a solution, ready to take the inputs."""

    function: Function
    reset: Callable[[], object] = lambda: None  # Before each run.
    takes_outputs: bool = False
    weights: list[Tensor] = field(default_factory=list)


@dataclass
class Finding:
    """By a suite's own check. It passed if there is no complaint."""

    complaint: str = ""
    absolute: float = 0  # The largest errors, where the suite reports them.
    relative: float = 0


def seed_all(seed: int, device: torch.device) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def run_module(name: str, code: CodeType, start: Record | None = None) -> ModuleType:
    """No bytecode is read or left beside its file."""
    module = sys.modules[name] = ModuleType(name)
    vars(module).update({k: it for k, it in (start or {}).items() if not k.startswith("__")})
    module.__file__ = code.co_filename
    exec(code, vars(module))
    return module


def run_file(name: str, path: Path) -> ModuleType:
    return run_module(name, compile(path.read_bytes(), path, "exec"))


def function_of(module: object, name: str, where: object) -> Function:
    found: Function | None = getattr(module, name, None)
    if not callable(found):
        raise ProblemError(f"{where} does not define {name}")
    return found


@contextlib.contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Makes a failure of the suite's code a fault of the problem."""
    try:
        yield
    except (torch.OutOfMemoryError, ProblemError):
        raise
    except (Exception, SystemExit) as error:
        if OUT_OF_MEMORY.search(str(error)):  # In the driver or a library, not in PyTorch's pool.
            raise torch.OutOfMemoryError(str(error)) from None
        raise ProblemError(f"{culprit} failed: {explained(error)}") from None


class Subject(abc.ABC):
    """A case is a record with its `index`, its `sizes`, and whether it is a `benchmark`.

    With `official` all is as in the suite's harness. Without, it is as our verdict needs it.
    """

    trials = 1  # Of the official check.
    tracks_gradients = True
    zeroes_outputs = False
    may_overwrite_inputs = False

    def __init__(self, path: Path, settings: Settings, device: torch.device) -> None:
        self.path = path
        self.settings = settings
        self.device = device
        self.has_solution = self.has_answered = False

    @abc.abstractmethod
    def cases(self) -> list[Record]:
        """At the suite's sizes."""

    def may_shrink(self, case: Record) -> bool:
        return True

    @abc.abstractmethod
    def footprint(self, case: Record, sizes: Sizes) -> float:
        """About how many bytes one run of the reference holds, without running it."""

    def label(self, case: Record) -> str:
        return ",".join(f"{name}={size}" for name, size in case["sizes"].items())

    def survey(self, case: Record) -> Record:
        """What a worker must know of the reference. It is added to the case."""
        return {}

    @abc.abstractmethod
    def draw(self, case: Record, official: bool, seed: int, run: int) -> list[Any]:
        """The arguments of a run. PyTorch's generators have been seeded."""

    def variations(self, case: Record) -> dict[str, Variation]:
        """Other inputs made from drawn ones, by a phrase that follows "on"."""
        return {}

    def changes(self, case: Record) -> str:
        """How else our runs differ from the official ones, as a phrase that follows "with"."""
        return ""

    @abc.abstractmethod
    def reference(self, case: Record, official: bool, wide: bool = False) -> Call:
        """If `wide`, any weights are in FP64."""

    @abc.abstractmethod
    def load(self, path: Path, case: Record) -> None:
        """Imports and builds a solution, for its first case. It needs no GPU."""

    @abc.abstractmethod
    def solution(self, case: Record, official: bool) -> Call:
        """The one that was loaded."""

    def results(self, returned: Any) -> tuple[list[Tensor], Any]:
        """The tensors that a call returned, and how they were nested."""
        tensors: list[Tensor] = []
        return tensors, layout.flatten(returned, tensors)

    def output_dtypes(self, inputs: list[Tensor], outputs: list[Tensor]) -> list[torch.dtype]:
        """Given the reference's."""
        return [it.dtype for it in outputs]

    def names(self, inputs: int, outputs: int) -> list[str]:
        """Of the tensors, for messages."""
        return [
            f"{kind}{i}" if count > 1 else kind
            for kind, count in (("input", inputs), ("output", outputs))
            for i in range(count)
        ]

    def takes_other_dtypes(self) -> bool:
        """Whether the official check accepts results in a type that the reference's are not."""
        return False

    def has_one_answer(self, arguments: Lazy, result: Any) -> bool:
        """False if the official check tests a property, which other results may have too."""
        return True

    @abc.abstractmethod
    def check(self, case: Record, arguments: Lazy, got: Any, wanted: Lazy) -> Finding:
        """The suite's own check of a result. `wanted` gives the reference's tensors."""
