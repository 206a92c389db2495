"""What `warpsmith aot`, `capture` and `export` share: choosing targets, and writing the files."""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar

from warpsmith._aot import gpus
from warpsmith._aot.compiler import UnfitError
from warpsmith._aot.tables import Error

T = TypeVar("T")


def for_targets(
    build: Callable[[int], list[T]],
    named: Collection[int] | None,
    say: Callable[[str], None],
    default: Collection[int] = gpus.DEFAULT_ARCHITECTURES,
) -> list[T]:
    """Builds for the named architectures, or for those of the default ones that the kernels fit,
    and then for the PTX fallback."""
    wanted = sorted(named or default)
    built: list[T] = []
    for architecture in wanted:
        try:
            built += build(architecture)
        except UnfitError as error:
            if named or (architecture == wanted[-1] and not built):
                raise
            fallback = ", and no PTX fallback" * (architecture == gpus.FALLBACK_ARCHITECTURE)
            say(f"There is no code for sm_{architecture}{fallback}: {error}")
    if gpus.FALLBACK_ARCHITECTURE not in wanted:
        try:
            built += build(gpus.FALLBACK_ARCHITECTURE)
        except Error as error:
            say(f"There is no PTX fallback for other GPUs, as sm_80 fails: {error}")
    if len(missing := set(gpus.THOR).difference(wanted)) == 1:
        say(
            f"Thor is sm_101 before CUDA 13 and sm_110 since. As sm_{missing.pop()} it will fall "
            "back to PTX; the architecture `thor` covers both."
        )
    return built


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise Error(f"--out is {folder}, which is not a folder")


def write(folder: Path, files: Mapping[str, bytes | Path]) -> None:
    """Replaces each file whole, so that a program that has a library open keeps the old one."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".aot") as draft:
        for name, data in files.items():
            if isinstance(data, Path):
                shutil.move(data, Path(draft, name))
            else:
                Path(draft, name).write_bytes(data)
        for name in files:
            os.replace(Path(draft, name), folder / name)
