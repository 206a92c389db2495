"""Where the compiled parts of warpsmith are, and the nvcc that pip may have installed."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path


def prefix() -> Path:
    """The folder that holds bin, lib, include and python."""
    root = Path(__file__).absolute().parents[2]
    # An editable install has two folders: the checkout's, and one with what was compiled.
    package = importlib.util.find_spec("warpsmith")
    folders = (package and package.submodule_search_locations) or []
    in_wheel = [Path(folder).absolute() / "_prefix" for folder in folders]
    in_checkout = Path(os.environ.get("WARPSMITH_BUILD") or root / "build").absolute()
    for folder in (*in_wheel, root, in_checkout):
        if (folder / "bin/warpsmith").is_file():
            return folder
    raise FileNotFoundError(
        f"warpsmith is not built: {in_checkout} has no bin/warpsmith. "
        "Run ./run-bench.sh -b, or set WARPSMITH_BUILD to the build folder"
    )


def program() -> Path:
    """The `warpsmith` command."""
    return prefix() / "bin/warpsmith"


def nvcc_environment() -> dict[str, str]:
    """What makes the nvcc of the `nvcc` extra usable, on a machine that has no other."""
    named = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    if shutil.which("nvcc") or shutil.which("nvcc", path=Path(named, "bin")):
        return {}
    for toolkit in (Path(folder, "nvidia/cu13") for folder in sys.path if os.path.isabs(folder)):
        if (toolkit / "bin/nvcc").is_file():
            # nvcc looks for the runtime in lib64, which a wheel lacks.
            libraries = filter(None, (str(toolkit / "lib"), os.environ.get("LIBRARY_PATH")))
            return {"CUDA_HOME": str(toolkit), "LIBRARY_PATH": os.pathsep.join(libraries)}
    return {}
