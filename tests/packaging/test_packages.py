"""The ways to install, each tried from a scratch folder. .ci/run runs this after the build.

They compile the project again, which takes seconds only because ccache has its objects.
"""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from shell import check_it_finds_an_nvcc, sh

import warpsmith
from running import BUILD, EXAMPLES, ROOT

CONSUMER = ROOT / "tests/packaging/consumer"
PRINTED = {
    "ops": "softmax: dim is 3, but the input has rank 2",
    "block": "the mask is 12",
    "judge": "the name 'Not a name' must be lower-case",
    "deploy": "absent.bundle",
}


def pythons():
    """Those of this machine that the package takes, by minor version."""
    found = {}
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (*pyenv.glob("versions/3.*/bin/python"), sys.executable):
        minor = int(sh(python, "-c", "import sys; print(sys.version_info.minor)"))
        if minor >= 10:
            found[minor] = python
    return found


def pip_install(folder, requirement, *options, python=sys.executable, **environment):
    """Into a new virtual environment, whose bin folder it returns."""
    sh(python, "-m", "venv", "--without-pip", folder)
    python = folder / "bin/python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    sh(*pip, "install", "--no-compile", *options, requirement, **environment)
    return folder / "bin"


def check_command(program):
    assert warpsmith.__version__ in sh(program, "--version")
    shutil.copytree(EXAMPLES / "own-problem", "own")
    assert "pass" in sh(program, "test", "relu", "--backend", "cpu")
    # A problem includes the headers and links to the judge.
    assert "pass" in sh(
        program, "test", "--problem", "own/problem.cpp", "--solution", "own/solution.cpp"
    )


def check_workers_use_its_python(scripts):
    """This environment has no PyTorch, and the worker that finds that out names its Python."""
    skipped = sh(scripts / "warpsmith", "test", "relu", "--backend", "pytorch", status=2)
    assert f"{scripts}/python" in skipped and "cannot import" in skipped


def check_extension(python):
    """It loads without any framework, and its checks of the arguments answer."""
    code = "from warpsmith._extension import load; load().Launcher('relu', ['x'])((1,), [], 0)"
    assert "ValueError: relu: 1 inputs and 0 outputs" in sh(python, "-c", code, status=1)


def check_find_package(prefix, parts):
    shutil.copytree(CONSUMER, "consumer")
    settings = (f"-DCMAKE_PREFIX_PATH={prefix}", f"-DPARTS={';'.join(parts)}")
    sh("cmake", "-GNinja", "-Sconsumer", "-Bconsumer/build", *settings)
    sh("cmake", "--build", "consumer/build")
    assert os.path.exists("consumer/build/relu.cpp")
    for part in parts:
        assert PRINTED[part] in sh(f"consumer/build/use_{part}")


def check_stands_alone(prefix):
    """Nothing in it leads back to the checkout."""
    for file in (*(prefix / "bin").iterdir(), *(prefix / "lib").glob("*.so")):
        assert str(ROOT) not in sh("readelf", "--dynamic", file), file
    for file in (prefix / "lib/cmake/warpsmith").iterdir():
        assert str(ROOT) not in file.read_text(), file


def test_cmake_install(tmp_path):
    sh("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved here")
    check_stands_alone(prefix)
    check_command(prefix / "bin/warpsmith")
    check_find_package(prefix, ["ops", "block", "judge", "deploy"])


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if sys.version_info < (3, 12):
        pytest.skip("the wheel is for Python 3.12 and later")
    folder = tmp_path_factory.mktemp("dist")
    sh(ROOT / "scripts/build-wheel.sh", folder)
    (made,) = folder.iterdir()
    return made


def test_the_wheel_is_manylinux_and_serves_the_newest_python(wheel, tmp_path):
    tag = re.fullmatch(r"warpsmith-[\d.]+-cp312-abi3-(manylinux_\w+).*\.whl", wheel.name)
    assert tag, wheel.name
    verdict = sh(ROOT / "build-wheel/tools/bin/auditwheel", "show", wheel)
    assert f'consistent with the following platform tag: "{tag[1]}"' in " ".join(verdict.split())
    found = pythons()
    check_extension(pip_install(tmp_path / "env", wheel, python=found[max(found)]) / "python")


def test_wheel(wheel, tmp_path):
    scripts = pip_install(tmp_path / "env", wheel)
    python = scripts / "python"
    where = sh(python, "-c", "import warpsmith; print(warpsmith.cmake_prefix_path())").strip()
    prefix = tmp_path / where
    assert tmp_path / "env" in prefix.parents

    check_stands_alone(prefix)
    for line in sh("ldd", prefix / "bin/warpsmith").splitlines():
        assert where in line or not any(name in line for name in ("libfmt", "libffi")), line
    check_command(scripts / "warpsmith")
    check_workers_use_its_python(scripts)

    # `warpsmith aot` under CMake, in another Python, which has Triton but not this package.
    shutil.copytree(EXAMPLES / "deploy", "example")
    settings = (f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWARPSMITH_PYTHON={sys.executable}")
    sh("cmake", "-GNinja", "-Sexample", "-Bexample/build", *settings)
    sh("cmake", "--build", "example/build")
    assert os.path.exists("example/build/softmax_example")

    # The judge compiles a .cu file only where there is a GPU, and then with this include folder.
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    (tmp_path / "all.cu").write_text(
        "".join(f"#include <warpsmith/{name}.cuh>\n" for name in ("block", "map", "rows"))
    )
    headers = sh(
        nvcc, "-std=c++20", "--expt-relaxed-constexpr", f"-I{prefix}/include", "-MM", "all.cu"
    )
    assert f"{prefix}/include/cute/tensor.hpp" in headers

    code = """import torch, warpsmith
x = torch.tensor([-1.0, 2], device="cuda" if torch.cuda.is_available() else "cpu")
try: print(warpsmith.relu(x))
except ValueError as error: print(error)"""
    printed = sh(python, "-c", code, PYTHONPATH=sysconfig.get_path("platlib"))
    assert "tensor([0., 2.]" in printed or "relu: x is on the CPU, but must be" in printed


def test_the_wheel_with_nvcc(wheel, tmp_path):
    check_it_finds_an_nvcc(pip_install(tmp_path / "env", f"{wheel}[nvcc]") / "warpsmith")


def install_from_git(folder, *options, **more):
    """Of the last commit. pip clones into TMPDIR and fetches the build tools."""
    (folder / "tmp").mkdir()
    return pip_install(
        folder / "env",
        f"git+{ROOT.as_uri()}",
        "--config-settings=build-dir=build",
        *options,
        TMPDIR=folder / "tmp",
        CCACHE_BASEDIR=folder / "tmp",
        **more,
    )


def test_git_url_in_the_oldest_python(tmp_path):
    hook = Path(__file__).with_name("same_cutlass.cmake")
    found = pythons()
    scripts = install_from_git(
        tmp_path,
        f"--config-settings=cmake.define.CMAKE_PROJECT_warpsmith_INCLUDE={hook}",
        python=found[min(found)],
    )
    check_command(scripts / "warpsmith")
    check_extension(scripts / "python")


def test_git_url_without_cuda(tmp_path):
    scripts = install_from_git(tmp_path, WARPSMITH_CUDA="OFF")
    check_command(scripts / "warpsmith")
    check_workers_use_its_python(scripts)
    assert "softmax" in sh(scripts / "python", "-m", "warpsmith", "list")
    code = "import warpsmith._extension as e; e.load()"
    assert "built without CUDA" in sh(scripts / "python", "-c", code, status=1)
