"""Tries answers that are no solutions on a suite's own check."""

from collections.abc import Callable

import torch
from torch import Tensor

from warpsmith._judge import ProblemError
from warpsmith._suites.running import layout
from warpsmith._suites.running.reference import Reference

_RUNS = 2
Fake = Callable[[list[Tensor]], list[Tensor] | None]


def _fakes(reference: Reference, seed: int) -> dict[str, Fake]:
    """Each gives None if it does not apply."""
    other = reference.own(reference.draw(seed + _RUNS, _RUNS))

    def zeros(_: list[Tensor]) -> list[Tensor]:
        return [torch.zeros_like(it) for it in other]

    def constant(_: list[Tensor]) -> list[Tensor]:
        return [torch.full_like(it, it.double().median().item()) for it in other]

    def identity(inputs: list[Tensor]) -> list[Tensor] | None:
        tensors = reference.tensors(inputs)
        alike = [[it.to(out.dtype) for it in tensors if it.shape == out.shape] for out in other]
        return [it[0] for it in alike] if all(alike) else None

    def lowered(precision: str, dtype: torch.dtype) -> Fake:
        def rounded(tensors: list[Tensor]) -> list[Tensor]:
            return [it.to(dtype).float() if it.dtype == torch.float32 else it for it in tensors]

        def fake(inputs: list[Tensor]) -> list[Tensor] | None:
            types = {layout.dtype_of(leaf) for leaf in reference.plan["inputs"]}
            if {it for it in types if it.is_floating_point} != {torch.float32}:
                return None
            return rounded(reference.own(rounded(inputs), precision))

        return fake

    return {
        "the reference": reference.own,
        "zeros": zeros,
        "a constant": constant,
        "the result of other inputs": lambda _: other,
        "the identity": identity,
        "FP16": lowered("f16", torch.float16),
        "BF16": lowered("bf16", torch.bfloat16),
    }


def accepted(reference: Reference, seed: int) -> list[str]:
    """Those that pass every run of an official case."""
    fakes = _fakes(reference, seed)
    for run in range(_RUNS):
        inputs = reference.draw(seed + run, run)
        for name, fake in list(fakes.items()):
            try:
                got = fake(inputs)
            except torch.OutOfMemoryError:
                raise
            except (ProblemError, RuntimeError):  # PyTorch lacks it for these types.
                got = None
            if got is None or reference.by_the_suite(inputs, got).complaint:
                del fakes[name]
    return list(fakes)
