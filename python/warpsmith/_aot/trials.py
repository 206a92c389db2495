"""The tuning worker: runs a candidate's bundle on the GPU, under the judge's timer."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from warpsmith._aot import bundle, loading
from warpsmith._aot.launcher import Launcher
from warpsmith._aot.manifest import Tuning
from warpsmith._aot.tables import Error
from warpsmith._aot.torch_tensors import DTYPES, described
from warpsmith._aot.tuning import Sample
from warpsmith._installation import prefix

_GUARD = 4096
_POISON = 0xFF
"""As every byte, it is a NaN in each floating dtype."""


@dataclass(frozen=True)
class _Case:
    inputs: list[torch.Tensor]
    attributes: dict[str, float]
    wanted: Sequence[torch.Tensor]


def time_cold(launch: Callable[[], None]) -> float:
    """The median microseconds, as the judge measures them."""
    judge = ctypes.CDLL(str(prefix() / "lib/libwarpsmith_judge.so"))
    judge.warpsmith_time_launch.restype = ctypes.c_bool
    median = ctypes.c_double()
    if not judge.warpsmith_time_launch(ctypes.CFUNCTYPE(None)(launch), ctypes.byref(median)):
        raise Error("it failed while it was timed")
    return median.value


class Trials:
    def __init__(self, tuning: Tuning) -> None:
        if not torch.cuda.is_available():
            raise Error("it needs a GPU, but PyTorch finds none; --tuning reuses an earlier record")
        self._tuning = tuning
        reference = loading.load(tuning.reference)
        torch.manual_seed(0)
        self._cases = [self._case(sample, reference) for sample in loading.load(tuning.samples)()]
        if not self._cases:
            raise Error(f"{tuning.samples.name} gave no samples")

    @staticmethod
    def _case(sample: Sequence[Any], reference: Callable[..., Any]) -> _Case:
        values = [sample] if isinstance(sample, torch.Tensor) else list(sample)
        attributes = values.pop() if values and isinstance(values[-1], dict) else {}
        if not all(isinstance(value, torch.Tensor) for value in values):
            raise Error("a sample must be the input tensors, and then any attributes as a dict")
        inputs = [value.cuda().contiguous() for value in values]
        wanted = reference(*(tensor.clone() for tensor in inputs), **attributes)
        return _Case(inputs, attributes, [wanted] if isinstance(wanted, torch.Tensor) else wanted)

    def describe(self) -> tuple[str, int, list[Sample]]:
        major, minor = torch.cuda.get_device_capability()
        samples = [Sample(list(map(described, c.inputs)), c.attributes) for c in self._cases]
        return torch.cuda.get_device_name(), 10 * major + minor, samples

    @staticmethod
    def is_healthy() -> bool:
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            return False
        return True

    def measure(self, path: Path, samples: Sequence[int]) -> list[float]:
        launcher, outputs = Launcher(path), len(bundle.read(path)[0]["node"]["outputs"])
        return [self._measure(launcher, outputs, self._cases[index]) for index in samples]

    def _measure(self, launcher: Launcher, count: int, case: _Case) -> float:
        inputs = [tensor.clone() for tensor in case.inputs]
        given = list(map(described, inputs))
        shapes = launcher.infer(given, case.attributes, count)
        if [tuple(w.shape) for w in case.wanted] != [s.shape for s in shapes]:
            raise Error(
                f"the reference's shapes are not the manifest's, {[s.shape for s in shapes]}"
            )
        buffers, outputs = [], []
        for shape, wanted in zip(shapes, case.wanted, strict=True):
            size = wanted.numel() * DTYPES[shape.dtype].itemsize
            buffers.append(
                torch.full((size + 2 * _GUARD,), _POISON, dtype=torch.uint8, device="cuda")
            )
            outputs.append(buffers[-1][_GUARD:-_GUARD].view(DTYPES[shape.dtype]).view(shape.shape))
        written = list(map(described, outputs))

        def launch() -> None:
            launcher.run(given, written, case.attributes)

        def check() -> None:
            if any(
                (b[:_GUARD] != _POISON).any() or (b[-_GUARD:] != _POISON).any() for b in buffers
            ):
                raise Error("it writes outside an output")
            for now, before in zip(inputs, case.inputs, strict=True):
                if not torch.equal(
                    now.flatten().view(torch.uint8), before.flatten().view(torch.uint8)
                ):
                    raise Error("it changes an input")
            for output, wanted in zip(outputs, case.wanted, strict=True):
                self._compare(output, wanted.to(output.device))

        launch()
        check()
        microseconds = time_cold(launch)
        check()
        return microseconds

    def _compare(self, output: torch.Tensor, wanted: torch.Tensor) -> None:
        if output.is_floating_point():
            rtol, atol = self._tuning.rtol, self._tuning.atol
            right = torch.isclose(output.double(), wanted.double(), rtol, atol, equal_nan=True)
        else:
            right = output.long() == wanted.long()
        if not right.all():
            raise Error(f"{int((~right).sum())} of {right.numel()} outputs are wrong")
