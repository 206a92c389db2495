"""Oracles only: PyTorch has no graph algorithms. Each differs from the judge's reference."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from warpsmith._reference import Oracle, Reference


def _lengths(weights: Tensor) -> NDArray[Any]:
    """Infinite where there is no edge."""
    matrix = weights.cpu().numpy()
    lengths = np.where((matrix != 0) & np.isfinite(matrix), matrix, np.inf)
    np.fill_diagonal(lengths, np.inf)
    return lengths


def _dijkstra(weights: Tensor, sources: list[int]) -> Tensor:
    """A row of distances for each source."""
    lengths = _lengths(weights)
    if (lengths < 0).any():
        return torch.full((len(sources), len(lengths)), torch.nan, dtype=torch.float64)
    rows = np.arange(len(sources))
    distances = np.full((len(sources), len(lengths)), np.inf)
    distances[rows, sources] = 0
    settled = np.zeros_like(distances)
    for _ in range(len(lengths)):
        vertices = (distances + settled).argmin(axis=1)
        settled[rows, vertices] = np.inf
        np.minimum(distances, distances[rows, vertices, None] + lengths[vertices], out=distances)
    return torch.from_numpy(np.where(np.isinf(distances), -1, distances))


def _prim(weights: Tensor) -> Tensor:
    lengths = _lengths(weights)
    lengths = np.minimum(lengths, lengths.T)
    joined = np.zeros(len(lengths))
    nearest = np.full(len(lengths), np.inf)
    total = 0.0
    vertex = 0
    for _ in range(len(lengths) - 1):
        joined[vertex] = np.inf
        nearest = np.minimum(nearest, lengths[vertex]) + joined
        vertex = int(nearest.argmin())
        total += nearest[vertex]
    return torch.tensor(total, dtype=torch.float64)


REFERENCES: dict[str, Reference] = {
    "shortest-path": Oracle(lambda a, source: _dijkstra(a, [source])),
    "all-pairs-shortest-path": Oracle(lambda a: _dijkstra(a, list(range(len(a))))),
    "min-spanning-tree": Oracle(_prim),
}
