"""`warpsmith run`: a Python program as it is, under `enable()`."""

import argparse
import atexit
import importlib.abc
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

import warpsmith


class _EnableAfterTorch(importlib.abc.MetaPathFinder):
    """Waits for the program's own import, before which it may set what PyTorch reads on loading."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_enable(module: ModuleType) -> None:
                load(module)
                warpsmith.enable()

            spec.loader.exec_module = load_and_enable  # type: ignore[method-assign]
        return spec


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "warpsmith run",
        description="Runs a Python program with PyTorch's FP32 CUDA products on warpsmith's "
        "kernels, and says at the end which were taken.",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument("-q", "--quiet", action="store_true", help="print no summary")
    parser.add_argument("program", metavar="PROGRAM", help="a script")
    parser.add_argument("arguments", metavar="ARGS", nargs="*", default=[], help="for the program")
    # All that follows the program is its own, a "--" too.
    end = next((i + 1 for i, word in enumerate(words) if not word.startswith("-")), len(words))
    options = parser.parse_args(words[:end])
    program = options.program
    if not options.is_module and not os.path.exists(program):
        parser.error(f"{program} does not exist")

    sys.argv = [program, *words[end:]]
    sys.path.insert(
        0, os.getcwd() if options.is_module else os.path.dirname(os.path.realpath(program))
    )
    sys.meta_path.insert(0, _EnableAfterTorch())
    if not options.quiet:
        atexit.register(lambda: print(warpsmith.summary(), file=sys.stderr))
    if not options.is_module:
        runpy.run_path(program, run_name="__main__")
    elif importlib.util.find_spec(program.partition(".")[0]) is None:
        parser.error(f"there is no module named {program}")
    else:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
