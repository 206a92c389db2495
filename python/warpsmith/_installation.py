"""Where the compiled parts of warpsmith are."""

import importlib.util
import os
from pathlib import Path


def prefix() -> Path:
    """The folder that holds bin, lib, include and python."""
    root = Path(__file__).absolute().parents[2]
    # An editable install has two folders: the checkout's, and one with what was compiled.
    package = importlib.util.find_spec("warpsmith")
    folders = (package and package.submodule_search_locations) or []
    in_wheel = [Path(folder).absolute() / "_prefix" for folder in folders]
    in_checkout = Path(os.environ.get("WARPSMITH_BUILD") or root / "build").absolute()
    for folder in (*in_wheel, root, in_checkout):
        if (folder / "bin/warpsmith").is_file():
            return folder
    raise FileNotFoundError(
        f"warpsmith is not built: {in_checkout} has no bin/warpsmith. "
        "Run ./run-bench.sh -b, or set WARPSMITH_BUILD to the build folder"
    )


def program() -> Path:
    """The `warpsmith` command."""
    return prefix() / "bin/warpsmith"
