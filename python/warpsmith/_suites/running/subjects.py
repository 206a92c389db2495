"""Opens the problem that a request names."""

import functools
import json
from pathlib import Path

import torch

from warpsmith._suites.files import catalog
from warpsmith._suites.running.gpu_mode import GpuMode
from warpsmith._suites.running.kernelbench import KernelBench
from warpsmith._suites.running.subject import Subject
from warpsmith._suites.running.trace import Trace
from warpsmith._suites.settings import Record, Settings

_KINDS: dict[str, type[Subject]] = {
    catalog.KERNELBENCH: KernelBench,
    catalog.TRACE: Trace,
    catalog.GPU_MODE: GpuMode,
}


@functools.cache
def _open(text: str) -> Subject:
    it = json.loads(text)
    return _KINDS[it["suite"]](
        Path(it["path"]), Settings(**it["settings"]), torch.device(it["device"])
    )


def open_subject(problem: Record) -> Subject:
    """Once in a process, which only ever has one problem."""
    return _open(json.dumps(problem, sort_keys=True))
