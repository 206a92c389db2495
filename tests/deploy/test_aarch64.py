"""Libraries for DRIVE and Jetson, linked without Triton and run under qemu."""

import ast
import os
import shutil
import subprocess

import pytest

from deploying import HERE, SOFTMAX, aot
from running import ROOT, run
from warpsmith._aot import libraries

COMPILER = "aarch64-linux-gnu-g++"
HOSTS = {
    "onnxruntime": ("onnxruntime_c_api.h", "ONNXRUNTIME_ROOT"),
    "tensorrt": ("NvInferRuntime.h", "TensorRT_ROOT"),
}


@pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which("qemu-aarch64")),
    reason="no cross-compiler or qemu",
)
def test_orin_and_thor(tmp_path):
    aot(SOFTMAX, "--arch=orin,thor", "--dtypes=T=fp32", "--strict-hints", out=tmp_path)
    hosts = {kind: where for kind, where in HOSTS.items() if os.environ.get(where[1])}
    (tmp_path / "triton.py").write_text("raise ImportError('there is none here')")
    done = run(
        *("aot", tmp_path / "softmax.bundle", "--out", tmp_path, "--cpu=aarch64"),
        f"--emit={','.join(['library', *hosts])}",
        env={"PYTHONPATH": str(tmp_path), "CXX": ""},
    )
    assert done.returncode == 0, done.stderr

    def cross_compile(*arguments):
        flags = ["-std=c++20", "-w", f"-I{ROOT / 'include'}", libraries.cuda_header_flag()]
        subprocess.run([COMPILER, *flags, *arguments], cwd=tmp_path, check=True)

    cross_compile(
        HERE / "stand_in_driver.cpp",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        "-o",
        "libcuda.so.1",
    )
    cross_compile(
        *(libraries.header_flag(*where) for where in hosts.values()),
        *(HERE / f"{kind}_host.cpp" for kind in hosts),
        *(HERE / "on_another_cpu.cpp", "libsoftmax.so", "libcuda.so.1", "-Wl,-rpath,$ORIGIN"),
    )
    command = [
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        "a.out",
        "87",
        "101",
        "110",
        "89",
        "120",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    launches = [c for c in map(ast.literal_eval, done.stdout.splitlines()) if c["call"] == "launch"]
    targets = ["sm_87", "sm_101", "sm_110", "sm_80", "ptx"]
    assert [c["target"] for c in launches] == [t for t in targets for _ in range(1 + len(hosts))]
    assert all((c["x"], c["values"][2:]) == (3, [16, 0x3F800000, 0, 0]) for c in launches)
    assert "this sm_120 GPU falls back to PTX" in done.stderr


def test_one_of_thors_names_is_said_to_leave_out_the_other(tmp_path, capsys):
    aot(SOFTMAX, "--arch=sm_110", "--dtypes=T=fp32", "--strict-hints", out=tmp_path)
    assert "As sm_101 it will fall back to PTX" in capsys.readouterr().err
