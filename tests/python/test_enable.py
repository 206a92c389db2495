"""warpsmith.enable(), summary() and `warpsmith run`."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional

import stand_in
import warpsmith
from operand_kinds import normal
from running import EXAMPLES, refusal, run
from warpsmith import _takeover
from warpsmith._takeover import Calls, Summary

gpu = pytest.mark.gpu
pytestmark = pytest.mark.usefixtures("fresh_takeover")


def assert_accurate(got, want):
    assert (got - want).norm() <= 2e-6 * want.norm()


@pytest.mark.skipif(torch.version.cuda is None, reason="PyTorch has no CUDA")
def test_blocks_nest_and_leave_things_as_they_were():
    with warpsmith.enabled():
        with pytest.raises(KeyError), warpsmith.enabled():
            raise KeyError
        assert _takeover._is_enabled
        assert (torch.ones(2, 3) @ torch.ones(3, 1)).tolist() == [[3], [3]]
    assert not _takeover._is_enabled
    assert str(warpsmith.summary()) == "warpsmith saw no CUDA products."


def test_the_summary_groups_calls_by_what_became_of_them():
    small = [Calls("too small to gain", 1, size, 2, 3, 1000, 5) for size in range(1, 6)]
    assert str(Summary((Calls("", 8, 10, 20, 30, 2, 75), *small))).splitlines() == [
        "warpsmith took 2 of 5,002 CUDA products.",
        "Taken: 2, with 75.0% of the arithmetic",
        "           2  8 of (10, 30) @ (30, 20)",
        "Left (too small to gain): 5,000, with 25.0% of the arithmetic",
        *(f"       1,000  ({size}, 3) @ (3, 2)" for size in (1, 2, 3)),
        "       2,000  of 2 more shapes",
    ]


def test_run_gives_a_script_what_python_would(tmp_path):
    (tmp_path / "beside.py").write_text("")
    script = tmp_path / "my script.py"
    script.write_text(
        "import sys, beside\n"
        "print(__name__, sys.argv, sys.path[0], 'torch' in sys.modules)\nexit(3)"
    )
    words = [str(script), "--help", "-q", "--", "a b"]
    done = run("run", *words)
    plain = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, plain.stdout)
    assert done.stderr == "warpsmith saw no CUDA products.\n"
    assert run("run", "-q", "-m", "beside", cwd=tmp_path).stderr == ""
    assert "missing.py does not exist" in refusal("run", "missing.py")
    assert "no module named missing" in refusal("run", "-m", "missing")


@pytest.mark.skipif(torch.version.cuda is None, reason="PyTorch has no CUDA")
def test_run_enables_once_the_script_has_imported_pytorch(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, torch\n"
        "print(sys.modules['warpsmith._takeover']._is_enabled, torch.cuda.is_initialized())\n"
        f"x = torch.ones(2048, 2048, device='{stand_in.DEVICE}')\n"
        "x @ x"
    )
    done = run("run", script)
    assert done.stdout == "True False\n", done.stderr
    assert ("took 1 of 1" if stand_in.DEVICE == "cuda" else "saw no") in done.stderr


@pytest.mark.parametrize("name", ["bert-training", "gpt2-inference", "vit-training", "potential"])
def test_the_benchmark_tells_errors_apart(name, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.syspath_prepend(EXAMPLES / "programs")
    benchmark = __import__("benchmark")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        errors = benchmark.errors(benchmark.build(name, stand_in.DEVICE, small=True))
    assert 0 < errors["warpsmith"] <= 2 * errors["PyTorch"] < 1e-4


PRODUCTS = {
    "@": lambda x, w, b: x @ w.T + b,
    "linear": functional.linear,
    "einsum": lambda x, w, b: torch.einsum("bij,kj->kbi", x, w) * b[0],
    "bmm": lambda x, w, b: torch.bmm(x.mT, x) + w[0] * b[0],
    "baddbmm": lambda x, w, b: torch.baddbmm(b, x, w.T.expand(2, -1, -1), beta=0.5, alpha=-2),
    "addmm": lambda x, w, b: torch.addmm(x[1] * b[0], x[0], w[:1024]),
}


@gpu
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_are_taken_forward_backward_and_backward_again(name):
    def results(*inputs):
        result = PRODUCTS[name](*inputs)
        first = torch.autograd.grad(result.square().sum(), inputs, create_graph=True)
        return result, first[0], torch.autograd.grad(first[0].square().sum(), inputs[0])[0]

    inputs = [normal(*shape).requires_grad_() for shape in ((2, 2048, 1024), (1536, 1024), (1536,))]
    before, exact = results(*inputs), results(*(x.double() for x in inputs))
    with warpsmith.enabled():
        ours = results(*inputs)
    assert warpsmith.summary().taken > 4 and warpsmith.summary().left == 0
    for got, theirs, want, after in zip(ours, before, exact, results(*inputs), strict=True):
        assert (got - want).norm() <= 2 * (theirs - want).norm()
        assert got.stride() == theirs.stride() and not got.equal(theirs) and after.equal(theirs)


@gpu
def test_calls_that_are_left_say_why_and_keep_their_bits():
    def products():
        torch.set_float32_matmul_precision("high")
        rounded = [x @ x, functional.linear(x, x, x[0])]
        torch.set_float32_matmul_precision("highest")
        others = [x.to(dtype) for dtype in (torch.half, torch.double, torch.cfloat)]
        return [*rounded, *(y @ y for y in others), x[:8, :8] @ x[:8, :8], x[:2] @ x]

    x = normal(4096, 4096)
    before = products()
    with warpsmith.enabled():
        after = products()
    assert {calls.reason for calls in warpsmith.summary().calls} == {
        "the program allows TF32",
        "not float32",
        "too small to gain",
        "cuBLAS is about as fast at this shape",
    }
    assert list(map(torch.equal, after, before)) == [True] * len(before)


@gpu
def test_threads_streams_graphs_and_compiled_code():
    def layer(x):
        return functional.linear(x, weight, bias).relu() @ weight

    def on_a_new_stream(x):
        with torch.cuda.stream(torch.cuda.Stream()):
            return layer(x * 2).cpu()

    weight, bias, x = normal(2048, 1024), normal(2048), normal(4096, 1024)
    warpsmith.enable()
    want = layer(2 * x).cpu()
    with ThreadPoolExecutor(4) as pool:
        assert all(got.equal(want) for got in pool.map(on_a_new_stream, [x] * 8))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = layer(x)
    x *= 2
    graph.replay()
    assert captured.cpu().equal(want)
    assert_accurate(torch.compile(layer)(x).cpu(), want)
    assert (warpsmith.summary().taken, warpsmith.summary().left) == (22, 0)


@gpu
def test_without_memory_for_scratch_pytorch_multiplies():
    x, out = normal(8192, 8192), normal(8192, 8192)
    want = x @ x
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 1.5 * x.nbytes
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with warpsmith.enabled():
            torch.mm(x, x, out=out)
        with pytest.raises(torch.OutOfMemoryError, match=r"^matmul: .*out of memory"):
            warpsmith.matmul(x, x)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert out.equal(want)
    assert [calls.reason for calls in warpsmith.summary().calls] == [
        "there was no memory for scratch"
    ]


@gpu
def test_an_untuned_gpu_is_timed_before_anything_is_taken(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import torch\n"
        "x = torch.ones(4096, 4096, device='cuda')\n"
        "x.clone().addmm_(x, x), x[:512] @ x\n"
        "assert (x @ x).eq(4096).all()"
    )
    done = run("run", script, env={"WARPSMITH_PORTABLE": "1"})
    assert done.returncode == 0, done.stderr
    assert "has not been timed yet): 1," in done.stderr and "not tuned for): 1," in done.stderr


@gpu
def test_pytorchs_own_samples_agree_when_every_product_is_taken():
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    names = "mm bmm addmm baddbmm addbmm matmul __rmatmul__ einsum tensordot inner linalg.multi_dot"
    names += " nn.functional.linear nn.functional.bilinear linalg.matrix_power"

    def outcome(op, sample):
        try:
            return op(sample.input, *sample.args, **sample.kwargs)
        except Exception as error:
            return repr(error)

    for op in (op for op in op_db if op.name in names.split()):
        samples = list(op.reference_inputs("cuda", torch.float32))
        samples += [sample.noncontiguous() for sample in samples]
        samples += (
            [bad.sample_input for bad in op.error_inputs("cuda")] if op.error_inputs_func else []
        )
        for sample in samples:
            want = outcome(op, sample)
            _takeover._redirect(always=True)
            got = outcome(op, sample)
            warpsmith.disable()
            if isinstance(want, str):
                assert got == want
            else:
                bound = 1e-5 * (1 + want.nan_to_num().abs().max().item()) if want.numel() else 0
                torch.testing.assert_close(
                    got, want, rtol=0, atol=bound, equal_nan=True, check_stride=True, msg=op.name
                )
    assert warpsmith.summary().taken > 200
