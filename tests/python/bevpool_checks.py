"""Checks the Triton BEVPoolV2 kernel. A program, as the stand-in for a GPU cannot be removed."""

import re

import torch
import triton

from running import EXAMPLES
from warpsmith._aot import loading, manifest

MANIFEST = EXAMPLES / "bevpool/bevpool.toml"
KERNEL = loading.load(manifest.Function(EXAMPLES / "bevpool/kernel.py", "_bevpool_kernel"))
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DEPTHS, ROWS, INTERVALS, CELLS = 50, 20, 70, 90


def all_settings():
    """The constants and options of each of the manifest's cases, and of its default."""
    table = manifest.read_toml(MANIFEST)
    defaults = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", table["signature"])}
    for case in (*table["cases"], {}):
        options = {f"num_{name}": (table | case)[name] for name in ("warps", "stages")}
        yield {name: case.get(name, value) for name, value in defaults.items()} | options


def pool(settings, depth, feat, indices):
    """The kernel's output, which must leave the rows around it alone."""
    points, intervals, channels = len(indices[0]), len(indices[3]), feat.shape[1]
    banded = torch.ones(128 + CELLS + 128, channels, dtype=feat.dtype, device=DEVICE)
    arrays = [*(x.to(DEVICE) for x in (depth, feat, *indices)), banded[128:-128].zero_()]
    grid = triton.cdiv(intervals, settings["BLOCK_I"]), triton.cdiv(channels, settings["BLOCK_C"])
    KERNEL[grid](*arrays, DEPTHS, ROWS, points, intervals, CELLS, channels, **settings)
    assert (banded[:128] == 1).all() and (banded[-128:] == 1).all()
    return banded[128:-128].cpu().double()


def by_definition(depth, feat, indices):
    ranks_depth, ranks_feat, ranks_bev, starts, lengths = (x.tolist() for x in indices)
    out = torch.zeros(CELLS, feat.shape[1], dtype=torch.float64)
    for start, length in zip(starts, lengths, strict=True):
        if not (0 <= start < start + length <= len(ranks_bev) and 0 <= ranks_bev[start] < CELLS):
            continue
        for point in range(start, start + length):
            rank, row = ranks_depth[point], ranks_feat[point]
            if 0 <= rank < DEPTHS and 0 <= row < ROWS:
                out[ranks_bev[start]] += depth[rank].double() * feat[row].double()
    return out


def awkward_indices(dtype, longest):
    """Uneven, unordered and padded, with some of each vector out of range."""
    lengths = torch.randint(0, 6, (INTERVALS,))
    lengths[:3] = longest
    starts, points = lengths.cumsum(0) - lengths, int(lengths.sum())
    order = torch.randperm(INTERVALS)
    indices = [
        torch.randint(DEPTHS, (points,)),
        torch.randint(ROWS, (points,)),
        torch.randperm(CELLS)[:INTERVALS].repeat_interleave(lengths),
        starts[order],
        lengths[order],
    ]
    for vector, too_large in zip(indices, (DEPTHS, ROWS, CELLS, points, points + 1), strict=True):
        places = torch.randperm(len(vector))[:6]
        vector[places[:4]] = torch.tensor([-1, too_large, -(2**31), 2**31 - 1])
        if dtype == torch.int64:  # Their low halves are in range.
            vector[places[4:]] += torch.tensor([2**32, -(2**32)])
    return [vector.to(dtype) for vector in indices]


def check(settings, dtype, rank_dtype, channels, longest):
    depth, feat = torch.rand(DEPTHS).to(dtype), torch.randn(ROWS, channels).to(dtype)
    tolerance = 1e-3 if dtype == torch.float16 else 2e-5

    def compare(indices):
        got, wanted = pool(settings, depth, feat, indices), by_definition(depth, feat, indices)
        torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)

    indices = awkward_indices(rank_dtype, longest)
    compare(indices)
    # As trtexec makes them.
    pool(settings, depth, feat, [torch.randint_like(vector, -128, 128) for vector in indices])
    if longest < 100:  # The interpreter takes its time over the path that these call for.
        feat[3, 0], feat[4, -1], depth[7] = torch.inf, -torch.inf, torch.nan
        compare(indices)


if __name__ == "__main__":
    if DEVICE == "cpu":
        from warpsmith._judge.triton_interpreter import install

        install(90, compiles=False)
    torch.manual_seed(0)
    for number, settings in enumerate(all_settings()):
        tile, vector = settings["BLOCK_C"], settings["VECTOR"]
        ranks = (torch.int32, torch.int64)
        check(settings, torch.float16, ranks[number % 2], tile - vector, 20)
        check(settings, torch.float32, ranks[1 - number % 2], tile + vector, 200)
    print(f"passed on {DEVICE}")
