"""Gradients by working a function out again in PyTorch, and differentiating that."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def gradients(
    function: Callable[..., Tensor], arguments: Sequence[Any], needs: Sequence[bool], of: Tensor
) -> list[Tensor | None]:
    """For a backward pass, where `of` is the result's gradient and `needs` marks the wanted."""
    with torch.enable_grad(), torch.autocast(of.device.type, enabled=False):
        # A view for each place, as one tensor may be passed in two.
        arguments = [x.view_as(x) if isinstance(x, Tensor) else x for x in arguments]
        result = function(*arguments).reshape(of.shape)
    wanted = [x for x, need in zip(arguments, needs, strict=True) if need]
    if result.requires_grad:
        found = torch.autograd.grad(
            result, wanted, of, create_graph=torch.is_grad_enabled(), materialize_grads=True
        )
    else:  # A constant, such as a matrix to the power 0.
        found = tuple(map(torch.zeros_like, wanted))
    each = iter(found)
    return [next(each) if need else None for need in needs]
