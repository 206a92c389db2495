import os
import subprocess
from pathlib import Path

from running import EXAMPLES


def sh(*command, status=0, **environment):
    done = subprocess.run(
        command,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def without_a_toolkit():
    """The environment in which the scripts and the command do not find this machine's nvcc."""
    folders = [folder for folder in os.get_exec_path() if not Path(folder, "nvcc").exists()]
    return {"PATH": os.pathsep.join(folders), "CUDA_HOME": "/absent"}


def check_it_finds_an_nvcc(program):
    """With none, it would compile this problem as C++."""
    text = (EXAMPLES / "own-problem/problem.cpp").read_text()
    Path("problem.cu").write_text(f"static_assert(__CUDACC_VER_MAJOR__ == 13);\n{text}")
    listing = sh(program, "list", "--problem", "problem.cu", **without_a_toolkit())
    assert "weighted-share" in listing
