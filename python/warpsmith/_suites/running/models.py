"""Makes two modules with the same weights give the same answer on every run."""

import copy
import functools
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")
_ORIGINALS = {name: getattr(nn.functional, name) for name in _DROPOUTS}

Constant = tuple[int, float]  # A parameter's size, and the value of all of its elements.


def _constant(parameter: Tensor) -> Constant | None:
    if parameter.numel() == 0 or not parameter.is_floating_point():
        return None
    low, high = (float(it) for it in torch.aminmax(parameter.detach()))
    return (parameter.numel(), low) if low == high and low in (0, 1) else None


def constants_of(model: nn.Module) -> list[Constant]:
    """Its parameters of all ones or all zeros, which a solution could ignore."""
    return sorted(found for it in model.parameters() if (found := _constant(it)))


def vary_constants(model: nn.Module, constants: list[Constant], seed: int) -> None:
    """The new values depend on no name or order, in which two models may differ.

    A model with too few parameters for the constants may keep the rest as buffers or plain tensors.
    """
    lacking = Counter(constants) - Counter(constants_of(model))
    others = [
        it
        for _, name, it in (_state(model) if lacking else [])
        if not re.search("mean|var", name) and 0 not in it.stride() and _constant(it) in lacking
    ]
    for parameter in (*model.parameters(), *others):
        if (found := _constant(parameter)) and found in constants:
            size, value = found
            generator = torch.Generator().manual_seed((seed + 2 * size + int(value)) % 2**63)
            noise = torch.rand(size, generator=generator, dtype=torch.float32, device="cpu") - 0.5
            parameter.detach().copy_((value + noise / 2).view(parameter.shape))


def _dropout_rates(model: nn.Module) -> list[tuple[nn.Module, str]]:
    rates: list[tuple[nn.Module, str]] = []
    for module in model.modules():
        if isinstance(module, nn.modules.dropout._DropoutNd):
            rates.append((module, "p"))
        elif isinstance(module, nn.MultiheadAttention | nn.RNNBase):
            rates.append((module, "dropout"))
    return [(module, name) for module, name in rates if getattr(module, name) > 0]


def has_dropout(model: nn.Module) -> bool:
    return bool(_dropout_rates(model))


def remove_dropout(model: nn.Module) -> None:
    for module, name in _dropout_rates(model):
        setattr(module, name, 0.0)


def _dropping_nothing(original: Callable[..., Tensor], input: Tensor, *_: Any, **__: Any) -> Tensor:
    return original(input, 0.0, False)


_HARMLESS = {name: functools.partial(_dropping_nothing, it) for name, it in _ORIGINALS.items()}


def allow_functional_dropout(allowed: bool) -> None:
    vars(nn.functional).update(_ORIGINALS if allowed else _HARMLESS)


def _state(model: nn.Module) -> list[tuple[dict[str, Any], str, Tensor]]:
    return [
        (holder, name, value)
        for module in model.modules()
        for holder in (vars(module), module._buffers)
        for name, value in holder.items()
        if isinstance(value, Tensor) and name not in _STATISTICS
    ]


def restorer(model: nn.Module) -> Callable[[], None]:
    """Undoes what a run does to the model's own tensors, such as a hidden state."""
    saved = [(holder, name, it, it.detach().clone()) for holder, name, it in _state(model)]

    def restore() -> None:
        for holder, name, tensor, values in saved:
            holder[name] = tensor
            if 0 not in tensor.stride():
                tensor.detach().copy_(values)

    return restore


def in_fp64(model: nn.Module) -> nn.Module:
    wide = copy.deepcopy(model).double()
    for holder, name, tensor in _state(wide):
        if tensor.is_floating_point():
            holder[name] = tensor.double()
    return wide
