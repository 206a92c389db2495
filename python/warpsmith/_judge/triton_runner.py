"""Runs a Triton `solution`, a user's or ours, on the judge's arrays."""

import contextlib
import errno
import functools
import inspect
import os
import sys
import tempfile
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import triton
from triton.compiler import CompiledKernel
from triton.runtime import driver

import warpsmith
from warpsmith._judge import rehearsal
from warpsmith._judge.compilers import Clock, use_locks_that_end_with_the_process
from warpsmith._judge.own_kernels import writes_outside_pytorch
from warpsmith._judge.protocol import MachineFault, Message, Stopped
from warpsmith._judge.tensors import UNSIGNED, VERSION, as_tensor, release_memory, require_gpu

Compiling = Callable[[], contextlib.AbstractContextManager[None]]

_OUR_FOLDERS = tuple(str(it.__path__[0]) for it in (warpsmith, triton, torch))


def _typed(argument: Message) -> torch.Tensor:
    tensor = as_tensor(argument)
    return tensor.view(UNSIGNED.get(argument["dtype"], tensor.dtype))


def _explain(error: BaseException) -> str:
    """The user's frames, and the messages of the error and its causes."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame
        for frame in frames
        if not frame.filename.startswith((*_OUR_FOLDERS, "<frozen", contextlib.__file__))
    ]
    text = "".join(traceback.format_list(own[-8:]) + traceback.format_exception_only(error))
    # Triton reports a fault in a called function as the cause of one at the call.
    cause = error.__cause__
    if isinstance(error, triton.CompilationError) and isinstance(cause, triton.CompilationError):
        return text + _explain(cause)
    return text


def build_error(error: BaseException) -> BaseException:
    """A build that had nowhere to write is the machine's fault."""
    causes = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
    if any(os.strerror(cause) in str(error) for cause in causes):
        return MachineFault(f"cannot build the solution: {str(error).strip().splitlines()[-1]}")
    return Stopped("build error", _explain(error))


@functools.cache
def _check_cache() -> None:
    folder = Path(triton.knobs.cache.dir)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"0")
    except OSError as error:
        raise MachineFault(
            f"cannot write Triton's cache {folder}: {error.strerror}; TRITON_CACHE_DIR moves it"
        ) from None


@functools.cache
def _load(file: str) -> Any:
    """Once a process, as a library is. No bytecode is read or left beside the file."""
    sys.dont_write_bytecode = True
    use_locks_that_end_with_the_process()
    # Last, so that a neighbour named after an op hides no installed module.
    sys.path.append(str(Path(file).parent))
    module = sys.modules["_solution"] = types.ModuleType("_solution")
    module.__file__ = file
    try:
        exec(compile(Path(file).read_bytes(), file, "exec"), module.__dict__)
    except BaseException as error:
        raise build_error(error) from None
    return getattr(module, "solution", None)


class _Tuning:
    """On a case that is only checked, the autotuner tries each configuration for 1 ms, not 125."""

    is_brief = False


@functools.cache
def _keep_compiler_off_the_clock(clock: Clock, on_gpu: bool) -> None:
    """Triton compiles, loads and autotunes a kernel when it is first launched."""

    @contextlib.contextmanager
    def building() -> Iterator[None]:
        if on_gpu:
            torch.cuda.synchronize()  # Loading would wait for a hanging kernel, off the clock.
        with clock.paused():
            try:
                yield
            except Exception as error:
                vars(error)["is_build_error"] = True  # The autotuner needs its own types.
                raise

    def wrap(owner: type, name: str, is_needed: Callable[[Any], bool]) -> None:
        original = getattr(owner, name)

        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            if not is_needed(self):
                return original(self, *arguments, **options)
            with building():
                return original(self, *arguments, **options)

        setattr(owner, name, method)

    wrap(triton.JITFunction, "_do_compile", lambda _: True)
    wrap(CompiledKernel, "_init_handles", lambda kernel: kernel.module is None)
    benchmark = driver.active.get_benchmarker()  # The driver builds a C module.

    def tune(launch: Callable[[], None], **options: Any) -> Any:
        if on_gpu:
            launch()  # Once on the clock, in case it hangs.
            options |= {"warmup": 0, "rep": 1} if _Tuning.is_brief else {}
        with building():
            return benchmark(launch, **options)

    driver.active.get_benchmarker = lambda: tune
    remember = triton.runtime.Autotuner.check_disk_cache

    def check_disk_cache(tuner: Any, key: Any, configs: Any, measure: Callable[[], None]) -> Any:
        return measure() if _Tuning.is_brief else remember(tuner, key, configs, measure)

    triton.runtime.Autotuner.check_disk_cache = check_disk_cache


def _launches_triton(run: Callable[[], object]) -> bool:
    launches = []
    original = vars(triton.JITFunction)["run"]

    def counted(kernel: Any, *arguments: Any, **options: Any) -> Any:
        launches.append(not options.get("warmup"))
        return original.__get__(kernel, type(kernel))(*arguments, **options)

    triton.JITFunction.run = counted
    try:
        run()
    finally:
        triton.JITFunction.run = original
    return any(launches)


def _is_foreign_array(value: Any) -> bool:
    """Such as NumPy's or CuPy's."""
    return not isinstance(value, torch.Tensor) and hasattr(value, "__dlpack__")


def _in_place_of(outputs: list[torch.Tensor], result: Any) -> list[torch.Tensor]:
    """What a solution returned, as the outputs hold it. Empty unless it has their sizes."""
    results = result if isinstance(result, tuple | list) else [result]
    results = [torch.as_tensor(it) if _is_foreign_array(it) else it for it in results]
    sizes = [it.numel() if isinstance(it, torch.Tensor) else None for it in results]
    if sizes != [output.numel() for output in outputs]:
        return []
    # A view, such as a transpose, has not done the work yet.
    return [it.to(like).contiguous() for it, like in zip(results, outputs, strict=True)]


class TritonRunner:
    def __init__(self, request: Message, clock: Clock) -> None:
        self.versions = {"pytorch": VERSION, "triton": triton.__version__}
        self._needs = request.get("needs", "")
        self._arguments: list[Message] = []
        self._values: list[Any] = []
        self._outputs: list[torch.Tensor] = []
        self._returned: list[torch.Tensor] = []
        self._during_run: Compiling = contextlib.nullcontext
        self._machine = None
        _check_cache()
        _Tuning.is_brief = request["edge"]
        if "edge_cases" in request:
            rehearsal.start(request, _load)
        if request["interpreted"]:
            from warpsmith._judge.triton_interpreter import install

            self.versions["triton"] += " (interpreter)"
            # Our own kernels are compiled by the tests, which saves doing it for every case.
            self._machine = install(request["architecture"], compiles="file" in request)
            self._during_run = functools.partial(self._machine.running, request["limit"])
        else:
            require_gpu([{"on_gpu": True}])
            torch.cuda.synchronize()  # Starts CUDA, off the clock.
        _keep_compiler_off_the_clock(clock, not request["interpreted"])
        with self._during_run():
            self._solution = self._find(request)
        if "file" in request:
            clock.watch()

    def _find(self, request: Message) -> Any:
        if "file" in request:
            return _load(request["file"])
        from warpsmith._triton import SOLUTIONS

        return SOLUTIONS[request["op"]]

    def bind(self, arguments: list[Message]) -> None:
        try:
            inspect.signature(self._solution).bind(*arguments)
        except (TypeError, ValueError):
            raise Stopped("build error", self._needs) from None
        self._arguments = arguments
        written = (it for it in arguments if it["kind"] in ("output", "in place"))
        self._outputs = [_typed(it) for it in written]

    def refresh(self) -> None:
        self._returned = []
        # New views for each run, as a solution may reshape its arguments in place.
        self._values = [it["value"] if "value" in it else _typed(it) for it in self._arguments]

    def run(self) -> Message | None:
        self._returned = []  # Frees the last result first, so that its memory is used again.
        try:
            with self._during_run():
                self._returned = _in_place_of(self._outputs, self._solution(*self._values))
        except BaseException as error:
            raise self._blame(error) from None
        return {"returned": [it.data_ptr() for it in self._returned]} if self._returned else None

    def _blame(self, error: BaseException) -> BaseException:
        if self._machine is not None and error is self._machine.limitation:
            return error
        if isinstance(error, torch.OutOfMemoryError | MemoryError):
            return Stopped("crash", f"it ran out of memory: {error}".split("\n")[0])
        in_build = hasattr(error, "is_build_error") or "Error building extension" in str(error)
        if in_build or isinstance(error, triton.OutOfResources):
            return build_error(error)
        if isinstance(error, Stopped):
            return Stopped("crash", f"it gave up on the case\n{_explain(error)}")
        return Stopped("crash", _explain(error))

    def has_own_kernel(self) -> Message:
        if _launches_triton(self.run):
            return {"own": True}
        # Else the outputs would hold already what a kernel is about to write.
        for output in self._outputs:
            output.view(-1).view(torch.uint8).bitwise_not_()
        self.refresh()
        try:
            with self._during_run():
                return {"own": writes_outside_pytorch(self._solution, self._values)}
        except Exception:  # Not all that runs can be watched, such as the capture of a graph.
            return {"own": True}

    def collect(self) -> None:
        sys.stdout.flush()

    def close(self) -> None:
        self._values, self._outputs, self._returned = [], [], []
        release_memory()
