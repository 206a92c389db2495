"""Runs the built command line, as a user would."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WARPSMITH_BUILD", ROOT / "build"))
PROGRAM = BUILD / "bin/warpsmith"
EXAMPLES = ROOT / "examples"
GALLERY = ROOT / "tests/gallery"
RELU = (EXAMPLES / "solutions/relu.cpp").read_text()


def run(*arguments, env=None, cwd=None):
    command = [PROGRAM, *map(str, arguments)]
    environment = os.environ | (env or {})
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        errors="replace",
        env=environment,
        cwd=cwd,
        timeout=900,
    )


def judge(*arguments, status=0, **options):
    """The results of a run that must end with `status`."""
    seed = [] if "--seed" in arguments else ["--seed", "1"]
    done = run(*arguments, *seed, "--json", **options)
    assert done.returncode == status, done.stderr + failures(done.stdout)
    return json.loads(done.stdout)


def failures(output):
    ops = json.loads(output)["ops"] if output else []
    return "\n".join(
        f"{op['name']} {op['failed_case']}: {op['detail']}" for op in ops if op["detail"]
    )


def judge_one(*arguments, **options):
    (op,) = judge(*arguments, **options)["ops"]
    return op


def assert_sanitizer_clean(op, *arguments, **options):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("no compute-sanitizer")
    assert judge("test", op, "--sanitize", *arguments, **options)["totals"]["pass"] == 1


def refusal(*arguments, **options):
    """The message of a run that must be refused as bad usage."""
    done = run(*arguments, **options)
    assert done.returncode == 2, done.stdout + done.stderr
    return done.stderr


@functools.cache
def listed():
    return json.loads(run("list", "--json").stdout)


@functools.cache
def has_gpu():
    return bool(judge("test", "relu", "--backend", "cpu", "--cases", "public")["about"]["gpu"])


@functools.cache
def has_cuda_build():
    return (BUILD / "lib/libwarpsmith.so").exists()


def in_a_new_python(code):
    """What the code prints. It can import the package and the tests' own modules."""
    path = os.pathsep.join([str(BUILD / "python"), str(ROOT / "tests/python")])
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
