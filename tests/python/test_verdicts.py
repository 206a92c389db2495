"""Precision, the official rule, and how a wrong result is explained."""

import subprocess
import sys

import numpy as np
import pytest

from running import EXAMPLES, judge, judge_one, refusal

PRODUCT = """#include <warpsmith/problem/half.hpp>
extern "C" void solution(const float* a, const float* b, float* c, size_t m, size_t n, size_t k) {
  for (size_t i = 0; i < m * n; ++i) {
    float sum = 0;
    for (size_t l = 0; l < DEPTH; ++l) sum += TYPE(a[i / n * k + l]) * TYPE(b[l * n + i % n]);
    c[i] = sum;
  }
}
"""
SMALL = ("--cases", "public", "--size", "m=40,n=100,k=32")


def product(folder, kind="float", depth="k"):
    file = folder / "matrix-multiplication.cpp"
    file.write_text(PRODUCT.replace("TYPE", kind).replace("DEPTH", depth))
    return ("--solution", file, *SMALL)


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_a_lower_precision_is_wrong_unless_it_is_allowed(tmp_path):
    halves = product(tmp_path, "__half")
    detail = judge_one("test", *halves, status=1)["detail"]
    assert "precision of TF32 or FP16" in detail
    assert "3.05e-05 is allowed" in detail
    results = judge("bench", *halves, "--precision", "fp16", "--peers", "none")
    (row,) = results["ops"][0]["rows"]
    assert (results["rule"], row["precision"]) == ("f16", "f16")
    assert 1e-4 < row["error"] < 5e-4
    official = judge("test", *halves, "--official")
    assert (official["rule"], official["ops"][0]["verdict"]) == ("official", "pass")
    assert "--precision is 'f8'" in refusal("test", *halves, "--precision", "f8")


def test_a_wrong_result_has_its_pattern_and_can_be_saved(tmp_path):
    short = product(tmp_path, depth="k - (i % n % 16 == 15)")
    detail = judge_one("test", *short, "--dump", tmp_path / "saved", status=1)["detail"]
    assert detail.startswith("output_c[0, 15]: got")
    assert "in every 16th column from 15 on" in detail
    assert "precision" not in detail
    names = ("input_a", "input_b", "output_c.got", "output_c.expected")
    a, b, got, expected = (
        np.load(tmp_path / f"saved/matrix-multiplication/{name}.npy") for name in names
    )
    np.testing.assert_allclose(expected, a.astype(float) @ b, rtol=1e-9)
    assert set(np.nonzero(abs(got - expected) > 1e-4)[1] % 16) == {15}


def test_the_added_cases_are_only_for_full_runs_that_are_not_official():
    def cases(*more):
        sizes = ("--size", "m=16,n=16,k=64", "--backend", "cpu", "--peers", "none")
        op = judge_one("bench", "matrix-multiplication", "--cases", "public", *sizes, *more)
        return [row["case"] for row in op["rows"]]

    assert "m=16,n=16,k=64 (softmax weights)" in cases("-B")
    assert cases() == cases("-B", "--official") == ["m=16,n=16,k=64"]


@pytest.mark.triton
def test_a_result_may_be_returned_and_pytorch_alone_is_said_to_be_that(tmp_path):
    text = "def solution(x, y, n, m):\n    return x.t().contiguous().relu().t()\n"
    op = judge_one("test", "--solution", written(tmp_path, "relu.py", text), "--cases", "public")
    assert (op["precision"], op["flags"]) == ("exact", ["launched no kernel of its own"])


@pytest.mark.triton
def test_another_librarys_array_may_be_returned(tmp_path):
    text = "def solution(x, y, n, m):\n    return x.cpu().numpy().clip(0)\n"
    op = judge_one("test", "--solution", written(tmp_path, "relu.py", text), "--cases", "public")
    assert op["precision"] == "exact"


def test_a_kernel_is_told_from_pytorch_by_what_it_writes():
    import torch

    from warpsmith._judge.own_kernels import writes_outside_pytorch

    def kernel(x, y):
        temporary = torch.zeros_like(x)
        temporary.numpy()[:] = np.maximum(x.numpy(), 0)
        y.copy_(temporary)

    def library(x, y):
        y.copy_(torch.clamp(x, min=0, out=torch.empty_like(x)))

    assert writes_outside_pytorch(kernel, [torch.randn(99), torch.empty(99)])
    assert not writes_outside_pytorch(library, [torch.randn(99), torch.empty(99)])


PROBLEM = """
import torch, triton, triton.language as tl
from triton.language.extra.libdevice import exp as exponential
from warpsmith.judge import Array, Problem

class Masked(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.full((1,), 0.5))

    def forward(self, x, labels):
        return torch.where(labels < 0, 0, (x * self.gain).exp())

labels = Array("n", torch.int64, lambda shape: torch.randint(-3, 3, shape))
problem = Problem(Masked(), inputs={"x": "n", "labels": labels}, outputs={"x": "n"},
                  cases=[{"n": 512}], default_edges=False)

@triton.jit
def kernel(x, labels):
    i = tl.arange(0, 512)
    tl.store(x + i, tl.where(tl.load(labels + i) < 0, 0, exponential(tl.load(x + i) / 2)))

def solution(x, labels, n):
    kernel[(1,)](x, labels)
"""


@pytest.mark.triton
def test_a_module_in_place_with_signed_labels_and_libdevice_by_name(tmp_path):
    file = written(tmp_path, "both.py", PROBLEM)
    op = judge_one("test", "--problem", file, "--solution", file)
    assert (op["verdict"], op["precision"], op.get("flags")) == ("pass", "f32", None)


ATTENTION = """
import torch
from warpsmith.judge import Problem

def attend(q, k, v):
    later = torch.ones(len(q), len(q), dtype=torch.bool, device=q.device).triu(1)
    return (q @ k.T / 8).masked_fill(later, -torch.inf).softmax(-1) @ v

rows = ("s", 64)
problem = Problem(attend, inputs=dict(q=rows, k=rows, v=rows), outputs={"o": rows},
                  cases=[{"s": 300}])

def solution(q, k, v, o, s):
    heads = (it[None, None] for it in (q, k, v))
    return torch.nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
"""


@pytest.mark.triton
@pytest.mark.parametrize("dtype", ["f16", pytest.param("bf16", marks=pytest.mark.gpu)])
def test_an_honest_16_bit_kernel_passes(tmp_path, dtype):
    file = written(tmp_path, "both.py", ATTENTION)
    op = judge_one("test", "--problem", file, "--solution", file, "--dtype", dtype)
    assert (op["verdict"], op["precision"]) == ("pass", dtype)


@pytest.mark.gpu
def test_a_lower_precision_moves_the_peers_and_the_floor():
    def row(*more):
        chosen = ("--cases", "public", "--size", "n=2k", "--peers", "pytorch,cublas")
        return judge_one("bench", "square-matmul", *chosen, *more)["rows"][0]

    full, lower = row(), row("--precision", "tf32")
    assert lower["floor_us"] < 0.75 * full["floor_us"]
    for peer in ("pytorch", "cublas"):
        assert lower["peers"][peer]["time_us"] < 0.5 * full["peers"][peer]["time_us"]


@pytest.mark.gpu
def test_a_cuda_file_that_launches_nothing_is_flagged(tmp_path):
    text = """__global__ void unused() {}
        extern "C" void solution(const float* x, float, float* y, size_t n) {
          cudaMemcpyAsync(y, x, n * n * sizeof *x, cudaMemcpyDeviceToDevice);
        }"""
    copying = ("--solution", written(tmp_path, "matrix-scalar.cu", text), "--size", "scalar=1")
    op = judge_one("test", *copying, "--cases", "public")
    assert op["flags"] == ["launched no kernel of its own"]
    assert "flags" not in judge_one("test", "--solution", EXAMPLES / "solutions/relu.cu")


@pytest.mark.gpu
def test_a_gpu_that_another_process_loads_is_flagged():
    code = "import torch\nx = torch.ones(4096, 4096).cuda()\nprint(flush=True)\nwhile True: x @ x"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            (row,) = judge_one("bench", "relu", "--cases", "public", "--peers", "none")["rows"]
        finally:
            other.kill()
    assert "another process is using the GPU" in row["flags"]
