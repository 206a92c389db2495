"""Shortens the builds of C++ extensions, which mostly go into parsing PyTorch's headers.

A CUDA file seldom needs more of torch/extension.h than tensors, so it is first compiled without
pybind11 and the C++ front end. One that needs them fails, and is then compiled as it is written.
"""

import contextlib
import functools
import os
from typing import Any
from unittest import mock

from warpsmith._suites.files.cache import staged

# pybind11 would compile without PyTorch's conversions and then refuse tensors, so it must fail.
_HEADER = """\
#pragma once
#if !defined(__CUDACC__) || defined(PYBIND11_VERSION_MAJOR) || defined(Py_PYTHON_H)
#include_next <torch/extension.h>
#else
#include <torch/types.h>
#include <torch/version.h>
#pragma GCC poison pybind11 PYBIND11_MODULE PyObject
#endif
"""


@functools.cache
def try_first() -> None:
    """For the rest of the process. The commands stay the same, so nothing is built twice."""
    from torch.utils import cpp_extension

    build = cpp_extension._run_ninja_build

    def build_lightly(*arguments: Any, **options: Any) -> None:
        folders = [str(staged({"torch/extension.h": _HEADER})), os.getenv("CPATH")]
        with (
            contextlib.suppress(RuntimeError),
            mock.patch.dict(os.environ, CPATH=os.pathsep.join(filter(None, folders))),
        ):
            return build(*arguments, **options)
        return build(*arguments, **options)

    vars(cpp_extension)["_run_ninja_build"] = build_lightly
