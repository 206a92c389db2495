"""Rules about the tree itself."""

import ctypes
import re
import subprocess

import pytest

from running import BUILD, ROOT, has_cuda_build, listed, run


def test_the_ops_page_is_current():
    assert (ROOT / "docs/ops.md").read_text() == run("list", "--markdown").stdout


def test_the_library_exports_every_op_and_none_of_the_judge():
    if not has_cuda_build():
        pytest.skip("no nvcc")
    path = BUILD / "lib/libwarpsmith.so"
    library = ctypes.CDLL(path)
    header = ROOT / "include/warpsmith/solutions.h"
    declared = subprocess.check_output(["cc", "-E", f"-I{ROOT / 'include'}", header], text=True)
    for op in listed():
        symbol = "warpsmith_solution_" + op["name"].replace("-", "_")
        assert hasattr(library, symbol)
        assert re.search(rf"{symbol}\b", declared)
    assert not re.search(rb"libwarpsmith_judge|libcublas|libcudnn", path.read_bytes())


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
