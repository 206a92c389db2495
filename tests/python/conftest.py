import importlib.util
import os
import sys

import pytest

from running import has_gpu


@pytest.fixture(scope="session", autouse=True)
def _plain_environment(tmp_path_factory):
    for name in list(os.environ):
        if name.startswith("TENSOR_") or name == "SOLUTIONS_DIR":
            del os.environ[name]
    os.environ["WARPSMITH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["WARPSMITH_PYTHON"] = sys.executable
    if sys.platform == "darwin":  # Only test_metal.py expects Metal as the default back end.
        os.environ["WARPSMITH_METAL_WORKER"] = "none"


@pytest.fixture
def fresh_takeover():
    import torch

    import warpsmith

    torch.manual_seed(0)
    warpsmith.summary(reset=True)
    yield
    warpsmith.disable()


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: skipped without a GPU")
    config.addinivalue_line("markers", "triton: skipped without Triton, which is for Linux")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("no GPU")
    if item.get_closest_marker("triton") and not importlib.util.find_spec("triton"):
        pytest.skip("no Triton")
