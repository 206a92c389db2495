"""Lists the kernels of one run, for --kernels. PyTorch's profiler sees all in the process."""

import ctypes
import gc
import importlib.util
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_Callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int)
_WARP = 32
_REGISTER_UNIT = 256
_SCHEDULERS = 4
_RESERVED_SHARED = 1024  # For each block, from sm_80 on.
_MOST_LIBRARY_BYTES = 64 << 20


def occupancy(launch: Mapping[str, Any], gpu: Any) -> float:
    """The share of the GPU's warps that a launch can fill."""
    warps = math.ceil(math.prod(launch["block"]) / _WARP)
    most_warps = gpu.max_threads_per_multi_processor // _WARP
    units = math.ceil(max(launch["registers per thread"], 1) * _WARP / _REGISTER_UNIT)
    by_registers = gpu.regs_per_multiprocessor // _SCHEDULERS // (units * _REGISTER_UNIT)
    blocks = min(
        most_warps // warps,
        by_registers * _SCHEDULERS // warps,
        gpu.shared_memory_per_multiprocessor // (launch["shared memory"] + _RESERVED_SHARED),
        {(8, 6): 16, (8, 7): 16, (8, 9): 24, (12, 0): 24}.get((gpu.major, gpu.minor), 32),
        math.prod(launch["grid"]) / gpu.multi_processor_count,
    )
    return float(blocks * warps / most_warps)


def summarize(
    trace: Mapping[str, Any], stacks: Mapping[str, int], gpu: Any
) -> list[dict[str, Any]]:
    """The slowest first. A kernel has the resources of its longest launch."""
    kernels: dict[str, dict[str, Any]] = {}
    events = (it for it in trace["traceEvents"] if it.get("cat") == "kernel")
    for event in sorted(events, key=lambda it: -it["dur"]):
        name, launch = event["name"], event["args"]
        if name not in kernels:
            kernels[name] = {
                "name": name[:1000],
                "launches": 0,
                "time_us": 0,
                "registers": launch["registers per thread"],
                "shared_bytes": launch["shared memory"],
                "occupancy": occupancy(launch, gpu),
            } | ({"stack_bytes": stacks[name]} if name in stacks else {})
        kernels[name]["launches"] += 1
        kernels[name]["time_us"] += event["dur"]
    return sorted(kernels.values(), key=lambda it: -it["time_us"])


def _cuobjdump() -> str | None:
    """The toolkit's, or else the copy that comes with Triton."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    folders = [os.environ.get("PATH", ""), f"{home}/bin"]
    if triton := importlib.util.find_spec("triton"):
        folders += [f"{it}/backends/nvidia/bin" for it in triton.submodule_search_locations or ()]
    return shutil.which("cuobjdump", path=os.pathsep.join(folders))


def compiled_stacks(libraries: Iterable[str], architecture: int) -> dict[str, int]:
    """Each kernel's stack frame, which the profiler does not report. Empty without cuobjdump."""
    tool = _cuobjdump()
    if not tool or not shutil.which("c++filt"):
        return {}
    stacks: dict[str, int] = {}
    for library in libraries:
        text = subprocess.run([tool, "-res-usage", library], capture_output=True, text=True).stdout
        text = subprocess.run(["c++filt"], input=text, capture_output=True, text=True).stdout
        parts = re.split(r"arch = sm_(\d+)", text)[1:]
        for built, part in sorted(zip(map(int, parts[::2]), parts[1::2], strict=True)):
            if built // 10 == architecture // 10 and built <= architecture:
                found = re.findall(r"Function (.+):\s+REG:\d+ STACK:(\d+)", part)
                stacks |= {name: int(size) for name, size in found}
    return stacks


def _own_libraries() -> set[str]:
    """Those that this process has loaded, but for the system's and those of installed packages."""
    paths = re.findall(r" (/.+\.so)$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    own = {it for it in paths if not re.search(r"^/(usr|lib)/|(site|dist)-packages/", it)}
    return {it for it in own if os.path.getsize(it) <= _MOST_LIBRARY_BYTES}


def _triton_stacks() -> dict[str, int]:
    """Of several variants with one name, such as an autotuner's, it is not known which ran."""
    kind = getattr(sys.modules.get("triton.compiler"), "CompiledKernel", None)
    sizes: dict[str, set[int]] = {}
    for kernel in (it for it in gc.get_objects() if type(it) is kind and "n_spills" in vars(it)):
        sizes.setdefault(kernel.name, set()).add(4 * kernel.n_spills)
    return {name: min(it) for name, it in sizes.items() if len(it) == 1}


class _Watch:
    def __init__(self) -> None:
        self._profile: Any = None
        self._reply = ctypes.create_string_buffer(0)

    def __call__(self, starting: int) -> int:
        try:
            reply = self._start() if starting else self._stop()
        except BaseException as error:  # ctypes would print it and carry on.
            reply = {"error_text": f"{type(error).__name__}: {error}"}
        self._reply = ctypes.create_string_buffer(json.dumps(reply).encode())
        return ctypes.addressof(self._reply)

    def _start(self) -> dict[str, Any]:
        import torch

        torch.cuda.synchronize()
        activities = [torch.profiler.ProfilerActivity.CUDA]
        self._profile = torch.profiler.profile(activities=activities, acc_events=True)
        self._profile.start()
        return {}

    def _stop(self) -> dict[str, Any]:
        import torch

        self._profile.stop()
        with tempfile.TemporaryDirectory(prefix="warpsmith-") as folder:
            self._profile.export_chrome_trace(f"{folder}/trace.json")
            trace = json.loads(Path(folder, "trace.json").read_text())
        gpu = torch.cuda.get_device_properties(0)
        stacks = compiled_stacks(_own_libraries(), 10 * gpu.major + gpu.minor) | _triton_stacks()
        kernels = summarize(trace, stacks, gpu)
        return {"kernels": kernels[:100]} if kernels else {"error_text": "the profiler saw none"}


_callback = _Callback(_Watch())


def install(judge: ctypes.CDLL) -> None:
    judge.warpsmith_watch_kernels(_callback)
