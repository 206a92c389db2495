"""What run-bench.sh does on a Mac, with functions in place of the Mac's tools."""

import subprocess

from running import ROOT

A_MAC = """
set -euo pipefail
source scripts/common.sh
build=$1
uname() { echo Darwin; }
xcode-select() { :; }
has_header() { false; }
brew() { if [[ $1 == --prefix ]]; then echo "$build"; else echo "brew $*"; fi; }
bash() { echo "ran $*"; }
cmake() { echo "cmake $*"; }
"""


def build_on_a_mac(folder, changes=""):
    script = f"{A_MAC}\n{changes}\nparse_flags\nbuild_everything"
    return subprocess.run(
        ["bash", "-c", script, "run-bench.sh", folder], cwd=ROOT, capture_output=True, text=True
    )


def test_missing_libraries_and_metal_cpp_are_installed(tmp_path):
    (tmp_path / "include/fmt").mkdir(parents=True)
    (tmp_path / "include/fmt/format.h").touch()
    done = build_on_a_mac(tmp_path, "unset METAL_CPP")
    assert done.returncode == 0, done.stderr
    assert "brew install cli11 nlohmann-json googletest\n" in done.stderr
    assert f"install-metal-cpp.sh {ROOT}/.deps/metal-cpp" in done.stderr
    assert f"-DMETAL_CPP:PATH={ROOT}/.deps/metal-cpp" in done.stderr


def test_a_metal_cpp_of_the_users_is_taken(tmp_path):
    done = build_on_a_mac(tmp_path, "METAL_CPP='my copy/'")
    assert "install-metal-cpp.sh" not in done.stderr
    assert f"-DMETAL_CPP:PATH={ROOT}/my copy\n" in done.stderr


def test_what_cannot_be_installed_is_named(tmp_path):
    for changes, advice in [
        ("xcode-select() { false; }", "xcode-select --install"),
        ("unset METAL_CPP; bash() { false; }", "set METAL_CPP"),
    ]:
        done = build_on_a_mac(tmp_path, changes)
        assert done.returncode == 2
        assert advice in done.stderr
