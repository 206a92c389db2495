"""--kernels: each kernel's time and resources."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from running import ROOT, judge_one, run
from warpsmith._judge import kernel_watch

H100 = SimpleNamespace(
    major=9,
    minor=0,
    multi_processor_count=132,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_multiprocessor=228 << 10,
)
SPILLING = """
#include <cstddef>
__global__ void relu(const float* input, float* output, size_t count) {
  volatile float frame[256];
  const size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  if (i >= count) return;
  frame[i % 256] = input[i];
  output[i] = fmaxf(frame[i % 256], 0.0F);
}
extern "C" void solution(const float* input, float* output, size_t n, size_t m) {
  relu<<<(n * m + 255) / 256, 256>>>(input, output, n * m);
}
"""


def launch(threads=256, registers=32, shared=0, blocks=1 << 20):
    return {
        "block": [threads, 1, 1],
        "grid": [blocks, 1, 1],
        "registers per thread": registers,
        "shared memory": shared,
    }


@pytest.mark.parametrize(
    ("limit", "share"),
    [
        ({}, 1),
        ({"registers": 33}, 48 / 64),
        ({"registers": 255}, 8 / 64),
        ({"shared": 100 << 10}, 16 / 64),
        ({"threads": 32}, 32 / 64),
        ({"blocks": 66}, 4 / 64),
    ],
)
def test_occupancy_follows_the_tightest_limit(limit, share):
    assert kernel_watch.occupancy(launch(**limit), H100) == share


def test_launches_are_summed_saved_and_shown(tmp_path):
    events = [("a", 2), ("b", 3), ("a", 2.5)]
    events = [{"cat": "kernel", "name": name, "dur": us, "args": launch()} for name, us in events]
    kernels = kernel_watch.summarize({"traceEvents": [*events, {"name": "x"}]}, {"b": 1024}, H100)
    assert [(it["name"], it["launches"], it["time_us"]) for it in kernels] == [
        ("a", 2, 4.5),
        ("b", 1, 3),
    ]
    results = json.loads(min((ROOT / "tests/results").glob("*.json")).read_text())
    next(op for op in results["ops"] if op["rows"])["rows"][0]["kernels"] = kernels
    file = tmp_path / "run.json"
    file.write_text(json.dumps(results))
    assert "1 3.00 32 1024 0 100% b" in " ".join(run("show", file, "text").stdout.split())


@pytest.mark.triton
@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
def test_a_stack_frame_is_read_from_the_library(tmp_path):
    (tmp_path / "relu.cu").write_text(SPILLING)
    flags = ["-arch=sm_80", "-shared", "-Xcompiler=-fPIC", "-o", "relu.so"]
    subprocess.run(["nvcc", *flags, "relu.cu"], cwd=tmp_path, check=True)
    stacks = kernel_watch.compiled_stacks([str(tmp_path / "relu.so")], 86)
    assert stacks == {"relu(float const*, float*, unsigned long)": 1024}


@pytest.mark.gpu
def test_a_solutions_kernel_is_listed(tmp_path):
    (tmp_path / "relu.cu").write_text(SPILLING)
    op = judge_one("bench", "--solution", tmp_path / "relu.cu", "--kernels", "--cases=public")
    (kernel,) = op["rows"][0]["kernels"]
    assert kernel["name"].startswith("relu(") and kernel["launches"] == 1
    assert kernel["time_us"] == pytest.approx(op["rows"][0]["time_us"], rel=0.5)
    assert kernel["stack_bytes"] == 1024
