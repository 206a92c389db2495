"""The files of SOL-ExecBench and FlashInfer Trace, which are two dialects of one schema."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warpsmith._judge import ProblemError, formula
from warpsmith._suites.files.fields import Field, parse_json, read_json, read_text

DTYPES = (
    *("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
    *("float4_e2m1", "float4_e2m1fn_x2", "int64", "int32", "int16", "int8", "bool"),
)


@dataclass(frozen=True)
class TensorSpec:
    shape: list[str] | None  # None for a Python scalar.
    dtype: str
    description: str


@dataclass(frozen=True)
class Tolerance:
    atol: float
    rtol: float
    matched: float
    cap: float | None
    allows_negative_inf: bool


@dataclass(frozen=True)
class Workload:
    where: str
    axes: dict[str, int]
    inputs: dict[str, dict[str, Any]]
    tolerance: Tolerance
    original: dict[str, Any]  # For the traces that we write.


def _axis_formula(field: Field) -> str:
    try:
        return formula.checked(field.text())
    except ProblemError:
        field.refuse("arithmetic on axes, such as 'heads * 2'")


class Definition:
    def __init__(self, path: Path) -> None:
        self.path = path
        root = read_json(path)
        self.name = root.get("name").text()
        self.op_type = root.get("op_type", "").text()
        self.reference = root.get("reference").text()
        self.entry_point = root.get("custom_inputs_entrypoint", "").text()
        self.constraints = root.get("constraints", []).texts()
        self.constants: dict[str, int] = {}
        self.variables: list[str] = []
        self._derived: dict[str, Field] = {}
        axes = root.get("axes").members()
        for name, axis in axes.items():
            kind = axis.get("type").one_of(("const", "var", "expr"))
            if kind == "const":
                self.constants[name] = axis.get("value").count()
            elif kind == "var":
                self.variables.append(name)
            else:
                self._derived[name] = axis.get("expression")
                if not axes.keys() >= set(formula.names_in(_axis_formula(self._derived[name]))):
                    self._derived[name].refuse(f"made of the axes {', '.join(axes)}")
        self.inputs = self._tensors(root.get("inputs"), list(axes))
        self.outputs = self._tensors(root.get("outputs"), list(axes))

        beside = path.with_name("workload.jsonl")
        self.root = next((it.parent for it in path.parents if it.name == "definitions"), None)
        self.is_flashinfer = self.root is not None and not beside.exists()
        self.workload_file = self._find_workloads() if self.is_flashinfer else beside

    @staticmethod
    def _tensors(field: Field, axes: list[str]) -> dict[str, TensorSpec]:
        def extent(it: Field) -> str:
            digits = str(it.value)
            return digits if digits.isascii() and digits.isdigit() else it.one_of(axes)

        specs = {}
        for name, spec in field.members().items():
            shape = spec.get("shape")
            specs[name] = TensorSpec(
                None if shape.value is None else [extent(it) for it in shape.elements()],
                spec.get("dtype").one_of(DTYPES),
                spec.get("description", "").text(),
            )
        if not specs:
            field.fail("is empty")
        return specs

    def _find_workloads(self) -> Path:
        assert self.root is not None
        inner = self.path.relative_to(self.root / "definitions").with_suffix(".jsonl")
        usual = self.root / "workloads" / inner
        others = (it for it in (self.root / "workloads").rglob("*.jsonl") if it.name == inner.name)
        return usual if usual.exists() else next(others, usual)

    def all_axes(self, variables: dict[str, int]) -> dict[str, int]:
        values = self.constants | variables
        waiting = {name: _axis_formula(it) for name, it in self._derived.items()}
        while waiting:
            ready = (it for it in waiting if values.keys() >= set(formula.names_in(waiting[it])))
            name = next(ready, None)
            if name is None:
                self._derived[next(iter(waiting))].fail("depends on itself")
            try:
                values[name] = int(formula.value_of(waiting.pop(name), values))
            except ProblemError as error:
                self._derived[name].fail(f"has no value: {error}")
        return values

    def workloads(self) -> list[Workload]:
        lines = enumerate(read_text(self.workload_file).split("\n"), 1)
        found = [
            self._workload(parse_json(line, f"{self.workload_file}, line {number}"))
            for number, line in lines
            if line.strip()
        ]
        if not found:
            raise ProblemError(f"{self.workload_file} has no workload")
        return found

    def _workload(self, line: Field) -> Workload:
        field = line.get("workload") if "workload" in line.members() else line
        axes = {name: field.get("axes").get(name).count() for name in self.variables}
        self.all_axes(axes)
        given = field.get("inputs")
        for name, source in given.members().items():
            if name not in self.inputs:
                source.fail(f"is no input of {self.path}")
        inputs = {name: self._source(given.get(name, {"type": "random"})) for name in self.inputs}
        tolerance = self._tolerance(field.get("tolerance", {}))
        return Workload(field.file, axes, inputs, tolerance, field.value)

    def _source(self, field: Field) -> dict[str, Any]:
        kind = field.get("type").one_of(("random", "scalar", "safetensors", "custom"))
        if kind == "scalar" and not isinstance(field.get("value").value, int | float):
            field.get("value").refuse("a number, true or false")
        if kind == "custom" and not self.entry_point:
            field.get("type").fail(f"is custom, but {self.path} has no custom_inputs_entrypoint")
        if kind == "safetensors":
            field.get("path").text()
            field.get("tensor_key").text()
        return dict(field.value)

    def _tolerance(self, field: Field) -> Tolerance:
        usual = 0.99 if not self.is_flashinfer else 0.95 if self.op_type == "moe" else 1
        # The published data spells this key both ways.
        usual = field.get("required_match_ratio", usual).number(1)
        cap = field.get("max_error_cap", None)
        return Tolerance(
            field.get("max_atol", 1e-2).number(),
            field.get("max_rtol", 1e-2).number(),
            field.get("required_matched_ratio", usual).number(1),
            None if cap.value is None else cap.number(),
            field.get("allow_negative_inf", False).flag(),
        )

    def find_blob(self, name: str) -> Path | None:
        """Leading folders are dropped until it is found, as the suite does."""
        roots = [self.path.parent, self.root, os.environ.get("FLASHINFER_TRACE_DIR")]
        parts = Path(name).parts
        tries = (Path(it, *parts[start:]) for it in roots if it for start in range(len(parts)))
        return next((it for it in tries if os.path.isfile(it)), None)


class Solution:
    def __init__(self, path: Path) -> None:
        root = read_json(path)
        self.name = root.get("name").text()
        self.definition = root.get("definition").text()
        self.sources = {
            it.get("path").inner_path(): it.get("content").text()
            for it in root.get("sources").elements()
        }
        spec = root.get("spec")
        entry = spec.get("entry_point")
        self.file, _, self.function = entry.text().partition("::")
        if self.file not in self.sources or not self.function.isidentifier():
            entry.refuse(f"FILE::FUNCTION, with one of the sources: {', '.join(self.sources)}")
        self.is_native = not self.file.endswith(".py")
        self.passes_outputs = spec.get("destination_passing_style", True).flag()
        usual = "tvm-ffi" if "language" in spec.members() else "torch"
        self.binding = spec.get("binding", usual).one_of(("torch", "tvm-ffi"))
        options = spec.get("compile_options", {})
        self.cflags = options.get("cflags", []).texts()
        # As in the harness, the defaults hold only for a solution that has compile_options.
        fast = ["-O3", "--use_fast_math"] * (spec.get("compile_options", None).value is not None)
        self.cuda_cflags = options.get("cuda_cflags", fast).texts()
        self.ld_flags = options.get("ld_flags", []).texts()
