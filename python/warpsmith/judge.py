"""Judges a kernel against a PyTorch function. docs/problems.md is the guide.

problem = Problem(
    lambda x: x * x.sigmoid(), inputs={"x": "n"}, outputs={"y": "n"}, cases=[{"n": 1 << 24}]
)
assert problem.test("swish.cu")
print(problem.bench("swish.cu"))
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from warpsmith._judge import ProblemError, running
from warpsmith._judge.definition import DTYPE_NAMES, Array, Defined, Definition, Shape

__all__ = ["Array", "Problem", "ProblemError", "Result", "Timing"]


@dataclass(frozen=True)
class Timing:
    """One timed case. The last two are None if the reference could not be timed."""

    case: str
    time_us: float
    spread_us: float
    floor_us: float
    share: float
    precision: str
    error: float
    flags: tuple[str, ...]
    pytorch_us: float | None
    speedup: float | None


@dataclass(frozen=True)
class Result:
    """True only if the solution passed. As text it is the command line's table."""

    verdict: str
    detail: str
    failed_case: str
    cases_passed: int
    timings: tuple[Timing, ...]
    notes: tuple[str, ...]
    flags: tuple[str, ...]
    _table: str = field(repr=False)
    _json: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        return self._table.rstrip()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a result file, for `warpsmith report` and `warpsmith compare`."""
        Path(path).write_text(self._json, encoding="utf-8")


class Problem(Defined):
    """What a solution must compute.

    Args:
        reference: takes the inputs, and by name any options and sizes. It returns the output, or
            a tuple of them. It runs in FP64 to check, and in the run's dtype as the peer. It may
            be a `torch.nn.Module`.
        inputs, outputs: shapes or `Array`s by name. An extent is a number, the name of a size or a
            formula such as "n - k + 1". An array that is in both is changed in place.
        cases: are checked and timed. Each gives the sizes and options, and may give an input a
            .npy file, whose shape then gives sizes, or a function as in `Array`.
        edges: more cases, which are only checked.
        default_edges: adds tiny, odd and misaligned cases.
        name: in results. The default is the reference's.
        rtol, atol: without them, a result is held to the error that honest arithmetic makes. With
            either, an element passes if |got - want| <= atol + rtol * |want|, where rtol is by
            default 1e-4, and atol rtol times the output's median magnitude. Integers are exact.
        flops, bytes: formulas for the floor. The default is no FLOPs, and the bytes of all arrays.

    `solution` takes the inputs, the options, the outputs and then the sizes.
    """

    def __init__(
        self,
        reference: Callable[..., Any],
        *,
        inputs: Mapping[str, Shape | Array],
        outputs: Mapping[str, Shape | Array],
        cases: Sequence[Mapping[str, Any]],
        edges: Sequence[Mapping[str, Any]] = (),
        default_edges: bool = True,
        name: str | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        flops: str | int | None = None,
        bytes: str | int | None = None,
    ) -> None:
        work = {"flops": flops, "bytes": bytes}
        self._definition = Definition(
            reference, inputs, outputs, cases, edges, default_edges, name, rtol, atol, work
        )

    def test(
        self,
        solution: str | os.PathLike[str],
        *,
        dtype: torch.dtype = torch.float32,
        seed: int | None = None,
        options: Sequence[str] = (),
    ) -> Result:
        """Checks a .cu, .cpp or Triton file. `options` go to the command line: ["--timeout=60"]."""
        return self._run("test", solution, dtype, seed, options)

    def bench(
        self,
        solution: str | os.PathLike[str],
        *,
        dtype: torch.dtype = torch.float32,
        seed: int | None = None,
        options: Sequence[str] = (),
    ) -> Result:
        """As `test`, and times the cases beside the reference and the floor."""
        return self._run("bench", solution, dtype, seed, options)

    def _run(
        self,
        command: str,
        solution: str | os.PathLike[str],
        dtype: torch.dtype,
        seed: int | None,
        options: Sequence[str],
    ) -> Result:
        if dtype not in (torch.float32, torch.float16, torch.bfloat16):
            raise ProblemError(
                f"dtype is {dtype!r}, but must be torch.float32, float16 or bfloat16"
            )
        if isinstance(options, str):
            raise ProblemError(f"options must be a list, such as {options.split()!r}")
        # An empty name would have the judge take its own baseline, which passes.
        if not os.fspath(solution):
            raise ProblemError("the solution's file name is empty")
        arguments = [command, f"--solution={os.fspath(solution)}", f"--dtype={DTYPE_NAMES[dtype]}"]
        arguments += [] if seed is None else [f"--seed={seed}"]
        return _result(*running.run(self, [*arguments, *options]))


def _timing(row: Mapping[str, Any]) -> Timing:
    peer = row["peers"].get("pytorch", {})
    return Timing(
        **{key: row[key] for key in ("case", "time_us", "spread_us", "floor_us", "share")},
        precision=row["precision"],
        error=row["error"],
        flags=tuple(row["flags"]),
        pytorch_us=peer.get("time_us"),
        speedup=peer.get("ratio"),
    )


def _result(table: str, text: str) -> Result:
    run = json.loads(text)
    (op,) = run["ops"]
    return Result(
        verdict=op["verdict"],
        detail=op["detail"],
        failed_case=op["failed_case"],
        cases_passed=op["cases_passed"],
        timings=tuple(map(_timing, op["rows"])),
        notes=tuple(run["notes"]),
        flags=tuple(op.get("flags", ())),
        _table=table,
        _json=text,
    )
