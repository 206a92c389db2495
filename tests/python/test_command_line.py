import csv
import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from running import BUILD, GALLERY, PROGRAM, RELU, ROOT, judge, listed, refusal, run

CPU = ("--backend", "cpu")
ALONE = (*CPU, "--peers", "none")


def names(*patterns):
    return [op["name"] for op in json.loads(run("list", *patterns, "--json").stdout)]


def test_ops_are_chosen_by_name_family_or_pattern():
    assert names("Leaky_Relu") == ["leaky-relu"]
    assert [len(names(family)) for family in ("elementwise", "rowwise", "reduce")] == [16, 10, 10]
    assert names("l?-norm", "arg*") == ["l1-norm", "l2-norm", "argmax", "argmin"]
    assert all({"cpu", "cuda"} <= set(op["backends"]) for op in listed())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["test", "sofmax"], "did you mean softmax"),
        (["bench", "vector-addition", "--size", "n=1024g"], "needs 13194139533312 bytes"),
        (["bench", "relu", "--size", "n=8g,m=8g"], "needs"),
        (["bench", "relu", "--size", "n=12q"], "'12q' is not a whole number"),
        (["test", "relu", "--device", "99"], "--device is 99"),
        (["test", "relu", "--solution", "absent.cu"], "cannot read absent.cu"),
        (["test", "relu", "--solution", ROOT / "README.md"], "must end in .cu, "),
        (["test", "--solutions", "absent"], "cannot read the solutions"),
        (["test", "relu", "--json", "absent/out.json"], "cannot write"),
        (["test", "relu", "--timeout", "0"], "--timeout is 0"),
        (["test", "relu", "--dtype", "f8"], "--dtype is 'f8'"),
        (["test", "--frobnicate"], "--frobnicate"),
        (["compare", "only.json"], "exactly two"),
        ([], "Usage"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(arguments, message):
    assert message in refusal(*arguments)


def test_without_a_gpu_it_says_so_in_one_line_and_labels_the_baseline():
    done = run("bench", "relu", "--peers", "none", env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 0
    assert re.fullmatch(r"No GPU \(.*\): using the cpu back end.*\n", done.stderr)
    assert "cpu baseline" in done.stdout


def test_sizes_come_from_the_environment():
    env = {"TENSOR_SCALE": "0.25", "TENSOR_N": "1K"}
    (op,) = judge("bench", "relu", *ALONE, env=env)["ops"]
    assert op["rows"][0]["case"] == "n=1024,m=224"
    assert op["rows"][0]["bytes"] == 1024 * 224 * 8


def test_result_files_agree_and_say_what_was_run(tmp_path):
    done = run(
        "bench", "relu", "sum-dim", *CPU, "--json", tmp_path / "r.json", "--csv", tmp_path / "r.csv"
    )
    assert "ratio to pytorch" in done.stdout
    results = json.loads((tmp_path / "r.json").read_text())
    assert {"gpu", "driver", "cuda", "pytorch", "version", "commit"} <= set(results["about"])
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    for op, row in zip(results["ops"], rows, strict=True):
        (timed,) = op["rows"]
        assert (row["op"], row["case"]) == (op["name"], timed["case"])
        assert float(row["pytorch_ratio"]) == pytest.approx(
            timed["peers"]["pytorch"]["time_us"] / timed["time_us"], rel=1e-4
        )


def test_a_missing_peer_is_named_and_not_fatal(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('no torch here')")
    results = judge("compare", "relu", *CPU, env={"PYTHONPATH": str(tmp_path)})
    assert results["totals"]["pass"] == 1
    assert "peer pytorch is missing" in results["notes"][0]
    assert "peer cub is missing" in judge("bench", "relu", *CPU, "--peers", "cub")["notes"][0]


def test_the_warm_loop_prints_the_classic_lines():
    text = run("bench", "relu", *ALONE, "--warm", "--size", "n=8,m=8").stdout
    assert re.search(r"^Avg kernel time: \d+\.\d+ ms \(over 100 iters\)$", text, re.MULTILINE)
    assert re.search(r"^First outputs: \[([^,]+, ){10}\.\.\.\]$", text, re.MULTILINE)


def test_comparing_files_fails_on_a_regression(tmp_path):
    stored = ROOT / "tests/results/version-1.json"
    assert run("compare", stored, stored).returncode == 0
    results = json.loads(stored.read_text())
    results["ops"][0]["rows"][0]["time_us"] *= 2
    (tmp_path / "new.json").write_text(json.dumps(results), encoding="utf-8-sig")
    done = run("compare", stored, tmp_path / "new.json")
    assert done.returncode == 1
    assert "1 slower" in done.stdout


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_rows(tmp_path, stop):
    (tmp_path / "relu.cpp").write_text(RELU)
    shutil.copy(GALLERY / "hang.cpp", tmp_path / "tanh.cpp")
    saved = tmp_path / "out.json"
    command = [
        PROGRAM,
        "bench",
        "relu",
        "tanh",
        "--solutions",
        tmp_path,
        "--peers",
        "none",
        "--timeout",
        "600",
        "--json",
        saved,
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        while not saved.exists() and process.poll() is None:
            time.sleep(0.05)
        time.sleep(1.5)
        process.send_signal(stop)
        # A worker holds standard error open, so this returns only if none is left behind.
        table, _ = process.communicate(timeout=60)
    results = json.loads(saved.read_text())
    assert not results["complete"]
    assert [(op["verdict"], len(op["rows"])) for op in results["ops"]] == [
        ("pass", 1),
        ("skipped", 0),
    ]
    if stop != signal.SIGKILL:
        assert process.returncode == 130
        assert "2 ops: 1 pass" in table


def test_a_log_gets_a_line_of_progress_now_and_then(tmp_path):
    dawdle = "#include <unistd.h>\nstatic const unsigned slept = sleep(21);\n"
    (tmp_path / "relu.cpp").write_text(dawdle + RELU)
    done = run("test", "--solution", tmp_path / "relu.cpp", "--timeout", "600")
    assert done.returncode == 0, done.stdout
    assert re.search(r"^\[1/1\] relu \S", done.stderr, re.MULTILINE)
    assert "\r" not in done.stderr and "[1/1]" not in done.stdout


def test_a_build_uses_its_checkouts_venv_unless_another_is_chosen(tmp_path):
    for name in ("bin", "lib"):
        (tmp_path / "build" / name).mkdir(parents=True)
    for file in (PROGRAM, *BUILD.glob("lib/libwarpsmith_judge.*")):
        shutil.copy(file, tmp_path / "build" / file.relative_to(BUILD))
    (tmp_path / "python").mkdir()
    (tmp_path / "build/python").symlink_to("../python")
    for python in (".venv/bin/python", "path/python3", "named"):
        (tmp_path / python).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / python).write_text(f"#!/bin/sh\necho {python}\n")
        (tmp_path / python).chmod(0o755)

    def chosen(**environment):
        command = [tmp_path / "build/bin/warpsmith", "aot", "--help"]
        unset = {"PATH": str(tmp_path / "path"), "WARPSMITH_PYTHON": "", "VIRTUAL_ENV": ""}
        return subprocess.check_output(command, env=os.environ | unset | environment, text=True)

    assert chosen() == "path/python3\n"
    (tmp_path / ".venv/lib/python3.11/site-packages/torch").mkdir(parents=True)
    assert chosen() == ".venv/bin/python\n"
    assert chosen(VIRTUAL_ENV="active") == "path/python3\n"
    assert chosen(WARPSMITH_PYTHON=str(tmp_path / "named")) == "named\n"


@pytest.mark.parametrize("script", ["run-bench.sh", "run-tests.sh"])
def test_the_scripts_explain_their_flags(script):
    def call(*arguments):
        return subprocess.run([ROOT / script, *arguments], capture_output=True, text=True)

    assert "-B " in call("--help").stdout
    for arguments in (["-a"], ["-a", "75"], ["-ba$(x)"]):
        done = call(*arguments)
        assert done.returncode == 2
        assert "architecture" in done.stderr
