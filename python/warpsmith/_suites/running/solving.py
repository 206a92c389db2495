"""The worker's side of a suite's problem: calls a solution as the suite does."""

import contextlib
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from triton.runtime import driver

from warpsmith._judge import ProblemError
from warpsmith._judge.compilers import Clock, use_locks_that_end_with_the_process
from warpsmith._judge.placing import placed
from warpsmith._judge.protocol import MachineFault, Message, Runner, Stopped
from warpsmith._judge.tensors import as_tensor
from warpsmith._judge.triton_runner import TritonRunner, build_error
from warpsmith._judge.worker import Session
from warpsmith._suites.running import layout, light_headers, modes, toolkits
from warpsmith._suites.running.subject import Subject
from warpsmith._suites.running.subjects import open_subject


def _refuse_cuda_builds() -> None:
    # It warns on import that there is no GPU.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    from torch.utils import cpp_extension

    build = cpp_extension._jit_compile

    def guarded(name: str, sources: Any, *arguments: Any, **options: Any) -> Any:
        if any(
            str(it).endswith(".cu") for it in ([sources] if isinstance(sources, str) else sources)
        ):
            raise Stopped("skipped", "it has CUDA sources, and there is no GPU")
        return build(name, sources, *arguments, **options)

    vars(cpp_extension)["_jit_compile"] = guarded


def warm_up() -> None:
    """What most solutions would start in their own turn. A failure is met again when one loads."""
    with contextlib.suppress(Exception):
        if torch.cuda.is_available():
            light_headers.try_first()
            driver.active.get_benchmarker()
            square = torch.zeros(64, 64, device="cuda")
            torch.mm(square, square)  # Loads cuBLAS.
            torch.cuda.synchronize()


def _skip_for(error: BaseException, subject: Subject) -> Stopped | None:
    reason = toolkits.missing(error)
    if subject.device.type != "cuda" and toolkits.asks_for_a_gpu(error):
        reason = "it calls CUDA, and there is no GPU"
    return Stopped("skipped", reason) if reason else None


def load(subject: Subject, case: Message, file: str, builds: str) -> None:
    """`builds` is the solution's own folder, as many give their extensions the same name."""
    if subject.has_solution:
        return
    os.environ["TORCH_EXTENSIONS_DIR"] = builds
    use_locks_that_end_with_the_process()
    try:
        toolkits.offer_to_compilers()
    except (ProblemError, OSError) as error:
        raise MachineFault(str(error)) from None
    if subject.device.type != "cuda":
        _refuse_cuda_builds()
    light_headers.try_first()
    try:
        with placed(subject.device, pretends=True):
            subject.load(Path(file), case)
    except Stopped:
        raise
    except ProblemError as error:
        raise Stopped("build error", str(error)) from None
    except BaseException as error:
        raise _skip_for(error, subject) or build_error(error) from None
    if subject.device.type != "cuda" and (package := toolkits.needing_a_gpu()):
        raise Stopped("skipped", f"it uses {package}, and there is no GPU")
    subject.has_solution = True


class SuiteRunner(TritonRunner):
    def __init__(self, request: Message, clock: Clock) -> None:
        recipe = json.loads(request["recipe"])
        self._plan = recipe["plan"]
        try:
            self._subject = open_subject(recipe["problem"])
        except ProblemError as error:
            raise MachineFault(str(error)) from None
        self._is_reference = not request["file"]
        super().__init__(request, clock)
        self._interpreting, self._during_run = self._during_run, self._running

    def _find(self, request: Message) -> Any:
        subject, case, official = self._subject, self._plan["case"], self._plan["official"]
        if not self._is_reference:
            load(subject, case, request["file"], request["builds"])
        make = subject.reference if self._is_reference else subject.solution
        try:
            with placed(subject.device, pretends=not self._is_reference):
                self._call = make(case, official)
        except Stopped:
            raise
        except BaseException as error:
            raise self._blame(error) from None
        if subject.settings.precision == "f32":
            torch.backends.cudnn.allow_tf32 = official
        return self._solve

    def _blame(self, error: BaseException) -> BaseException:
        # One that has answered before lacks nothing, and must not get out of a harder case.
        skip = None if self._subject.has_answered else _skip_for(error, self._subject)
        return skip or super()._blame(error)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        subject = self._subject
        lowers = self._is_reference and not self._plan["official"]
        with (
            self._interpreting(),
            placed(subject.device, pretends=not self._is_reference),
            torch.set_grad_enabled(subject.tracks_gradients),
            modes.at_precision(subject.settings.precision, subject.device)
            if lowers
            else contextlib.nullcontext(),
        ):
            yield

    def _solve(self, *tensors: Tensor) -> Any:
        arguments = layout.rebuild(self._plan["tree"], tensors)
        if self._call.takes_outputs:
            self._call.function(*arguments, *tensors[len(self._plan["inputs"]) :])
            return None
        return self._call.function(*arguments)

    def bind(self, arguments: list[Message]) -> None:
        self._arguments = arguments
        self._outputs = [as_tensor(it) for it in arguments if it["kind"] == "output"]

    def refresh(self) -> None:
        self._returned = []
        leaves = zip(self._arguments, self._plan["inputs"] + self._plan["outputs"], strict=True)
        self._values = [layout.view(as_tensor(it), leaf) for it, leaf in leaves]
        self._call.reset()

    def _as_output(self, result: Tensor, leaf: Message) -> Tensor:
        name, dtype = leaf["name"], layout.dtype_of(leaf)
        if type(result) not in (Tensor, torch.nn.Parameter):  # It might work only when read.
            raise Stopped("wrong", f"{name} is a {type(result).__name__}, not a plain tensor")
        if list(result.shape) != leaf["shape"]:
            raise Stopped(
                "wrong", f"{name} has the shape {list(result.shape)}, not {leaf['shape']}"
            )
        if result.dtype != dtype and not (self._is_reference or self._subject.takes_other_dtypes()):
            raise Stopped("wrong", f"{name} has the dtype {result.dtype}, not {dtype}")
        # A view, such as a transpose, has not done the work yet.
        return (
            result.detach()
            .to(self._subject.device, dtype)
            .resolve_conj()
            .resolve_neg()
            .contiguous()
        )

    def run(self) -> Message:
        self._returned = []  # Frees the last result first, so that its memory is used again.
        try:
            with self._during_run():
                returned = self._solve(*self._values)
        except BaseException as error:
            raise self._blame(error) from None
        self._subject.has_answered |= not self._is_reference
        leaves = self._plan["outputs"]
        results: list[Tensor] = []
        if not self._call.takes_outputs:
            try:
                results, tree = self._subject.results(returned)
            except ProblemError as error:
                raise Stopped("wrong", str(error)) from None
            if len(results) != len(leaves):
                raise Stopped("wrong", f"it returned {len(results)} tensors, not {len(leaves)}")
            if "tensor" in self._plan["result_tree"] and "tensor" not in tree:
                raise Stopped("wrong", f"it returned a {type(returned).__name__}, not a tensor")
            self._returned = [self._as_output(*it) for it in zip(results, leaves, strict=True)]
        reused = {it.untyped_storage().data_ptr() for it in results}
        inputs = zip(
            self._plan["inputs"], self._plan["may_overwrite"], self._arguments, strict=False
        )
        return {
            "returned": [it.data_ptr() for it in self._returned],
            "overwritten": [
                it["name"] for it, may, given in inputs if may or given["address"] in reused
            ],
        }


class SuiteSession(Session):
    def _open(self, request: Message) -> Runner:
        return SuiteRunner(request, self._clock)
