"""Draws a problem's inputs and runs its reference, on the device that holds the arrays."""

import contextlib
import functools
import math
import random
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from warpsmith._judge import ProblemError, npy
from warpsmith._judge.definition import Case, Definition, Function, parameters_of
from warpsmith._judge.formula import Numbers, text_of
from warpsmith._judge.long_sums import as_by_loops
from warpsmith._judge.observer import Watch

_SAMPLE = 4096
_FEW = 32
_OUTLIER = 32


def explained(error: BaseException) -> str:
    """With the last line of the user's own code that it passed."""
    libraries = (str(Path(__file__).parents[1]), str(Path(torch.__file__).parent), "<frozen")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    where = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    kind = "" if isinstance(error, ProblemError) else f"{type(error).__name__}: "
    return f"{kind}{error}{where}"


@contextlib.contextmanager
def _blaming(culprit: str, numbers: Numbers) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise ProblemError(f"{culprit} failed at {text_of(numbers)}: {explained(error)}") from None


@contextlib.contextmanager
def _defaults(device: torch.device, dtype: torch.dtype) -> Iterator[None]:
    """For tensors that the user's function makes itself. TF32 would spoil a reference in FP32."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        with device, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield
    finally:
        torch.set_default_dtype(before)


@functools.lru_cache(maxsize=16)
def _stored(path: Path, dtype: torch.dtype) -> Tensor:
    return npy.read(path, dtype)


def _drawn(values: Function, target: Tensor, numbers: Numbers, seed: int) -> Tensor:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if target.is_cuda:
        torch.cuda.manual_seed(seed)
    taken = list(parameters_of(values) or ())[1:]
    with _defaults(target.device, torch.float32):
        drawn = torch.as_tensor(
            values(tuple(target.shape), **{it: numbers[it] for it in taken if it in numbers})
        )
    if drawn.shape != target.shape:
        raise ProblemError(f"it gave the shape {tuple(drawn.shape)}, not {tuple(target.shape)}")
    if target.is_floating_point():
        most = torch.finfo(target.dtype).max
        drawn = drawn if drawn.dtype == torch.float64 else drawn.float()
        return torch.where(drawn.isinf(), drawn, drawn.clamp(-most, most))
    if (drawn.to(target.dtype).to(torch.float64) != drawn.to(torch.float64)).any():
        raise ProblemError(f"it gave values that {target.dtype} cannot hold")
    return drawn


def draw(
    problem: Definition,
    case: Case,
    name: str,
    target: Tensor,
    numbers: Numbers,
    seed: int,
    run: int,
) -> None:
    source = case.sources.get(name) or problem.inputs[name].values or torch.randn
    if not isinstance(source, Path):
        with _blaming(f"drawing {name}", numbers):
            target.copy_(_drawn(source, target, numbers, seed).detach())
        # In noise, a sum can do without a few of its terms. Inputs take turns to have outliers.
        defaults = problem.draws_by_default(case) if case in problem.cases else []
        if run % 2 == 1 and defaults and name == defaults[run // 2 % len(defaults)]:
            rare = torch.rand(target.shape, device=target.device) < 1 / _OUTLIER**2
            target.copy_(torch.where(rare, _OUTLIER * target.sign(), target))
        return
    problem.check_fit(case, numbers)
    target.copy_(_stored(source, target.dtype))
    # With nothing but files, a replayed result would pass. One factor for a whole array keeps its
    # signs, zeros and order.
    fixed = all(isinstance(case.sources.get(other), Path) for other in problem.inputs)
    if fixed and run > 0 and target.is_floating_point():
        target.mul_(0.5 + 0.25 * (seed % 1024) / 1024)


def drawn_inputs(
    problem: Definition, case: Case, numbers: Numbers, device: torch.device, seed: int
) -> list[Tensor]:
    shapes = problem.shapes(numbers)
    inputs = []
    for position, (name, array) in enumerate(problem.inputs.items()):
        inputs.append(torch.empty(shapes[name], dtype=array.dtype or torch.float32, device=device))
        draw(problem, case, name, inputs[-1], numbers, 1000 * seed + position, run=0)
    return inputs


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


@dataclass
class Answer:
    outputs: dict[str, Tensor]  # Dense, in float64 or int64.
    why_not_fp64: str


def _run(
    problem: Definition, inputs: Sequence[Tensor], numbers: Numbers, dtype: torch.dtype
) -> Any:
    # Copies, since a reference may work in place.
    copies = [it.to(dtype if it.is_floating_point() else it.dtype, copy=True) for it in inputs]
    with _defaults(inputs[0].device, dtype):
        return problem.call(copies, numbers)


def answer(problem: Definition, inputs: Sequence[Tensor], numbers: Numbers) -> Answer:
    why_not_fp64 = ""
    with _blaming("the reference", numbers):
        try:
            results = as_tuple(_run(problem, inputs, numbers, torch.float64))
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError, AssertionError) as error:
            why_not_fp64 = explained(error)
            results = as_tuple(_run(problem, inputs, numbers, torch.float32))
        if len(results) != len(problem.outputs):
            raise ProblemError(f"it gave {len(results)} results for {len(problem.outputs)} outputs")

        shapes = problem.shapes(numbers)
        outputs = {}
        for (name, array), result in zip(problem.outputs.items(), results, strict=True):
            _check_result(name, result, shapes[name], array._whole, inputs)
            if result.is_floating_point() and result.dtype != torch.float64:
                why_not_fp64 = why_not_fp64 or f"it gives {name} as {result.dtype}"
            wide = torch.int64 if array._whole else torch.float64
            outputs[name] = result.detach().to(inputs[0].device, wide).contiguous()
    return Answer(outputs, why_not_fp64)


def honest_answer(problem: Definition, inputs: Sequence[Tensor], numbers: Numbers) -> Answer:
    """What PyTorch could give in the inputs' own types, or in FP64 if it gives nothing."""

    def reference(watch: Watch) -> tuple[Any, ...]:
        with _defaults(inputs[0].device, torch.float32), watch:
            return as_tuple(problem.call([it.clone() for it in inputs], numbers))

    try:
        results = as_by_loops(reference)
        outputs = {
            name: it.detach().to(inputs[0].device, torch.int64 if array._whole else torch.float64)
            for (name, array), it in zip(problem.outputs.items(), results, strict=True)
        }
    except Exception:
        return answer(problem, inputs, numbers)
    return Answer({name: it.contiguous() for name, it in outputs.items()}, "")


def _check_result(
    name: str, result: Any, shape: tuple[int, ...], whole: bool, inputs: Sequence[Tensor]
) -> None:
    if not isinstance(result, Tensor) or result.is_complex():
        kind = result.dtype if isinstance(result, Tensor) else type(result).__name__
        raise ProblemError(f"it gave {kind} for {name}, not a tensor of real numbers")
    # Axes of length 1 do not change the layout.
    if [it for it in result.shape if it != 1] != [it for it in shape if it != 1]:
        raise ProblemError(f"it gave {name} the shape {tuple(result.shape)}, not {shape}")
    if whole and result.is_floating_point():
        raise ProblemError(f"it gave real numbers for {name}, which holds integers")
    if not whole and not result.is_floating_point():
        raise ProblemError(
            f"it gave {result.dtype} for {name}, so give that Array an integer dtype"
        )
    if result.numel() and result.isnan().all() and not any(it.isnan().any() for it in inputs):
        raise ProblemError(
            f"all of {name} is NaN, as an unwritten output is; "
            "give the inputs `values` that the function is defined for"
        )


def magnitudes(output: Tensor) -> Tensor:
    """Of a sample of the elements that are finite and not zero."""

    def thinned(values: Tensor) -> Tensor:
        return values[:: len(values) // _SAMPLE | 1]  # An odd step does not follow one column.

    def usable(values: Tensor) -> Tensor:
        return values[values.isfinite() & (values != 0)]

    sample = usable(thinned(output.flatten()))
    if len(sample) < _FEW:
        sample = thinned(usable(output.flatten()))
    return sample.abs().cpu()


def typical_magnitudes(
    problem: Definition, case: Case, numbers: Numbers, outputs: Mapping[str, Tensor]
) -> dict[str, float]:
    """The median for each output of reals, which a few huge values do not move."""
    samples = {name: magnitudes(it) for name, it in outputs.items() if it.is_floating_point()}
    # A lone sum may happen to cancel, and then says nothing about the size of its rounding errors.
    if few := [name for name in samples if outputs[name].numel() < _FEW]:
        for seed in range(4):
            inputs = drawn_inputs(problem, case, numbers, outputs[few[0]].device, seed)
            others = answer(problem, inputs, numbers).outputs
            for name in few:
                samples[name] = torch.cat([samples[name], magnitudes(others[name])])
    medians = {name: float(sample.median()) for name, sample in samples.items()}
    return {name: 0 if math.isnan(median) else median for name, median in medians.items()}


def is_ill_conditioned(
    problem: Definition, inputs: Sequence[Tensor], numbers: Numbers, outputs: Mapping[str, Tensor]
) -> bool:
    """Whether PyTorch in FP32 uses up half of the tolerance, as when all terms cancel."""
    try:
        results = as_tuple(_run(problem, inputs, numbers, torch.float32))
    except Exception:  # A reference that needs FP64 gives no evidence.
        return False
    typical = typical_magnitudes(problem, Case({}), numbers, outputs)
    for (name, want), got in zip(outputs.items(), results, strict=True):
        if name in typical:
            atol = problem.rtol * typical[name] if problem.atol is None else problem.atol
            error = (got.detach().reshape(want.shape) - want).abs()
            if (2 * error > atol + problem.rtol * want.abs()).any():
                return True
    return False
