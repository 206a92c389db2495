"""Compiles one of Triton's kernels for one target."""

import dataclasses
import functools
import importlib.util
import inspect
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from warpsmith._aot import gpus, loading, parameters, ttir
from warpsmith._aot.manifest import Config, Function
from warpsmith._aot.patching import patched
from warpsmith._aot.signature import (
    SPELT,
    Argument,
    Constant,
    Entry,
    Parameter,
    Value,
    flattened,
    parameter_of,
)
from warpsmith._aot.tables import Error, Json, unknown

MOST_PER_THREAD = 2048
"""Elements of one tensor. Far past a thread's 255 registers, Triton takes many minutes."""
MOST_UNROLLED = 10_000

_FALLBACK_PTX_VERSION = 84
"""That of the oldest driver that the launcher runs on."""
_OWN_OPTIONS = ("num_warps", "num_stages", "num_ctas", "arch", "backend_name", "warp_size")


class UnfitError(Error):
    """The kernel compiles, but needs more than the target has."""


def cuda_folders() -> list[Path]:
    """Those that may have CUDA's bin and include: the toolkit's, and last Triton's own."""
    named = [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    on_path = [Path(p).resolve().parents[1] for p in map(shutil.which, ("nvcc", "ptxas")) if p]
    spec = importlib.util.find_spec("triton")
    own = [Path(spec.origin).parent / "backends/nvidia"] if spec and spec.origin else []
    return [*named, *on_path, Path("/usr/local/cuda"), *own]


@functools.cache
def _targets(ptxas: str) -> set[int]:
    if not os.access(ptxas, os.X_OK):
        return set()
    text = subprocess.run([ptxas, "--help"], capture_output=True, text=True).stdout
    return set(map(int, re.findall(r"'sm_(\d+)", text)))


def _assembler(architecture: int) -> dict[str, str]:
    """The environment for Triton's ptxas if it knows the architecture, or else the toolkit's."""
    try:
        own = [loading.triton().backends.nvidia.compiler.get_ptxas(architecture).path]
    except RuntimeError:  # Some builds of Triton come without one.
        own = []
    known = [*own, *(str(folder / "bin/ptxas") for folder in cuda_folders())]
    ptxas = next((path for path in known if architecture in _targets(path)), None)
    if ptxas is None:
        raise Error(
            f"neither Triton's ptxas nor a CUDA toolkit's knows sm_{architecture}; "
            "set CUDA_HOME to a toolkit that does (sm_110 needs CUDA 13, and sm_101 12.8 or 12.9)"
        )
    return (
        {} if [ptxas] == own else {"TRITON_PTXAS_PATH": ptxas, "TRITON_PTXAS_BLACKWELL_PATH": ptxas}
    )


@contextmanager
def compiling_for(architecture: int) -> Iterator[None]:
    static_range = loading.triton().language.static_range

    def start_range(
        self: Any, *args: Any, start: Any = static_range.__init__, **kwargs: Any
    ) -> None:
        start(self, *args, **kwargs)
        if range(self.start.value, self.end.value, self.step.value)[MOST_UNROLLED:]:
            raise Error(f"tl.static_range would unroll more than {MOST_UNROLLED} steps")

    before = dict(os.environ)
    os.environ.update(_assembler(architecture))
    os.environ.setdefault("TRITON_DISABLE_LINE_INFO", "1")  # It would put source paths in the code.
    try:
        with patched(static_range, "__init__", start_range):
            yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _bounded(source: Any, threads: int) -> Any:
    """Makes Triton stop at a huge tensor after its front end, which is quick."""

    def make_ir(*args: Any, make: Any = source.make_ir, **kwargs: Any) -> Any:
        module = make(*args, **kwargs)
        if (elements := ttir.largest_tensor(str(module))) > MOST_PER_THREAD * threads:
            raise Error(
                f"a tensor has {elements} elements, but the limit for {threads} threads is "
                f"{MOST_PER_THREAD * threads}; use a smaller tile, and loop"
            )
        return module

    source.make_ir = make_ir
    return source


def check_fit(made: Any, architecture: int) -> None:
    for what, needed, limit in [
        ("bytes of shared memory", made.shared, gpus.shared_memory(architecture)),
        (
            "columns of tensor memory",
            getattr(made, "tmem_size", 0) or 0,
            gpus.TENSOR_MEMORY_COLUMNS,
        ),
        ("threads", 32 * made.num_warps, 1024),
    ]:
        if needed > limit:
            raise UnfitError(
                f"it needs {needed} {what}, but sm_{architecture} has {limit} for a block; "
                "use smaller tiles, or fewer stages or warps"
            )


@dataclass(frozen=True)
class Compiled:
    ptx: str
    cubin: bytes
    meta: Json
    written: frozenset[str]
    """The pointers that it may store through."""
    assumes: list[tuple[str, str]]
    """Expressions of the arguments that must hold, and how to say them."""


class Kernel:
    def __init__(self, function: Function, options: Json, architecture: int) -> None:
        """A file that asks is told of a GPU of that architecture, if there is none."""
        triton = loading.triton()
        self.triton_version: str = triton.__version__
        self.layers = [found := loading.load(function, architecture)]
        """Its autotuners and heuristics, and last itself."""
        while not isinstance(found, triton.JITFunction) and hasattr(found, "fn"):
            self.layers.append(found := found.fn)
        if not isinstance(found, triton.JITFunction) or found.is_gluon():
            raise Error(f"{function.place}: {function.name} is not decorated with @triton.jit")
        self._function = found
        self.entry: str = found.__name__
        self.source: str = found.src
        self.parameters = [
            Parameter(p.name, p.is_constexpr, self._default(p.default)) for p in found.params
        ]
        # Triton itself ignores a misspelt option.
        fields = dataclasses.fields(triton.backends.nvidia.compiler.CUDAOptions)
        known = [field.name for field in fields if field.name not in _OWN_OPTIONS]
        for name in options.keys() - known:
            raise unknown("option of Triton's", name, known)
        self._options = options

    @staticmethod
    def _default(value: Any) -> Constant | None:
        if isinstance(value, loading.triton().language.constexpr):
            value = value.value
        if isinstance(value, loading.triton().language.dtype):
            value = f"tl.{value.codegen_name()}"
        usable = value is None or isinstance(value, int | float | str)
        return Constant(value) if usable and value is not inspect.Parameter.empty else None

    def constant(self, value: Value) -> object:
        language = loading.triton().language
        if not (isinstance(value, str) and (value.startswith("tl.") or re.fullmatch(SPELT, value))):
            return value
        if value.startswith("float"):
            return float(value.split("'")[1])
        if value.startswith("@"):
            function = self._function.fn.__globals__.get(value[1:])
            if not isinstance(function, loading.triton().JITFunction):
                raise Error(f"the kernel's file has no @triton.jit function {value[1:]}")
            return function
        if not isinstance(dtype := getattr(language, value[3:], None), language.dtype):
            raise Error(f"{value} is no dtype, such as tl.float16")
        return dtype

    def _source(
        self,
        entries: Mapping[str, Entry],
        constants: Mapping[str, Value],
        passed: Mapping[str, Argument],
        dtypes: Mapping[str, str],
    ) -> Any:
        """Triton knows a parameter by its index, and an item of a tuple by two."""
        types: Json = {}
        values: dict[tuple[int, ...], Any] = {}
        hints = {}
        for name, entry in entries.items():
            index = self._function.arg_names.index(owner := parameter_of(name, entry))
            path = (index,) if entry.item is None else (index, entry.item)
            kind = _type(passed[name], dtypes) if name in passed else "constexpr"
            types[owner] = kind if entry.item is None else (*types.get(owner, ()), kind)
            if name not in passed:
                values[path] = self.constant(constants.get(name, 1))
            elif passed[name].hint:
                hints[path] = [["tt.divisibility", passed[name].hint]]
            if entry.item is not None and self.parameters[index].constexpr:
                types[owner] = "constexpr"
                values[index,] = (*values.get((index,), ()), values.pop(path))
        return loading.triton().compiler.ASTSource(self._function, types, values, hints)

    def compile(
        self,
        entries: Mapping[str, Entry],
        dtypes: Mapping[str, str],
        config: Config,
        architecture: int,
    ) -> Compiled:
        """Call it under `compiling_for`."""
        triton = loading.triton()
        constants = {
            name: config.constants.get(name, entry.value)
            for name, entry in entries.items()
            if isinstance(entry, Constant)
        }
        arguments = {name: entry for name, entry in entries.items() if isinstance(entry, Argument)}
        passed = {name: argument for name, argument in arguments.items() if argument.hint != 1}
        options = {"num_warps": config.warps, "num_stages": config.stages, "num_ctas": config.ctas}
        if architecture == gpus.FALLBACK_ARCHITECTURE:
            options["ptx_version"] = _FALLBACK_PTX_VERSION
        source = self._source(entries, constants, passed, dtypes)
        try:
            kernel = triton.compile(
                _bounded(source, 32 * config.warps * config.ctas),
                target=triton.backends.compiler.GPUTarget("cuda", architecture, 32),
                options=options | self._options,
            )
        except Exception as error:
            if len(passed) < len(arguments):
                # The hint made a plain 1 of an argument, which the kernel may use as a tensor.
                ones = {n: replace(a, hint=0) for n, a in arguments.items() if n not in passed}
                return self.compile({**entries, **ones}, dtypes, config, architecture)
            causes = [error, *filter(None, [error.__cause__])]
            raise Error("Triton cannot compile it: " + "\n".join(map(str, causes))) from None

        made = kernel.metadata
        check_fit(made, architecture)
        listed = parameters.listed(kernel.asm["ptx"], made, arguments, dtypes)
        meta = {
            "entry": made.name,
            "architecture": architecture,
            "dtypes": dict(dtypes),
            "constants": constants,
            "warps": made.num_warps,  # Warp specialisation adds to those asked for.
            "stages": config.stages,
            "ctas": made.num_ctas,
            "shared": made.shared,
            "cooperative": bool(made.launch_cooperative_grid),
            "pdl": bool(made.launch_pdl),
            "arguments": [
                {"name": name, "type": a.dtype(dtypes), "pointer": a.pointer, "hint": a.hint}
                for name, a in flattened(arguments).items()
            ],
            "parameters": listed,
        }
        uses, names = ttir.uses(kernel.asm["ttir"], made.name), [p["name"] for p in listed]
        pointers = {name for name, argument in arguments.items() if argument.pointer}
        tiles = [
            f"{names[at]} <= {end}" for at, end in uses.bounds.items() if names[at] in arguments
        ]
        # What was written as a tl.constexpr counted on Python's arithmetic.
        moved = {p.name for p in self.parameters if p.constexpr}
        sums = [
            t.format(*names) for used, t in uses.arithmetic if {names[at] for at in used} <= moved
        ]
        return Compiled(
            kernel.asm["ptx"],
            kernel.asm["cubin"],
            meta,
            frozenset(names[index] for index in uses.written) & pointers,
            [
                *((text, f"{text}, as one tile covers it") for text in tiles),
                *((t, t) for t in sums),
            ],
        )


def _type(argument: Argument, dtypes: Mapping[str, str]) -> str:
    if argument.tile:
        return f"tensordesc<{argument.dtype(dtypes)}{list(argument.tile)}>"
    return "*" * argument.pointer + argument.dtype(dtypes)
