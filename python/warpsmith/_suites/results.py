"""Grades as one of our result files."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from warpsmith._suites.machine import command_line
from warpsmith._suites.settings import Record, Settings

FAILURES = ("wrong", "build error", "crash", "timeout")


def _run(
    grades: Sequence[Record], settings: Settings, notes: Sequence[str], complete: bool
) -> Record:
    run: Record = {
        "format": "warpsmith-results",
        "format_version": 1,
        "about": {key: it for grade in grades for key, it in grade["about"].items()},
        "dtype": settings.dtype,
        "timer": "cold" if settings.timed else "none",
        "seed": str(settings.seed),
        "complete": complete,
        "ceilings": {key: it for grade in grades for key, it in grade["ceilings"].items()},
        "notes": [*notes, *dict.fromkeys(it for grade in grades for it in grade["notes"])],
        "ops": [grade["op"] for grade in grades],
    }
    if gpus := {grade["about"].get("gpu", "") for grade in grades} - {""}:
        run["about"]["gpu"] = ", ".join(sorted(gpus))
    rule = "official" if settings.official else settings.precision
    return run | ({"rule": rule} if rule and rule != "f32" else {})


def shown(run: Record, form: str) -> str:
    """As "text", "json" or "csv", by the code that writes those of every other run."""
    with tempfile.TemporaryDirectory(prefix="warpsmith-") as folder:
        file = Path(folder, "results.json")
        file.write_text(json.dumps(run))
        return command_line("show", file, form)


def rendered(
    grades: Sequence[Record],
    settings: Settings,
    form: str,
    notes: Sequence[str] = (),
    complete: bool = True,
) -> str:
    return shown(_run(grades, settings, notes, complete), form)
