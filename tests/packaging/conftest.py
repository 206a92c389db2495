import pytest


@pytest.fixture(autouse=True)
def _as_a_new_user(tmp_path, monkeypatch):
    for name in ("WARPSMITH_PYTHON", "WARPSMITH_BUILD", "PYTHONPATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("WARPSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
