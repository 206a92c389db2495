"""Finds the toolkits that solutions count on, and tells a missing one from a solution's fault."""

import contextlib
import os
import re
import sys
import traceback
from pathlib import Path

from warpsmith import _installation
from warpsmith._suites.files.cache import cache_folder, digest

# The packages to install, by what is imported. None of these runs on the CPU.
_PACKAGES = {
    "cuda.tile": "'cuda-tile[tileiras]'",
    "cudnn": "nvidia-cudnn-frontend",
    "cupy": "cupy-cuda13x",
    "cutlass": "nvidia-cutlass-dsl",
    "flashinfer": "flashinfer-python",
    "tilelang": "tilelang",
}


def _installed(folder: str) -> list[Path]:
    """Where wheels have put it."""
    found = (Path(it, folder) for it in sys.path if os.path.isabs(it))
    return [it for it in found if it.is_dir()]


def _cutlass() -> list[Path]:
    """The include folders of the first copy. The suites' own images have /usr/local/cutlass."""
    prefix = _installation.prefix()
    roots = [
        *(Path(it).absolute() for it in map(os.getenv, ("CUTLASS_DIR", "CUTLASS_ROOT")) if it),
        Path("/usr/local/cutlass"),
        *_installed("cutlass_library/source"),
        Path(__file__).resolve().parents[4] / ".deps/cutlass",
        prefix,
    ]
    copies = [[it / "include", it / "tools/util/include"] for it in roots]
    copies.append([prefix / "include/warpsmith-cutlass"])
    return next((it for it in copies if (it[0] / "cutlass/cutlass.h").is_file()), [])


def _linkable() -> Path:
    """PyTorch's wheels have libcudnn.so.9 and the like, which -lcudnn does not find."""
    files = sorted(it for root in _installed("nvidia") for it in root.glob("*/lib/lib*.so.*"))
    folder = cache_folder(f"libraries_{digest([*map(str, files)])}")
    for file in files:
        with contextlib.suppress(FileExistsError):
            (folder / f"{file.name.partition('.so.')[0]}.so").symlink_to(file)
    return folder


def offer_to_compilers() -> None:
    """They search these folders after any that a solution or the CUDA toolkit names."""
    for name, folders in (
        ("CPLUS_INCLUDE_PATH", [*_cutlass(), *_installed("nvidia/cudnn/include")]),
        ("LIBRARY_PATH", [_linkable()]),
    ):
        os.environ[name] = os.pathsep.join(map(str, filter(None, [os.getenv(name), *folders])))


def missing(error: BaseException) -> str:
    """What this machine lacks, if that is why a solution did not load."""
    if isinstance(error, ModuleNotFoundError) and (package := _PACKAGES.get(error.name or "")):
        return f"it imports {error.name}, which {sys.executable} lacks: pip install {package}"
    text = str(error)
    if text.startswith("Ninja is required"):
        return "building it needs ninja: pip install ninja"
    if re.search(r"^CUDA_HOME environment variable is not set|nvcc: not found", text):
        return "building it needs nvcc; set CUDA_HOME to a CUDA toolkit"
    if text.startswith("'tileiras' compiler not found"):
        return f"building it needs tileiras: pip install {_PACKAGES['cuda.tile']}"
    if re.search(r"fatal error: (cutlass|cute)/\S+: No such file", text) and not _cutlass():
        return "building it needs CUTLASS: set CUTLASS_DIR, or pip install nvidia-cutlass"
    return ""


def asks_for_a_gpu(error: BaseException) -> bool:
    """PyTorch found none, or the solution asserted that there is one."""
    if isinstance(error, AssertionError):
        line = traceback.extract_tb(error.__traceback__)[-1].line or ""
        if re.search(r"cuda\.is_available|\.type\s*==\s*.cuda", line):
            return True
    return bool(re.search("no NVIDIA driver|No CUDA GPUs|not compiled with CUDA", str(error)))


def needing_a_gpu() -> str:
    """The first such package that has been imported."""
    return next((it for it in _PACKAGES if it in sys.modules), "")
