"""--profile. tests/judge/profile_test.cpp has what is made of the counters."""

import contextlib
import shutil

import pytest

import suite_files as files
from running import judge_one
from suite_files import write
from test_kernel_watch import SPILLING
from warpsmith._suites import machine, results
from warpsmith._suites.files import catalog
from warpsmith._suites.grader import Grader
from warpsmith._suites.settings import Settings

STAND_IN = """#!/bin/sh
while case $1 in --log-file=*) log=${1#*=} ;; --*) ;; *) false ;; esac; do shift; done
"$@"
printf '"Kernel Name","gpu__time_duration.sum"\\n"stand_in","1500"\\n' >"$log"
"""
TWO_CASES = files.TASK | {"benchmarks": [{"size": 300, "seed": 1}, {"size": 8, "seed": 2}]}


@pytest.mark.triton
def test_the_slowest_case_runs_again_under_the_profiler(tmp_path):
    profiler = write(tmp_path / "ncu", STAND_IN)
    profiler.chmod(0o755)
    problem = catalog.problem_at(files.gpu_mode_task(tmp_path / "add", task=TWO_CASES))
    settings = Settings(full=True, profiler=str(profiler))
    with contextlib.closing(Grader(machine.devices("cpu")[0], settings)) as grader:
        grade = grader.grade(catalog.Submission(problem, None))
    assert ["profile" in it for it in grade["op"]["rows"]] == [True, False]
    text = results.rendered([grade], settings, "text")
    assert "size=300,seed=1, by Nsight Compute:\n  stand_in takes 1.5 us.\n" in text


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("ncu"), reason="no Nsight Compute")
def test_a_stack_frame_is_named(tmp_path):
    arguments = ("--solution", write(tmp_path / "relu.cu", SPILLING), "--cases=public")
    (row,) = judge_one("bench", *arguments, "--peers=none", "--profile")["rows"]
    assert "relu" in row["profile"][0] and any("to the stack" in it for it in row["profile"])
