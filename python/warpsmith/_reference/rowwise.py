import torch
from torch import Tensor
from torch.nn import functional

from warpsmith._reference import Reference


def _row_norm(x: Tensor, order: float) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(x, order, dim=-1, keepdim=True)
    return norm


REFERENCES: dict[str, Reference] = {
    "rms-norm": lambda x: functional.rms_norm(x, x.shape[-1:], eps=1e-5),
    "l1-norm": lambda x: x / (_row_norm(x, 1) + 1e-10),
    "l2-norm": lambda x: x / (_row_norm(x, 2) + 1e-10),
    "max-normalize": lambda x: x / _row_norm(x, torch.inf),
    "mean-subtract": lambda x: x - x.mean(dim=-1, keepdim=True),
    "layer-norm": lambda x, gamma, beta: functional.layer_norm(x, gamma.shape, gamma, beta),
    "batch-norm": lambda x: functional.batch_norm(x, None, None, training=True),
    "softmax": lambda x, dim: torch.softmax(x, dim),
    "log-softmax": lambda x: torch.log_softmax(x, dim=-1),
    "cosine-similarity": lambda p, t: 1 - functional.cosine_similarity(p, t, dim=-1),
}
