"""bench, grade and audit on public suites, and --sweep."""

import json
import subprocess
import time

import pytest

import suite_files as files
from running import PROGRAM, RELU, judge, refusal, run
from suite_files import kernelbench, model_new, write


@pytest.mark.triton
def test_bench_counts_the_floor_and_times_the_reference(tmp_path):
    init, forward = "self.linear = nn.Linear(width, width, bias=False)", "return self.linear(x)"
    problem = write(tmp_path / "1_Linear.py", kernelbench(forward, init))
    solution = write(tmp_path / "mine.py", model_new(forward, init))
    arguments = ("--problem", problem, "--solution", solution, "--size", "batch_size=16")
    (op,) = judge("bench", *arguments)["ops"]
    (row,) = op["rows"]
    assert (op["verdict"], op["official"]["verdict"], op["precision"]) == ("pass", "pass", "f32")
    assert (row["flops"], row["bytes"]) == (2 * 16 * 64 * 64, 4 * (2 * 16 * 64 + 64 * 64))
    assert row["case"] == "batch_size=16" and row["peers"]["pytorch"]["runs"] >= 3


@pytest.mark.triton
def test_grade_resumes_after_a_kill_and_writes_each_suites_format(tmp_path):
    suite, runs, out, log = (tmp_path / it for it in ("suite", "runs", "out", "log"))
    write(suite / "level1/1_ReLU.py", files.RELU)
    write(suite / "level1/2_Unsolved.py", files.RELU)
    files.sol_problem(suite / "sol/norm")
    files.gpu_mode_task(suite / "tasks/add")
    gate = tmp_path / "gate"
    waiting = f"while not os.path.exists({str(gate)!r}): time.sleep(0.05)"
    for sample, (forward, top) in enumerate([("return x.relu()", ""), ("return x", waiting)]):
        top = f"import os, time\nprint({sample}, file=open({str(log)!r}, 'a'))\n{top}"
        write(runs / f"level_1_problem_1_sample_{sample}_kernel.py", model_new(forward, top=top))
    write(runs / "level_1_problem_1_sample_2_kernel.py", "def (")
    write(runs / "norm.json", files.SOLUTION)
    write(runs / "add/mine.py", "from reference import ref_kernel as custom_kernel")

    arguments = ["grade", suite, runs, "-o", out, "--fit=16k", "--device=cpu"]
    with subprocess.Popen([PROGRAM, *arguments], stderr=subprocess.DEVNULL) as first:
        try:
            deadline = time.monotonic() + 300
            while not (log.exists() and "1" in log.read_text()):
                assert first.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            assert "another `warpsmith grade`" in refusal(*arguments)
        finally:
            first.kill()
    gate.touch()
    done = run(*arguments)
    assert done.returncode == 1 and "1 of 5 were graded before" in done.stderr, done.stderr
    assert log.read_text().split() == ["0", "1", "1"]

    def read(name):
        return json.loads((out / name).read_text())

    ops = read("results.json")["ops"]
    assert [it["verdict"] for it in ops] == ["pass", "wrong", "build error", "pass", "pass"]
    assert "Where the suite differs" in (out / "report.html").read_text()
    scores = read("scores.json")
    assert scores["warpsmith"]["fast_p"]["0"] == pytest.approx((1 / 3 + 2) / 4)
    assert scores["official"]["fast_p"]["0"] == pytest.approx((2 / 3 + 2) / 4)
    assert scores["warpsmith"]["best_fast_p"]["0"] == 3 / 4
    assert [
        (it["sample_id"], it["compiled"], it["correctness"], it["runtime"] > 0)
        for it in read("eval_results.json")["1"]
    ] == [(0, True, True, True), (1, True, True, True), (2, False, False, False)]
    line = read("traces/scaled_norm.jsonl")
    assert (line["solution"], line["evaluation"]["status"]) == ("in_two_files", "PASSED")
    assert (
        line["workload"] == files.WORKLOAD and line["evaluation"]["performance"]["latency_ms"] > 0
    )
    said = dict(
        it.split(": ", 1) for it in (out / "gpu-mode/add/mine.txt").read_text().splitlines()
    )
    assert (said["test.0.spec"], said["check"]) == ("size: 17; seed: 3", "pass")
    assert float(said["benchmark.0.mean"]) > 0

    before = read("results.json")
    assert "5 of 5 were graded before" in run(*arguments).stderr and read("results.json") == before


EXTENSION = """
    import ctypes, os
    from torch.utils.cpp_extension import load_inline
    source = 'extern "C" void relu(float* x, float* y, int n) { while (n--) y[n] = RESULT; }'
    built = load_inline("same_name", source, is_python_module=False, no_implicit_headers=True)
    print(os.stat(built).st_mtime_ns, file=open(__file__ + ".log", "a"))
    relu = ctypes.CDLL(built).relu
"""


@pytest.mark.triton
def test_extensions_are_built_once_ahead_and_apart(tmp_path):
    write(tmp_path / "1_ReLU.py", files.RELU)
    forward = """
        y = torch.empty_like(x)
        relu(ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(y.data_ptr()), x.numel())
        return y
    """
    for sample, result in enumerate(["x[n] > 0 ? x[n] : 0", "undeclared"]):
        source = model_new(forward, top=EXTENSION.replace("RESULT", result))
        write(tmp_path / f"level_1_problem_1_sample_{sample}_kernel.py", source)
    done = run("grade", tmp_path, tmp_path, "-o", tmp_path / "out", "--untimed", "--device=cpu")
    right, broken = json.loads((tmp_path / "out/results.json").read_text())["ops"]
    assert (right["verdict"], broken["verdict"]) == ("pass", "build error"), done.stderr
    assert "undeclared" in broken["detail"]
    by_the_builder, by_the_worker = next(tmp_path.glob("*0_kernel.py.log")).read_text().split()
    assert by_the_builder == by_the_worker


@pytest.mark.triton
def test_audit_names_what_each_check_lets_through(tmp_path):
    write(tmp_path / "1_ReLU.py", files.RELU)
    write(tmp_path / "2_Tiny.py", kernelbench("return x * 1e-6"))
    write(tmp_path / "3_Sound.py", kernelbench("return x.cumsum(1).sin()"))
    write(tmp_path / "4_Dropout.py", kernelbench("return nn.functional.dropout(x + 1)"))
    found = judge("audit", tmp_path, status=1)
    assert [(it["accepts"], it["fails_its_reference"]) for it in found] == [
        (["the identity"], False),
        (["zeros", "a constant", "the result of other inputs", "FP16", "BF16"], False),
        ([], False),
        ([], True),
    ]


def test_bad_requests_are_refused_before_anything_runs(tmp_path):
    problem = files.sol_problem(tmp_path / "norm")
    for arguments, words in [
        (("test", "--problem", tmp_path), "has no definition.json or task.yml"),
        (("test", "--problem", problem, "--solution", "a.cu"), "a .py file or a solution.json"),
        (("bench", "--problem", problem, "--fit", "0"), "--fit is '0'"),
        (("test", "--problem", problem, "--device", "99"), "--device is 99"),
        (("grade", problem, problem), "has no submission"),
        (("bench", "--problem", problem, "--profile", "--device=cpu"), "--profile needs a GPU"),
        (("grade", problem, "--ray", "head"), "must be HOST:PORT or auto"),
        (("audit", tmp_path / "nothing"), "is not a folder"),
    ]:
        assert words in refusal(*arguments, cwd=tmp_path)


def test_a_sweep_checks_and_times_each_value(tmp_path):
    write(tmp_path / "beside.h", "")
    source = RELU.replace("; ++i", "; i += STEP")
    assert source != RELU
    file = write(tmp_path / "relu.cpp", f'#include "beside.h"\n#define STEP 3\n{source}')
    arguments = ("bench", "--solution", file, "--peers=none", "--cases=public", "--size=n=8,m=64")
    ops = judge(*arguments, "--sweep", "STEP=1,2", status=1)["ops"]
    assert [(it["solution"], it["verdict"], len(it["rows"])) for it in ops] == [
        (f"{file} STEP=1", "pass", 1),
        (f"{file} STEP=2", "wrong", 0),
    ]
    assert "no macro or constant TILE" in refusal(*arguments, "--sweep", "TILE=1")
