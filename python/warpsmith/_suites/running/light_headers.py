"""Shortens the builds of C++ extensions, which mostly go into parsing PyTorch's headers.

An extension is first compiled with headers that leave out the C++ front end and the operators that
its sources do not name. Only whole declarations are left out, never some overloads of a name, so
a source that needs one fails. It is then compiled as it is written.
"""

import contextlib
import copy
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from warpsmith._suites.files.cache import stage

_TENSORS = "#pragma once\n#include <torch/types.h>\n#include <torch/version.h>\n"
_BINDINGS = "#include <torch/csrc/Exceptions.h>\n"  # With all of PyTorch's conversions.
# pybind11 would compile without those conversions and then refuse tensors, so it must fail.
_BINDINGS_OUTSIDE_CUDA = f"""\
#if !defined(__CUDACC__) || defined(PYBIND11_VERSION_MAJOR) || defined(Py_PYTHON_H)
{_BINDINGS}#else
#pragma GCC poison pybind11 PYBIND11_MODULE PyObject
#endif
"""
# With this, PyTorch's other headers include the operators that they call.
_PER_OPERATOR = "#ifndef AT_PER_OPERATOR_HEADERS\n#define AT_PER_OPERATOR_HEADERS\n#endif\n"
_OPERATOR = re.compile(r"^#include <ATen/ops/(\w+?)(?:_native)?\.h>\n", re.MULTILINE)


def _for_calls(header: str, text: str) -> str:
    """A list of operators' headers, with only those that `text` or the list itself calls."""
    called = set(re.findall(r"\b(\w+?)(?:_symint)?(?:_outf?|_)?\s*\(", f"{text}\n{header}"))
    return _PER_OPERATOR + _OPERATOR.sub(lambda it: it[0] * (it[1] in called), header)


def _headers_for(sources: Sequence[str], include: Path) -> dict[str, str]:
    """What stands in for the headers of these names under `include`."""
    texts = {it: Path(it).read_text(errors="replace") for it in sources}
    text = "\n".join(texts.values())
    binds = any(re.search("(?i)pybind", texts[it]) for it in sources if it.endswith(".cu"))
    headers = {"torch/extension.h": _TENSORS + (_BINDINGS if binds else _BINDINGS_OUTSIDE_CUDA)}
    for name in ("ATen/Functions.h", "ATen/NativeFunctions.h"):
        headers[name] = _for_calls((include / name).read_text(), text)
    registers = re.search("(?i)library|dispatcher", text)
    return headers | {"torch/library.h": "#include_next <torch/library.h>\n" * bool(registers)}


@functools.cache
def try_first() -> None:
    """For the rest of the process. The commands stay the same, so nothing is built twice."""
    from torch.utils import cpp_extension

    build = cpp_extension._write_ninja_file_and_build_library

    def build_lightly(**options: Any) -> None:
        folder = Path(options["build_directory"], "light-headers").absolute()
        path = os.pathsep.join(filter(None, [str(folder), os.getenv("CPATH")]))
        with contextlib.suppress(RuntimeError, OSError), mock.patch.dict(os.environ, CPATH=path):
            include = Path(cpp_extension.include_paths()[0])
            stage(folder, _headers_for([*map(str, options["sources"])], include))
            return build(**copy.deepcopy(options))  # It appends to the flags.
        return build(**options)

    vars(cpp_extension)["_write_ninja_file_and_build_library"] = build_lightly
