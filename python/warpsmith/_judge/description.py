"""What the judge needs to know of a problem before it runs anything, edge cases included."""

import inspect
import math
from collections.abc import Iterator
from typing import Any

import torch

from warpsmith._judge import ProblemError, formula
from warpsmith._judge.definition import DTYPE_NAMES, Case, Definition
from warpsmith._judge.evaluation import answer, drawn_inputs, is_ill_conditioned
from warpsmith._judge.formula import Numbers

_LONG = 1031  # A prime past the largest block of threads.
_MOST_ELEMENTS = 1 << 22
Record = dict[str, Any]


def _candidates(problem: Definition) -> Iterator[tuple[str, list[dict[str, int]]]]:
    """Each default edge case, with the sizes to try for it. None exceeds the user's largest."""
    largest = {name: max(int(it.numbers[name]) for it in problem.cases) for name in problem.sizes}

    def all_up_to(size: int) -> dict[str, int]:
        return {name: min(size, most) for name, most in largest.items()}

    def odd_up_to(size: int, name: str) -> int:
        return (min(size, largest[name]) - 1) | 1

    yield "one element", [all_up_to(1)]
    # They differ, which shows swapped sizes, and keep their order, which a window may need.
    first = (13, 37, 67) if len(largest) <= 3 else (3, 5, 7, 11, 13)
    ranked = sorted(largest, key=largest.__getitem__, reverse=True)
    sizes = [*reversed(first), *[2] * len(ranked)]
    yield "odd", [{it: odd_up_to(size, it) for it, size in zip(ranked, sizes, strict=False)}]
    for name in largest:
        yield f"long {name}", [all_up_to(it) | {name: odd_up_to(_LONG, name)} for it in (3, 2, 33)]
    yield "misaligned", [all_up_to(size) for size in (16, 4, 64, 256)]


class _Prober:
    """Tries small cases on the CPU, since only the reference knows which sizes make sense."""

    def __init__(self, problem: Definition) -> None:
        self._problem = problem
        self.why_not_fp64 = ""

    def objection(self, numbers: Numbers) -> str:
        problem = self._problem
        try:
            counts = [math.prod(shape) for shape in problem.shapes(numbers).values()]
            if not 0 < min(counts) <= max(counts) <= _MOST_ELEMENTS:
                return f"an array is empty or large at {formula.text_of(numbers)}"
            for name, array in problem.inputs.items():
                if array._whole and array.values is None:
                    return f"{name} has no `values`"
            for seed in range(4 if max(counts) < _LONG else 1):
                inputs = drawn_inputs(problem, Case({}), numbers, torch.device("cpu"), seed)
                found = answer(problem, inputs, numbers)
                self.why_not_fp64 = self.why_not_fp64 or found.why_not_fp64
                if is_ill_conditioned(problem, inputs, numbers, found.outputs):
                    return f"PyTorch's own FP32 is too far off at {formula.text_of(numbers)}"
        except ProblemError as error:
            return " ".join(str(error).split())
        return ""


def _default_edges(problem: Definition, prober: _Prober, notes: list[str]) -> list[Record]:
    edges: list[Record] = []
    for note, choices in _candidates(problem):
        tries = [problem.cases[0].numbers | sizes for sizes in choices]
        numbers = next((it for it in tries if not prober.objection(it)), None)
        if numbers is None:
            notes.append(f"the edge case '{note}' is left out: {prober.objection(tries[0])}")
        elif note == "misaligned":
            edges.append({"kind": "misaligned", "numbers": numbers})
        elif all(edge["numbers"] != numbers for edge in edges):
            edges.append({"kind": "edge", "note": note, "numbers": numbers})
    return edges


def _contract(problem: Definition) -> str:
    """For the comment of a stub."""
    own = inspect.isfunction(problem.reference) and inspect.getdoc(problem.reference)
    sentences = [" ".join(own.split("\n\n")[0].split())] if own else []
    shapes = (f"{name} is ({', '.join(it.shape)})" for name, it in problem.arrays.items())
    sentences.append(", ".join(shapes) + ".")
    if problem.atol is None and not all(it._whole for it in problem.outputs.values()):
        sentences.append("The median magnitude of an output, times rtol, is added to atol.")
    return " ".join(sentences)


def _parameters(problem: Definition) -> list[Record]:
    def arrays(kind: str, names: Any) -> list[Record]:
        dtypes = {name: problem.arrays[name].dtype for name in names}
        return [
            {"kind": kind, "name": name, "dtype": DTYPE_NAMES[dtype] if dtype else ""}
            for name, dtype in dtypes.items()
        ]

    options = [
        {"kind": "scalar" if kind is float else "integer", "name": name}
        for name, kind in problem.options.items()
    ]
    sizes = [{"kind": "size", "name": name} for name in problem.sizes]
    inputs = arrays("input", problem.inputs)
    for parameter in inputs:
        if parameter["name"] in problem.outputs:
            parameter["kind"] = "in place"
    outputs = arrays("output", [name for name in problem.outputs if name not in problem.inputs])
    return inputs + options + outputs + sizes


def describe(problem: Definition) -> Record:
    """src/backends/python_problem.cpp reads this."""
    given = problem.cases + problem.edges
    cases = [
        {
            "kind": "timed" if index < len(problem.cases) else "edge",
            "note": _distinct_note(given, index),
            "numbers": case.numbers,
            "given": index,
            "alternates": bool(problem.draws_by_default(case)),
        }
        for index, case in enumerate(given)
    ]
    prober = _Prober(problem)
    notes: list[str] = []
    edges = _default_edges(problem, prober, notes if problem.default_edges else [])
    if prober.why_not_fp64:
        notes.append(f"the reference is less exact than FP64: {prober.why_not_fp64}")
    exact = all(array._whole for array in problem.outputs.values())
    return {
        "name": problem.name,
        "contract": _contract(problem),
        "parameters": _parameters(problem),
        "cases": (edges if problem.default_edges else []) + cases,
        "rtol": 0 if exact else problem.rtol,
        "atol": 0 if exact else problem.atol or 0,
        "measured": problem.measured,
        "work": list(problem.work),
        "fp64": not prober.why_not_fp64,
        "notes": [f"{problem.name}: {note}" for note in notes],
    }


def _distinct_note(cases: list[Case], index: int) -> str:
    """The judge takes cases of one label for the same, though their files or functions differ."""
    case = cases[index]
    twins = sum(it.numbers == case.numbers and it.note == case.note for it in cases[:index])
    return f"{case.note}, {twins + 1}" if twins and case.note else case.note


def measure(problem: Definition, numbers: Numbers) -> Record:
    work = {key: formula.value_of(it, numbers) for key, it in problem.work.items()}
    return {"shapes": problem.shapes(numbers), **work}
