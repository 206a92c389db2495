"""Forks of a Triton worker compile for its edge cases."""

import os
import sys

import pytest

from running import judge_one

# In the worker it waits for the forks, and then logs whether each variant was in the cache.
SOLUTION = """
import os, triton, triton.language as tl

if os.path.realpath("/dev/fd/2") != os.devnull:
    try:
        while True:
            os.wait()
    except ChildProcessError:
        pass
    log = open(__file__ + ".log", "w", buffering=1)
    triton.knobs.compilation.listener = lambda cache_hit, **_: print(cache_hit, file=log)

@triton.jit
def relu(x, y, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.maximum(tl.load(x + i, i < count), 0), i < count)

def solution(input, output, n, m):
    relu[(triton.cdiv(n * m, 4096),)](input, output, n * m, BLOCK=4096)
"""
FOUR_CORES = """#!{}
import os, runpy, sys
sys.argv.pop(0)
sys.path.insert(0, os.path.dirname(sys.argv[0]))
from warpsmith._judge import compilers
compilers.usable_cores = lambda: 4
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.triton
def test_the_worker_finds_every_edge_case_compiled(tmp_path):
    (tmp_path / "relu.py").write_text(SOLUTION)
    python = tmp_path / "python"
    python.write_text(FOUR_CORES.format(sys.executable))
    os.chmod(python, 0o755)
    env = {"WARPSMITH_PYTHON": str(python), "TRITON_CACHE_DIR": str(tmp_path / "cache")}
    op = judge_one("test", "--solution", tmp_path / "relu.py", "--cases=edge", env=env)
    hits = (tmp_path / "relu.py.log").read_text().split()
    assert op["verdict"] == "pass" and len(hits) >= 3 and set(hits) == {"True"}
