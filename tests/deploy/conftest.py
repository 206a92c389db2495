"""These tests run in a process of their own, in which the CUDA driver is a stand-in."""

import ast
import ctypes
import gc
import os
import sys

import pytest

from running import BUILD, has_cuda_build

os.environ["WARPSMITH_PYTHON"] = sys.executable


class Driver:
    def __init__(self):
        self._library = ctypes.CDLL(BUILD / "tests/deploy/libcuda.so.1")
        self._library.stand_in_take_log.restype = ctypes.c_char_p
        self.become()
        self.calls()

    def become(self, architecture=90, device=0, shared=227 * 1024, context=True, **features):
        self._library.stand_in_become(architecture, device, shared, context)
        features = {"sms": 132, "pools": True, "cubins": True} | features
        self._library.stand_in_set_features(*features.values())

    def resources(self):
        gc.collect()
        return self._library.stand_in_resources()

    def calls(self):
        """Since this was last asked."""
        return [
            ast.literal_eval(line)
            for line in self._library.stand_in_take_log().decode().splitlines()
        ]

    def launch(self):
        (launch,) = (call for call in self.calls() if call["call"] == "launch")
        return launch


@pytest.fixture(autouse=True)
def driver():
    if not has_cuda_build():
        pytest.skip("no nvcc")
    return Driver()
