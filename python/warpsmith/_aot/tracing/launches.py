"""Records Triton's launches, after its autotuners, hooks and heuristics have had their say."""

import collections
import copy
import inspect
import math
import numbers
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import triton
import triton.language as tl
from triton._utils import canonicalize_dtype
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from warpsmith._aot import compiler, gpus, signature
from warpsmith._aot.manifest import Config, Function
from warpsmith._aot.patching import patched
from warpsmith._aot.tables import Error, Json, shown, within
from warpsmith._aot.torch_tensors import DTYPES, dtype_name
from warpsmith._aot.tracing import formulas
from warpsmith._aot.tracing.events import Buffer, Launch
from warpsmith._aot.tracing.recorder import Address, Recorder
from warpsmith._aot.tracing.sizes import Point
from warpsmith._aot.tracing.symbols import SYMBOLIC

_SETTINGS = ("num_warps", "num_stages", "num_ctas")
_TUPLES = (tuple, torch.Size)

Winners = dict[tuple[int, int], Any]
"""The config that each autotuner, by its id, chose for each of its calls in turn."""


class CompileError(Error):
    """Triton would fail too, or its autotuner would try another config."""


@dataclass
class Shared:
    """What all the traces of one function have in common."""

    example: Point
    folder: Path
    """Where the manifest will be."""
    gpu: tuple[int, int] | None = None
    """The architecture and the SMs of the GPU that the example is on."""
    winners: Winners = field(default_factory=dict)
    """On that GPU."""
    kernels: dict[str, Any] = field(default_factory=dict)
    """By the manifest's key for them."""
    compiled: dict[str, compiler.Compiled] = field(default_factory=dict)

    def is_present(self, architecture: int) -> bool:
        return self.gpu is not None and self.gpu[0] == architecture

    def sm_count(self, architecture: int) -> int:
        is_present = self.gpu and self.is_present(architecture)
        return self.gpu[1] if self.gpu and is_present else gpus.typical_sm_count(architecture)

    def key_of(self, kernel: Any) -> str:
        function = kernel.fn
        place = function.__module__
        path = Path(function.__code__.co_filename).absolute()
        if not getattr(sys.modules.get(place), "__package__", None) or place == "__main__":
            place = str(Path(*_relative(path, self.folder.absolute())))
        key = f"{place}:{function.__name__}"
        while self.kernels.setdefault(key, kernel) is not kernel:  # A factory made both.
            key += "_"
        return key


def _relative(path: Path, folder: Path) -> tuple[str, ...]:
    """From the folder, unless the two have only the root in common."""
    path, folder = path.resolve(), folder.resolve()
    for steps, parent in enumerate([folder, *folder.parents][:-1]):
        if path.is_relative_to(parent):
            return *[".."] * steps, *path.relative_to(parent).parts
    return path.parts


@contextmanager
def noting_winners(winners: Winners) -> Iterator[None]:
    calls, run = collections.Counter[int](), Autotuner.run

    def noted(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = run(self, *args, **kwargs)
        calls[id(self)] += 1
        winners[id(self), calls[id(self)]] = self.best_config
        return result

    with patched(Autotuner, "run", noted):
        yield


class _Compiled:
    """For launchers that size their grid by a compiled kernel, and then launch that."""

    def __init__(self, compiled: compiler.Compiled, launch: Callable[..., Any]) -> None:
        self._launch = launch
        self.metadata = SimpleNamespace(
            shared=compiled.meta["shared"], num_warps=compiled.meta["warps"]
        )
        # A cubin's .nv.info has a record of the kernel's registers.
        record = re.search(rb"\x04\x2f\x08\x00....(.)\0\0\0", compiled.cubin, re.DOTALL)
        self.n_regs = record[1][0] if record else 255

    def _init_handles(self) -> None:
        """There is nothing to load."""

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return lambda *args, stream=None: self._launch(args, grid)


class Launches:
    def __init__(self, recorder: Recorder, architecture: int, shared: Shared) -> None:
        self._recorder, self._symbols = recorder, recorder.symbols
        self._architecture, self._shared = architecture, shared
        self._calls = collections.Counter[int]()

    def _is_multiple(self, text: str, multiple: int) -> bool:
        """In the example, as Triton would have seen it. A launch checks, and has other kernels."""
        return bool(self._symbols.value(text, self._shared.example) % multiple == 0)

    def _pointer(self, tensor: torch.Tensor) -> Json:
        buffer = self._recorder.value(tensor).buffer
        if buffer.order is None:
            raise Error("its tensor was made with gaps or overlaps; make it contiguous first")
        source: Json = {"tensor": buffer}
        if (offset := self._symbols.text(tensor.storage_offset())) != "0":
            source["offset"] = offset
        if tensor.dtype != buffer.owner.dtype:
            source["reinterpret"] = True
        return source

    def _constant(self, kernel: Any, value: Any) -> str:
        if isinstance(value, triton.JITFunction):
            for name, known in kernel.fn.__globals__.items():
                if known is value:
                    return f"@{name}"
            raise Error(f"it is the function {value.__name__}; import that in the kernel's file")
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, tl.dtype):
            return f"tl.{value.codegen_name()}"
        for kind in (bool, numbers.Integral, numbers.Real):
            if isinstance(value, kind):
                plain = {bool: bool, numbers.Integral: int, numbers.Real: float}[kind]
                return repr(signature.constant_value(plain(value)))
        return repr(signature.constant_value(value))

    def _number(self, parameter: Any, value: Any) -> tuple[str, str | None]:
        declared = "i1" if parameter.annotation_type == "u1" else parameter.annotation_type
        declared = "" if parameter.is_constexpr else declared
        if isinstance(value, bool | torch.SymBool):
            return declared or "i1", self._symbols.text(self._symbols.fix(value))
        if not isinstance(value, numbers.Integral | torch.SymInt):
            return declared or "fp32", self._symbols.text(
                value if isinstance(value, SYMBOLIC) else float(value)
            )
        text = self._symbols.text(value if isinstance(value, torch.SymInt) else int(value))
        dtype = declared or ("i32" if -(2**31) <= self._symbols.value(text) < 2**31 else "i64")
        if parameter.do_not_specialize or signature.is_real(dtype):
            return dtype, text
        if text == "1" and not declared:
            return f"{parameter.name}=1", None
        hinted = not parameter.do_not_specialize_on_alignment and self._is_multiple(text, 16)
        return dtype + ":16" * hinted, text

    def _entry(self, kernel: Any, parameter: Any, value: Any) -> tuple[str, Any]:
        """Its entry in the signature, and under [arguments]."""
        is_constant = parameter.is_constexpr and not isinstance(value, torch.SymInt)
        if is_constant or value is None or isinstance(value, str | tl.dtype | triton.JITFunction):
            return f"{parameter.name}={self._constant(kernel, value)}", None
        if isinstance(value, Address):
            value.refuse()
        if isinstance(value, TensorWrapper):  # From triton.reinterpret.
            value = value.base.view(DTYPES[canonicalize_dtype(value.dtype)])
        if isinstance(value, torch.Tensor):
            source = self._pointer(value)
            is_aligned = self._is_multiple(
                f"({source.get('offset', 0)}) * {value.element_size()}", 16
            )
            return f"*{dtype_name(value)}{':16' * is_aligned}", source
        if type(value) is TensorDescriptor and not getattr(value, "round_f32_to_tf32", False):
            tile = list(map(self._symbols.fix, value.block_shape))
            layout = {
                k: list(map(self._symbols.text, getattr(value, k))) for k in ("shape", "strides")
            }
            entry = f"tensordesc<{dtype_name(value.base)}{tile}>{':nan' * (value.padding == 'nan')}"
            return entry, self._pointer(value.base) | layout
        if isinstance(value, (numbers.Real, *SYMBOLIC)):
            return self._number(parameter, value)
        raise Error(
            f"it is {shown(value)}, but must be a tensor, descriptor, number or None, or a tuple"
        )

    def _compile(self, kernel: Any, step: Json) -> compiler.Compiled:
        """Now, to know what it writes, and whether the autotuner's config will do."""
        known = {key: value for key, value in step.items() if key not in ("arguments", "grid")}
        if (key := f"{self._architecture} {known}") not in self._shared.compiled:
            made = compiler.Kernel(
                Function("", "", kernel), step.get("options", {}), self._architecture
            )
            entries = signature.bind(
                signature.parse(step["signature"], {}), made.parameters, kernel.arg_names
            )
            config = Config().changed(
                {k: step[k] for k in ("warps", "stages", "ctas") if k in step}
            )
            try:
                with compiler.compiling_for(self._architecture):
                    self._shared.compiled[key] = made.compile(
                        entries, {}, config, self._architecture
                    )
            except Error as error:
                raise CompileError(f"for sm_{self._architecture}: {error}") from None
        return self._shared.compiled[key]

    def _step(self, kernel: Any, named: Json, options: Json) -> Json:
        """Without its grid."""
        entries, sources = [], {}
        for parameter in kernel.params:
            is_tuple = type(value := named[parameter.name]) in _TUPLES and len(value) > 0
            own = []
            for at, item in enumerate(value if is_tuple else [value]):
                part = copy.copy(parameter)
                part.name = f"{parameter.name}_{at}" if is_tuple else parameter.name
                with within(part.name):
                    entry, source = self._entry(kernel, part, item)
                own.append(entry)
                if source is not None:
                    sources[part.name] = source
            entries.append(f"({', '.join(own)})" if is_tuple else own[0])
        step: Json = {"kernel": self._shared.key_of(kernel), "signature": ", ".join(entries)}
        for key in ("warps", "stages", "ctas"):
            usual = getattr(Config(), key)
            if (value := max(options.get(f"num_{key}", usual), 1)) != usual:
                step[key] = value
        if others := {key: value for key, value in options.items() if key not in _SETTINGS}:
            step["options"] = others
        return step | {"arguments": sources}

    def _settled(self, kernel: Any, given: Json, options: Json) -> Json:
        """A tl.constexpr that follows a dynamic size becomes an argument, if the kernel still
        compiles and computes the same. Otherwise the trace holds for its value alone."""
        named = {}
        for parameter in kernel.params:
            value = given[parameter.name]
            if isinstance(value, tl.constexpr):
                value = value.value
            if parameter.is_constexpr and type(value) in _TUPLES:
                value = tuple(map(self._symbols.fix, value))
            is_constant = parameter.is_constexpr and not isinstance(value, torch.SymInt)
            named[parameter.name] = self._symbols.fix(value) if is_constant else value
        dynamic = [
            p.name
            for p in kernel.params
            if p.is_constexpr and isinstance(named[p.name], torch.SymInt)
        ]
        values = {name: self._symbols.value(self._symbols.text(named[name])) for name in dynamic}
        for name in dynamic:
            try:
                step = self._step(kernel, named | values | {name: named[name]}, options)
                checks = [holds for holds, _ in self._compile(kernel, step).assumes]
                own = [holds for holds in checks if formulas.names_in(holds) - {"and"} == {name}]
                if all(formulas.evaluate(holds, values) for holds in own):
                    del values[name]
                    continue
            except CompileError:
                if formulas.SM_COUNT in self._symbols.text(named[name]):
                    raise Error(
                        f"{name} follows the number of SMs, and must be a constant"
                    ) from None
            self._symbols.fix(named[name])
        return named | values

    def _launch(self, kernel: Any, args: Any, kwargs: Json, grid: Any, warmup: bool) -> _Compiled:
        for hook in kernel.pre_run_hooks:
            hook(*args, **kwargs)
        own = {key: value for key, value in kwargs.items() if key in kernel.arg_names}
        bound: inspect.BoundArguments = kernel.signature.bind(*args, **own)
        bound.apply_defaults()
        options = {
            key: self._symbols.fix(value)
            for key, value in kwargs.items()
            if value is not None and (key in _SETTINGS or key not in own)
        }
        named = self._settled(kernel, bound.arguments, options)
        step = self._step(kernel, named, options)
        compiled = self._compile(kernel, step)
        if not warmup:
            extents = list(map(self._symbols.text, grid(named) if callable(grid) else grid))
            arguments = step.pop("arguments")
            self._add(step | {"grid": extents, "arguments": arguments}, compiled)

        def again(args: Any, grid: Any) -> Any:
            """A launcher may keep this for a later trace, or for a real call."""
            given = named | dict(zip(kernel.arg_names, args, strict=False))
            return kernel.run(grid=grid, warmup=False, **options | given)

        return _Compiled(compiled, again)

    def _add(self, step: Json, compiled: compiler.Compiled) -> None:
        pointers = {n: s["tensor"] for n, s in step["arguments"].items() if isinstance(s, dict)}
        buffers: dict[Buffer, str] = {}
        for name, buffer in pointers.items():
            buffers.setdefault(buffer, name)
        written = {pointers[name] for name in compiled.written}
        for buffer in written:
            self._recorder.note_write(buffer)
        self._recorder.events.append(Launch(step, buffers, written))

    def _reset(self, tuner: Any, given: Json) -> None:
        """Triton resets only after it has timed configs. So no launcher can count on losing values
        that it made itself, and with one config none can count on an input being cleared."""
        is_timed = len(tuner.configs) > 1
        if is_timed and tuner.user_defined_pre_hook:
            tuner.pre_hook(given, reset_only=True)
            return
        for tensor in filter(torch.is_tensor, map(given.get, tuner.reset_to_zero)):
            recorder = self._recorder
            if not recorder.has_values(tensor) if is_timed else recorder.is_unwritten(tensor):
                tensor.zero_()

    def _autotuned(self, tuner: Any, args: Any, kwargs: Json) -> Any:
        """Takes the GPU's winner if there is one, and otherwise the first config that compiles."""
        tuner.nargs = named = dict(zip(tuner.arg_names, args, strict=False))
        try:
            configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        finally:
            tuner.nargs = None
        self._calls[id(tuner)] += 1
        winners = self._shared.winners if self._shared.is_present(self._architecture) else {}
        winner = winners.get((id(tuner), self._calls[id(tuner)]))
        start, failures = len(self._recorder.events), []
        for config in sorted(configs, key=lambda config: config is not winner):
            given = named | kwargs | config.all_kwargs()
            self._reset(tuner, given)
            if config.pre_hook:
                config.pre_hook(given)
            try:
                tuner.best_config = config
                return tuner.fn.run(*args, **kwargs, **config.all_kwargs())
            except CompileError as error:
                failures.append(error)
                del self._recorder.events[start:]
        raise failures[0]

    @contextmanager
    def recording(self) -> Iterator[None]:
        def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> _Compiled:
            with within(kernel.__name__):
                return self._launch(kernel, args, kwargs, grid, warmup)

        def warm_up(kernel: Any, *args: Any, grid: Any, **kwargs: Any) -> _Compiled:
            given = (torch.empty(0, dtype=a) if isinstance(a, torch.dtype) else a for a in args)
            return run(kernel, *given, grid=grid, warmup=True, **kwargs)

        with (
            patched(triton.JITFunction, "run", run),
            patched(triton.JITFunction, "warmup", warm_up),
            patched(
                Autotuner,
                "run",
                lambda tuner, *args, **kwargs: self._autotuned(tuner, args, kwargs),
            ),
        ):
            yield
