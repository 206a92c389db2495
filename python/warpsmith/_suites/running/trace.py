"""A definition of SOL-ExecBench or FlashInfer Trace, whose cases are its workloads."""

import functools
import inspect
import math
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from warpsmith._judge import ProblemError
from warpsmith._judge.placing import placed
from warpsmith._suites.files.cache import staged
from warpsmith._suites.files.trace import Definition, Solution, TensorSpec, Tolerance, Workload
from warpsmith._suites.running import layout, trace_inputs, trace_solutions
from warpsmith._suites.running.shrinking import Sizes
from warpsmith._suites.running.subject import (
    Call,
    Finding,
    Lazy,
    Subject,
    Variation,
    blaming,
    function_of,
    run_file,
)
from warpsmith._suites.settings import Record, Settings


def _shape(spec: TensorSpec, axes: Sizes) -> list[int]:
    return [axes[it] if it in axes else int(it) for it in spec.shape or ()]


def _as_real(tensor: Tensor) -> Tensor:
    packed = tensor.dtype == torch.float4_e2m1fn_x2
    return (tensor.view(torch.uint8) if packed else tensor).float()


def compare(got: Tensor, wanted: Tensor, tolerance: Tolerance, flashinfer: bool) -> Finding:
    got, wanted = _as_real(got).flatten(), _as_real(wanted).flatten()
    if tolerance.allows_negative_inf:
        kept = ~(got.isneginf() & wanted.isneginf())
        got, wanted = got[kept], wanted[kept]
    if not got.isfinite().all() or not (flashinfer or wanted.isfinite().all()):
        return Finding("it or the reference has a NaN or an infinity")
    if len(got) == 0:
        return Finding()
    error, size = (got - wanted).abs(), wanted.abs()
    if flashinfer:
        relative = error / (size + 1e-8)
        outside = (error > tolerance.atol) & (relative > tolerance.rtol)
    else:
        relative = error / size.clamp(min=max(tolerance.atol, 1e-30))
        outside = error > tolerance.atol + tolerance.rtol * size
    found = Finding("", float(error.max()), float(relative.max()))
    matched = 1 - int(outside.sum()) / len(got)
    if not flashinfer and wanted.any() and not got.any():
        found.complaint = "it is all zeros"
    elif matched < tolerance.matched:
        found.complaint = (
            f"{matched:.2%} of its elements are within atol {tolerance.atol:g} and rtol "
            f"{tolerance.rtol:g}, and {tolerance.matched:.0%} must be"
        )
    elif tolerance.cap is not None and found.absolute > tolerance.cap:
        found.complaint = f"an error of {found.absolute:.3g} is over max_error_cap"
    return found


class Trace(Subject):
    zeroes_outputs = True

    def __init__(self, path: Path, settings: Settings, device: torch.device) -> None:
        super().__init__(path, settings, device)
        definition = self._definition = Definition(path)
        if definition.op_type == "sampling":
            raise ProblemError("op_type is sampling, whose random outputs cannot be judged")
        self.trials = 3 if definition.is_flashinfer else 10
        self._workloads = definition.workloads()
        file = staged({"reference.py": definition.reference}) / "reference.py"
        with blaming("importing its reference"), placed(device):
            self._module = run_file("_reference", file)
        self._run = function_of(self._module, "run", "its reference")
        self._solution = Call(self._run)
        self._blobs: dict[tuple[str, str], Tensor] = {}

    def cases(self) -> list[Record]:
        return [
            {"index": index, "sizes": it.axes, "benchmark": True}
            for index, it in enumerate(self._workloads)
        ]

    def may_shrink(self, case: Record) -> bool:
        kinds = {it["type"] for it in self._workloads[case["index"]].inputs.values()}
        return "safetensors" not in kinds and not self._definition.constraints

    def footprint(self, case: Record, sizes: Sizes) -> float:
        axes = self._definition.all_axes(sizes)
        specs = [*self._definition.inputs.values(), *self._definition.outputs.values()]
        return sum(math.prod(_shape(it, axes)) * trace_inputs.dtype_of(it).itemsize for it in specs)

    def label(self, case: Record) -> str:
        return super().label(case) or f"workload {case['index'] + 1}"

    def _blob(self, workload: Workload, name: str, shape: list[int]) -> Tensor:
        source = workload.inputs[name]
        key = (source["path"], source["tensor_key"])
        where = f"{workload.where}: inputs.{name}"
        if key not in self._blobs:
            file = self._definition.find_blob(source["path"])
            if file is None:
                raise ProblemError(
                    f"{where}.path names {source['path']}, which is not beside the definition, "
                    "in the suite or under FLASHINFER_TRACE_DIR"
                )
            with blaming(f"{where}: reading {source['tensor_key']} from {file}"):
                from safetensors.torch import load_file

                self._blobs[key] = load_file(file)[source["tensor_key"]]
        tensor, dtype = self._blobs[key], trace_inputs.dtype_of(self._definition.inputs[name])
        if (list(tensor.shape), tensor.dtype) != (shape, dtype):
            found = f"{list(tensor.shape)} of {tensor.dtype}"
            raise ProblemError(f"{where} is {found} in its file, but must be {shape} of {dtype}")
        return tensor.to(self.device, copy=True)

    def _random(self, name: str, shape: list[int], official: bool) -> Any:
        spec = self._definition.inputs[name]
        dtype = trace_inputs.dtype_of(spec)
        if spec.shape is None:  # A worker is given it once, so it cannot change from run to run.
            with torch.random.fork_rng([]), torch.device("cpu"):
                torch.default_generator.manual_seed(sum(name.encode()))
                return trace_inputs.plain([], dtype).item()
        with self.device:
            if self._definition.is_flashinfer:
                return trace_inputs.plain(shape, dtype)
            named = trace_inputs.by_name(name, spec, shape)
            if named is None:
                return trace_inputs.plain(shape, dtype)
            if not official and trace_inputs.is_norm_parameter(name, spec):
                return named + (torch.rand(shape, dtype=dtype) - 0.5) / 2
            return named

    def draw(self, case: Record, official: bool, seed: int, run: int) -> list[Any]:
        definition, workload = self._definition, self._workloads[case["index"]]
        axes = definition.all_axes(case["sizes"])
        values = {k: it["value"] for k, it in workload.inputs.items() if it["type"] == "scalar"}
        custom = {}
        if any(it["type"] == "custom" for it in workload.inputs.values()):
            make = function_of(self._module, definition.entry_point, "its reference")
            custom = make(axes | values, self.device)
        for name, source in workload.inputs.items():
            shape = _shape(definition.inputs[name], axes)
            if source["type"] == "random":
                values[name] = self._random(name, shape, official)
            elif source["type"] == "safetensors":
                values[name] = self._blob(workload, name, shape)
            elif source["type"] == "custom":
                if not isinstance(custom, dict) or name not in custom:
                    raise ProblemError(f"{definition.entry_point} must give a dict with {name}")
                values[name] = custom[name]
        return [values[name] for name in definition.inputs]

    def _random_inputs(self, case: Record) -> dict[str, TensorSpec]:
        sources = self._workloads[case["index"]].inputs
        return {
            k: it for k, it in self._definition.inputs.items() if sources[k]["type"] == "random"
        }

    def variations(self, case: Record) -> dict[str, Variation]:
        axes = self._definition.all_axes(case["sizes"])
        with torch.device("meta"):
            plain = [
                name
                for name, spec in self._random_inputs(case).items()
                if spec.shape is not None
                and trace_inputs.dtype_of(spec) in layout.REALS
                and trace_inputs.by_name(name, spec, _shape(spec, axes)) is None
            ]

        def scaled(factor: float, arguments: list[Any]) -> list[Any]:
            named = zip(self._definition.inputs, arguments, strict=True)
            return [it * factor if name == plain[0] else it for name, it in named]

        return {
            f"{plain[0]} times {factor}": functools.partial(scaled, factor)
            for factor in ((4, 2**-6) if plain else ())
        }

    def changes(self, case: Record) -> str:
        norms = (trace_inputs.is_norm_parameter(*it) for it in self._random_inputs(case).items())
        noisy = any(norms) and not self._definition.is_flashinfer
        return "noise on the norms' weights and biases" if noisy else ""

    def reference(self, case: Record, official: bool, wide: bool = False) -> Call:
        return Call(self._run)

    def load(self, path: Path, case: Record) -> None:
        if path.suffix == ".json":
            solution = Solution(path)
            function = trace_solutions.entry_point(solution)
            self._solution = Call(function, takes_outputs=solution.passes_outputs)
            return
        sys.path.append(str(path.parent))
        function = function_of(run_file("_solution", path), "run", path)
        parameters = inspect.signature(function).parameters.values()
        needed = [it for it in parameters if it.default is it.empty]
        arrays = len(self._definition.inputs) + len(self._definition.outputs)
        self._solution = Call(function, takes_outputs=len(needed) == arrays)

    def solution(self, case: Record, official: bool) -> Call:
        return self._solution

    def results(self, returned: Any) -> tuple[list[Tensor], Any]:
        outputs = self._definition.outputs
        if isinstance(returned, dict):
            returned = [returned.get(name) for name in outputs]
        values = returned if isinstance(returned, tuple | list) else [returned]
        if len(values) != len(outputs):
            raise ProblemError(f"it gave {len(values)} results for {len(outputs)} outputs")
        tensors = []
        for (name, spec), value in zip(outputs.items(), values, strict=True):
            if isinstance(value, int | float):
                value = torch.tensor(value, dtype=trace_inputs.dtype_of(spec), device=self.device)
            if not isinstance(value, Tensor):
                raise ProblemError(f"it gave {type(value).__name__} for {name}, not a tensor")
            tensors.append(value)
        return super().results(tensors)

    def output_dtypes(self, inputs: list[Tensor], outputs: list[Tensor]) -> list[torch.dtype]:
        return [trace_inputs.dtype_of(it) for it in self._definition.outputs.values()]

    def names(self, inputs: int, outputs: int) -> list[str]:
        tensors = [name for name, it in self._definition.inputs.items() if it.shape is not None]
        names = [*tensors, *self._definition.outputs]
        usable = len(set(names)) == inputs + outputs == len(names)
        usable &= all(it.isascii() and it.isidentifier() for it in names)
        return names if usable else super().names(inputs, outputs)

    def check(self, case: Record, arguments: Lazy, got: Any, wanted: Lazy) -> Finding:
        tolerance = self._workloads[case["index"]].tolerance
        whole = Finding()
        for name, ours, theirs in zip(self._definition.outputs, got, wanted(), strict=True):
            found = compare(ours, theirs, tolerance, self._definition.is_flashinfer)
            whole = Finding(
                whole.complaint or (found.complaint and f"{name}: {found.complaint}"),
                max(whole.absolute, found.absolute),
                max(whole.relative, found.relative),
            )
        return whole
