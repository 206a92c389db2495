"""fast_p, by our verdict and by the suite's."""

import statistics
from collections.abc import Sequence

from warpsmith._suites.files.catalog import Problem, Submission
from warpsmith._suites.settings import Record

THRESHOLDS = (0, 1, 1.5, 2)
Graded = Sequence[tuple[Submission, Record]]


def passed(grade: Record, official: bool) -> bool:
    return bool((grade["op"]["official"] if official else grade["op"])["verdict"] == "pass")


def speedup(grade: Record) -> float | None:
    """The geometric mean over its timed cases. None unless all of them have both times."""
    rows = [it["row"] for it in grade["cases"] if it["benchmark"]]
    if not rows or not all(row and "pytorch" in row["peers"] for row in rows):
        return None
    return statistics.geometric_mean(row["peers"]["pytorch"]["ratio"] for row in rows)


def _fast(groups: list[list[Record]], official: bool, p: float, best: bool) -> float:
    total = 0.0
    for grades in filter(None, groups):
        fast = [passed(it, official) and (p == 0 or (speedup(it) or 0) > p) for it in grades]
        total += any(fast) if best else statistics.mean(fast)
    return total / len(groups)


def scores(problems: Sequence[Problem], graded: Graded, timed: bool) -> Record:
    """A problem without a submission counts as failed, and one with several as their mean."""
    groups: dict[Problem, list[Record]] = {it: [] for it in problems}
    for submission, grade in graded:
        groups[submission.problem].append(grade)
    found: Record = {"problems": len(problems), "submissions": len(graded)}
    for name, official in (("warpsmith", False), ("official", True)):
        ratios = [it for _, grade in graded if passed(grade, official) and (it := speedup(grade))]
        found[name] = {
            key: {
                f"{p:g}": _fast([*groups.values()], official, p, best)
                for p in THRESHOLDS[: None if timed else 1]
            }
            for key, best in (("fast_p", False), ("best_fast_p", True))
        } | {"speedup": statistics.geometric_mean(ratios) if ratios else None}
    return found


def table(found: Record) -> str:
    thresholds = found["official"]["fast_p"]
    lines = [" " * 10 + "".join(f"{'fast_' + p:>10}" for p in thresholds) + "  speed-up"]
    for name in ("warpsmith", "official"):
        mean = found[name]["speedup"]
        shares = "".join(f"{it:>10.1%}" for it in found[name]["fast_p"].values())
        lines.append(f"{name:10}{shares}" + (f"{mean:>9.2f}x" if mean else ""))
    return "\n".join(lines)
