"""Attention's gradients: by our backward kernel in float32, and otherwise by PyTorch's."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional

from warpsmith import _extension
from warpsmith._frameworks import torch_recomputing
from warpsmith._ops.registry import OPS

_OP = OPS["scaled_dot_attention"]


@cache
def _launcher(name: str, *more: str) -> Callable[..., None]:
    return _extension.load().Launcher(name, (*_OP.parameters, *more))  # type: ignore[no-any-return]


def are_plain(*tensors: Tensor | None) -> bool:
    """Whether they have memory that means what it holds, and nothing traces or transforms them."""
    return not (
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or forward_ad._current_level >= 0
    ) and all(
        type(x) in (Tensor, torch.nn.Parameter)
        and x.layout is torch.strided
        and not (x.is_neg() or x.is_meta)
        for x in tensors
        if x is not None
    )


def has_backward(q: Tensor, k: Tensor, v: Tensor, _: bool, mask: Tensor | None, *rest: Any) -> bool:
    return (
        q.dtype is torch.float32
        and are_plain(q, k, v, mask, rest[-1])
        and min(q.dim(), v.dim()) >= 2
        and min(q.shape[-1], v.shape[-1]) > 0
    )


def in_parts(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    mask: Tensor | None,
    scale: float | None,
    lengths: Tensor | None,
    any_order: bool = False,
) -> Tensor:
    """By PyTorch, whose fused kernels have no second derivatives."""

    def hiding(seen: Tensor) -> Tensor:
        return torch.where(seen, q.new_zeros(()) if mask is None else mask, -torch.inf)

    if mask is not None and mask.dtype is torch.bool:
        mask = torch.where(mask, q.new_zeros(()), -torch.inf)
    grouped = q.shape[:-2] != k.shape[:-2]
    if lengths is not None:
        if grouped and lengths.dim() == q.dim() - 2:
            k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
        ends = lengths.reshape(*lengths.shape, *[1] * (q.dim() - lengths.dim()))
        written = torch.arange(k.shape[-2], device=q.device) < ends
        k, v, mask = k.where(written.mT, 0), v.where(written.mT, 0), hiding(written)
    if causal and mask is not None:
        mask, causal = hiding(q.new_ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril()), False
    options: dict[str, Any] = {"scale": scale, "enable_gqa": grouped}
    if any_order:
        math = torch.ops.aten._scaled_dot_product_attention_math
        return math(q, k, v, mask, 0.0, causal, **options)[0]  # type: ignore[no-any-return]
    mask = None if mask is None else torch.atleast_2d(mask)  # type: ignore[no-untyped-call]
    return functional.scaled_dot_product_attention(q, k, v, mask, 0.0, causal, **options)


def _new_output(q: Tensor, v: Tensor, strides: Sequence[int] | None) -> Tensor:
    shape = (*q.shape[:-1], v.shape[-1])
    return q.new_empty(size=shape) if strides is None else q.new_empty_strided(shape, strides)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, strides: Sequence[int] | None, *arguments: Any) -> Tensor:
        q, k, v, ctx.causal, mask, ctx.scale, lengths = arguments
        output, statistics = _new_output(q, v, strides), q.new_empty(size=(*q.shape[:-1], 2))
        _launcher("attention_forward")(arguments, [output, statistics], None)
        # A program may change the output in place, except that of PyTorch's fused kernel.
        kept = output.clone() if strides is None else output
        ctx.save_for_backward(q, k, v, mask, lengths, kept, statistics)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, mask, lengths, output, statistics = ctx.saved_tensors
        arguments = [q, k, v, ctx.causal, mask, ctx.scale, lengths]
        needs = ctx.needs_input_grad[1:]
        if torch.is_grad_enabled() or not are_plain(gradient):
            function = partial(in_parts, any_order=True)
            return None, *torch_recomputing.gradients(function, arguments, needs, gradient)
        found = [torch.empty_like(x) for x in (q, k, v)]
        if needs[4]:
            found.append(q.new_empty(size=(*q.shape[:-1], k.shape[-2])))
        launch = _launcher("attention_backward", "output", "statistics", "gradient")
        launch((*arguments, output, statistics, gradient), found, None)
        of_mask = found[3].sum_to_size(mask.shape) if needs[4] else None
        return None, *found[:3], None, of_mask, None, None


def attend(arguments: tuple[Any, ...], strides: Sequence[int] | None = None) -> Tensor:
    """For `scaled_dot_attention`'s arguments, if `has_backward`. The output gets those strides."""
    q, k, v, _, mask, *_ = arguments
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in (q, k, v, mask)):
        return _Attention.apply(strides, *arguments)  # type: ignore[no-untyped-call, no-any-return]
    output = _new_output(q, v, strides)
    _OP.launch(arguments, [output], None)
    return output
