"""Imports Triton, and the user's files, on a machine that may have no GPU."""

import ast
import functools
import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from warpsmith._aot import gpus
from warpsmith._aot.manifest import Function
from warpsmith._aot.stand_in import NoGpuError, StandIn
from warpsmith._aot.tables import Error, read_bytes, unknown, within

_GUARD = "__warpsmith_statement__"


@functools.cache
def triton() -> Any:
    if "triton" not in sys.modules:
        os.environ.pop("TRITON_INTERPRET", None)
    try:
        module = importlib.import_module("triton")
    except ImportError as error:
        raise Error(
            f"{sys.executable} cannot import Triton ({error}); "
            "install it, or set WARPSMITH_PYTHON to a Python that has it"
        ) from None
    if tuple(map(int, re.findall(r"\d+", module.__version__)[:2])) < (3, 6):
        raise Error(f"Triton is {module.__version__}, but 3.6 or later is needed")
    importlib.import_module("triton.backends.nvidia.compiler")
    return module


class _Skipper:
    """Passes over the top-level statements that need a real GPU, as a tutorial's own test does,
    and after one of those any that miss a name, fail on a list that it left unfilled, or fail but
    would have defined nothing."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._names, self._unfilled = names, set[str]()
        self.lines: list[int] = []

    @contextmanager
    def __call__(self, line: int, defines_nothing: bool, *used: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            misses = isinstance(error, NameError) or self._unfilled.intersection(used)
            follows = self.lines and (defines_nothing or misses)
            if not follows and not isinstance(error, NoGpuError):
                raise
            self.lines.append(line)
        if line in self.lines or self._unfilled.intersection(used):
            self._unfilled |= {n for n in used if isinstance(self._names.get(n), list | dict)}

    @staticmethod
    def guard(statement: ast.stmt) -> ast.stmt:
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if is_text or isinstance(statement, ast.Import | ast.ImportFrom):
            return statement
        used = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        facts: list[int | str] = [statement.lineno, isinstance(statement, ast.Expr), *used]
        call = ast.Call(ast.Name(_GUARD, ast.Load()), list(map(ast.Constant, facts)), [])
        return ast.copy_location(ast.With([ast.withitem(call)], [statement]), statement)


@contextmanager
def _importing(architecture: int | None, with_torch: bool) -> Iterator[None]:
    """Under a stand-in of that architecture, if one is given."""
    with ExitStack() as stack:
        if architecture is not None:
            stand_in = StandIn(architecture)
            stack.enter_context(stand_in.in_triton())
            if with_torch and importlib.util.find_spec("torch"):
                stack.enter_context(stand_in.in_torch())
                stack.enter_context(stand_in.refusing_work())
        yield


def run_file(path: Path, stand_in: int | None) -> ModuleType:
    source = read_bytes(path, 16)
    name = "warpsmith_user_" + re.sub(r"\W", "_", path.stem, flags=re.ASCII)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    skipper = vars(module)[_GUARD] = _Skipper(vars(module))
    sys.path.insert(0, str(path.parent))  # Its neighbours come first, as they do for a script.

    def run(with_torch: bool) -> None:
        tree = ast.parse(source, path)
        if stand_in is not None:
            tree.body = list(map(skipper.guard, tree.body))
        code = compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
        with _importing(stand_in, with_torch):
            exec(code, vars(module))

    try:
        # Importing PyTorch takes seconds, so it waits until the file turns out to use it.
        with_torch = b"torch" in source or "torch" in sys.modules
        try:
            run(with_torch)
        except Exception:
            if with_torch or stand_in is None or "torch" not in sys.modules:
                raise
            run(True)
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f" at line {frames[-1].lineno}" if frames else ""
        raise Error(f"importing it failed{line}: {type(error).__name__}: {error}") from None
    if skipper.lines:
        lines = ", ".join(map(str, skipper.lines))
        print(f"{path}: skipped what needs a GPU, at line {lines}", file=sys.stderr)
    return module


@functools.cache
def _module(place: Path | str, architecture: int) -> ModuleType:
    stand_in = None if gpus.is_present() else architecture
    if isinstance(place, Path):
        return run_file(place, stand_in)
    try:
        with _importing(stand_in, with_torch=True):
            return importlib.import_module(place)
    except Exception as error:
        raise Error(f"importing it failed: {type(error).__name__}: {error}") from None


def module(place: Path | str, architecture: int = gpus.DEFAULT_ARCHITECTURES[-1]) -> ModuleType:
    """A file, or a module by name. If there is no GPU, it is told of one of that architecture."""
    with within(place):
        return _module(place.absolute() if isinstance(place, Path) else place, architecture)


def load(function: Function, architecture: int = gpus.DEFAULT_ARCHITECTURES[-1]) -> Any:
    if function.live is not None:
        return function.live
    found = module(function.place, architecture)
    if not hasattr(found, function.name):
        names = [n for n, v in vars(found).items() if callable(v) or hasattr(v, "fn")]
        raise Error(f"{function.place}: {unknown('function', function.name, names)}")
    return getattr(found, function.name)
