"""What is the solution's fault, what is the machine's, and what is nobody's."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from running import PROGRAM, RELU, ROOT, in_a_new_python, judge_one, refusal, run

QUICK = ("--cases", "public", "--size", "n=4,m=4")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def relu_that(folder, statement):
    head = "#include <cstdio>\n#include <unistd.h>\n"
    (folder / "relu.cpp").write_text(head + RELU.replace("  for (", f"  {statement}\n  for ("))
    return ("--solution", folder / "relu.cpp", *QUICK)


@pytest.mark.triton
def test_importing_and_building_are_off_the_clock(tmp_path):
    (tmp_path / "slow_library.py").write_text("import time\ntime.sleep(1.2)\n")
    (tmp_path / "relu.py").write_text(
        "import time\ntime.sleep(1.2)\n"
        "def solution(x, y, n, m):\n    import slow_library\n    return x.relu()\n"
    )
    chosen = ("--solution", tmp_path / "relu.py", *QUICK, "--timeout", 1)
    assert judge_one("test", *chosen)["verdict"] == "pass"


def test_the_lock_of_a_killed_build_does_not_hang_the_next(tmp_path):
    (tmp_path / "lock").touch()
    code = f"""
from torch.utils.file_baton import FileBaton
from warpsmith._judge.compilers import use_locks_that_end_with_the_process
use_locks_that_end_with_the_process()
for _ in range(2):
    baton = FileBaton({str(tmp_path / "lock")!r})
    print(baton.try_acquire())
    baton.release()
"""
    assert in_a_new_python(code).split() == ["True", "True"]


def test_a_cpp_stub_with_halves_compiles(tmp_path):
    run("new", "nvfp4-gemv", "--cpp", "-o", tmp_path)
    stub = tmp_path / "nvfp4-gemv.cpp"
    stub.write_text(stub.read_text().replace("// Your code goes here.", "y[0] = y[0] * 0.5F;"))
    assert judge_one("test", "--solution", stub, status=1)["verdict"] == "wrong"


def test_a_damaged_cache_entry_is_rebuilt(tmp_path):
    env = {"WARPSMITH_CACHE": str(tmp_path / "cache")}
    chosen = relu_that(tmp_path, "")
    judge_one("test", *chosen, env=env)
    for suffixes in ({".so", ".dylib"}, {".d"}):
        (file,) = (it for it in (tmp_path / "cache").iterdir() if it.suffix in suffixes)
        file.write_bytes(file.read_bytes()[:3000] + b"\xff: \0")
        assert judge_one("test", *chosen, env=env)["verdict"] == "pass"


def test_nowhere_to_write_is_no_build_error(tmp_path):
    chosen = relu_that(tmp_path, "")
    unwritable = str(tmp_path / "relu.cpp/cache")
    assert "cannot make the cache" in refusal("test", *chosen, env={"WARPSMITH_CACHE": unwritable})
    compiler = tmp_path / "c++"
    compiler.write_text("#!/bin/sh\necho 'ld: final link failed: No space left on device'\nexit 1")
    compiler.chmod(0o755)
    assert "No space left" in refusal("test", *chosen, env={"CXX": str(compiler)})


@pytest.mark.triton
def test_an_unwritable_cache_of_tritons_is_no_build_error():
    env = {"TRITON_CACHE_DIR": str(ROOT / "README.md/cache")}
    assert "cannot write Triton's cache" in refusal("test", "relu", "-T", *QUICK, env=env)


@linux
@pytest.mark.parametrize("arguments", [("test", "relu", *QUICK, "--json"), ("list", "relu")])
def test_output_that_cannot_be_written_is_status_2(arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([PROGRAM, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "No space left" in done.stderr


def test_printing_is_capped(tmp_path):
    chosen = relu_that(tmp_path, 'for (int i = 0; i < 999; ++i) std::printf("%99d", i);')
    done = run("test", *chosen)
    assert done.returncode == 0
    assert 2**20 < len(done.stderr) < 2**20 + 1000
    assert "left out, after 1 MiB" in done.stderr


@linux
def test_children_end_with_the_solution(tmp_path):
    daemon = (
        "if (static bool once = false; !once && (once = true) && fork() == 0) {"
        '  setsid(); if (fork() == 0) dprintf(2, "child %d\\n", getpid()), sleep(30); _exit(0); }'
    )
    child = run("test", *relu_that(tmp_path, daemon)).stderr.split("child ")[1].split()[0]
    assert not Path(f"/proc/{child}").exists()


def test_a_report_on_many_keys_is_quick(tmp_path):
    results = json.loads((ROOT / "tests/results/version-1.json").read_text())
    results["about"] |= {f"key {i}": "" for i in range(150_000)}
    results["notes"] += map(str, range(150_000))
    (tmp_path / "run.json").write_text(json.dumps(results))
    before = os.times()
    assert run("report", tmp_path / "run.json", "--json", tmp_path / "again.json").returncode == 0
    assert os.times().children_user - before.children_user < 5


def test_a_report_stops_at_an_interrupt(tmp_path):
    os.mkfifo(tmp_path / "page")  # Which nobody reads, so that the command waits.
    command = [PROGRAM, "report", ROOT / "tests/results/version-1.json", "-o", tmp_path / "page"]
    with subprocess.Popen(command) as process:
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) in (130, -signal.SIGINT)
