"""What run-bench.sh builds in a fresh clone, which is quick here as ccache has the objects."""

import ctypes
import os
import re
import shutil

import pytest
from shell import check_it_finds_an_nvcc, sh, without_a_toolkit

from running import ROOT, has_gpu, listed

NVIDIA_SMI = """#!/bin/sh
case $1 in
  --query-gpu=driver_version) echo {} ;;
  -L) echo "GPU 0: a stand-in" ;;
esac
"""


@pytest.fixture
def clone(tmp_path, monkeypatch):
    folder = tmp_path / "clone"
    for name in sh("git", "-C", ROOT, "ls-files").splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, folder / name)
    (folder / ".deps").mkdir()
    (folder / ".deps/cutlass").symlink_to(os.environ["CUTLASS_ROOT"])
    monkeypatch.setenv("CCACHE_BASEDIR", str(folder))
    monkeypatch.delenv("WARPSMITH_ARCH", raising=False)
    monkeypatch.chdir(folder)
    return folder


def compiled(*arguments, **options):
    """The sources that run-bench.sh compiles, by language."""
    found = {"CXX": set(), "CUDA": set()}
    output = sh("./run-bench.sh", *arguments, **options)
    for language, name in re.findall(r"Building (\w+) object \S+\.dir/(\S+)\.o", output):
        found[language].add(name)
    return found


def families_in(library, tmp_path):
    # A copy, as a library that is open would not be opened again.
    copy = shutil.copy(library, tmp_path / f"{library.stat().st_mtime_ns}.so")
    opened = ctypes.CDLL(copy)
    symbols = {"warpsmith_solution_" + op["name"].replace("-", "_"): op for op in listed()}
    return {op["family"] for symbol, op in symbols.items() if hasattr(opened, symbol)}


def test_the_build_grows_with_what_runs_need(clone, tmp_path):
    if has_gpu():
        pytest.skip("it starts on a machine without a GPU")
    library = clone / "build/lib/libwarpsmith.so"
    nothing = {"CXX": set(), "CUDA": set()}
    run = ("relu", "--peers", "none", "--cases", "public")

    first = compiled(*run)
    assert "judge.cpp" in first["CXX"] and not first["CUDA"] and not library.exists()
    assert (clone / "build/lib/libwarpsmith_deploy.a").exists()

    one = compiled("-b", "relu")
    assert families_in(library, tmp_path) == {"elementwise"}
    assert not one["CXX"] & {"judge.cpp", "cli.cpp", "launcher.cpp", "problems/conv.cpp"}
    assert sh("build/bin/warpsmith", "list").count("\n") > len(listed())
    assert "This library lacks rowwise" in sh("cmake", "--install", "build", "--prefix", "prefix")
    assert "did you mean relu" in sh("./run-bench.sh", "-b", "reluu", status=2)

    # A solution's file names its op, and reduce calls rowwise.
    two = compiled("-b", "--solution", "examples/solutions/sum-dim.cu")
    assert {"elementwise", "reduce", "rowwise"} == families_in(library, tmp_path)
    assert not two["CUDA"] & one["CUDA"]

    whole = compiled("-b")
    assert families_in(library, tmp_path) == {op["family"] for op in listed()}
    assert not whole["CUDA"] & (one["CUDA"] | two["CUDA"])
    for arguments in (run, ("-b", "relu"), ("-b", "-a", "80,90", "relu"), ("-b",)):
        assert compiled(*arguments) == nothing, arguments

    (clone / "src/ops/sort/solutions.cpp").touch()
    assert compiled("-b", "relu")["CXX"] == {"sort/solutions.cpp"}


def with_driver(version, tmp_path):
    program = tmp_path / "bin/nvidia-smi"
    program.parent.mkdir(exist_ok=True)
    program.write_text(NVIDIA_SMI.format(version))
    program.chmod(0o755)
    environment = without_a_toolkit()
    return environment | {"PATH": f"{program.parent}{os.pathsep}{environment['PATH']}"}


def test_a_driver_without_a_toolkit_gets_nvcc_from_pypi(clone, tmp_path):
    toolkit = clone / ".deps/cuda"
    said = sh("./run-bench.sh", "-b", "field", **with_driver("570.86.10", tmp_path))
    assert "the driver is 570.86.10, but PyPI's nvcc needs 580" in said
    assert not toolkit.exists() and not (clone / "build/lib/libwarpsmith.so").exists()

    said = sh("./run-bench.sh", "-cb", "-a", "90", "field", **with_driver("580.65.06", tmp_path))
    assert "Installing nvcc from PyPI" in said
    commands = (clone / "build/compile_commands.json").read_text()
    assert f"{toolkit}/bin/nvcc" in commands and "/usr/local/cuda" not in commands
    assert families_in(clone / "build/lib/libwarpsmith.so", tmp_path) == {"field"}
    check_it_finds_an_nvcc("build/bin/warpsmith")
    assert "Launches.need_a_build_for_both_80_and_90 (Skipped)" in sh(
        "ctest", "--test-dir", "build", "--tests-regex", "^Launches"
    )
