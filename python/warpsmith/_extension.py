"""Loads the extension module, which lies beside the library in lib."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from warpsmith._installation import prefix

_NAME = "_warpsmith"


def is_loaded() -> bool:
    return _NAME in sys.modules


def load(folder: Path | None = None) -> ModuleType:
    if is_loaded():
        return sys.modules[_NAME]
    folder = folder or prefix() / "lib"
    spec = importlib.machinery.PathFinder.find_spec(_NAME, [str(folder)])
    if spec is None or spec.loader is None:
        if not (folder / "libwarpsmith.so").exists():
            raise ImportError(
                "this warpsmith was built without CUDA, so it has the judge but no ops; "
                "install it again with nvcc on PATH, or in a checkout run ./run-tests.sh"
            )
        raise ImportError(
            f"{folder} has no extension module for {sys.executable}; "
            "`pip install` warpsmith into this Python"
        )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return sys.modules.setdefault(_NAME, module)
