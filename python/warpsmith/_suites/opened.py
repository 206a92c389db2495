"""A problem that is open in a station, and what need be found out about it only once."""

import dataclasses
import functools
import json
import re
from pathlib import Path

from warpsmith._judge import ProblemError
from warpsmith._suites.files.cache import cache_folder, digest
from warpsmith._suites.files.catalog import GPU_MODE, Problem, Submission
from warpsmith._suites.files.fields import read_text
from warpsmith._suites.machine import Device
from warpsmith._suites.settings import Record, Settings
from warpsmith._suites.station import NoRoom, Station, command
from warpsmith._suites.turns import NeedsTheDevice, tunes_itself

_RTOL = 1e-4
_REPEAT_SECONDS = 0.1
_CPU_BUDGET = 256 << 10
# The arrays are held twice, and the reference runs on copies in FP64.
_GPU_SHARE = 1 / 5
# The values of the C++ enums.
_DTYPES = {"f32": 0, "f16": 1, "bf16": 2}
_PRECISIONS = {"f32": 0, "f16": 1, "tf32": 2, "bf16": 3}


def default_budget(settings: Settings, device: Device) -> float | None:
    if settings.full:
        return None
    return settings.fit or (device.memory * _GPU_SHARE if device.is_gpu else _CPU_BUDGET)


def problem_record(problem: Problem, settings: Settings, device: Device) -> Record:
    return {
        "suite": problem.suite,
        "path": str(problem.path),
        "settings": dataclasses.asdict(settings),
        "device": "cuda" if device.is_gpu else "cpu",
    }


def solution_record(submission: Submission) -> Record:
    text = submission.checked_text()
    return {
        "file": str(submission.path.absolute()) if submission.path else "",
        "builds": str(cache_folder("builds") / digest(text)),
        "uses_triton": bool(re.search(r"(import|from) [\w., ]*\btriton\b", text)),
    }


class Opened:
    def __init__(
        self,
        station: Station,
        problem: Problem,
        problem_digest: str,
        settings: Settings,
        budget: float | None,
    ) -> None:
        self.problem = problem
        self.digest = problem_digest
        self.budget = budget
        self._station = station
        self._settings = settings
        self._record = problem_record(problem, settings, station.device)
        self._plans: dict[tuple[int, bool], Record | ProblemError] = {}
        station.request("begin")
        self.cases: list[Record] = station.ask("cases", problem=self._record, budget=budget)

    @functools.cached_property
    def footprint(self) -> float:
        return float(self._station.ask("footprint", problem=self._record, cases=self.cases))

    def plan(self, case: Record, official: bool) -> Record:
        key = (case["index"], official)
        if key not in self._plans:
            try:
                question = {"problem": self._record, "case": case, "official": official}
                # What the reference's first run picks may be cached on disk, and timed later.
                with self._station.turns.alone(self.tunes_itself):
                    self._plans[key] = self._station.ask("plan", **question)
            except NoRoom:
                raise
            except ProblemError as error:
                self._plans[key] = error
        found = self._plans[key]
        if isinstance(found, ProblemError):
            raise found
        return found

    def accepted_fakes(self, case: Record) -> list[str]:
        return list(self._station.ask("fakes", problem=self._record, plan=self.plan(case, True)))

    def _description(self, plan: Record, recipe: str, checked: bool) -> Record:
        """As src/backends/python_problem.cpp reads it."""
        arrays = [(kind, leaf) for kind in ("input", "output") for leaf in plan[f"{kind}s"]]
        shapes = {leaf["name"]: leaf["extents"] for _, leaf in arrays}
        types = {leaf["stored"] for leaf in plan["outputs"]}
        return {
            "file": f"case {digest(recipe)}",
            "recipe": recipe,
            "name": re.sub(r"[^a-z0-9]+", "-", self.problem.name.lower()).strip("-") or "problem",
            "contract": "",
            "parameters": [
                {"kind": kind, "name": leaf["name"], "dtype": leaf["stored"]}
                for kind, leaf in arrays
            ],
            "cases": [
                {
                    "kind": "timed",
                    "note": "",
                    "numbers": {},
                    "alternates": checked and bool(plan["variations"]),
                }
            ],
            "rtol": _RTOL,
            "atol": 0,
            "measured": not types.isdisjoint(_DTYPES),
            "work": ["bytes", "flops"] if plan["flops"] else ["bytes"],
            "passes": plan["passes"],
            "measures": {"shapes": shapes, "bytes": plan["bytes"], "flops": plan["flops"]},
            "own_rule_alone": plan["official"] or bool(plan["why_no_fp64"]) or not checked,
            "on_gpu": self._station.device.is_gpu,
        }

    def _request(self, plan: Record, solution: Record, timed: bool, checked: bool) -> Record:
        """As src/backends/station.cpp reads it."""
        device, settings = self._station.device, self._settings
        ours = checked and not plan["official"]
        plan = plan if checked else plan | {"variations": []}
        recipe = json.dumps({"problem": self._record, "plan": plan, "checked": checked})
        description = self._description(plan, recipe, checked)
        interpreted = not device.is_gpu
        return dict(
            description=description,
            solution=solution
            | {"recipe": recipe, "interpreted": interpreted, "architecture": device.architecture},
            timeable=not (interpreted and solution["uses_triton"]),
            timed=timed,
            memory=device.memory,
            runs=2 * len(plan["variations"]) if ours else plan["trials"] * checked,
            repeat_for=_REPEAT_SECONDS if ours else 0,
            dtype=_DTYPES[plan["dtype"]],
            precision=_PRECISIONS[plan["precision"]],
            seed=(settings.seed + 2 * plan["case"]["index"] + plan["official"]) % 2**64,
            limit=settings.timeout if solution["file"] else max(settings.timeout, 300),
            zero_outputs=plan["zero_outputs"],
            dump=str(Path(settings.dump).absolute()) if settings.dump and ours else "",
            kernels=settings.kernels and checked,
            seeks_own_kernel=bool(solution["file"]) and plan["official"] == settings.official,
            profiler="",
        )

    def profile(self, plan: Record, solution: Record) -> Record:
        """The sentences of a `profile`, or else `notes` on why there is none."""
        request = self._request(plan, solution, timed=True, checked=False)
        tools = {"profiler": self._settings.profiler, "worker": command("worker")}
        return self._station.request("judge", **request | tools)

    def judge(self, plan: Record, solution: Record, timed: bool, checked: bool = True) -> Record:
        """One case, in the worker of the last call. Gives a result file's content with one op."""
        request = self._request(plan, solution, timed, checked)
        description, run = request["description"], self._station.request("judge", **request)["run"]
        (op,) = run["ops"]
        if op["verdict"] == "skipped" and re.search("no room|it needs [0-9]", op["detail"]):
            raise NoRoom(op["detail"])
        op["failed_case"] = "" if op["verdict"] == "pass" else plan["case"]["label"]
        for row in op["rows"]:
            row["case"] = plan["case"]["label"]
        if description["own_rule_alone"]:  # Nothing was compared with FP64.
            for entry in (op, *op["rows"]):
                entry.pop("precision", None)
                entry.pop("error", None)
        if plan["official"]:
            run["errors"] = self._station.ask("errors", file=description["file"])
        return dict(run)

    def _key(self, case: Record) -> str:
        return digest(self._record, self.digest, case["index"], case["sizes"])

    def baseline(self, case: Record) -> Record:
        """As `time_reference` found it."""
        return self._station.turns.baselines[self._key(case)]

    def time_reference(self, case: Record, is_shared: bool) -> Record:
        """Under the same timer, once on a device. No solution may have run in the worker."""
        turns, key = self._station.turns, self._key(case)
        if key in turns.baselines:
            return turns.baselines[key]
        itself = solution_record(Submission(self.problem, None))
        plan = self.plan(case, self._settings.official)
        if is_shared and not self.tunes_itself:  # Loading it keeps nobody waiting.
            self.judge(plan, itself, False, checked=False)
        with turns.turn():
            if key not in turns.baselines:
                (found,) = self.judge(plan, itself, True, checked=False)["ops"]
                if is_shared and found["verdict"] != "pass":
                    raise NeedsTheDevice
                turns.baselines[key] = found
        return turns.baselines[key]

    @functools.cached_property
    def tunes_itself(self) -> bool:
        path = self.problem.path
        files = path.parent.glob("*.py") if self.problem.suite == GPU_MODE else [path]
        return any(tunes_itself(read_text(it)) for it in files)
