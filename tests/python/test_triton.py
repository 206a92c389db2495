"""The Triton back end: users' files, the built-in solutions, and torch.compile as a peer."""

import ast
import json
import os
import subprocess
import sys

import pytest

from running import EXAMPLES, ROOT, has_gpu, in_a_new_python, judge, judge_one, listed, refusal, run

pytestmark = pytest.mark.triton

SWISH = (EXAMPLES / "solutions/swish.py").read_text()
QUICK = ("--cases", "public", "--size", "n=64,m=64")
INTERPRETED = {"TRITON_INTERPRET": "1"}


def with_triton():
    return [op["name"] for op in listed() if "triton" in op["backends"]]


def test_the_list_names_the_ops_that_have_a_solution():
    from warpsmith._triton import SOLUTIONS

    assert set(with_triton()) == set(SOLUTIONS) and len(SOLUTIONS) == 59
    assert [op["name"] for op in json.loads(run("list", "-T", "--json").stdout)] == with_triton()


# Each has the kernels and tiles of an op that is not named here. The interpreter is slow, so it
# takes only their public case.
TWINS = {
    *("selu", "sigmoid", "swish", "rms-norm", "l1-norm", "mean-subtract"),
    *("sum-dim", "min-dim", "product-dim", "argmax", "avg-pool-3d", "max-pool-1d", "max-pool-2d"),
    *("symmetric-matmul", "upper-trig-matmul", "matmul-3d", "matmul-4d", "matmul-swish-scaling"),
}


@pytest.mark.parametrize("twins", [False, True])
def test_the_built_in_solutions_pass(twins):
    ops = [op for op in with_triton() if (op in TWINS) == twins]
    results = judge("test", "-T", *ops, "--cases", "public" if twins and not has_gpu() else "all")
    assert [op["name"] for op in results["ops"] if op["verdict"] == "pass"] == ops
    assert not any("left out" in note for note in results["notes"])
    assert {op["backend"] for op in results["ops"]} == {"triton"}


def test_layer_norm_of_a_large_constant_is_zero():
    code = """import os, torch
device = "cuda" if torch.cuda.is_available() else "cpu"
os.environ["TRITON_INTERPRET"] = "1" if device == "cpu" else "0"
from warpsmith._triton import SOLUTIONS
for n in (250, 20_001):
    x = torch.full((3, n, 1, 1), 98765.4, device=device)
    y, ones = torch.ones_like(x), torch.ones_like(x[0])
    SOLUTIONS["layer-norm"](x, ones, 0 * ones, y, *x.shape)
    print(y.abs().max().item())"""
    assert in_a_new_python(code).split() == ["0.0", "0.0"]


def test_an_op_without_a_solution_says_so():
    assert "not implemented" in judge_one("test", "-T", "array-sort", status=2)["detail"]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_the_built_in_solutions_pass_in_16_bits(dtype):
    ops = ("gelu", "softmax", "argmax", "gemm-relu", "attention")
    assert judge("test", "-T", *ops, "--dtype", dtype)["totals"]["pass"] == len(ops)


@pytest.mark.gpu
@pytest.mark.parametrize(("op", "most"), [("symmetric-matmul", 2), ("scaled-dot-attention", 2.5)])
def test_results_whose_terms_cancel_are_not_done_twice(op, most):
    """The public inputs of these ops give many results near zero, which the split does not harm."""
    options = ("--cases", "public", "--peers", "warpsmith")
    (row,) = judge_one("bench", "-T", op, *options)["rows"]
    assert row["time_us"] < most * row["peers"]["warpsmith"]["time_us"]


def test_the_built_in_kernels_compile_for_hopper():
    done = subprocess.run(
        [sys.executable, ROOT / "tests/python/triton_compile.py", "90"],
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    kernels = [json.loads(line) for line in done.stdout.splitlines()]
    sources = "".join(file.read_text() for file in (ROOT / "python/warpsmith/_triton").glob("*.py"))
    declared = {
        node.name
        for node in ast.parse(sources).body
        if any(ast.unparse(d).startswith("kernel(") for d in getattr(node, "decorator_list", ()))
    }
    assert {kernel["kernel"] for kernel in kernels} == declared
    products = {
        *("_halves_kernel", "_direct_kernel", "_redo_kernel", "_toeplitz_kernel"),
        *("_attention_kernel", "_split_attention_kernel"),
    }
    for kernel in kernels:
        assert kernel["wgmma"] == (kernel["kernel"] in products), kernel
        assert kernel["stack"] <= 128, kernel
        assert kernel["wide_loads"] or kernel["kernel"] != "_map_kernel", kernel


def test_stubs_are_python_with_the_signature_and_contract(tmp_path):
    assert run("new", "all", "-T", "-o", tmp_path).returncode == 0
    for op in listed():
        function = ast.parse((tmp_path / f"{op['name']}.py").read_text()).body[-1]
        names = [part.split()[-1] for part in op["signature"].rstrip(")").split(",")]
        assert [argument.arg for argument in function.args.args] == names
    assert "shape is in host memory" in (tmp_path / "argmax.py").read_text()
    assert judge("test", "--solutions", tmp_path)["totals"]["stub"] == len(listed())
    assert "is for the triton back end" in refusal("new", "relu", "--cpp", "-o", tmp_path / "a.py")
    assert "runs on the cuda back end" in refusal(
        "test", "-T", "--solution", EXAMPLES / "solutions/relu.cu"
    )


TOO_MANY_STAGES = SWISH.replace(
    "    tl.store(",
    "    for step in tl.range(count, num_stages=80):\n"
    "        x += tl.load(x_ptr + step * BLOCK + i)\n"
    "    tl.store(",
)


@pytest.mark.parametrize(
    ("text", "verdict", "messages"),
    [
        (SWISH.replace("count)\n", "count\n"), "build error", ["swish.py", "SyntaxError"]),
        (SWISH.replace(", m: int", ""), "build error", ["needs: def solution(input, output, n"]),
        (SWISH.replace("BLOCK=1024", "BLOCK=1000"), "build error", ["line 13", "power of 2"]),
        (TOO_MANY_STAGES, "build error", ["out of resource: shared memory"]),
        (SWISH.replace("1024),)", "1024), 65536)"), "crash", ["line 13"]),
    ],
    ids=["syntax", "signature", "compiler", "shared memory", "grid"],
)
def test_faults_are_shown(tmp_path, text, verdict, messages):
    (tmp_path / "swish.py").write_text(text)
    op = judge_one("test", "--solution", tmp_path / "swish.py", *QUICK, status=1)
    assert op["verdict"] == verdict
    assert all(message in op["detail"] for message in messages), op["detail"]


TYPICAL = """
import time

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from neighbour import BLOCKS

# Stands for a slow compiler.
triton.knobs.runtime.jit_cache_hook = lambda **_: time.sleep(1.1)


@triton.autotune([triton.Config({"BLOCK": block}) for block in BLOCKS], key=["count"])
@triton.jit
def tanh(x_ptr, y_ptr, count, BLOCK: tl.constexpr):
    for first in range(0, count, BLOCK):
        i = first + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + i, mask=i < count)
        tl.store(y_ptr + i, libdevice.tanh(x) + 0 * x.sum(), mask=i < count)


def solution(input, output, n, m):
    print("hello")
    result = torch.empty(n, m, device="cuda")
    tanh[lambda meta: (1,)](input, result, n * m)
    output.copy_(result)
"""


def test_a_typical_file_passes_and_compiling_is_off_the_clock(tmp_path):
    folder = tmp_path / "$(touch made) é'"
    folder.mkdir()
    (folder / "neighbour.py").write_text("BLOCKS = (1024, 2048)\n")
    (folder / "tanh.py").write_bytes(b"\xef\xbb\xbf" + TYPICAL.replace("\n", "\r\n").encode())
    done = run("bench", "--solutions", folder, *QUICK, "--timeout", 2, "--peers", "none", "--json")
    (op,) = (op for op in json.loads(done.stdout)["ops"] if op["name"] == "tanh")
    assert op["verdict"] == "pass", op["detail"]
    assert "hello" in done.stderr
    assert [row["time_us"] < 1000 for row in op["rows"]] == [True] * has_gpu()
    assert {file.name for file in folder.iterdir()} == {"neighbour.py", "tanh.py"}


def test_the_interpreter_is_labelled_and_never_timed():
    done = run("compare", "relu", "-T", "--cases", "public", env=INTERPRETED)
    assert done.returncode == 0
    assert "(interpreter)" in done.stdout
    assert "nothing is timed" in done.stdout
    assert "relu  triton    pass" in done.stdout
    assert "time us" not in done.stdout


def test_a_grid_that_is_too_slow_to_interpret_is_named_and_no_timeout(tmp_path):
    (tmp_path / "swish.py").write_text(SWISH.replace("1024", "1"))
    arguments = ("test", "--solution", tmp_path / "swish.py", "--cases", "public")
    results = judge(*arguments, env=INTERPRETED, status=2)
    assert results["totals"]["skipped"] == 1
    assert "was left out: the interpreter is too slow" in results["notes"][-1]


def test_shapes_and_ranks_are_passed_in_the_c_order(tmp_path):
    (tmp_path / "argmax.py").write_text(
        "import torch\n"
        "def solution(input, dim, output, shape, ndim):\n"
        "    assert (shape.dtype, shape.device.type) == (torch.int32, 'cpu')\n"
        "    assert (shape.tolist(), ndim) == (list(input.shape), input.dim())\n"
        "    output.copy_(input.argmax(dim))\n"
    )
    assert judge_one("test", "--solution", tmp_path / "argmax.py")["verdict"] == "pass"


def test_without_triton_the_ops_are_skipped_with_the_reason(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('none here')")
    op = judge_one("test", "relu", "-T", env={"PYTHONPATH": str(tmp_path)}, status=2)
    assert "cannot import PyTorch and Triton (none here)" in op["detail"]


@pytest.mark.gpu
def test_compare_shows_cuda_triton_and_the_peers_side_by_side():
    (row,) = judge_one("compare", "hinge-loss", "--cases", "public")["rows"]
    assert {"triton", "pytorch", "torch.compile"} <= set(row["peers"])
    # Eager PyTorch takes three passes, and a compiled form one.
    assert row["peers"]["torch.compile"]["time_us"] < 0.7 * row["peers"]["pytorch"]["time_us"]
    (row,) = judge_one("bench", "-T", "relu", "--cases", "public", "--peers", "warpsmith")["rows"]
    assert "warpsmith" in row["peers"]


def test_torch_compile_is_a_peer(tmp_path):
    env = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "ATEN_CPU_CAPABILITY": "default"}
    results = judge("bench", "leaky-relu", *QUICK, "--peers", "torch.compile", env=env)
    assert results["notes"] == []
    assert "torch.compile" in results["ops"][0]["rows"][0]["peers"]
    assert any("leaky_relu" in file.read_text() for file in tmp_path.rglob("*.py"))
