import torch
from torch.nn import functional

from warpsmith._reference import Reference

REFERENCES: dict[str, Reference] = {
    "sum-dim": lambda x, dim: torch.sum(x, dim),
    "mean-dim": lambda x, dim: torch.mean(x, dim),
    "max-dim": lambda x, dim: torch.amax(x, dim),
    "min-dim": lambda x, dim: torch.amin(x, dim),
    "product-dim": lambda x, dim: torch.prod(x, dim),
    "argmax": lambda x, dim: torch.argmax(x, dim),
    "argmin": lambda x, dim: torch.argmin(x, dim),
    "mse-loss": functional.mse_loss,
    "triplet-margin": lambda a, p, n, margin: functional.triplet_margin_loss(a, p, n, margin),
    "frobenius-norm": lambda x: x / torch.linalg.vector_norm(x),
}
