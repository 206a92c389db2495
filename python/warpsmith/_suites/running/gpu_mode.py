"""A GPU MODE task: generate_input, ref_kernel and check_implementation in its reference.py."""

import sys
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from warpsmith._judge.placing import placed
from warpsmith._suites.files.cache import staged
from warpsmith._suites.files.task import Task
from warpsmith._suites.running import layout, modes
from warpsmith._suites.running.shrinking import Sizes
from warpsmith._suites.running.subject import (
    Call,
    Finding,
    Function,
    Lazy,
    Subject,
    blaming,
    function_of,
    run_file,
)
from warpsmith._suites.settings import Record, Settings

_META = torch.device("meta")


class GpuMode(Subject):
    may_overwrite_inputs = True  # The harness gives a solution copies, with room for its output.

    def __init__(self, path: Path, settings: Settings, device: torch.device) -> None:
        super().__init__(path, settings, device)
        task = Task(path)
        self._specs = task.tests + (task.benchmarks if settings.timed else [])
        self._tests = len(task.tests)
        folder = staged(task.files)
        sys.path.insert(0, str(folder))
        with blaming("importing reference.py"), placed(device):
            module = run_file("reference", folder / "reference.py")
        self._generate = function_of(module, "generate_input", "reference.py")
        self._reference = function_of(module, "ref_kernel", "reference.py")
        self._check = function_of(module, "check_implementation", "reference.py")
        self._solution: Function = self._reference

    def cases(self) -> list[Record]:
        return [
            {
                "index": index,
                "sizes": {k: it for k, it in spec.items() if type(it) is int and k != "seed"},
                "benchmark": index >= self._tests,
            }
            for index, spec in enumerate(self._specs)
        ]

    def may_shrink(self, case: Record) -> bool:
        return bool(case["benchmark"] or self.device.type != "cuda" or self.settings.fit)

    def footprint(self, case: Record, sizes: Sizes) -> float:
        tensors: list[Tensor] = []
        with _META, placed(_META):
            layout.flatten(self._generate(**self._specs[case["index"]] | sizes), tensors)
        return 1.5 * sum(map(layout.bytes_of, tensors))

    def label(self, case: Record) -> str:
        spec = self._specs[case["index"]] | case["sizes"]
        return ",".join(f"{name}={value}".replace(" ", "") for name, value in spec.items())

    def draw(self, case: Record, official: bool, seed: int, run: int) -> list[Any]:
        spec = self._specs[case["index"]] | case["sizes"]
        if "seed" in spec:
            spec["seed"] = spec["seed"] + 13 * run if official else seed % 2**31
        with modes.Poisoned():
            return [self._generate(**spec)]

    def reference(self, case: Record, official: bool, wide: bool = False) -> Call:
        return Call(self._reference)

    def load(self, path: Path, case: Record) -> None:
        sys.path.append(str(path.parent))
        self._solution = function_of(run_file("submission", path), "custom_kernel", path)

    def solution(self, case: Record, official: bool) -> Call:
        return Call(self._solution)

    def output_dtypes(self, inputs: list[Tensor], outputs: list[Tensor]) -> list[torch.dtype]:
        """Some references answer in FP64 only to be exact."""
        narrows = all(it.dtype != torch.float64 for it in inputs)
        return [
            torch.float32 if narrows and it.dtype == torch.float64 else it.dtype for it in outputs
        ]

    def takes_other_dtypes(self) -> bool:
        return True

    def has_one_answer(self, arguments: Lazy, result: Any) -> bool:
        """Whether the check calls the reference."""
        called = set()

        def watch(frame: FrameType, event: str, _: Any) -> None:
            if event == "call":
                called.add(frame.f_code.co_name)

        sys.setprofile(watch)
        try:
            self._check(*arguments(), result)
        finally:
            sys.setprofile(None)
        return getattr(self._reference, "__name__", "ref_kernel") in called

    def check(self, case: Record, arguments: Lazy, got: Any, wanted: Lazy) -> Finding:
        reply = self._check(*arguments(), got)
        # Older tasks give only a message, which is empty if all is well.
        good, message = reply if isinstance(reply, tuple) else (not reply, reply)
        return Finding("" if good else str(message)[:500] or "check_implementation refused it")
