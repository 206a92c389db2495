"""The checker's side of a suite's problem. src/backends/python_problem.cpp asks the questions."""

import json
import math
from typing import Any

import torch
from torch import Tensor

from warpsmith._judge import ProblemError
from warpsmith._judge.evaluation import magnitudes
from warpsmith._judge.host import Host
from warpsmith._judge.long_sums import as_by_loops
from warpsmith._judge.session import ROUNDING
from warpsmith._judge.tensors import as_tensor
from warpsmith._suites.running import distance, fakes, layout, planning
from warpsmith._suites.running.reference import Reference
from warpsmith._suites.running.subject import Finding
from warpsmith._suites.running.subjects import open_subject
from warpsmith._suites.settings import Record

_PASS = {"verdict": "pass", "detail": ""}


def _views(arrays: Record, leaves: list[Record]) -> list[Tensor]:
    return [
        as_tensor(arrays[it["name"]] | {"shape": [arrays[it["name"]]["size"]]}) for it in leaves
    ]


class _Case:
    def __init__(self, description: Record) -> None:
        recipe = json.loads(description["recipe"])
        self._plan = recipe["plan"]
        self._reference = Reference(open_subject(recipe["problem"]), self._plan)
        self._description = description
        self._is_checked = recipe["checked"]
        self._drawn: dict[str, Tensor] = {}
        self._variation = ""
        self._answer: list[Tensor] = []  # The judge reads it after the reply.
        self.worst = Finding()

    def measure(self, _: Record) -> Any:
        return self._description["measures"]

    def draw(self, request: Record) -> Record:
        """The judge asks for one input after another, but they may depend on each other."""
        leaves, run = self._plan["inputs"], request["run"]
        if request["name"] == leaves[0]["name"]:
            variations = self._plan["variations"]
            self._variation = (
                variations[run // 2 % len(variations)] if run % 2 and variations else ""
            )
            inputs = self._reference.draw(request["seed"] % 2**63, run, self._variation)
            self._drawn = {leaf["name"]: it for leaf, it in zip(leaves, inputs, strict=True)}
        source = self._drawn.pop(request["name"])
        as_tensor(request["array"] | {"shape": source.shape}).copy_(source)
        return {}

    def reference(self, request: Record) -> Record:
        self._answer = []
        inputs = _views(request["arrays"], self._plan["inputs"])
        if request["honest"]:
            results = as_by_loops(lambda watch: self._reference.own(inputs, watch=watch))
        else:
            results = self._reference.exact(inputs)
        reply = {}
        for leaf, result in zip(self._plan["outputs"], results, strict=True):
            real = result.dtype in layout.REALS
            wide = layout.stored(result.contiguous()).to(torch.float64 if real else torch.int64)
            self._answer.append(wide)
            typical = float(magnitudes(wide).median()) if real and not request["honest"] else 0
            rtol = self._description["rtol"] + ROUNDING.get(leaf["stored"], 0)
            slack = 0 if math.isnan(typical) else typical * rtol
            reply[leaf["name"]] = {"address": wide.data_ptr(), "size": wide.numel(), "slack": slack}
        return reply

    def judge(self, request: Record) -> Record:
        """Has the last word on what the judge found."""
        self._answer = []
        found, plan, reference = request["outcome"], self._plan, self._reference
        strayed = found["verdict"] != "pass" and "mismatch" not in found
        if not self._is_checked:
            return _PASS
        if strayed and not plan["official"]:
            return dict(found)
        inputs = _views(request["arrays"], plan["inputs"])
        outputs = _views(request["arrays"], plan["outputs"])
        got = [layout.view(it, leaf) for it, leaf in zip(outputs, plan["outputs"], strict=True)]
        if not self._description["own_rule_alone"]:
            if found["verdict"] == "pass":
                return _PASS
            own, exact = reference.own(inputs), reference.exact(inputs)
            if not distance.is_ill_conditioned(own, exact):
                return _PASS if distance.is_no_worse(got, own, exact) else self._explained(found)
        finding = reference.by_the_suite(inputs, got)
        self.worst.absolute = max(self.worst.absolute, finding.absolute)
        self.worst.relative = max(self.worst.relative, finding.relative)
        if not finding.complaint:
            return _PASS
        return self._explained({"verdict": "wrong", "detail": finding.complaint})

    def _explained(self, outcome: Record) -> Record:
        plan = self._plan
        changes = "" if plan["official"] else self._reference.subject.changes(plan["case"])
        parts = [f"on {self._variation}"] * bool(self._variation) + [f"with {changes}"] * bool(
            changes
        )
        return outcome | {"detail": ", ".join([*parts, outcome["detail"]])}


class SuiteHost(Host):
    def __init__(self) -> None:
        super().__init__()
        self._cases: dict[str, _Case] = {}

    def _dispatch(self, request: Record) -> Any:
        try:
            return self._answer(request["do"], request)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise ProblemError(str(error)) from None
        finally:
            if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
                torch.cuda.synchronize()
                if torch.cuda.memory_reserved() > 4 << 30:
                    torch.cuda.empty_cache()  # The worker needs the room.

    def _answer(self, verb: str, request: Record) -> Any:
        if verb == "open":
            self._cases[request["file"]] = _Case(request)
            return {"gpu": request["on_gpu"]}
        if verb == "errors":  # Since it was last asked.
            case, worst = self._cases.get(request["file"]), Finding()
            if case:
                worst, case.worst = case.worst, worst
            return json.dumps([worst.absolute, worst.relative])
        if "file" in request:
            return getattr(self._cases[request["file"]], verb)(request)

        # These pass as text, which can hold infinities.
        question = json.loads(request["text"])
        subject = open_subject(question["problem"])
        if subject.device.type == "cuda" and not torch.cuda.is_available():
            raise ProblemError(f"PyTorch {torch.__version__} cannot use the GPU; add --device cpu")
        if verb == "cases":
            return json.dumps(planning.sized_cases(subject, question["budget"]))
        if verb == "footprint":
            return json.dumps(planning.footprint(subject, question["cases"]))
        if verb == "plan":
            return json.dumps(planning.make_plan(subject, question["case"], question["official"]))
        return json.dumps(
            fakes.accepted(Reference(subject, question["plan"]), subject.settings.seed % 2**31)
        )
