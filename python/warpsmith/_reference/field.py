import torch
from torch import Tensor

from warpsmith._reference import Oracle, Reference

_PRIME = 2**31 - 1


def _residues(words: Tensor) -> Tensor:
    return (words.long() & 0xFFFFFFFF) % _PRIME


def _poly_multiply(a: Tensor, b: Tensor) -> Tensor:
    """One product of Python's long integers, which hold a coefficient every 128 bits."""

    def packed(words: Tensor) -> int:
        digits = (value.to_bytes(16, "little") for value in _residues(words).tolist())
        return int.from_bytes(b"".join(digits), "little")

    size = 16 * max(2 * a.numel() - 1, 0)
    product = (packed(a) * packed(b)).to_bytes(size, "little")
    sums = (int.from_bytes(product[i : i + 16], "little") for i in range(0, size, 16))
    return torch.tensor([value % _PRIME for value in sums], dtype=torch.int32)


REFERENCES: dict[str, Reference] = {
    "vector-multiply-ff": lambda a, b: (a.long() * b).remainder_(_PRIME).int(),
    "poly-multiply-ff": Oracle(_poly_multiply),
    "ecc-point-negation": lambda xs, ys, p: torch.stack((xs, ys.neg().remainder_(p)), dim=1),
}
