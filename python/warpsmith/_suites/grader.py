"""Takes a submission through the suite's own check and through ours."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from warpsmith._judge import ProblemError
from warpsmith._suites import opened
from warpsmith._suites.files.catalog import Problem, Submission
from warpsmith._suites.machine import Device, MachineError, survey
from warpsmith._suites.opened import Opened
from warpsmith._suites.settings import OUT_OF_MEMORY, Record, Settings
from warpsmith._suites.station import NoRoom, Station
from warpsmith._suites.turns import NeedsTheDevice, Turns, tunes_itself

T = TypeVar("T")

_PASS = {"verdict": "pass", "detail": ""}
_RETRIES = 3
# Of the device's memory, for a problem that is open beside others. Its checker holds several times
# its footprint while the reference runs, and is put off if that does not fit.
_SMALL_SHARE = 1 / 40
# After one of these, other cases would only repeat it.
_FINAL = ("build error", "timeout", "skipped")


def _outcome(op: Record) -> Record:
    return {key: op[key] for key in ("verdict", "detail", "mismatch") if key in op}


def unjudged(submission: Submission, verdict: str, detail: str) -> Record:
    """A grade: the `op` of a result file, what else that file needs, and the official `cases`."""
    op: Record = {
        "name": submission.problem.name,
        "family": submission.problem.family,
        "backend": "python" if submission.path else "pytorch",
        "solution": str(submission.path or ""),
        "verdict": verdict,
        "detail": detail,
        "failed_case": "",
        "cases_passed": 0,
        "rows": [],
        "official": {"verdict": verdict, "detail": detail},
    }
    return {"op": op, "cases": [], "notes": [], "about": {}, "ceilings": {}}


class _Grading:
    def __init__(self, problem: Opened, submission: Submission, settings: Settings) -> None:
        self._problem = problem
        self._settings = settings
        self._solution = opened.solution_record(submission)
        self.grade = unjudged(submission, "pass", "")
        self._op = self.grade["op"]

    def _note(self, text: str) -> None:
        if (note := f"{self._op['name']}: {text}") not in self.grade["notes"]:
            self.grade["notes"].append(note)

    def _is_timed(self, case: Record) -> bool:
        return bool(self._settings.timed and case["benchmark"])

    def prepare(self, is_shared: bool) -> None:
        """All that must come before the solution's worker."""
        for case in self._problem.cases:
            plan = self._problem.plan(case, self._settings.official)
            if case["resized"]:
                self._note("its sizes are not the suite's, and both verdicts are for these sizes")
            if plan["why_no_fp64"]:
                self._note(f"values are held to the suite's own check, as {plan['why_no_fp64']}")
            if plan["uses_tf32"] and not self._settings.official:
                self._note("TF32 is allowed, as cuDNN has it in the reference; see --precision")
            with contextlib.suppress(ProblemError):  # `by_the_suite` meets it again.
                self._problem.plan(case, True)
            if self._is_timed(case):
                timed = self._problem.time_reference(case, is_shared)
                if timed["verdict"] != "pass":
                    self._note(f"the reference could not be timed: {timed['detail']}")

    def _judge(self, plan: Record, timed: bool) -> Record:
        run = self._problem.judge(plan, self._solution, timed)
        self.grade["about"] |= run["about"]
        self.grade["ceilings"] |= run["ceilings"]
        self.grade["notes"] += [it for it in run["notes"] if it not in self.grade["notes"]]
        (op,) = run["ops"]
        if timed and op["verdict"] == "pass" and not op["rows"]:
            self._note("Triton ran in its interpreter on the CPU, so nothing is timed")
        for row in op["rows"]:
            for theirs in self._problem.baseline(plan["case"])["rows"]:
                peer = {key: theirs[key] for key in ("time_us", "spread_us", "runs")}
                row["peers"]["pytorch"] = peer | {"ratio": peer["time_us"] / row["time_us"]}
        return dict(op, errors=run.get("errors"))

    def _take(self, found: Record) -> bool:
        """Adds a case to our verdict."""
        op = self._op
        op["rows"] += found["rows"]
        if "flags" in found:
            op["flags"] = found["flags"]
        if "precision" in found and found["error"] >= op.get("error", 0):
            op |= {"precision": found["precision"], "error": found["error"]}
        if found["verdict"] != "pass":
            op |= _outcome(found) | {"failed_case": found["failed_case"]}
            return False
        op["cases_passed"] += 1
        return True

    def by_the_suite(self) -> None:
        final: Record | None = None
        for case in self._problem.cases:
            entry = {key: case[key] for key in ("index", "label", "benchmark", "sizes", "resized")}
            self.grade["cases"].append(entry | {"row": None, "errors": None})
            entry = self.grade["cases"][-1]
            try:
                plan = self._problem.plan(case, True)
            except (NoRoom, MachineError):
                raise
            except ProblemError as error:
                entry |= {"verdict": "crash", "detail": f"on the harness's own inputs, {error}"}
                continue
            found = final or self._judge(plan, self._settings.official and self._is_timed(case))
            entry |= _outcome(found) | {"errors": found["errors"]}
            if found["verdict"] in _FINAL:
                final = found
            if self._op["verdict"] == "pass" and (self._settings.official or final):
                self._take(found)
                entry["row"] = next(iter(found["rows"]), None)
        failed = (it for it in self.grade["cases"] if it["verdict"] != "pass")
        self._op["official"] = _outcome(next(failed, _PASS))

    def by_us(self) -> None:
        for case, entry in zip(self._problem.cases, self.grade["cases"], strict=True):
            if self._op["verdict"] != "pass":
                return
            found = self._judge(self._problem.plan(case, False), self._is_timed(case))
            entry["row"] = next(iter(found["rows"]), None)
            self._take(found)

    def time_the_rest(self) -> None:
        """What only the suite accepts has a time too, for the suite's own scores."""
        for case, entry in zip(self._problem.cases, self.grade["cases"], strict=True):
            if self._is_timed(case) and entry["verdict"] == "pass" and not entry["row"]:
                found = self._judge(self._problem.plan(case, True), True)
                entry["row"] = next(iter(found["rows"]), None)

    def profile(self) -> None:
        timed = [it for it in self.grade["cases"] if it["row"]]
        if not timed or self._op["verdict"] != "pass":
            return
        slowest = max(timed, key=lambda it: it["row"]["time_us"])
        case = self._problem.cases[self.grade["cases"].index(slowest)]
        plan = self._problem.plan(case, self._settings.official)
        found = self._problem.profile(plan, self._solution)
        slowest["row"]["profile"] = found["profile"]
        self.grade["notes"] += found["notes"]


class Grader:
    """Problems stay open from one submission to the next, and each submission has a new worker."""

    def __init__(self, device: Device, settings: Settings, turns: Turns | None = None) -> None:
        """Graders with the same `turns` share a device, and raise `NeedsTheDevice` if in doubt."""
        self.is_shared = turns is not None
        self._settings = settings
        self._station = Station(device, turns or Turns())
        self._open: Opened | None = None

    def close(self) -> None:
        self._station.close()

    def release(self) -> None:
        """Frees all that it holds on the device."""
        self._open = None
        self._station.request("begin")

    def _with(self, problem: Problem, work: Callable[[Opened], T]) -> T:
        """Shrinks the problem further while it does not fit."""
        station, digest = self._station, problem.checked_digest()
        budget = opened.default_budget(self._settings, station.device)
        retries = _RETRIES
        while True:
            try:
                if not self._open or (self._open.problem, self._open.digest) != (problem, digest):
                    self._open = None
                    self._open = Opened(station, problem, digest, self._settings, budget)
                budget = self._open.budget
                return work(self._open)
            except MachineError:
                raise
            except ProblemError as error:
                resized = self._open and any(it["resized"] for it in self._open.cases)
                self._open = None
                if self.is_shared:
                    raise NeedsTheDevice from None
                if not isinstance(error, NoRoom) or budget is None or retries == 0:
                    hint = "\nIts sizes were not the suite's; see --size, --fit and -B"
                    raise ProblemError(f"{problem.path}: {error}{hint * bool(resized)}") from None
                budget, retries = budget / 2, retries - 1

    def _grade(
        self, submission: Submission, for_scores: bool, build: "Future[str] | None", problem: Opened
    ) -> Record:
        grading = _Grading(problem, submission, self._settings)
        station, turns = self._station, self._station.turns
        if self.is_shared and problem.footprint > _SMALL_SHARE * station.device.memory:
            raise NeedsTheDevice
        grading.prepare(self.is_shared)
        station.request("end")
        if self.is_shared:
            station.request("start")
        if failure := build.result() if build else "":
            return unjudged(submission, "build error", failure)
        tunes = tunes_itself(submission.checked_text()) or problem.tunes_itself
        with turns.turn(), turns.alone(tunes):
            try:
                grading.by_the_suite()
                if not self._settings.official:
                    grading.by_us()
                if for_scores and grading.grade["op"]["verdict"] != "pass":
                    grading.time_the_rest()
            finally:
                station.request("end")
        outcomes = (grading.grade["op"], *grading.grade["cases"])
        if self.is_shared and any(OUT_OF_MEMORY.search(it["detail"]) for it in outcomes):
            raise NeedsTheDevice
        if self._settings.profiler:
            grading.profile()
        found, device = survey(), self._station.device
        about = {key: found[key] for key in ("version", "commit", "driver", "cuda")}
        grading.grade["about"] |= about | {"gpu": device.name}
        return grading.grade

    def grade(
        self, submission: Submission, for_scores: bool = False, build: "Future[str] | None" = None
    ) -> Record:
        """A fault of the problem is an error, and one of the solution is a verdict.

        The problem is made ready while `build` runs, which gives the compiler's complaint if any.
        """
        submission.checked_text()
        if failure := build.result() if build and build.done() else "":
            return unjudged(submission, "build error", failure)
        return self._with(
            submission.problem, functools.partial(self._grade, submission, for_scores, build)
        )

    def audit(self, problem: Problem) -> Record:
        """Which fake answers pass every case of the suite's own check."""

        def work(it: Opened) -> Record:
            accepted = [it.accepted_fakes(case) for case in it.cases]
            passing = [name for name in accepted[0] if all(name in other for other in accepted)]
            return {
                "name": problem.name,
                "accepts": [name for name in passing if name != "the reference"],
                "fails_its_reference": "the reference" not in passing,
                "resized": any(case["resized"] for case in it.cases),
            }

        return self._with(problem, work)
