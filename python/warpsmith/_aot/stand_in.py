"""Answers the questions that Python code asks about a GPU, for one that need not be there."""

import functools
import gc
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import FrameType, SimpleNamespace
from typing import Any, NoReturn

from warpsmith._aot import gpus
from warpsmith._aot.patching import outside_torch, patched

_QUESTIONS = {"get_device_properties", "get_device_capability", "get_current_target"}


class NoGpuError(RuntimeError):
    """The code wants work from the GPU, and not only facts about it."""


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise NoGpuError("this needs a real GPU")


def forget_answers() -> None:
    """Empties the caches of functions that ask about the GPU, as a real one may have answered."""
    cached = type(functools.cache(_refuse))
    functions: list[Any] = [item for item in gc.get_objects() if type(item) is cached]
    for function in functions:
        code = getattr(getattr(function, "__wrapped__", None), "__code__", None)
        if code and _QUESTIONS.intersection(code.co_names):
            function.cache_clear()


class _Stream:
    """A node's steps run in the order that they were issued, so nothing has to wait."""

    cuda_stream = 0

    def synchronize(self, *_: object) -> None:
        pass

    wait_stream = wait_event = synchronize


class StandIn:
    """Serves as Triton's driver, and as the part of torch.cuda that describes a device."""

    def __init__(self, architecture: int, sm_count: Any = None) -> None:
        self.architecture = architecture
        self.sm_count = gpus.typical_sm_count(architecture) if sm_count is None else sm_count
        self.utils = SimpleNamespace(get_device_properties=self._triton_properties)
        self._caches: set[Any] = set()

    def _asked(self) -> None:
        """An answer must not outlive the stand-in in the cache of a function that asked."""
        frame: FrameType | None = sys._getframe(1)
        while frame:
            function = frame.f_globals.get(frame.f_code.co_name)
            if (
                hasattr(function, "cache_clear")
                and frame.f_globals.get("__package__") != __package__
            ):
                self._caches.add(function)
            frame = frame.f_back

    def get_current_target(self) -> Any:
        self._asked()
        compiler = importlib.import_module("triton.backends.compiler")
        return compiler.GPUTarget("cuda", self.architecture, 32)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        self._asked()
        return divmod(self.architecture, 10)

    def get_current_device(self) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        try:
            return importlib.import_module("torch").device("cuda", 0)
        except ImportError:  # Compiling needs no PyTorch.
            return "cuda:0"

    get_current_stream = get_benchmarker = get_device_interface = staticmethod(_refuse)

    def _triton_properties(self, device: object) -> dict[str, Any]:
        self._asked()
        return {
            "multiprocessor_count": self.sm_count,
            "max_shared_mem": gpus.shared_memory(self.architecture),
            "max_num_regs": 65536,
            "warpSize": 32,
        }

    def _torch_properties(self, device: object = None) -> SimpleNamespace:
        major, minor = self.get_device_capability()
        shared = gpus.shared_memory(self.architecture)
        return SimpleNamespace(
            name=f"NVIDIA sm_{self.architecture}",
            major=major,
            minor=minor,
            multi_processor_count=self.sm_count,
            shared_memory_per_block=48 * 1024,
            shared_memory_per_block_optin=shared,
            shared_memory_per_multiprocessor=shared + 1024,
            max_threads_per_multi_processor=2048
            if self.architecture in (80, 90, 100, 103)
            else 1536,
            regs_per_multiprocessor=65536,
            warp_size=32,
            L2_cache_size=40 << 20,
            total_memory=40 << 30,
        )

    def _torch_answers(self) -> dict[str, Callable[..., Any]]:
        return {
            "is_available": lambda: True,
            "is_bf16_supported": lambda *_, **__: True,
            "device_count": lambda: 1,
            "current_device": self.get_current_device,
            "get_device_capability": self.get_device_capability,
            "get_device_properties": self._torch_properties,
            "get_device_name": lambda device=None: self._torch_properties().name,
            "set_device": lambda device: None,
            "synchronize": lambda device=None: None,
            "is_current_stream_capturing": lambda: False,
            "current_stream": lambda device=None: _Stream(),
            "default_stream": lambda device=None: _Stream(),
            "stream": nullcontext,
        }

    @contextmanager
    def in_triton(self) -> Iterator[None]:
        try:
            with patched(importlib.import_module("triton.runtime").driver, "_active", self):
                yield
        finally:
            for function in self._caches:
                function.cache_clear()

    @contextmanager
    def in_torch(self) -> Iterator[None]:
        torch = importlib.import_module("torch")
        cuda = torch.cuda
        with ExitStack() as stack:
            for name, answer in self._torch_answers().items():
                stack.enter_context(patched(cuda, name, outside_torch(getattr(cuda, name), answer)))
            known = importlib.import_module("torch.utils._triton")
            has_triton = outside_torch(known.has_triton, lambda: True)
            stack.enter_context(patched(known, "has_triton", has_triton))
            for guard in (cuda.device, cuda._DeviceGuard, torch.accelerator.device_index):
                for name in ("__enter__", "__exit__"):
                    stack.enter_context(patched(guard, name, getattr(nullcontext, name)))
                stack.enter_context(patched(guard, "enter_result", None))
            yield

    @contextmanager
    def refusing_work(self) -> Iterator[None]:
        """PyTorch starts CUDA before it makes a tensor there."""
        with patched(importlib.import_module("torch").cuda, "_lazy_init", _refuse):
            yield
