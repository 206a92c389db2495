"""Records the ops for autograd, each by the gradient that stands beside its function."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from warpsmith import _reference
from warpsmith._frameworks import torch_attention, torch_products, torch_recomputing
from warpsmith._ops.registry import Arguments, AsAttention, AsProduct, NoGradient, Op

_find_reference = cache(_reference.find)


def _recomputed(op: Op, *arguments: Any) -> Any:
    if isinstance(op.gradient, AsAttention):
        return torch_attention.in_parts(*arguments)
    if callable(op.gradient):
        return op.gradient(torch, *arguments)
    reference = _find_reference(op.gradient)
    assert reference is not None, op.name
    # These options change how the values are worked out or laid out, not what they are.
    named = zip(op.parameters, arguments, strict=True)
    return reference(*(value for name, value in named if name not in ("plain", "keepdim")))


class WarpsmithOp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: Op, overload: Callable[..., Tensor], *arguments: Any) -> Tensor:
        ctx.op = op
        ctx.scalars = op.with_arrays(arguments, lambda _: None)
        ctx.save_for_backward(*(arguments[i] for i in op.arrays))
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*arguments)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        op: Op = ctx.op
        arguments = list(ctx.scalars)
        for i, saved in zip(op.arrays, ctx.saved_tensors, strict=True):
            arguments[i] = saved
        function, needs = partial(_recomputed, op), ctx.needs_input_grad[2:]
        return None, None, *torch_recomputing.gradients(function, arguments, needs, gradient)


def record(op: Op, overload: Callable[..., Any], arguments: Arguments) -> Any:
    """Calls the op, and records it for the backward pass if an input needs that."""
    tensors = {op.parameters[i]: arguments[i] for i in op.arrays if arguments[i] is not None}
    if op.gradient is NoGradient.INTEGERS:
        tensors = {}
    if any(dual.tangent is not None for dual in map(forward_ad.unpack_dual, tensors.values())):
        raise NotImplementedError(f"{op.name}: there is no forward-mode gradient")
    needing = [name for name, tensor in tensors.items() if tensor.requires_grad]
    if not needing or not torch.is_grad_enabled():
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*arguments)
    if op.gradient is NoGradient.REFUSED:
        raise NotImplementedError(
            f"{op.name}: {needing[0]} requires grad, but this op has no gradient; "
            "detach it, or call under torch.no_grad()"
        )
    if torch._C._are_functorch_transforms_active():
        raise NotImplementedError(
            f"{op.name}: there is no gradient under torch.func; use backward() or autograd.grad"
        )
    if isinstance(op.gradient, AsProduct):
        parts = op.gradient.parts(*arguments)
        run = partial(overload, *arguments)
        return torch_products.Product.apply(run, *parts)  # type: ignore[no-untyped-call]
    if isinstance(op.gradient, AsAttention) and torch_attention.has_backward(*arguments):
        return torch_attention.attend(arguments)
    return WarpsmithOp.apply(op, overload, *arguments)  # type: ignore[no-untyped-call]
