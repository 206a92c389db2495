"""The GPUs at hand, and the commands that run a suite's code on one of them."""

import functools
import importlib.util
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from warpsmith import _installation
from warpsmith._judge import ProblemError
from warpsmith._suites.settings import Record


class MachineError(ProblemError):
    """A fault that would recur with any other problem."""


def command_line(*arguments: str | Path) -> str:
    """What the compiled program prints."""
    try:
        program = _installation.program()
    except FileNotFoundError as error:
        raise MachineError(str(error)) from None
    done = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise MachineError(done.stderr.strip().removeprefix("warpsmith: "))
    return done.stdout


@functools.cache
def survey() -> Record:
    return dict(json.loads(command_line("machine")))


@dataclass(frozen=True)
class Device:
    name: str  # Empty for the CPU.
    memory: float
    uuid: str = ""
    architecture: int = 80  # For the CPU, what Triton kernels are compiled for.

    @property
    def is_gpu(self) -> bool:
        return bool(self.name)

    def environment(self, sees_gpu: bool = True) -> dict[str, str]:
        """Builds with and without the GPU must agree in their flags, or they would be repeated."""
        tools = os.pathsep.join((os.environ.get("PATH", ""), str(Path(sys.executable).parent)))
        added = {
            "CUDA_VISIBLE_DEVICES": self.uuid if sees_gpu else "",
            "TRITON_INTERPRET": "0",
            "PATH": tools,
        }
        usual = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}  # Deterministic references need it.
        if self.is_gpu:
            major, minor = divmod(self.architecture, 10)
            usual["TORCH_CUDA_ARCH_LIST"] = f"{major}.{minor}{'a' if major in (9, 10) else ''}"
        return usual | dict(os.environ) | added


def devices(choice: str | int | None) -> list[Device]:
    """`choice` is "cpu" or indices such as "0,2". The default is every GPU, or else the CPU."""
    found = survey()
    gpus = [
        Device(it["name"], it["memory"], it["uuid"], it["architecture"]) for it in found["gpus"]
    ]
    if choice == "cpu" or (choice is None and not gpus):
        return [Device("", found["memory"])]
    if choice is None:
        return gpus
    if not gpus:
        raise ProblemError(f"--device is {choice}, but there is no GPU ({found['why_none']})")
    known = {str(index): gpu for index, gpu in enumerate(gpus)}
    if not set(words := str(choice).split(",")) <= known.keys():
        raise ProblemError(f"--device is {choice}, but must be cpu or from 0 to {len(gpus) - 1}")
    return [known[it] for it in dict.fromkeys(words)]


def server(role: str, argument: str) -> list[str]:
    if sys.platform != "linux":
        raise MachineError("public suites are judged only on Linux")
    if missing := [it for it in ("torch", "triton", "numpy") if not importlib.util.find_spec(it)]:
        raise MachineError(
            f"{sys.executable} lacks {' and '.join(missing)}; install warpsmith[suites], "
            "or set WARPSMITH_PYTHON to a Python that has it"
        )
    return [sys.executable, str(_installation.prefix() / "python/serve_suites.py"), role, argument]
