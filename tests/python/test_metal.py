"""The Metal back end: on Metal where there is one, and elsewhere on the stand-in in tests/metal."""

import re
import sys

import pytest

from running import BUILD, EXAMPLES, ROOT, judge, judge_one, listed, refusal, run

SHADERS = ROOT / "src/backends/metal/shaders"
ON_A_MAC = sys.platform == "darwin"
# The stand-in's compiler counts against the limit of a user's first run.
METAL = ("--backend", "metal", "--timeout", "120")
RMS_NORM = (EXAMPLES / "metal/rms-norm.metal").read_text()
FROBENIUS_NORM = (EXAMPLES / "metal/frobenius-norm.metal").read_text()
A_FEW_ROWS = ("--cases", "public", "--size", "B=5,N=1021")
BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);"

stand_in_only = pytest.mark.skipif(ON_A_MAC, reason="about the stand-in")


@pytest.fixture
def metal(monkeypatch):
    if ON_A_MAC:
        monkeypatch.delenv("WARPSMITH_METAL_WORKER")
    else:
        monkeypatch.setenv("WARPSMITH_METAL_WORKER", str(BUILD / "bin/metal-stand-in"))
    done = run("test", "edge-detect", *METAL)
    if "needs clang++" in done.stderr or "no GPU of Apple silicon" in done.stderr:
        pytest.skip(done.stderr)


def with_shaders():
    return {op["name"] for op in listed() if "metal" in op["backends"]}


def edited(text, old, new):
    assert text.count(old) == 1, old
    return text.replace(old, new)


def judge_text(folder, op, text, *arguments, **options):
    file = folder / f"{op}.metal"
    file.write_text(text)
    return judge_one("test", "--solution", file, *METAL, *arguments, **options)


def test_list_names_the_shaders_and_how_far_they_are_verified():
    families = ("rowwise", "reduce")
    others = {"matrix-vector", "conv-1d", "avg-pool-1d", "grayscale"}
    assert with_shaders() >= {op["name"] for op in listed() if op["family"] in families} | others
    assert len(with_shaders()) == 40
    assert "verified on the CPU, and have not run on Apple hardware" in run("list").stdout


def test_every_shader_passes_and_other_ops_are_not_implemented(metal):
    for op in judge("test", *METAL)["ops"]:
        if op["name"] in with_shaders():
            assert (op["verdict"], op["backend"]) == ("pass", "metal"), op
        else:
            assert op["verdict"] == "skipped"
            assert "not implemented" in op["detail"]


@pytest.mark.parametrize(
    ("ops", "size"),
    [
        (["relu", "diagonal-matmul"], "n=2049,m=2051"),
        (["conv-1d"], "N=4200001,K=3"),
        (["argmax"], "shape=33001x2x125,dim=1"),
        (["softmax", "argmin"], "shape=2x3001x131,dim=1"),
        (["batch-norm"], "B=1999,F=2,D1=3,D2=7"),
        (["mse-loss"], "shape=2200001"),
    ],
)
def test_grids_that_wrap_and_lines_in_many_parts(metal, ops, size):
    results = judge("test", *ops, *METAL, "--cases", "public", "--size", size)
    assert [op["verdict"] for op in results["ops"]] == ["pass"] * len(ops)


@stand_in_only
@pytest.mark.parametrize(
    ("op", "file", "old", "new"),
    [
        ("matrix-vector", "lines.h", f"{BARRIER}  // All states", "//"),
        ("sum-dim", "lines.h", f"{BARRIER}  // All have read", "//"),
        ("conv-1d", "conv.metal", f"{BARRIER}  // The stage", "//"),
        ("conv-1d", "conv.metal", f"{BARRIER}  // All have read", "//"),
        ("grayscale", "map.h", "first < count;", "first + kPack <= count;"),
        ("matrix-vector", "lines.h", "lane >= at.live", "at.live < kPack"),
        ("grayscale", "pack.h", "if (live > 1) to[1]", "to[1]"),
        ("matrix-vector", "lines.h", "bit < kSimdWidth;", "bit < kSimdWidth / 2;"),
        ("max-normalize", "rowwise.metal", "largest >= as_type<uint>(1.0f)", "true"),
    ],
    ids=[
        "no barrier after a write",
        "no barrier after a read",
        "no barrier after a stage",
        "no barrier before a stage",
        "dropped tail of a map",
        "dropped tail of a row",
        "write past the end",
        "half a SIMD group",
        "relies on subnormals",
    ],
)
def test_a_broken_shader_fails_under_every_schedule(metal, tmp_path, op, file, old, new):
    (tmp_path / file).write_text(edited((SHADERS / file).read_text(), old, new))
    for seed in ("1", "2") if BARRIER in old else ("1",):
        env = {"TENSOR_SHADER_DIR": str(tmp_path), "STAND_IN_SEED": seed}
        results = judge("test", op, *METAL, "--cases", "edge", env=env, status=1)
        assert results["ops"][0]["verdict"] == "wrong"
        assert str(tmp_path) in " ".join(results["notes"])


def test_an_error_in_a_shader_names_its_file_and_line(metal, tmp_path):
    (tmp_path / "image.metal").write_text('#include "map.h"\n\nno_such_type f();\n')
    env = {"TENSOR_SHADER_DIR": str(tmp_path)}
    op = judge_one("test", "grayscale", *METAL, env=env, status=1)
    assert op["verdict"] == "build error"
    assert re.search(r"image\.metal:3:.*no_such_type", op["detail"])
    assert "not a folder" in refusal("test", "relu", *METAL, env={"TENSOR_SHADER_DIR": "absent"})


def test_the_examples_pass(metal, tmp_path):
    assert judge_text(tmp_path, "rms-norm", RMS_NORM, *A_FEW_ROWS)["verdict"] == "pass"
    assert judge_text(tmp_path, "frobenius-norm", FROBENIUS_NORM, "--strict")["verdict"] == "pass"


def test_a_stub_is_recognised_and_passes_once_it_is_filled_in(metal, tmp_path):
    folder = tmp_path / 'it\'s "mine" é'
    assert run("new", "leaky-relu", "--backend", "metal", "-o", folder).returncode == 0
    stub = (folder / "leaky-relu.metal").read_text()
    assert judge_text(folder, "leaky-relu", stub, status=1)["verdict"] == "stub"
    (folder / "mine.h").write_text("inline float f(float x, float a) { return x > 0 ? x : a * x; }")
    body = "if (index < n * m) output[index] = f(input[index], alpha);"
    text = '#include "mine.h"\n' + edited(stub, "// Your code goes here.", body)
    assert judge_text(folder, "leaky-relu", text, "--strict")["verdict"] == "pass"


def test_the_stub_of_every_op_compiles(metal, tmp_path):
    run("new", "all", "--backend", "metal", "-o", tmp_path)
    stubs = [file.read_text() for file in tmp_path.glob("*.metal")]
    assert len(stubs) == len(listed())
    kernels = "".join(
        re.sub(r"//.*", "", stub).replace("solution", f"stub{i}") for i, stub in enumerate(stubs)
    )
    assert judge_text(tmp_path, "rms-norm", RMS_NORM + kernels, *A_FEW_ROWS)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("old", "new", "verdict", "message"),
    [
        ("groups(B)", "groups(rows)", "build error", "rms-norm.metal:3: rms-norm has no parameter"),
        ("launch solution", "launch other", "build error", "no kernel named other"),
        ("threads(256)", "threads(64, 64)", "build error", "has 4096 threads"),
        ("groups(B)", "groups(B - 1)", "wrong", "not written"),
        ("float squares =", "double squares =", "build error", "double"),
        ("const device float* x", "const float* x", "build error", "address space"),
        ("const device float* x", "const threadgroup float* x", "build error", "threadgroup|3"),
        ("rsqrt(", "log1p(", "build error", "log1p"),
    ],
)
def test_a_mistake_in_a_file_is_named(metal, tmp_path, old, new, verdict, message):
    op = judge_text(tmp_path, "rms-norm", edited(RMS_NORM, old, new), status=1)
    assert op["verdict"] == verdict
    assert re.search(message, op["detail"])


@stand_in_only
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (BARRIER, "", "got"),
        (BARRIER, f"if (simd < 7) {BARRIER}", "divergent barrier"),
        ("squares = simd_sum(squares);", "if (lane < 9) squares = simd_sum(squares);", "divergent"),
        ("mem_threadgroup", "mem_device", "lacks mem_flags::mem_threadgroup"),
        ("sums[8]", "sums[9000]", "32768 bytes"),
        ("sums[8]", "sums[7]", "signal"),
        ("buffer(3)", "buffer(9)", "nothing is bound"),
        ("uint row", "uint2 row_", "same number of axes"),
        ("kernel void", "float limit = 1;\nkernel void", "must be `constant`"),
        ("kernel void", "struct S {};\nvoid f(const S& s);\nkernel void", "address space"),
        ("float squares =", "auto [a, b] = float2(1);\nfloat squares =", "C++17"),
    ],
)
def test_the_stand_in_refuses_what_metal_does_not_promise(metal, tmp_path, old, new, message):
    text = edited(RMS_NORM, old, new)
    assert message in judge_text(tmp_path, "rms-norm", text, "--cases", "edge", status=1)["detail"]


@stand_in_only
def test_the_stand_in_refuses_a_buffer_that_is_misaligned_for_its_type(metal, tmp_path):
    text = edited(FROBENIUS_NORM, "device float* Y [[buffer(1)]]", "device float4* V [[buffer(1)]]")
    text = edited(text, "Y[index]", "((device float*)V)[index]")
    assert "a multiple of 16" in judge_text(tmp_path, "frobenius-norm", text, status=1)["detail"]


def test_a_write_outside_the_scratch_is_wrong(metal, tmp_path):
    text = edited(FROBENIUS_NORM, "32 * 4", "31 * 4")
    op = judge_text(tmp_path, "frobenius-norm", text, status=1)
    assert "outside its scratch, at byte 124" in op["detail"]


@stand_in_only
def test_the_stand_in_gives_no_times(metal):
    results = judge("bench", "grayscale", *METAL, "--cases", "public")
    assert results["ops"][0]["verdict"] == "pass"
    assert not results["ops"][0]["rows"]
    assert "nothing is timed" in " ".join(results["notes"])


@stand_in_only
@pytest.mark.parametrize("timer", [(), ("--warm",)])
def test_a_time_is_the_gpus_own_for_the_solutions_launches_alone(metal, timer):
    file = EXAMPLES / "metal/frobenius-norm.metal"
    arguments = ("--solution", file, *METAL, "--cases", "public", "--size", "size=999", *timer)
    results = judge("bench", *arguments, env={"STAND_IN_US": "7"})
    (row,) = results["ops"][0]["rows"]
    assert (row["time_us"], row["peers"]) == (14, {})
    assert results["ceilings"]["metal"]["empty_us"] == 7


def test_metal_is_the_default_without_cuda(metal):
    results = judge("test", "grayscale", "--cases", "public")
    if not results["about"]["driver"]:
        assert results["ops"][0]["backend"] == "metal"


@stand_in_only
def test_without_metal_a_file_is_skipped_with_the_reason():
    op = judge_one("test", "--solution", EXAMPLES / "metal/rms-norm.metal", status=2)
    assert op["verdict"] == "skipped"
    assert "needs macOS" in op["detail"]
    assert "needs macOS" in refusal("test", "relu", *METAL)
