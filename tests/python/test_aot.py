"""`warpsmith aot`, as far as it goes without a driver. tests/deploy launches what it writes."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys

import pytest

from deploying import HERE, KERNELS, MATMUL, SOFTMAX, SPREAD, WIDTHS, built, needs_launcher
from running import EXAMPLES, PROGRAM, ROOT, has_gpu, refusal, run
from warpsmith._aot import bundle

pytestmark = pytest.mark.triton

COPY = f"{KERNELS}:copy"
ALL = "sm_80,sm_89,sm_90,sm_100,sm_110,sm_120"


@pytest.fixture(params=["installed", "newest"])
def triton(request):
    """The environment for each release of Triton that is tested."""
    if request.param == "installed":
        return {}
    if not (folder := os.environ.get("NEWEST_TRITON")):
        pytest.skip("NEWEST_TRITON does not name a folder with another Triton")
    return {"PYTHONPATH": folder}


def compile_with(triton, out, *arguments):
    done = run("aot", *arguments, "--out", out, env=triton)
    assert done.returncode == 0, done.stderr
    return done


def meta(folder, stem):
    return json.loads((folder / f"{stem}.meta.json").read_text())


@needs_launcher
def test_every_target_compiles_and_the_fallback_assembles_for_each(triton, tmp_path):
    signature = "*fp32:16, *fp32, i32, fp32, 1024"
    kernel = f"{EXAMPLES}/deploy/softmax.py:softmax"
    compile_with(
        triton, tmp_path, kernel, "--signature", signature, "--arch", ALL, "--strict-hints"
    )
    for target in ALL.split(","):
        about = meta(tmp_path, f"softmax.{target}")
        assert (about["constants"], about["warps"], about["stages"]) == ({"BLOCK": 1024}, 4, 3)
        assert [p["size"] for p in about["parameters"]] == [8, 8, 4, 4, 8, 8]
        assert about["shared"] > 0
        assert (about["triton"] == importlib.metadata.version("triton")) == (not triton)
        assert f".target {target}" in (tmp_path / f"softmax.{target}.ptx").read_text()
        assert (tmp_path / f"softmax.{target}.cubin").read_bytes().startswith(b"\x7fELF")
    about, code = bundle.read(tmp_path / "softmax.bundle")
    assert str(ROOT).encode() not in code
    (fallback,) = (image for image in about["images"] if image["ptx"])
    (tmp_path / "fallback.ptx").write_bytes(code[fallback["offset"] :][: fallback["size"]])
    for target in ("sm_90", "sm_110", "sm_120"):
        subprocess.run(["ptxas", f"-arch={target}", "fallback.ptx"], cwd=tmp_path, check=True)


def test_every_scalar_and_hidden_parameter_is_listed(triton, tmp_path):
    compile_with(triton, tmp_path, f"{KERNELS}:widths", "--signature", WIDTHS, "--arch", "80")
    parameters = meta(tmp_path, "widths.sm_80")["parameters"]
    assert [p["size"] for p in parameters] == [8, 1, 1, 2, 4, 8, 1, 8, 2, 2, 4, 8, 2, 8, 8]
    assert [p["name"] for p in parameters[-3:]] == ["unused", "global_scratch", "profile_scratch"]


def test_descriptors_take_scratch_on_hopper_alone(triton, tmp_path):
    compile_with(triton, tmp_path, MATMUL)
    hopper, ampere = meta(tmp_path, "matmul.sm_90"), meta(tmp_path, "matmul.sm_80")
    assert hopper["shared"] > 48 * 1024
    assert hopper["parameters"][-2]["scratch_size"] >= 3 * 128
    assert ampere["parameters"][-2]["scratch_size"] == 0


def test_host_descriptors_compile_with_and_without_tma(triton, tmp_path):
    compile_with(triton, tmp_path, HERE / "stored/version-1.steps.toml")
    first = [meta(tmp_path, f"two_steps_1.sm_{a}")["parameters"][0]["size"] for a in (80, 90)]
    assert first == [8, 128]


def test_hints_widen_loads_and_the_fallback_is_added_unasked():
    flags = ("--dtypes", "T=fp16,bf16", "--arch", "sm_90a", "--warps", "2", "--name", "cast")
    out = built(COPY, "--signature", "*T:16, *fp32:16, i32:16, 1, BLOCK=1024,", *flags)
    assert "ld.global.v4.b32" in (out / "cast.sm_90.bf16.ptx").read_text()
    assert "ld.global.v" not in (out / "cast.sm_90.bf16.unhinted.ptx").read_text()
    about = meta(out, "cast.sm_80.fp16")
    assert about["constants"] == {"stride": 1, "BLOCK": 1024, "TO": "tl.float32"}
    assert (about["warps"], about["dtypes"]) == (2, {"T": "fp16"})


def test_a_kernel_that_needs_hopper_says_that_it_has_no_fallback(tmp_path):
    done = compile_with(
        {}, tmp_path, COPY, "--signature", "*fp32, *fp32, i32, 1", "--ctas=2", "--arch=90"
    )
    assert "no PTX fallback" in done.stderr
    assert done.stdout == f"{tmp_path}/copy.bundle\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_from_windows_in_an_odd_folder(tmp_path, encoding):
    folder = tmp_path / "my $kernels; é:1"
    folder.mkdir()
    shutil.copy(KERNELS, folder)
    (folder / "Spread.TOML").write_bytes(SPREAD.read_text().replace("\n", "\r\n").encode(encoding))
    compile_with({"TRITON_INTERPRET": "1"}, folder / "out put", folder / "Spread.TOML")
    assert (folder / "out put/spread.bundle").read_bytes() == (
        built(SPREAD) / "spread.bundle"
    ).read_bytes()


def test_a_manifest_of_format_1_keeps_the_interface_that_engines_store():
    about, _ = bundle.read(built(HERE / "stored/version-1.toml") / "spread.bundle")
    state = json.loads((HERE / "stored/version-1.state.json").read_text())
    assert about["node"]["hash"] == state["interface"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([COPY], "signature is missing"),
        ([KERNELS, "--signature", "i32"], "must be FILE.py:FUNCTION"),
        (["absent.py:f", "--signature", "i32"], "absent.py: there is no such file"),
        (["absent.toml"], "absent.toml: there is no such file"),
        ([f"{KERNELS}:cpy", "--signature", "i32"], "did you mean copy?"),
        ([f"{KERNELS}:plain", "--signature", ""], "not decorated with @triton.jit"),
        ([COPY, "--signature", "*fp32, *fp32, i32, 1, 100"], "range must be a power of 2"),
        ([SOFTMAX, "--option", "maxnregs=64"], "did you mean maxnreg?"),
        ([SOFTMAX, "--arch", "sm_99"], "knows sm_99"),
        ([SOFTMAX, "--emit", "tensorRT"], "did you mean tensorrt?"),
        ([SPREAD, "--tune"], "needs a manifest with a [tune] table"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_folder_alone(tmp_path, arguments, message):
    assert message in refusal("aot", *arguments, "--out", tmp_path)
    assert not list(tmp_path.iterdir())


@needs_launcher
def test_missing_headers_and_a_broken_file_are_named(tmp_path):
    emit = ("aot", SPREAD, "--out", tmp_path, "--emit", "tensorrt")
    assert "has no NvInferRuntime.h" in refusal(*emit, env={"TensorRT_ROOT": str(tmp_path)})
    (tmp_path / "broken.py").write_text("import triton\nimport absent\n")
    message = refusal("aot", f"{tmp_path}/broken.py:f", "--signature", "", "--out", tmp_path)
    assert "failed at line 2: ModuleNotFoundError" in message


@needs_launcher
def test_cmake_builds_the_c_example_and_follows_its_kernel(tmp_path):
    source, package = tmp_path / "my source", tmp_path / "package"
    shutil.copytree(EXAMPLES / "deploy", source)
    package.mkdir()
    (package / "warpsmithConfig.cmake").write_text(
        "add_executable(warpsmith::cli IMPORTED)\n"
        f"set_property(TARGET warpsmith::cli PROPERTY IMPORTED_LOCATION [[{PROGRAM}]])\n"
        f"include([[{ROOT}/cmake/TritonKernel.cmake]])\n"
    )

    def cmake(*arguments):
        return subprocess.check_output(["cmake", *arguments], cwd=tmp_path, text=True)

    cmake(
        source,
        "-GNinja",
        "-Bout",
        f"-Dwarpsmith_DIR={package}",
        f"-DWARPSMITH_PYTHON={sys.executable}",
    )
    assert "Compiling the Triton kernel softmax" in cmake("--build", "out")
    assert "no work to do" in cmake("--build", "out")
    (source / "softmax.py").touch()
    assert "Compiling the Triton kernel" in cmake("--build", "out", "--", "-n")
    done = subprocess.run(tmp_path / "out/softmax_example", capture_output=True, text=True)
    if done.returncode == 0:
        assert done.stdout == "0.3333 0.3333 0.3333\n0.0159 0.1173 0.8668\n"
    else:
        assert done.stderr.startswith("CUDA: ") and not has_gpu()
