import torch
from torch import Tensor
from torch.nn import functional

from warpsmith._reference import Reference


def _power(x: Tensor, n: int) -> Tensor:
    power: Tensor = torch.linalg.matrix_power(x, n)
    return power


REFERENCES: dict[str, Reference] = {
    "matrix-multiplication": torch.matmul,
    "square-matmul": torch.matmul,
    "symmetric-matmul": torch.matmul,
    "upper-trig-matmul": lambda a, b: a.triu() @ b.triu(),
    "lower-trig-matmul": lambda a, b: a.tril() @ b.tril(),
    "matmul-3d": torch.matmul,
    "matmul-4d": torch.matmul,
    "matrix-vector": torch.mv,
    "matrix-power": _power,
    "gemm-relu": lambda x, w, b: functional.linear(x, w, b).relu_(),
    "gemm-multiply-leakyrelu": lambda a, b, c, alpha: functional.leaky_relu((a @ b) * c, alpha),
    "matmul-swish": lambda x, w, b, scaling_factor: (
        functional.silu(functional.linear(x, w, b)) * scaling_factor
    ),
    "matmul-swish-scaling": lambda a, b, scale: functional.silu(a @ b) * scale,
    "matmul-sigmoid-sum": lambda a, b: torch.sigmoid(a @ b).sum(),
}
