"""Stands in for a GPU: a launch is compiled for a real architecture, and then interpreted.

TRITON_INTERPRET alone would accept what no GPU does, such as too much shared memory, and would give
TF32 products FP32's accuracy. This reaches into Triton, and is tested with version 3.6.
"""

import contextlib
import dataclasses
import functools
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray
from triton.backends.compiler import GPUTarget
from triton.language import core  # noqa: F401  The interpreter patches the modules it sees here.
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime import driver, interpreter

from warpsmith._judge import triton_bf16
from warpsmith._judge.protocol import Stopped

Array = NDArray[Any]

_SHARED_BYTES = {80: 166_912, 87: 166_912, 90: 232_448, 100: 232_448, 103: 232_448, 110: 232_448}
_LEAST_SHARED_BYTES = 101_376
_LARGEST_GRID = (2**31 - 1, 65535, 65535)

# Those of libdevice that PyTorch has too, which the interpreter lacks altogether.
_MATH = (
    "abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 "
    "expm1 floor fmod hypot lgamma log log10 log1p log2 pow rsqrt sin sinh sqrt tan tanh trunc"
)
_LIBDEVICE = {
    id(getattr(library, name)): name
    for library in (libdevice, cuda_libdevice)
    for name in _MATH.split()
    if hasattr(library, name)
}


def _tf32(x: Array, *, rounded: bool = False) -> Array:
    """Tensor cores drop the low 13 bits."""
    bits = np.ascontiguousarray(x).view(np.uint32) + np.uint32(0x1000 if rounded else 0)
    return np.where(np.isnan(x), x, (bits & np.uint32(0xFFFFE000)).view(np.float32))


def _widened(operand: Any) -> Array:
    data: Array = operand.data
    if operand.dtype == tl.bfloat16:  # Held as its bits.
        return (data.astype(np.uint32) << 16).view(np.float32)
    return data.astype(np.float32)


def _dot(exact: Callable[..., Any], a: Any, b: Any, c: Any, precision: Any, *rest: Any) -> Any:
    if a.dtype not in (tl.float32, tl.float16, tl.bfloat16) or c.dtype.scalar != tl.float32:
        return exact(a, b, c, precision, *rest)
    x, y = _widened(a), _widened(b)
    if a.dtype == tl.float32 and precision.name == "TF32":
        product = _tf32(x) @ _tf32(y)
    elif a.dtype == tl.float32 and precision.name == "TF32x3":
        x_high, y_high = _tf32(x, rounded=True), _tf32(y, rounded=True)
        small = _tf32(x - x_high) @ y_high + x_high @ _tf32(y - y_high)
        product = x_high @ y_high + np.where(np.isnan(small), 0, small)
    else:
        product = x @ y
    return interpreter.TensorHandle(product + c.data, tl.float32)


def _math(name: str, *operands: Any) -> Any:
    blocks = [interpreter.interpreter_semantic.to_tensor(operand) for operand in operands]
    values = getattr(torch, name)(*(torch.tensor(block.handle.data) for block in blocks))
    like = max(blocks, key=lambda block: len(block.shape))
    data = values.numpy().astype(like.handle.data.dtype)
    return tl.tensor(interpreter.TensorHandle(data, like.dtype), like.type)


def _reduce(by_element: Callable[..., Any], reduction: Any, blocks: Any) -> Any:
    """Combines whole halves, which is thousands of times quicker than an element at a time."""
    axis, parts = reduction.axis, blocks
    if axis is None:
        return by_element(reduction, blocks)

    def halves(first: int) -> list[Any]:
        taken = np.arange(first, parts[0].handle.data.shape[axis], 2)
        return [reduction.to_tensor(p.handle.data.take(taken, axis), p.dtype) for p in parts]

    as_bool = tl.tensor.__bool__
    tl.tensor.__bool__ = lambda block: bool(block.handle.data)  # Raises for several elements.
    try:
        while parts[0].handle.data.shape[axis] > 1:
            combined = reduction.combine_fn(*halves(0), *halves(1))
            parts = combined if isinstance(combined, tuple) else (combined,)
    except ValueError:  # The function branches on its operands.
        return by_element(reduction, blocks)
    finally:
        tl.tensor.__bool__ = as_bool
    dropped = () if reduction.keep_dims else axis
    return [reduction.to_tensor(part.handle.data.squeeze(dropped), part.dtype) for part in parts]


def _remembering(cls: Any, key: Callable[..., Any]) -> Callable[..., None]:
    """An __init__ that copies the fields of the first object made with the same key."""
    initialize, known = cls.__init__, {}

    def copy_or_initialize(self: Any, *arguments: Any) -> None:
        name = key(*arguments)
        if name not in known:
            initialize(self, *arguments)
            known[name] = dict(vars(self))
        vars(self).update(known[name])

    return copy_or_initialize


# Working out the same few types again and again takes a third of the interpreter's time.
_make_type = _remembering(tl.block_type, lambda element, shape: (str(element), *map(int, shape)))
_make_typed = _remembering(tl.tensor, lambda handle, kind: str(kind))


def _make_tensor(self: Any, handle: Any, kind: Any) -> None:
    _make_typed(self, None, kind)
    self.handle = handle


def _mend_interpreter() -> None:
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(
        builder.options,
        sanitize_overflow=False,
        allowed_dot_input_precisions=("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"),
    )
    builder.create_dot = functools.partial(_dot, builder.create_dot)
    triton_bf16.mend()
    reduce = interpreter.ReduceOps.generic_reduce
    interpreter.ReduceOps.generic_reduce = lambda self, blocks: _reduce(reduce, self, blocks)
    patch_tensor = interpreter._patch_lang_tensor

    def patch(tensor: Any, scope: Any) -> None:
        patch_tensor(tensor, scope)
        # Triton's own fails from NumPy 2.4.
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._patch_lang_tensor = patch


@functools.cache
def _interpreted(function: Callable[..., Any]) -> Any:
    return interpreter.InterpretedFunction(function)


@contextlib.contextmanager
def _interpreting(entry: Any) -> Iterator[None]:
    """Everything is put back afterwards, for the compiler."""
    scope = interpreter._patch_lang(_interpreted.__wrapped__)

    modules: set[str] = set()

    def mend_imports(kernel: Any) -> None:
        """For the functions of libdevice that the kernel's module took by name."""
        module = sys.modules.get(kernel.fn.__module__)
        if module is None or module.__name__ in modules:
            return
        modules.add(module.__name__)
        for alias, value in list(vars(module).items()):
            if id(value) in _LIBDEVICE:
                scope.set_attr(module, alias, functools.partial(_math, _LIBDEVICE[id(value)]))

    def call(kernel: Any, *arguments: Any, **options: Any) -> Any:
        mend_imports(kernel)
        return _interpreted(kernel.fn).rewrite()(*arguments, **options)

    scope.set_attr(triton.JITFunction, "__call__", call)
    scope.set_attr(tl.block_type, "__init__", _make_type)
    scope.set_attr(tl.tensor, "__init__", _make_tensor)
    for name, member in list(vars(tl.tensor).items()):
        if isinstance(member, triton.JITFunction):
            scope.set_attr(tl.tensor, name, lambda *a, _f=member, **k: call(_f, *a, **k))
    for library in (libdevice, cuda_libdevice):
        for name in _MATH.split():
            scope.set_attr(library, name, functools.partial(_math, name))
    mend_imports(entry)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, about NaN and infinity.
            yield
    finally:
        scope.restore()


class _OnTheHost(torch.overrides.TorchFunctionMode):
    """Gives a solution host memory where it asks for `device="cuda"`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if kwargs and str(kwargs.get("device")).startswith("cuda"):
            kwargs = kwargs | {"device": "cpu"}
        return func(*args, **(kwargs or {}))


class Machine:
    """What Triton takes for its driver."""

    def __init__(self, architecture: int, compiles: bool) -> None:
        self.compiles = compiles
        self.interprets = True
        self.limitation: Stopped | None = None  # The last reason for which it could not go on.
        self._architecture = architecture
        self._left = math.inf  # Seconds of this run's time limit.

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self._architecture, 32)

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        """Makes the autotuner take the first configuration that fits."""

        def benchmark(launch: Callable[[], None], quantiles: list[float]) -> list[float]:
            interprets, self.interprets = self.interprets, False
            try:
                launch()
            finally:
                self.interprets = interprets
            return [1.0] * len(quantiles)

        return benchmark

    @contextlib.contextmanager
    def running(self, limit: float) -> Iterator[None]:
        self._left = 0.7 * limit
        with _OnTheHost():
            yield

    def launch(self, build: Any, kernel: Any, /, *args: Any, grid: Any, **options: Any) -> Any:
        warmup = options.pop("warmup")
        compiled = None
        if self.compiles:
            compiled = build(kernel, *args, grid=grid, warmup=True, **options)
            most = _SHARED_BYTES.get(self._architecture, _LEAST_SHARED_BYTES)
            if compiled.metadata.shared > most:
                raise triton.OutOfResources(compiled.metadata.shared, most, "shared memory")
        if warmup:
            return compiled
        if callable(grid):
            named = kernel.signature.bind_partial(
                *args, **{name: options[name] for name in options if name in kernel.arg_names}
            )
            named.apply_defaults()
            grid = grid(named.arguments)
        if any(count > most for count, most in zip(grid, _LARGEST_GRID, strict=False)):
            raise RuntimeError(
                f"the grid is {tuple(grid)}, but a GPU takes at most {_LARGEST_GRID}"
            )
        if self.interprets:
            self._interpret(kernel, args, tuple(grid), options)
        return compiled

    def _give_up(self, verdict: str, reason: str) -> Stopped:
        self.limitation = Stopped(verdict, reason)
        return self.limitation

    def _interpret(self, kernel: Any, args: Any, grid: tuple[int, ...], options: Any) -> None:
        builder = interpreter.interpreter_builder
        programs, done, start = math.prod(grid), 0, time.monotonic()

        def begin_program(*index: int) -> None:
            nonlocal done
            # A hang is a program that never ends. A grid that is merely too slow here is no fault.
            taken = time.monotonic() - start
            if done > 0 and taken > 0.1 * self._left and taken / done * programs > self._left:
                raise self._give_up(
                    "stub",
                    f"the interpreter is too slow for its {programs} programs; raise --timeout",
                )
            done += 1
            builder.grid_idx = index

        builder.set_grid_idx = begin_program
        try:
            with _interpreting(kernel):
                _interpreted(kernel.fn).run(*args, grid=grid, warmup=False, **options)
        except triton.runtime.errors.InterpreterError as error:
            if not self.compiles or isinstance(error.__cause__, AssertionError):
                raise
            raise self._give_up(
                "skipped",
                f"{kernel.__name__} compiles, but Triton's interpreter cannot run it: {error}",
            ) from None
        self._left -= time.monotonic() - start


@functools.cache
def install(architecture: int, *, compiles: bool) -> Machine:
    """For the rest of the process."""
    machine = Machine(architecture, compiles)
    driver.set_active(machine)
    _mend_interpreter()
    # The times of this machine must not be kept for a real one.
    triton.runtime.Autotuner.check_disk_cache = lambda self, key, configs, measure: measure()
    triton.JITFunction.run = functools.partialmethod(_launch, machine, triton.JITFunction.run)
    return machine


def _launch(kernel: Any, machine: Machine, build: Any, /, *args: Any, **options: Any) -> Any:
    return machine.launch(build, kernel, *args, **options)
