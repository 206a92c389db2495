import torch
from torch import Tensor
from torch.nn import functional

from warpsmith._reference import Reference


def _kl_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    clamped = targets.clamp(min=1e-10)
    terms = clamped * (clamped.log() - predictions.clamp(min=1e-10).log())
    return torch.where(targets > 0, terms, 0.0)


REFERENCES: dict[str, Reference] = {
    "relu": torch.relu,
    "leaky-relu": lambda x, alpha: functional.leaky_relu(x, alpha),
    "elu": lambda x, alpha: functional.elu(x, alpha),
    "selu": functional.selu,
    "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "sigmoid": torch.sigmoid,
    "hard-sigmoid": functional.hardsigmoid,
    "soft-plus": functional.softplus,
    "swish": functional.silu,
    "tanh": torch.tanh,
    "vector-addition": torch.add,
    "matrix-scalar": lambda x, scalar: x * scalar,
    "diagonal-matmul": lambda a, b: a[:, None] * b,
    "hinge-loss": lambda p, t: torch.relu(1 - p * t),
    "huber-loss": lambda p, t: functional.huber_loss(p, t, reduction="none"),
    "kl-loss": _kl_loss,
}
