"""C++ extensions are built with fewer of PyTorch's headers, and mean the same."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from suite_files import write

pytestmark = [pytest.mark.triton, pytest.mark.skipif(not shutil.which("c++"), reason="no compiler")]

INCLUDE = "#include <torch/extension.h>\n"
HEADERS = {
    "torch/version.h": "",
    "torch/library.h": "#pragma once\nstruct Library {};",
    "torch/csrc/Exceptions.h": "#pragma once\nnamespace pybind11 { struct Conversions {}; }",
    "torch/types.h": "#include <ATen/Functions.h>\n#include <torch/library.h>",
    "torch/extension.h": "#include <torch/types.h>\n#include <torch/csrc/Exceptions.h>\n"
    "struct Module {};",
    "ATen/Functions.h": "#include <ATen/ops/sum.h>\n",
    "ATen/NativeFunctions.h": "",
    "ATen/ops/sum.h": "int sum(), sum_(), sum_out(), sum_symint_outf();",
    "own.h": "namespace pybind11 {}",
}


@pytest.fixture
def extensions(monkeypatch: pytest.MonkeyPatch):
    from torch.utils import cpp_extension

    name = "_write_ninja_file_and_build_library"
    monkeypatch.setattr(cpp_extension, name, getattr(cpp_extension, name))
    return cpp_extension


@pytest.mark.parametrize(
    ("name", "source", "tries"),
    [
        ("a.cu", "int x = sum ();", 1),
        ("a.cu", "int x = sum_();", 1),
        ("a.cu", "int x = sum_out();", 1),
        ("a.cu", "int x = sum_symint_outf();", 1),
        ("a.cu", "Library x;", 1),
        ("a.cu", "pybind11::Conversions x;", 1),
        ("a.cpp", "#include <own.h>", 1),
        ("a.cu", "#include <own.h>", 2),
        ("a.cu", "auto x = &sum;", 2),
        ("a.cpp", "Module x;", 2),
    ],
)
def test_what_is_left_out_comes_in_a_second_try(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, extensions, name: str, source: str, tries: int
) -> None:
    from warpsmith._suites.running import light_headers

    for header, text in HEADERS.items():
        write(tmp_path / header, text)
    file = write(tmp_path / name, INCLUDE + source)
    flags_seen = []

    def build(sources: list[str], build_directory: str, extra_ldflags: list[str]) -> None:
        extra_ldflags.append("-lc10")
        flags_seen.append(extra_ldflags.copy())
        language = ["-xc++", *["-D__CUDACC__"] * name.endswith(".cu")]
        command = ["c++", "-fsyntax-only", *language, "-isystem", tmp_path, *sources]
        if subprocess.run(command, capture_output=True).returncode:
            raise RuntimeError

    monkeypatch.setattr(extensions, "include_paths", lambda: [str(tmp_path)])
    extensions._write_ninja_file_and_build_library = build
    light_headers.try_first.__wrapped__()
    extensions._write_ninja_file_and_build_library(
        sources=[str(file)], build_directory=str(tmp_path / "build"), extra_ldflags=[]
    )
    assert flags_seen == [["-lc10"]] * tries


def test_pytorchs_conversions_and_overloads_stay(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, extensions
) -> None:
    import torch

    from warpsmith._suites.running import light_headers

    # With some overloads missing, the 0 would be taken for `unbiased`.
    source = """
    std::vector<torch::Tensor> f(torch::Tensor x, std::optional<torch::Dtype> type,
                                 torch::IntArrayRef shape) {
      TORCH_CHECK_VALUE(x.dim() == 2, "not a matrix");
      return {at::var(x, 0), torch::relu(x) * 2, torch::ones(shape, x.options().dtype(type))};
    }"""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    light_headers.try_first.__wrapped__()
    with mock.patch.object(
        extensions, "_run_ninja_build", wraps=extensions._run_ninja_build
    ) as run:
        built = extensions.load_inline("light", source, functions="f", build_directory=tmp_path)
    assert run.call_count == 1
    x = torch.arange(-3.0, 3).view(3, 2)
    wanted = [x.var(0), x.relu() * 2, torch.ones(2, 5, dtype=torch.int16)]
    torch.testing.assert_close(built.f(x, torch.int16, (2, 5)), wanted)
    with pytest.raises(ValueError, match="not a matrix"):
        built.f(x[0], None, ())
