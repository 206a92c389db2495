"""Gradients. Those of products are products again (torch_products.py). Any other op's are those of
its PyTorch reference, which the backward pass works out again from the saved inputs."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional

from warpsmith import _reference
from warpsmith._frameworks import torch_products
from warpsmith._ops.registry import Arguments, Op

# Their results are integers, which no gradient flows through.
_INTEGER_RESULTS = {"argmax", "argmin", "mxfp4_quantize", "mxfp8_quantize", "nvfp4_quantize"}
_NO_GRADIENT = {
    *("threshold", "edge_detect", "histogram", "bev_pool_v2"),
    *("shortest_path", "all_pairs_shortest_path", "min_spanning_tree"),
}

# The ops whose forms go by another name.
_FORM_NAMES = {
    "conv_3d": "conv-square-3d",
    "cosine_distance": "cosine-similarity",
    "upper_triangular_matmul": "upper-trig-matmul",
    "lower_triangular_matmul": "lower-trig-matmul",
}


def _rms_norm(x: Tensor, epsilon: float, weight: Tensor | None) -> Tensor:
    """On a GPU, the backward of PyTorch 2.11's own rms_norm misreads a symbolic width."""
    wide = x.float()
    axes = tuple(range(-1 if weight is None else -weight.dim(), 0))
    y = wide * (wide.square().mean(axes, keepdim=True) + epsilon).rsqrt()
    return (y if weight is None else y * weight).to(x.dtype)


def _layer_norm(x: Tensor, gamma: Tensor | None, beta: Tensor | None, epsilon: float) -> Tensor:
    row = next((weight.shape for weight in (gamma, beta) if weight is not None), x.shape[-1:])
    return functional.layer_norm(x, row, gamma, beta, epsilon)


def _conv2d_relu_hardswish(x: Tensor, filter: Tensor) -> Tensor:
    return functional.hardswish(_form("conv_2d")(x, filter).relu())


# The ops that take more than their forms do, or whose forms overwrite what autograd needs.
_OWN_FORMS: dict[str, Callable[..., Tensor]] = {
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "gelu": lambda x, approximate: functional.gelu(x, approximate=approximate),
    "batch_norm": lambda x, epsilon: functional.batch_norm(
        x, None, None, training=True, eps=epsilon
    ),
    "conv2d_relu_hardswish": _conv2d_relu_hardswish,
    "matrix_vector": torch.matmul,
    "scaled_dot_attention": lambda q, k, v, causal: functional.scaled_dot_product_attention(
        q, k, v, is_causal=causal
    ),
}


@cache
def _form(name: str) -> Callable[..., Tensor]:
    form = _OWN_FORMS.get(name) or _reference.find(_FORM_NAMES.get(name, name.replace("_", "-")))
    assert form is not None, name
    return form


def _recomputed(op: Op, arguments: list[Any]) -> Tensor:
    if op.name in torch_products.FUSED:
        return torch_products.FUSED[op.name](*arguments)
    # These options change how the values are worked out or laid out, not what they are.
    named = zip(op.parameters, arguments, strict=True)
    return _form(op.name)(*(value for name, value in named if name not in ("plain", "keepdim")))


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
        wanted = [i for i in op.arrays if ctx.needs_input_grad[2 + i]]
        with torch.enable_grad(), torch.autocast(gradient.device.type, enabled=False):
            # A view for each place, as one tensor may be passed in two.
            for i, saved in zip(op.arrays, ctx.saved_tensors, strict=True):
                arguments[i] = None if saved is None else saved.view_as(saved)
            result = _recomputed(op, arguments).reshape(gradient.shape)
        gradients: list[Tensor | None] = [None] * len(arguments)
        if result.requires_grad:
            found = torch.autograd.grad(
                result,
                [arguments[i] for i in wanted],
                gradient,
                create_graph=torch.is_grad_enabled(),
                materialize_grads=True,
            )
        else:  # A constant, such as a matrix to the power 0.
            found = tuple(torch.zeros_like(arguments[i]) for i in wanted)
        for i, value in zip(wanted, found, strict=True):
            gradients[i] = value
        return None, None, *gradients


def record(op: Op, overload: Callable[..., Any], arguments: Arguments) -> Any:
    """Calls the op, and records it for the backward pass if an input needs that."""
    tensors = {op.parameters[i]: arguments[i] for i in op.arrays if arguments[i] is not None}
    if op.name in _INTEGER_RESULTS:
        tensors = {}
    if any(dual.tangent is not None for dual in map(forward_ad.unpack_dual, tensors.values())):
        raise NotImplementedError(f"{op.name}: there is no forward-mode gradient")
    needing = [name for name, tensor in tensors.items() if tensor.requires_grad]
    if not needing or not torch.is_grad_enabled():
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*arguments)
    if op.name in _NO_GRADIENT:
        raise NotImplementedError(
            f"{op.name}: {needing[0]} requires grad, but this op has no gradient; "
            "detach it, or call under torch.no_grad()"
        )
    if torch._C._are_functorch_transforms_active():
        raise NotImplementedError(
            f"{op.name}: there is no gradient under torch.func; use backward() or autograd.grad"
        )
    if op.name in torch_products.LINEAR:
        parts = torch_products.LINEAR[op.name](*arguments)
        run = partial(overload, *arguments)
        return torch_products.Product.apply(run, *parts)  # type: ignore[no-untyped-call]
    return WarpsmithOp.apply(op, overload, *arguments)  # type: ignore[no-untyped-call]
