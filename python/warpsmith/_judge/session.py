"""Answers the judge's questions about one problem. src/backends/python_problem.cpp asks them."""

import inspect
import math
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from warpsmith import _reference
from warpsmith._judge import ProblemError, description, evaluation, running
from warpsmith._judge.definition import Case, Defined, Definition, Function
from warpsmith._judge.description import Record
from warpsmith._judge.tensors import as_tensor

# Twice the spacing of a 16-bit type, whose kernels round their intermediate values too.
ROUNDING = {"f16": 2**-9, "bf16": 2**-6}


def load(file: Path) -> Definition:
    """Runs the file as Python runs a script, but not as __main__."""
    name = f"_warpsmith_problem_{len(sys.modules)}"
    module = ModuleType(name)
    module.__file__ = str(file)
    sys.modules[name] = module
    sys.path.insert(0, str(file.parent))
    try:
        with running.refused():
            exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise ProblemError(evaluation.explained(error)) from None
    found = {key: it for key, it in vars(module).items() if isinstance(it, Defined)}
    if "problem" not in found and len(found) != 1:
        raise ProblemError(
            f"it defines {len(found)} of warpsmith.judge.Problem; name the one to judge `problem`"
        )
    return found.get("problem", next(iter(found.values())))._definition


def _as_peer(problem: Definition) -> Function:
    """The reference as the PyTorch peer."""

    def peer(*inputs: Tensor, **numbers: Any) -> tuple[Tensor, ...]:
        # Dynamo cannot trace a default device, and would leave the function uncompiled.
        if torch.compiler.is_compiling() or inputs[0].is_cpu:
            results = problem.call(inputs, numbers)
        else:
            with inputs[0].device:
                results = problem.call(inputs, numbers)
        # A view, such as a transpose, has not done the work yet.
        named = dict(zip(problem.outputs, evaluation.as_tuple(results), strict=True))
        return tuple(named[it].detach().contiguous() for it in problem.arrays if it in named)

    names = [*problem.options, *problem.sizes]
    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    peer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return peer


class Session:
    def __init__(self, file: Path) -> None:
        self._problem = load(file)
        self._case = Case({})
        self._answer: evaluation.Answer | None = None  # The judge reads it after the reply.
        self._said_fp64 = False

    def describe(self, _: Record) -> Record:
        return description.describe(self._problem)

    def measure(self, request: Record) -> Record:
        return description.measure(self._problem, request["numbers"])

    def open(self, request: Record) -> Record:
        self._said_fp64 = request["fp64"]
        _reference.register(self._problem.name, _as_peer(self._problem))
        return {"gpu": request["may_use_gpu"] and torch.cuda.is_available()}

    def draw(self, request: Record) -> Record:
        problem, name, numbers = self._problem, request["name"], request["numbers"]
        given = request["given"]
        self._case = Case({}) if given < 0 else (problem.cases + problem.edges)[given]
        self._answer = None
        target = self._view(request["array"], name, numbers)
        evaluation.draw(problem, self._case, name, target, numbers, request["seed"], request["run"])
        if target.is_cuda:
            torch.cuda.synchronize()
        return {}

    def reference(self, request: Record) -> Record:
        problem, numbers, arrays = self._problem, request["numbers"], request["arrays"]
        inputs = [self._view(arrays[name], name, numbers) for name in problem.inputs]
        evaluate = evaluation.honest_answer if request["honest"] else evaluation.answer
        answer = self._answer = evaluate(problem, inputs, numbers)
        if answer.why_not_fp64 and self._said_fp64:
            self._said_fp64 = False
            warning = f"the reference is less exact than FP64: {answer.why_not_fp64}"
            print(f"Warning: {problem.name}: {warning}", file=sys.stderr)
        typical = {}
        if problem.atol is None and not request["honest"]:
            typical = evaluation.typical_magnitudes(problem, self._case, numbers, answer.outputs)
        if inputs[0].is_cuda:
            torch.cuda.synchronize()
            if torch.cuda.memory_reserved() > 4 << 30:
                torch.cuda.empty_cache()  # The peers and the next case need the room.
        return {
            name: {
                "address": output.data_ptr(),
                "size": output.numel(),
                "slack": typical.get(name, 0)
                * (problem.rtol + ROUNDING.get(arrays[name]["dtype"], 0)),
            }
            for name, output in answer.outputs.items()
        }

    def _view(self, array: Record, name: str, numbers: Record) -> Tensor:
        shape = self._problem.shapes(numbers)[name]
        if math.prod(shape) != array["size"]:
            raise ProblemError(f"the shape of {name} changed when the file was loaded again")
        return as_tensor(array | {"shape": shape})
