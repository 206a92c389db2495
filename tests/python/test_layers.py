"""Which parts may use which, as docs/architecture.md states."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "python"
RUNTIME = ROOT / "include/warpsmith/detail/runtime"
SHARED = r"core/|warpsmith/error\.hpp|warpsmith/detail/runtime/status\.hpp"

# What each folder's files may include, beside their own folder.
MAY_INCLUDE = {
    "src/core": SHARED + r"|warpsmith/problem/(array|buffer|loops)\.hpp",
    "src/deploy": r"warpsmith/(deploy|error|problem/array\.hpp)",
    "src/problems": SHARED + r"|warpsmith/problem|[\w/]+\.inc",
    "src/judge": SHARED + r"|warpsmith/problem|problems/",
    "src/report": SHARED + r"|warpsmith/problem|problems/|judge/|[\w/]+\.inc",
    "src/backends": r"warpsmith/|core/|problems/|judge/|[\w/]+\.inc|\w+\.h$",
    "src/bindings": r"warpsmith/(?!problem)|ops/matmul/gemm\.hpp",
}

# The parts of the Python package. All others are shared, and use none of these.
JOBS = {
    "ops": ["torch", "bev", "_ops", "_frameworks", "_takeover", "_run"],
    "judge": ["judge", "_judge", "suites", "_suites"],
    "triton": ["_triton"],
    "deploy": ["deploy", "_aot"],
}


def sources(*folders):
    paths = [path for folder in folders for path in sorted((ROOT / folder).rglob("*.[ch]*"))]
    assert paths
    return {path: re.sub(r"//.*", "", path.read_text()) for path in paths}


def includes_beyond(folder, allowed):
    own = re.escape(folder.removeprefix("src/"))
    return [
        (path.name, header)
        for path, code in sources(folder).items()
        for header in re.findall(r'#include "(.+)"', code)
        if not re.match(f"{own}/|{allowed}", header)
    ]


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_part_includes_only_what_lies_under_it(folder):
    assert includes_beyond(folder, MAY_INCLUDE[folder]) == []


def test_a_family_reaches_another_only_through_gemm():
    allowed = r"warpsmith/(?!problem)|ops/(common/|c_entry\.hpp|matmul/gemm\.hpp)"
    families = [path.name for path in (ROOT / "src/ops").iterdir() if path.is_dir()]
    assert [
        found for name in families for found in includes_beyond(f"src/ops/{name}", allowed)
    ] == []


def test_only_the_runtime_launches_kernels_or_asks_about_the_device():
    calls = r"<<<|cuda(Launch|Occupancy|Func[GS]et|DeviceGet|GetDevice)\w*"
    assert [
        (path.name, found[0])
        for path, code in sources("src/ops", "include/warpsmith/detail").items()
        if path.parent != RUNTIME and (found := re.search(calls, code))
    ] == []


def test_an_instruction_is_spelt_in_one_file():
    homes = {}
    for path, code in sources("src/ops", "include/warpsmith/detail").items():
        for instruction in re.findall(r'asm(?: volatile)?\(\s*"([a-z][\w.:]+)', code):
            homes.setdefault(instruction, set()).add(path.name)
    assert "griddepcontrol.wait" in homes
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


def imports_of(node):
    """Those that can run, also inside functions."""
    if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        return
    if isinstance(node, ast.Import):
        yield from ((alias.name, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{alias.name}", node.module) for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports_of(child)


def import_graph():
    paths = {module_name(path): path for path in (PACKAGE / "warpsmith").rglob("*.py")}
    graph = {
        name: {
            whole if whole in paths else parent
            for whole, parent in imports_of(ast.parse(path.read_text()))
        }
        & paths.keys()
        for name, path in paths.items()
    }
    assert graph["warpsmith"]
    return graph


def test_python_has_no_import_cycle():
    TopologicalSorter(import_graph()).prepare()


def test_pythons_jobs_stay_apart():
    job_of = {f"warpsmith.{part}": job for job, parts in JOBS.items() for part in parts}
    crossings = {
        tuple(job_of.get(".".join(module.split(".")[:2]), "shared") for module in (name, used))
        for name, imported in import_graph().items()
        for used in imported
        if name != "warpsmith"
    }
    assert {(a, b) for a, b in crossings if b not in (a, "shared")} == {("judge", "triton")}
