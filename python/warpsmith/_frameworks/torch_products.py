"""Gradients of the products. They are made of our own products, so they have gradients in turn."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _matmul(a: Tensor, b: Tensor, plain: bool) -> Tensor:
    product: Tensor = torch.ops.warpsmith.matmul(a, b, plain)
    return product


def _rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2)


def _matmul_gradients(
    a: Tensor, b: Tensor, gradient: Tensor, wanted: tuple[bool, bool], plain: bool
) -> tuple[Tensor | None, Tensor | None]:
    left, right = a, b
    if b.dim() == 1:
        right, gradient = b.unsqueeze(-1), gradient.unsqueeze(-1)
    if a.dim() == 1:
        left, gradient = a.unsqueeze(0), gradient.unsqueeze(-2)
    of_a = of_b = None
    if wanted[0]:
        of_a = _matmul(gradient, right.mT, plain).sum_to_size(left.shape).reshape(a.shape)
    if wanted[1]:
        if right.dim() == 2:  # One product over all the rows, in place of a sum of many.
            left, gradient = _rows(left), _rows(gradient)
        # A layer's weight comes transposed, and its gradient should lie as the weight does.
        if right.stride(-2) == 1 and right.stride(-1) != 1:
            of_b = _matmul(gradient.mT, left, plain).mT
        else:
            of_b = _matmul(left.mT, gradient, plain)
        of_b = of_b.sum_to_size(right.shape).reshape(b.shape)
    return of_a, of_b


class Product(torch.autograd.Function):
    """beta * addend + alpha * matmul(a, b), as `run` works it out."""

    @staticmethod
    def forward(
        ctx: Any,
        run: Callable[[], Tensor],
        addend: Tensor | None,
        a: Tensor,
        b: Tensor,
        options: tuple[float, float, bool],
    ) -> Tensor:
        ctx.options, ctx.addend_shape = options, None if addend is None else addend.shape
        ctx.save_for_backward(a, b)
        with torch._C._AutoDispatchBelowAutograd():
            return run()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        def times(x: Tensor | None, factor: float) -> Tensor | None:
            return x if x is None or factor == 1 else x * factor

        beta, alpha, plain = ctx.options
        a, b = ctx.saved_tensors
        of_addend = gradient.sum_to_size(ctx.addend_shape) if ctx.needs_input_grad[1] else None
        of_a, of_b = _matmul_gradients(a, b, gradient, ctx.needs_input_grad[2:4], plain)
        return None, times(of_addend, beta), times(of_a, alpha), times(of_b, alpha), None
