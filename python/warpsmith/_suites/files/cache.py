"""Files that are written whole or not at all, and the folders in which sources are built."""

import hashlib
import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from warpsmith._judge import ProblemError


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def write_whole(path: Path, text: str) -> None:
    """A reader, or a run after a kill, finds the old file or the new one."""
    try:
        if path.exists() and not path.is_file():  # Such as a pipe, which must not be replaced.
            path.write_text(text, encoding="utf-8")
            return
        draft = path.with_name(f".{os.getpid()}-{threading.get_native_id()}.draft")
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path.resolve())
    except OSError as error:
        raise ProblemError(f"cannot write {path}: {error.strerror}") from None


def make_folder(path: Path, advice: str = "") -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ProblemError(f"cannot make {path}: {error.strerror}{advice}") from None
    return path


def cache_folder(name: str) -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("WARPSMITH_CACHE") or caches / "warpsmith").absolute()
    return make_folder(root / "suites" / name, "; WARPSMITH_CACHE moves the cache")


def stage(folder: Path, files: Mapping[str, str]) -> Path:
    """Unchanged files keep their times, so nothing is built again."""
    for name, text in files.items():
        path = folder / name
        if not path.is_file() or path.read_bytes() != text.encode():
            make_folder(path.parent)
            write_whole(path, text)
    return folder


def staged(files: Mapping[str, str]) -> Path:
    """A folder in the cache with these texts."""
    return stage(cache_folder(f"sources_{digest(files)}"), files)
