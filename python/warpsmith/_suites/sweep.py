"""`--sweep`: checks and times a file with each value of its macros or constants."""

import ast
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from warpsmith import _installation
from warpsmith._judge import ProblemError
from warpsmith._suites import results, sharing
from warpsmith._suites.files.fields import read_text
from warpsmith._suites.settings import Record

_MOST_VARIANTS = 256


def parse(sweeps: list[str]) -> list[dict[str, str]]:
    """Every combination of the values."""
    values: dict[str, list[str]] = {}
    count = 1
    for sweep in sweeps:
        if not re.fullmatch(r"[A-Za-z_]\w*=[\w.+-]+(,[\w.+-]+)*", sweep, re.ASCII):
            raise ProblemError(f"--sweep is {sweep!r}, but must be like BLOCK=64,128,256")
        name, _, listed = sweep.partition("=")
        if name in values:
            raise ProblemError(f"--sweep names {name} twice")
        values[name] = list(dict.fromkeys(listed.split(",")))
        count *= len(values[name])
    if count > _MOST_VARIANTS:
        raise ProblemError(f"--sweep has {count} combinations, but may have {_MOST_VARIANTS}")
    return [dict(zip(values, it, strict=True)) for it in itertools.product(*values.values())]


def _python_spans(text: str, name: str) -> list[tuple[int, int]]:
    """Of the literals that it is assigned, is passed as by keyword, or has as a default."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return []
    values: list[ast.expr | None] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            values += [node.value] * any(ast.unparse(it) == name for it in targets)
        elif isinstance(node, ast.keyword) and node.arg == name:
            values.append(node.value)
        elif isinstance(node, ast.arguments):
            pairs = [*zip(node.args[::-1], node.defaults[::-1], strict=False)]
            pairs += [
                (a, it) for a, it in zip(node.kwonlyargs, node.kw_defaults, strict=True) if it
            ]
            values += [default for argument, default in pairs if argument.arg == name]
    lines = text.split("\n")

    def offset(line: int, column: int) -> int:
        before = sum(len(it) + 1 for it in lines[: line - 1])
        return before + len(lines[line - 1].encode()[:column].decode())

    spans = []
    for value in values:
        if isinstance(value, ast.Call) and ast.unparse(value.func).endswith("constexpr"):
            value = next(iter(value.args), None)
        if value and not any(isinstance(it, ast.Name) for it in ast.walk(value)):
            end = offset(value.end_lineno or 0, value.end_col_offset or 0)
            spans.append((offset(value.lineno, value.col_offset), end))
    return spans


def with_value(text: str, is_python: bool, name: str, value: str) -> str | None:
    """None if the text does not set it. C++ in a Python string counts too."""
    macro = rf"^[ \t]*#[ \t]*define[ \t]+{name}[ \t]+(\S.*?)[ \t]*(?://.*|/\*.*)?$"
    constant = rf"\b(?:constexpr|const|constant)\b[\w:<> \t]*[ \t]{name}[ \t]*=[ \t]*([^;,\n]+)[;,]"
    spans = [it.span(1) for pattern in (macro, constant) for it in re.finditer(pattern, text, re.M)]
    spans += _python_spans(text, name) if is_python else []
    end_of_last = len(text)
    for start, end in sorted(spans, reverse=True):
        if end <= end_of_last:
            text, end_of_last = text[:start] + value + text[end:], start
    return text if spans else None


def _variant(file: Path, text: str, values: dict[str, str]) -> str:
    for name, value in values.items():
        changed = with_value(text, file.suffix == ".py", name, value)
        if changed is None:
            raise ProblemError(f"{file} has no macro or constant {name} that is set to a literal")
        text = changed
    return text


def _judge(arguments: list[str], file: Path, text: str, folder: Path) -> Record:
    """The copy keeps the file's name, which may name the op, and finds the file's neighbours."""
    copy, saved = folder / file.name, folder / "results.json"
    copy.write_text(text, encoding="utf-8")
    saved.unlink(missing_ok=True)
    home = str(file.absolute().parent)
    if file.suffix == ".py":
        for neighbour in Path(home).iterdir():
            if not os.path.lexists(folder / neighbour.name) and neighbour.name != saved.name:
                (folder / neighbour.name).symlink_to(neighbour)
    elif file.suffix != ".metal":
        arguments = [*arguments, f"--flag=-I{home}"]
    command = [str(_installation.program()), *arguments, f"--solution={copy}", f"--json={saved}"]
    done = subprocess.run(command, stdout=subprocess.DEVNULL)
    if done.returncode not in (0, 1):
        sys.exit(done.returncode if done.returncode > 0 else 2)  # It has said why.
    return dict(json.loads(saved.read_text().replace(str(copy), json.dumps(str(file))[1:-1])))


def sweep(arguments: list[str], file: Path, sweeps: list[str]) -> tuple[Record, str]:
    """One run with an op for each variant, and the quickest variant of each case in words."""
    text, variants = read_text(file), parse(sweeps)
    texts = [_variant(file, text, it) for it in variants]
    merged: Record = {}
    best: dict[str, tuple[float, str]] = {}
    with tempfile.TemporaryDirectory(prefix="warpsmith-") as folder:
        for position, (values, variant) in enumerate(zip(variants, texts, strict=True), 1):
            label = ",".join(f"{name}={value}" for name, value in values.items())
            sharing.tell(position, len(variants), label)
            run = _judge(arguments, file, variant, Path(folder))
            merged = merged or run | {"ops": []}
            merged["notes"] = list(dict.fromkeys(merged["notes"] + run["notes"]))
            merged["ceilings"] = run["ceilings"] | merged["ceilings"]
            for op in run["ops"]:
                merged["ops"].append(op | {"solution": f"{file} {label}"})
                for row in op["rows"] if op["verdict"] not in results.FAILURES else []:
                    case, found = f"{op['name']} {row['case']}", (row["time_us"], label)
                    best[case] = min(best.get(case, found), found)
    lines = (f"Quickest for {case}: {it[1]}, in {it[0]:.2f} us\n" for case, it in best.items())
    return merged, "".join(lines)
