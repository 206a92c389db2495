import re

import pytest

from running import BUILD


@pytest.fixture(scope="session", autouse=True)
def _the_builds_cutlass():
    """ccache knows the tensor-core kernels only by the absolute path of CUTLASS's headers."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    (root,) = re.findall(r"^WARPSMITH_CUTLASS_INCLUDE:PATH=(.+)/include$", cache, re.MULTILINE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUTLASS_ROOT", root)
        yield


@pytest.fixture(autouse=True)
def _as_a_new_user(tmp_path, monkeypatch):
    for name in ("WARPSMITH_PYTHON", "WARPSMITH_BUILD", "PYTHONPATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("WARPSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
