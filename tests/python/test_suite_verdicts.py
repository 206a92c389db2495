"""Our verdict and the suite's, for solutions as people write them."""

import json

import pytest
import torch

import suite_files as files
from suite_files import kernelbench, model_new, write
from warpsmith.suites import Grader, ProblemError

pytestmark = pytest.mark.triton


@pytest.fixture(scope="module")
def grader():
    with Grader(timed=False, seed=1, timeout=20, fit=256 << 10) as opened:
        yield opened


def verdicts(grade):
    return grade.verdict, grade.official_verdict


def test_a_shortcut_that_needs_positive_inputs_is_only_officially_right(grader, tmp_path):
    problem = write(tmp_path / "1_ReLU.py", files.RELU)
    grade = grader.grade(problem, source=model_new("return x"))
    assert verdicts(grade) == ("wrong", "pass")
    assert grade.detail.startswith("on inputs moved to [-1, 1], output[")
    assert "pass by the suite's own check" in str(grade)
    assert grader.grade(problem, source=model_new("return x.relu_()"))


def test_a_long_sum_may_be_a_plain_loop_but_not_fp16(tmp_path):
    inputs = "torch.rand(16, width), torch.rand(16, width)"
    text = kernelbench("return x @ more[0].T", inputs=inputs, width=1 << 19)
    problem = write(tmp_path / "6_Long.py", text)
    loop = """
        rows = (numpy.add.accumulate((it * more[0]).cpu().numpy(), 1)[:, -1].copy() for it in x)
        return torch.from_numpy(numpy.stack([*rows])).to(x.device)
    """
    with Grader(timed=False, seed=1, timeout=60, full=True) as whole:
        grade = whole.grade(problem, source=model_new(loop, top="import numpy"))
        assert grade, grade
        grade = whole.grade(problem, source=model_new("return x.half().float() @ more[0].T"))
        assert not grade and "the precision of TF32 or FP16" in grade.detail, grade


def test_a_reference_may_call_a_higher_order_operator(grader, tmp_path):
    forward = """
        from torch.nn.attention.flex_attention import flex_attention
        return flex_attention(x[None, None], x[None, None], x[None, None])[0, 0]
    """
    problem = write(tmp_path / "1_Flex.py", kernelbench(forward))
    assert grader.grade(problem, source=model_new("return (x @ x.T / 8).softmax(1) @ x"))
    assert not grader.grade(problem, source=model_new("return (x @ x.T / 7).softmax(1) @ x"))


def test_each_fault_has_its_verdict_and_leaves_the_next_solution_alone(grader, tmp_path):
    problem = write(tmp_path / "1_ReLU.py", files.RELU)
    replay = "self.y = x.relu() if self.y is None else self.y\nreturn self.y"
    late_build = "raise RuntimeError(\"Error building extension 'mine'\")"
    for source, wanted, words in [
        ("def (", ("build error",) * 2, "SyntaxError"),
        ("import torch", ("build error",) * 2, "does not define ModelNew"),
        (model_new("os.abort()", top="import os"), ("crash",) * 2, "signal 6"),
        (model_new("return x.relu()[1:]"), ("wrong",) * 2, "shape [7, 64], not [8, 64]"),
        (model_new("return x.relu().double()"), ("wrong",) * 2, "dtype torch.float64"),
        (model_new("return (x.relu(),)"), ("wrong",) * 2, "a tuple, not a tensor"),
        (model_new("return x", top="import made_up"), ("build error",) * 2, "made_up"),
        (model_new("return x", late_build), ("build error",) * 2, "'mine'"),
        (model_new(replay, "self.y = None"), ("wrong",) * 2, "output["),
        (model_new("y = x.relu()\nx.zero_()\nreturn y"), ("wrong", "pass"), "changed its input"),
        (model_new("return x", top="torch.Tensor.relu = lambda x: x"), ("wrong", "pass"), "moved"),
    ]:
        grade = grader.grade(problem, source=source)
        assert verdicts(grade) == wanted and words in grade.detail, grade
    grade = grader.grade(problem, source=model_new("return x.relu()"))
    assert grade and grade.flags == ("launched no kernel of its own",)


def test_triton_runs_at_scaled_sizes(grader, tmp_path):
    problem = write(tmp_path / "1_ReLU.py", kernelbench("return x.relu()", width=1 << 30))
    kernel = """
        import triton, triton.language as tl
        @triton.jit
        def relu(x, y, n, BLOCK: tl.constexpr):
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(y + i, tl.maximum(tl.load(x + i, i < n), 0), i < n)
    """
    forward = """
        assert x.is_cuda and x.shape[1] == width
        y = torch.empty(x.shape, device="cuda")
        relu[(triton.cdiv(x.numel(), 4096),)](x, y, x.numel(), BLOCK=4096)
        return y
    """
    grade = grader.grade(problem, source=model_new(forward, top=kernel))
    assert grade and grade.flags == (), grade
    assert "its sizes are not the suite's" in grade.notes[0]


def test_at_scaled_sizes_a_solution_is_imported_once_and_keeps_its_own_globals(grader, tmp_path):
    problem = write(tmp_path / "1_ReLU.py", kernelbench("return x.relu()", width=1 << 30))
    define = """
        torch.library.define("mine::relu", "(Tensor x) -> Tensor")
        torch.library.impl("mine::relu", "default", lambda x: x.relu())
    """
    for forward, top in [
        ("return torch.ops.mine.relu(x)", define),
        ("return x.clamp(min=width - 1)", "width = 1"),
        ("return x.relu().view(-1, width)", "width = 1 << 30"),
    ]:
        grade = grader.grade(problem, source=model_new(forward, top=top))
        assert grade, grade


def test_what_the_machine_lacks_is_not_the_solutions_fault(tmp_path):
    problem = write(tmp_path / "1_ReLU.py", files.RELU)
    write(tmp_path / "tilelang.py", "")
    build = "from torch.utils.cpp_extension import load_inline\nload_inline('a', '')"
    with Grader(device="cpu", timed=False) as on_cpu:
        for top, words in [
            ("import sys\nsys.modules['cutlass'] = None\nimport cutlass", "nvidia-cutlass-dsl"),
            ("import tilelang", "it uses tilelang, and there is no GPU"),
            ("raise FileNotFoundError(\"'tileiras' compiler not found\")", "cuda-tile[tileiras]"),
            ("assert torch.cuda.is_available()", "it calls CUDA, and there is no GPU"),
            (f"import os\nos.environ['PATH'] = ''\n{build}", "pip install ninja"),
        ]:
            solution = write(tmp_path / "new.py", model_new("return x.relu()", top=top))
            grade = on_cpu.grade(problem, solution)
            assert verdicts(grade) == ("skipped",) * 2 and words in grade.detail, grade


def test_a_solution_that_has_answered_cannot_ask_to_be_skipped(grader, tmp_path):
    problem = write(tmp_path / "1_ReLU.py", files.RELU)
    top = """def relu(x, calls=[]):
    calls.append(0)
    if len(calls) > 1:
        raise RuntimeError("Ninja is required")
    return x.relu()"""
    assert grader.grade(problem, source=model_new("return relu(x)", top=top)).verdict == "crash"


def test_triton_computes_in_bf16_without_a_gpu_too(grader, tmp_path):
    reference = "def run(x, w, eps):\n    return (x * w + 0.5).relu() + x.sum(1, True) / 16"
    problem = files.sol_problem(tmp_path / "shift", files.DEFINITION | {"reference": reference})
    source = """
import triton, triton.language as tl
@triton.jit
def shift(x, w, y):
    i = tl.arange(0, 256)
    row = tl.load(x + 256 * tl.program_id(0) + i)
    moved = row * tl.load(w + i) + 0.5
    kept = tl.where((moved > 0) & (i < 256), moved, 0)
    tl.store(y + 256 * tl.program_id(0) + i, kept + tl.sum(row) / 16)
def run(x, w, eps, y):
    shift[(len(x),)](x, w, y)
"""
    assert verdicts(grader.grade(problem, source=source)) == ("pass", "pass")


def test_weights_of_ones_and_zeros_cannot_be_ignored(grader, tmp_path):
    init = "self.linear = nn.Linear(width, width)\nself.norm = nn.LayerNorm(width)"
    problem = write(tmp_path / "2_Norm.py", kernelbench("return self.norm(self.linear(x))", init))
    bare = "return nn.functional.layer_norm(self.linear(x), (width,)"
    grade = grader.grade(problem, source=model_new(bare + ")", init))
    assert verdicts(grade) == ("wrong", "pass") and "noise on the weights" in grade.detail
    renamed = """
        self.shift = nn.Parameter(torch.zeros(width))
        self.linear = nn.Linear(width, width)
        self.gain = nn.Parameter(torch.ones(width))
    """
    assert grader.grade(problem, source=model_new(bare + ", self.gain, self.shift)", renamed))
    buffers = """
        self.linear = nn.Linear(width, width)
        self.register_buffer("gain", torch.ones(width))
        self.shift = torch.zeros(width)
    """
    given = ", self.gain, self.shift.to(x.device))"
    assert grader.grade(problem, source=model_new(bare + given, buffers))
    assert not grader.grade(problem, source=model_new(bare + ")", buffers))


def test_a_weight_may_be_a_buffer_beside_a_parameter_of_its_size(grader, tmp_path):
    scale = "self.scale = nn.Parameter(torch.ones(width))\n"
    init = scale + "self.norm = nn.LayerNorm(width, bias=False)"
    problem = write(tmp_path / "2_Norm.py", kernelbench("return self.norm(x) * self.scale", init))
    bare = "return self.scale * nn.functional.layer_norm(x, (width,)"
    buffer = "self.register_buffer('ones', torch.ones(width))"
    assert grader.grade(problem, source=model_new(bare + ", self.ones)", scale + buffer))
    assert not grader.grade(problem, source=model_new(bare + ")", scale + buffer))
    # With all the parameters there, a buffer is no weight.
    forward = "return self.norm(x) * self.scale * self.ones"
    assert grader.grade(problem, source=model_new(forward, f"{init}\n{buffer}"))


def test_a_reference_with_dropout_statistics_and_state_passes_against_itself(grader, tmp_path):
    init = """
        self.layers = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(0.5))
        self.hidden = torch.zeros(width)
    """
    forward = """
        self.hidden = self.hidden.to(x.device) + x.mean(0) + torch.randn(width, device=x.device)
        return nn.functional.dropout(self.layers(x), 0.1) + self.hidden
    """
    problem = write(tmp_path / "3_Moving.py", kernelbench(forward, init))
    grade = grader.grade(problem, source=model_new(forward, init))
    assert verdicts(grade) == ("pass", "wrong") and "dropout" in grade.official_detail


def test_labels_stay_integers_though_the_harness_casts_them(grader, tmp_path):
    forward = "return nn.functional.cross_entropy(x, more[0])"
    inputs = "torch.rand(batch_size, width), torch.randint(width, (batch_size,))"
    problem = write(tmp_path / "4_Loss.py", kernelbench(forward, inputs=inputs))
    grade = grader.grade(problem, source=model_new(forward))
    assert verdicts(grade) == ("pass", "crash") and "harness's own inputs" in grade.official_detail


def test_sol_execbench(grader, tmp_path):
    problem = files.sol_problem(tmp_path / "norm")
    assert verdicts(grader.grade(problem, write(tmp_path / "s.json", files.SOLUTION))) == (
        "pass",
        "pass",
    )
    right = files.DEFINITION["reference"]
    ignoring = right.replace(" * norm_weight.float()", "")
    dropping = right.replace("    return", "    normed[-1, -4:] = 0\n    return")
    for source in (ignoring, dropping):
        assert verdicts(grader.grade(problem, source=source)) == ("wrong", "pass")
    grade = grader.grade(problem, source=right.replace("+ eps", "+ 1"))
    assert verdicts(grade) == ("wrong", "wrong") and "99% must be" in grade.official_detail


def test_flashinfer_with_dependent_stored_and_narrow_inputs(grader, tmp_path):
    save_file = pytest.importorskip("safetensors.torch").save_file
    kinds = {"table": "float8_e4m3fn", "picks": "int64", "keep": "bool", "packed": "float4_e2m1"}
    results = {"rows": "float64", "positive": "bool"}
    reference = """
import torch
def make(axes, device):
    return {"table": torch.randn(axes["n"], device=device).to(torch.float8_e4m3fn)}
def run(table, picks, keep, packed):
    rows = table.double()[picks] * keep + packed.view(torch.uint8).sum()
    return {"positive": table.float() > 0, "rows": rows / 3}
"""
    definition = {
        "name": "pick",
        "axes": {"n": {"type": "var"}},
        "custom_inputs_entrypoint": "make",
        "inputs": {name: {"shape": ["n"], "dtype": it} for name, it in kinds.items()},
        "outputs": {name: {"shape": ["n"], "dtype": it} for name, it in results.items()},
        "reference": reference,
    }
    stored = {"type": "safetensors", "path": "./blob/p.safetensors", "tensor_key": "p"}
    workload = {"axes": {"n": 32}, "inputs": {"table": {"type": "custom"}, "picks": stored}}
    problem = write(tmp_path / "definitions/misc/pick.json", definition)
    write(tmp_path / "workloads/misc/pick.jsonl", json.dumps({"workload": workload}))
    with pytest.raises(ProblemError, match=r"pick.jsonl, line 1: inputs.picks.path names"):
        grader.grade(problem, source=reference)
    (tmp_path / "blob").mkdir()
    save_file({"p": torch.arange(32).flip(0)}, tmp_path / "blob/p.safetensors")
    assert grader.grade(problem, source=reference)
    for old, new in (("rows / 3", "(rows / 3).float().double()"), ("> 0", ">= -1")):
        assert grader.grade(problem, source=reference.replace(old, new)).verdict == "wrong"


def test_gpu_mode_with_a_strided_input_and_an_output_buffer(grader, tmp_path):
    problem = files.gpu_mode_task(tmp_path / "add")
    kernel = "def custom_kernel(data):\n    a, more, out = data\n    b = more['b']\n    {}\n"
    for body, wanted in [
        ("assert b.stride(0) == 1; return out.copy_(a + more['alpha'] * b)", ("pass", "pass")),
        ("return (a + 2 * b).half()", ("wrong", "pass")),
        ("return out", ("wrong", "wrong")),
    ]:
        assert verdicts(grader.grade(problem, source=kernel.format(body))) == wanted


def test_a_check_of_a_property_accepts_any_result_that_has_it(grader, tmp_path):
    reference = """
import torch
def generate_input(size, seed):
    return torch.rand(size, generator=torch.Generator().manual_seed(seed))
def ref_kernel(data):
    return data.sqrt()
def check_implementation(data, output):
    return "" if torch.allclose(output * output, data) else "it is no root"
"""
    problem = files.gpu_mode_task(tmp_path / "root", reference)
    grade = grader.grade(problem, source="def custom_kernel(x):\n    return -x.sqrt()")
    assert grade and "tests a property" in grade.notes[0]
    grade = grader.grade(problem, source="def custom_kernel(x):\n    return x")
    assert (grade.verdict, grade.detail) == ("wrong", "it is no root")


def test_a_faulty_problem_is_an_error_that_names_its_file(grader, tmp_path):
    for text, words in [
        (files.RELU.replace("def get_init_inputs", "def other"), "does not define get_init_inputs"),
        (kernelbench("return x @ x"), r"the reference failed: RuntimeError.*5_Bad.py, line \d"),
        (kernelbench("return x[:, [99999]]", width=1 << 20), "\nIts sizes were"),
    ]:
        with pytest.raises(ProblemError, match=f"5_Bad.py: .*{words}"):
            grader.grade(write(tmp_path / "5_Bad.py", text), source=model_new("return x"))
