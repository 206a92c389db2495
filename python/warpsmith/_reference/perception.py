from collections.abc import Callable

import torch
from torch import Tensor

from warpsmith._reference import Prepared, Reference


def _bev_pool_v2(
    depth: Tensor,
    feat: Tensor,
    ranks_depth: Tensor,
    ranks_feat: Tensor,
    ranks_bev: Tensor,
    starts: Tensor,
    lengths: Tensor,
    n_cells: int,
) -> Callable[[], Tensor]:
    """Gather and index_add, over a list of the points that count. Making that list is not timed."""
    starts, lengths = starts.long(), lengths.long()
    whole = (starts >= 0) & (lengths > 0) & (starts + lengths <= len(ranks_bev))
    starts, lengths = starts[whole], lengths[whole]
    points = (starts - (lengths.cumsum(0) - lengths)).repeat_interleave(lengths)
    points += torch.arange(len(points), device=points.device)
    weights, rows, cells = ranks_depth[points], ranks_feat[points], ranks_bev[points]
    counts = (weights >= 0) & (rows >= 0) & (cells >= 0) & (cells < n_cells)
    weights, rows, cells = weights[counts], rows[counts], cells[counts]
    wide = torch.float32 if feat.is_cuda else torch.float64

    def pool() -> Tensor:
        terms = depth[weights].to(wide)[:, None] * feat[rows]
        return terms.new_zeros(n_cells, feat.shape[1]).index_add_(0, cells, terms).to(feat.dtype)

    return pool


REFERENCES: dict[str, Reference] = {"bev-pool-v2": Prepared(_bev_pool_v2)}
