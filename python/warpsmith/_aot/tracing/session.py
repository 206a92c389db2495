"""What `capture` and `export` both do: try the example on its GPU, compile, compare and write."""

import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import torch

from warpsmith._aot import building, gpus, stand_in, torch_op
from warpsmith._aot.libraries import Linker
from warpsmith._aot.steps import Pipeline
from warpsmith._aot.tables import Error, Json, identifier
from warpsmith._aot.tracing import manifest_text
from warpsmith._aot.tracing.inputs import Example
from warpsmith._aot.tracing.launches import Shared, noting_winners

Words = str | Collection[str]


def _words(given: Words) -> list[str]:
    return [
        word.strip()
        for text in ([given] if isinstance(given, str) else given)
        for word in str(text).split(",")
    ]


def _difference(got: torch.Tensor, wanted: torch.Tensor) -> str | None:
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return f"is {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    right = got == wanted
    if got.is_floating_point():  # Atomics add in any order.
        tolerance = max(1e-4, 8 * torch.finfo(got.dtype).eps)
        got, wanted = got.double(), wanted.double()
        typical = wanted.nan_to_num(0, 0, 0).abs().mean().nan_to_num().item()
        right = torch.isclose(got, wanted, tolerance, tolerance * typical, equal_nan=True)
    return None if right.all() else f"differs in {int((~right).sum())} of {right.numel()} places"


class Session:
    def __init__(
        self,
        example: Example,
        name: str,
        out: str | os.PathLike[str],
        *,
        arch: Words | None,
        emit: Words,
        cpu: str | None,
    ) -> None:
        self._example, self.name, self.out = example, identifier("name", name), Path(out)
        building.check_folder(self.out)
        self._linker = Linker(list(filter(None, _words(emit))), cpu)
        self.shared = Shared(example.sizes.example(), self.out)
        self.named = None if arch is None else gpus.architectures(_words(arch))
        self.wanted = self.named or gpus.DEFAULT_ARCHITECTURES
        self.device = next(
            (
                i.example.device
                for i in example.inputs
                if torch_op.is_real(i.example) and i.example.is_cuda
            ),
            None,
        )
        self._originals: list[tuple[list[torch.Tensor], list[torch.Tensor]]] = []
        self._files: dict[str, bytes] = {}
        self.notes: list[str] = []
        if self.device is not None:
            self._try(self.device)
        stand_in.forget_answers()

    def _try(self, device: torch.device) -> None:
        gpu = torch.cuda.get_device_properties(device)
        self.shared.gpu = 10 * gpu.major + gpu.minor, gpu.multi_processor_count
        self.wanted = self.named or sorted({*self.wanted, self.shared.gpu[0]})
        # An autotuner repeats its kernel in the first call, and resets tensors only in that one.
        for _ in range(2):
            inputs = self._example.copies()
            with torch.cuda.device(device), noting_winners(self.shared.winners):
                self._originals.append((inputs, self._example.call(inputs)))

    def compile(self, values: Json) -> torch_op.Opened:
        name = values["name"]
        manifest_text.check_replaceable(self.out / f"{name}.toml")
        pipeline = Pipeline(values, self.out, self.shared.kernels)
        self._linker.check(pipeline.interface)
        data = pipeline.bundle(
            building.for_targets(pipeline.build_for, pipeline.architectures, self.notes.append)
        )
        self._files |= {f"{name}.toml": manifest_text.text(values), f"{name}.bundle": data}
        return torch_op.opened(data, (self.out / f"{name}.bundle").absolute())

    def compare(
        self, run: Callable[..., Sequence[torch.Tensor]], changed: Sequence[int] = ()
    ) -> None:
        """With the original on the GPU. After its results come the inputs that it changes."""
        if self.device is None or self.shared.gpu is None:
            return
        with torch.no_grad(), self.device:
            got = run(*(copy.to(self.device) for copy in self._example.copies()))
        verdicts = []
        for inputs, results in self._originals:
            pairs = zip(got, [*results, *(inputs[at] for at in changed)], strict=True)
            faults = [_difference(ours, theirs.detach().to(ours.device)) for ours, theirs in pairs]
            verdicts.append([f"output {n} {fault}" for n, fault in enumerate(faults) if fault])
        if all(verdicts):
            raise Error(
                f"the bundle does not match the original: {verdicts[-1][0]}. If that is random or "
                "left unwritten, pass verify=False"
            )

    def link(self, bundles: Sequence[bytes]) -> dict[str, bytes]:
        return self._linker.link(self.name, bundles)

    def write(self, files: Mapping[str, bytes | Path]) -> list[Path]:
        """With the manifests and bundles. It returns the libraries among them."""
        building.write(self.out, {**self._files, **files})
        for note in dict.fromkeys([*self.notes, *self._example.notes]):
            warnings.warn(f"{self.name}: {note}", stacklevel=4)
        return [self.out / file for file in files if file.endswith(".so")]
