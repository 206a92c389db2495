"""Builds and imports what a solution.json holds."""

import importlib
import os
import sys
from pathlib import Path

from warpsmith._judge.protocol import Stopped
from warpsmith._suites.files.cache import make_folder, staged
from warpsmith._suites.files.trace import Solution
from warpsmith._suites.running.subject import Function, function_of


def _native(solution: Solution, folder: Path) -> object:
    cuda = [str(folder / it) for it in solution.sources if it.endswith(".cu")]
    host = [
        str(folder / it) for it in solution.sources if it.endswith((".cpp", ".cc", ".cxx", ".c"))
    ]
    includes = [str(folder)]
    from torch.utils import cpp_extension

    libraries = solution.ld_flags
    if cuda:
        home = cpp_extension.CUDA_HOME
        libraries = [f"-L{home}/lib64", f"-L{home}/lib64/stubs", "-lcuda", *libraries]
    if solution.binding == "torch":
        return cpp_extension.load(
            "benchmark_kernel",
            host + cuda,
            extra_cflags=solution.cflags,
            extra_cuda_cflags=solution.cuda_cflags,
            extra_ldflags=libraries,
            extra_include_paths=includes,
        )
    if cuda and "TORCH_CUDA_ARCH_LIST" not in os.environ:
        raise Stopped("skipped", "it has CUDA sources, and there is no GPU")
    try:
        tvm_ffi = importlib.import_module("tvm_ffi")
        builder = importlib.import_module("tvm_ffi.cpp")
    except ImportError:
        raise Stopped("skipped", "its binding needs: pip install apache-tvm-ffi") from None
    os.environ["TVM_FFI_CUDA_ARCH_LIST"] = os.environ.get("TORCH_CUDA_ARCH_LIST", "")
    library = builder.build(
        name="solution",
        cpp_files=host,
        cuda_files=cuda,
        extra_include_paths=includes,
        extra_ldflags=libraries + (["-lcublas"] if cuda else []),
        build_directory=str(make_folder(Path(os.environ["TORCH_EXTENSIONS_DIR"], "tvm-ffi"))),
    )
    return tvm_ffi.load_module(library)


def entry_point(solution: Solution) -> Function:
    folder = staged(solution.sources)
    if solution.is_native:
        return function_of(_native(solution, folder), solution.function, solution.file)
    # Its files may import each other as neighbours, or as parts of a package.
    sys.path += [str(folder), str(folder.parent)]
    name = ".".join((folder.name, *Path(solution.file).with_suffix("").parts))
    return function_of(importlib.import_module(name), solution.function, solution.file)
