"""Fills Triton's cache for a solution without a GPU, by calling it on tensors that hold nothing.

Nothing else leaves the process, so whatever goes wrong here only costs the worker time.
"""

import contextlib
from typing import Any

import torch
from triton.backends.nvidia.driver import CudaLauncher

from warpsmith._judge.placing import placed
from warpsmith._judge.triton_interpreter import install
from warpsmith._suites.running import planning, solving
from warpsmith._suites.running.subjects import open_subject
from warpsmith._suites.settings import Record


def rehearse(request: Record) -> None:
    machine = install(request["architecture"], compiles=True)
    machine.interprets = False
    launch = machine.launch

    def with_its_launcher(*arguments: Any, **options: Any) -> Any:
        compiled = launch(*arguments, **options)
        with contextlib.suppress(Exception):  # It is a C module that links the driver.
            CudaLauncher(compiled.src, compiled.metadata)
        return compiled

    vars(machine)["launch"] = with_its_launcher
    subject = open_subject(request["problem"] | {"device": "meta"})
    case = planning.sized_cases(subject, request["budget"])[0]
    solving.load(subject, case, request["file"], request["builds"])
    with subject.device, placed(subject.device, pretends=True), torch.no_grad():
        subject.solution(case, True).function(*subject.draw(case, True, 0, 0))
