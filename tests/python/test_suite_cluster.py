"""grade --ray, on a real cluster in a network namespace that has only loopback."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest

import suite_files as files
from running import PROGRAM, ROOT
from suite_files import model_new, write

# Every process of the cluster ends with the first.
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def can_isolate():
    tools = shutil.which("unshare") and shutil.which("ip")
    return tools and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0


@pytest.mark.triton
def test_a_cluster_that_loses_a_node_grades_each_submission_once(tmp_path):
    if not importlib.util.find_spec("ray") or not can_isolate():
        pytest.skip("no Ray, or no right to make a network namespace")
    suite, runs, out = (tmp_path / it for it in ("suite", "runs", "out"))
    write(suite / "1_ReLU.py", files.RELU)
    forwards = ["return x.relu()", "return x.clamp(min=0)", "return x", "return x.relu()"]
    for sample, forward in enumerate(forwards):
        top = f"""
            import os, time
            print({sample}, file=open({str(tmp_path / "log")!r}, "a"))
            while not os.path.exists({str(tmp_path / "gate")!r}): time.sleep(0.05)
        """
        write(runs / f"level_1_problem_1_sample_{sample}_kernel.py", model_new(forward, top=top))

    script = [sys.executable, ROOT / "tests/python/ray_cluster.py", tmp_path]
    done = subprocess.run(
        [*ISOLATED, *script, PROGRAM, "grade", suite, runs, "-o", out, "--untimed"],
        env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "4 submissions to 1 problem" in done.stdout, done.stderr
    ops = json.loads((out / "results.json").read_text())["ops"]
    assert [it["verdict"] for it in ops] == ["pass", "pass", "wrong", "pass"]
    assert sorted(Counter((tmp_path / "log").read_text().split()).values()) == [1, 1, 1, 2]
    assert (tmp_path / "stderr").read_text().count("/4] ") == 4
