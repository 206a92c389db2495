"""Grades in the result format of each suite. They have the suite's verdict, and our times."""

import json
import math
import re
from pathlib import Path

from warpsmith._judge import ProblemError
from warpsmith._suites.files import catalog, trace
from warpsmith._suites.files.cache import make_folder, write_whole
from warpsmith._suites.files.catalog import Submission
from warpsmith._suites.scores import Graded
from warpsmith._suites.settings import Record

_STATUSES = {"pass": "PASSED", "build error": "COMPILE_ERROR", "timeout": "TIMEOUT"}


def _file_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text)


def _kernelbench_record(submission: Submission, grade: Record) -> Record:
    official, hardware = grade["op"]["official"], grade["about"].get("gpu") or "cpu"
    verdict = official["verdict"]
    row = next((it["row"] for it in grade["cases"]), None) if verdict == "pass" else None
    metadata = {"hardware": hardware, "warpsmith_verdict": grade["op"]["verdict"]}
    if verdict != "pass":
        keys = {"wrong": "correctness_issue", "build error": "compilation_error"}
        metadata[keys.get(verdict, "runtime_error")] = official["detail"]
    stats = row and {
        "mean": row["time_us"] / 1e3,
        "std": row["spread_us"] / 1e3,
        "num_trials": row["runs"],
        "hardware": hardware,
    }
    return {
        "sample_id": submission.sample,
        "compiled": verdict not in ("build error", "skipped"),
        "correctness": verdict == "pass",
        "metadata": metadata,
        "runtime": stats["mean"] if stats else -1.0,
        "runtime_stats": stats or {},
    }


def _kernelbench(graded: Graded) -> dict[str, str]:
    levels: dict[int | None, dict[str, list[Record]]] = {}
    for submission, grade in graded:
        problem = submission.problem
        key = problem.name if problem.number is None else str(problem.number)
        records = levels.setdefault(problem.level, {}).setdefault(key, [])
        records.append(_kernelbench_record(submission, grade))
    return {
        f"eval_results{f'_level_{level}' * (len(levels) > 1)}.json": json.dumps(it, indent=1) + "\n"
        for level, it in levels.items()
    }


def _evaluation(case: Record, grade: Record) -> Record:
    status = _STATUSES.get(case["verdict"], "RUNTIME_ERROR")
    if case["verdict"] == "wrong":
        kind = re.match(r"\w+ has the (shape|dtype) ", case["detail"])
        status = f"INCORRECT_{kind[1].upper() if kind else 'NUMERICAL'}"
    libraries = {k: it for k, it in grade["about"].items() if k in ("pytorch", "triton", "cuda")}
    found = {
        "status": status,
        "log": case["detail"],
        "timestamp": grade["time"],
        "environment": {"hardware": grade["about"].get("gpu") or "cpu", "libs": libraries},
        "correctness": None,
        "performance": None,
    }
    if status in ("PASSED", "INCORRECT_NUMERICAL"):
        keys = ("max_absolute_error", "max_relative_error")
        found["correctness"] = dict(zip(keys, case["errors"], strict=True))
    if status == "PASSED" and (row := case["row"]) and (peer := row["peers"].get("pytorch")):
        found["performance"] = {
            "latency_ms": row["time_us"] / 1e3,
            "reference_latency_ms": peer["time_us"] / 1e3,
            "speedup_factor": peer["ratio"],
        }
    return found


def _solution_name(path: Path | None) -> str:
    try:
        return trace.Solution(path).name if path else "reference"
    except ProblemError:
        return path.stem if path else ""


def _traces(graded: Graded) -> dict[str, str]:
    files: dict[str, str] = {}
    for submission, grade in graded:
        definition = trace.Definition(submission.problem.path)
        workloads, solution = definition.workloads(), _solution_name(submission.path)
        # One that was never built has the same verdict for all.
        cases = grade["cases"] or [
            grade["op"]["official"] | {"index": index, "sizes": it.axes}
            for index, it in enumerate(workloads)
        ]
        name = f"traces/{_file_name(definition.name)}.jsonl"
        for case in cases:
            line = {
                "definition": definition.name,
                "solution": solution,
                "workload": workloads[case["index"]].original | {"axes": case["sizes"]},
                "evaluation": _evaluation(case, grade),
            }
            files[name] = files.get(name, "") + json.dumps(line) + "\n"
    return files


def _popcorn_lines(grade: Record) -> str:
    pairs: list[tuple[str, object]] = []
    for kind in ("test", "benchmark"):
        cases = [it for it in grade["cases"] if it["benchmark"] == (kind == "benchmark")]
        pairs += [(f"{kind}-count", len(cases))] * bool(cases)
        for number, case in enumerate(cases):
            fields = {"spec": re.sub(r",(?=\w+=)", "; ", case["label"]).replace("=", ": ")}
            if case["verdict"] != "pass":
                fields |= {"status": "fail", "error": " ".join(case["detail"].split())}
            elif row := case["row"]:
                mean, spread = row["time_us"] * 1e3, row["spread_us"] * 1e3
                error = spread / math.sqrt(row["runs"])
                fields |= {"runs": row["runs"], "mean": mean, "std": spread, "err": error}
            else:
                fields["status"] = "pass"
            pairs += [(f"{kind}.{number}.{key}", it) for key, it in fields.items()]
    pairs.append(("check", "pass" if grade["op"]["official"]["verdict"] == "pass" else "fail"))
    return "".join(f"{key}: {value}\n" for key, value in pairs)


def _gpu_mode(graded: Graded) -> dict[str, str]:
    files: dict[str, str] = {}
    for submission, grade in graded:
        stem = _file_name(submission.path.stem if submission.path else "reference")
        stem = f"gpu-mode/{_file_name(submission.problem.name)}/{stem}"
        names = (f"{stem}{f'-{i}' * (i > 1)}.txt" for i in range(1, len(files) + 2))
        files[next(it for it in names if it not in files)] = _popcorn_lines(grade)
    return files


def export(graded: Graded, folder: Path) -> None:
    writers = {
        catalog.KERNELBENCH: _kernelbench,
        catalog.TRACE: _traces,
        catalog.GPU_MODE: _gpu_mode,
    }
    for suite, writer in writers.items():
        for name, text in writer([it for it in graded if it[0].problem.suite == suite]).items():
            make_folder((folder / name).parent)
            write_whole(folder / name, text)
