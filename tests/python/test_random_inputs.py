"""The kernels against FP64, on seeded draws of shapes, offsets and kinds of values."""

import math
import random

import pytest
import torch
from torch.nn import functional

import stand_in  # noqa: F401
import warpsmith
from op_cases import CASES, form

pytestmark = pytest.mark.gpu

INF, NAN = math.inf, math.nan


class Draws(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        torch.manual_seed(seed)

    def size(self, low, high):
        """Every magnitude is as likely, and half are multiples of 8."""
        n = round(math.exp(self.uniform(math.log(low), math.log(high))))
        return n if self.random() < 0.5 else -(-n // 8) * 8

    def placed(self, values, dtype=torch.float32):
        """A copy, at times off a 16-byte boundary."""
        offset = self.choice((0, 0, 0, 1, 2, 3))
        room = torch.empty(values.numel() + offset, dtype=dtype, device="cuda")
        return room[offset:].view(values.shape).copy_(values)

    def of(self, kinds, shape):
        name = self.choice(list(kinds))
        return name, self.placed(kinds[name](tuple(shape)))


def normal(shape):
    return torch.randn(shape, dtype=torch.float64, device="cuda")


def chance(shape, probability):
    return torch.rand(shape, device="cuda") < probability


def sprinkled(values, value, probability):
    return values.masked_fill(chance(values.shape, probability), value)


def offsets(shape):
    """From the centre, along each axis."""
    axes = [torch.arange(n, dtype=torch.float64, device="cuda") - n // 2 for n in shape]
    return torch.meshgrid(axes, indexing="ij")


def radius(shape):
    """1 in the middle of each face."""
    return sum((2 * x / n) ** 2 for x, n in zip(offsets(shape), shape, strict=True)).sqrt()


def bell(shape, deviations):
    return (-((deviations * radius(shape)) ** 2) / 2).exp()


INPUTS = {
    "normal": normal,
    "whole": lambda s: (4 * normal(s)).round(),
    "magnitudes": lambda s: normal(s) * (8 * normal(s)).clamp(-30, 30).exp(),
    "tone": lambda s: (offsets(s)[-1] * math.pi / 12).sin(),
    "disc": lambda s: (1 + normal(s).abs()) * (radius(s) < 0.7),
    "steps": lambda s: sum(x // 150 for x in offsets(s)) % 3 * 0.37,
    "points": lambda s: normal(s) * chance(s, 1e-3),
    "blob": lambda s: bell(s, 11) * 1e10,
    "fill values": lambda s: sprinkled(normal(s), 1e30, 1e-4),
    "rare NaN": lambda s: sprinkled(normal(s), NAN, 1e-4),
    "infinities": lambda s: sprinkled(sprinkled(normal(s), INF, 3e-4), -INF, 3e-4),
    "masked": lambda s: normal(s).masked_fill(radius(s) < 0.3, NAN),
    "logarithm": lambda s: (normal(s).abs() * (radius(s) > 0.3)).log(),
}
FILTERS = {
    "normal": normal,
    "whole": lambda s: (4 * normal(s)).round(),
    "wide bell": lambda s: bell(s, 3),
    "bell": lambda s: bell(s, 5),
    "narrow bell": lambda s: bell(s, 14),
    "sinc": lambda s: (offsets(s)[-1] / 4).sinc() * (radius(s) * math.pi / 2).cos() ** 2,
    "derivative": lambda s: offsets(s)[-1] * bell(s, 4),
    "difference": lambda s: offsets(s)[0] * (sum(x.abs() for x in offsets(s)) == 1),
    "an infinite tap": lambda s: normal(s).masked_fill(radius(s) == 0, INF),
}


def assert_near(got, exact, allowed, *about):
    """NaN and infinities must be where `exact` has them once it is rounded."""
    rounded = exact.to(got.dtype)
    same = (got == rounded) | (got.isnan() & exact.isnan())
    wrong = ~(same | (rounded.isfinite() & ((got - exact).abs() <= allowed)))
    first = wrong.nonzero()[:1].tolist(), got[wrong][:3].tolist(), exact[wrong][:3].tolist()
    count = int(wrong.sum())
    assert count == 0, (*about, *first)


def correlate(x, filter):
    """By windows of the last axis, a few rows at a time."""
    x, filter = x[(None,) * (3 - x.dim())], filter[(None,) * (3 - x.dim())]
    padded = functional.pad(x, [n // 2 for n in reversed(filter.shape) for _ in range(2)])
    total = torch.zeros_like(x)
    depth, height, width = x.shape
    step = max(2**26 // (depth * height * filter.shape[2]), 1)
    for plane, rows in enumerate(filter):
        for row, taps in enumerate(rows):
            windows = padded[plane : plane + depth, row : row + height].unfold(2, len(taps), 1)
            for left in range(0, width, step):
                total[..., left : left + step] += (windows[:, :, left : left + step] * taps).sum(3)
    return total


# For each kernel, the ranges of the input's extents and of the filter's.
CONVOLUTIONS = {
    "line": ([(1, 50_000)], [(1, 64)]),
    "long line": ([(100, 50_000)], [(65, 500)]),
    "folded": ([(100, 200_000)], [(513, 1500)]),
    "folded transforms": ([(40_000, 200_000)], [(4000, 12_000)]),
    "small": ([(1, 300)] * 2, [(1, 12)] * 2),
    "tiles": ([(10, 500)] * 2, [(7, 35)] * 2),
    "strips": ([(2100, 2200), (2000, 2040)], [(9, 13)]),
    "transforms": ([(500, 1200)] * 2, [(45, 100)] * 2),
    "cubes": ([(64, 80)] * 3, [(5, 13)]),
    "volumes": ([(3, 70)] * 3, [(1, 15)] * 3),
}


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("kernel", CONVOLUTIONS)
def test_convolution(kernel, seed):
    draws = Draws(100 * list(CONVOLUTIONS).index(kernel) + seed)
    sizes, taps = CONVOLUTIONS[kernel]
    values, x = draws.of(INPUTS, [draws.size(*ends) for ends in sizes])
    extents = [draws.randint(*ends) | 1 for ends in taps] * (len(sizes) // len(taps))
    weights, filter = draws.of(FILTERS, extents)
    got = getattr(warpsmith, f"conv_{x.dim()}d")(x, filter)
    exact = correlate(x.double(), filter.double()).view(x.shape)
    magnitude = correlate(x.double().abs(), filter.double().abs()).view(x.shape)
    # As for a direct sum in FP32, whose terms may also underflow.
    terms = filter.numel()
    allowed = 2**-23 * (2 + min(terms, 2500) ** 0.5) * magnitude + terms * 2**-149
    exactly = values == weights == "whole"
    assert_near(got, exact, 0 if exactly else allowed, values, x.shape, weights, filter.shape)


ROWS = {
    "normal": normal,
    "offset": lambda s: 30 + normal(s),
    "small": lambda s: 1e-3 * normal(s),
    "constant": lambda s: normal(s[:-1])[..., None].expand(s) * 4321,
    "sparse": lambda s: normal(s) * chance(s, 0.1),
    "rare NaN": lambda s: sprinkled(normal(s), NAN, 0.2 / s[-1]),
}
ALONG_ROWS = {
    **dict.fromkeys(("softmax",), lambda x, w: (x, -1)),
    **dict.fromkeys(("log_softmax", "l1_norm", "l2_norm", "mean_subtract"), lambda x, w: (x,)),
    **dict.fromkeys(("sum_dim", "mean_dim", "max_dim", "argmin"), lambda x, w: (x, -1, False)),
    "cosine_distance": lambda x, w: (x, x.flip(0)),
    "rms_norm": lambda x, w: (x, 1e-5, w()),
    "layer_norm": lambda x, w: (x, w(), w(), 1e-5),
    "gelu": lambda x, w: (x, "none"),
}


@pytest.mark.parametrize("name", ALONG_ROWS)
def test_rows(name):
    reference = CASES[name].reference
    for seed in range(40):
        draws = Draws(seed)
        dtype = draws.choice((torch.float32, torch.float32, torch.float16, torch.bfloat16))
        length = draws.choice((draws.randint(1, 9), draws.size(1, 200), draws.size(200, 100_000)))
        shape = (max(draws.size(100_000, 4_000_000) // length, 1), length)
        kind = draws.choice(list(ROWS))
        x = draws.placed(ROWS[kind](shape), dtype)

        def weight(draws=draws, x=x):
            return draws.choice((None, draws.placed(normal(x.shape[-1:]), x.dtype)))

        arguments = ALONG_ROWS[name](x, weight)
        got = getattr(warpsmith, name)(*arguments)
        exact = reference(*(a.double() if torch.is_tensor(a) else a for a in arguments))
        allowed = 0
        if got.is_floating_point():
            theirs = (reference(*arguments) - exact).abs().nan_to_num(0, 0).max()
            # A sum is as good as its terms' magnitudes allow, in whichever order it is taken.
            cancels = name in ("sum_dim", "mean_dim", "mean_subtract")
            terms = x.double().abs().nan_to_num(0).sum(-1).max() if cancels else 0
            spread = 2**-21 * terms / (1 if name == "sum_dim" else length)
            largest = exact.abs().nan_to_num(0, 0).max().clamp(min=name == "cosine_distance")
            allowed = 4 * theirs + spread + 4 * torch.finfo(dtype).eps * largest
        assert_near(got, exact, allowed, seed, kind, shape, dtype)


def swings(shape):
    """Powers of two, whose product leaves FP64's range and comes back."""
    (n,) = shape
    period = 2 ** (n.bit_length() // 2 + 3)
    return torch.where(torch.arange(n, device="cuda") % period < period // 2, 2.0**-90, -(2.0**90))


FACTORS = {
    "steady": lambda s: (normal(s) / s[0] ** 0.5).exp() * normal(s).sign(),
    "counting": lambda s: torch.arange(s[0], device="cuda"),
    "late zero": lambda s: sprinkled(normal(s).abs() + 2, 0, 3 / s[0]),
    "swings": swings,
    "zero and infinity": lambda s: sprinkled(
        sprinkled(normal(s).sign(), 0, 2 / s[0]), INF, 2 / s[0]
    ),
}


@pytest.mark.parametrize("seed", range(60))
def test_scans(seed):
    draws = Draws(seed)
    kind, x = draws.of(FACTORS, [draws.size(100, 6_000_000)])
    wide = x.double()
    exact = wide.sign().cumprod(0) * wide.abs().log2().cumsum(0).exp2()
    assert_near(warpsmith.cumprod(x), exact, 2**-22 * exact.abs() + 2**-149, kind, len(x))
    allowed = 2**-21 * wide.abs().cumsum(0)
    assert_near(warpsmith.cumsum(x), wide.cumsum(0), allowed, kind, len(x))


KEYS = {
    "uniform": lambda s: torch.randint(-(2**31), 2**31, s, device="cuda"),
    "padded": lambda s: sprinkled((1e5 * normal(s)).round(), 2**31 - 1, 0.05),
    "both ends": lambda s: sprinkled(sprinkled(normal(s) * 99, 2**31 - 1, 0.01), -(2**31), 0.01),
    "clusters": lambda s: (normal(s) * 3).round() * 1e8 + 300 * normal(s),
    "magnitudes": lambda s: (5 * normal(s)).exp().clamp(max=2e9),
}


@pytest.mark.parametrize("kind", KEYS)
def test_sort(kind):
    for seed in range(20):
        draws = Draws(seed)
        keys = draws.placed(KEYS[kind]((draws.size(50, 500_000),)), torch.int32)
        assert warpsmith.array_sort(keys).equal(keys.sort().values), len(keys)


def chain(shape):
    """Through the vertices in any order, with edges both ways."""
    order = torch.randperm(shape[0], device="cuda")
    edges = torch.zeros(shape, device="cuda")
    edges[order[:-1], order[1:]] = edges[order[1:], order[:-1]] = 1
    return edges


EDGES = {
    "dense": lambda s: chance(s, 0.5),
    "sparse": lambda s: chance(s, 4 / s[0]),
    "about 32 a row": lambda s: chance(s, 20 / s[0]),
    "chain": chain,
    "chain and more": lambda s: chain(s).maximum(chance(s, 0.1 / s[0])),
    "upper triangle": lambda s: chance(s, 0.9).triu(),
    "lower triangle of a chain": lambda s: chain(s).tril(),
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", EDGES)
def test_graphs(kind, seed):
    draws = Draws(seed)
    n = draws.size(2, 100) if seed < 2 else draws.size(100, 2000)
    weights = EDGES[kind]((n, n)) * torch.randint(1, 1000, (n, n), device="cuda").float()
    for nothing in (NAN, INF, -INF):
        weights = sprinkled(weights, nothing, 0.1 / n)
    weights = draws.placed(weights.fill_diagonal_(draws.choice((0, 1, -1))))
    source = draws.randrange(n)
    for _ in range(2):
        exact = form("shortest-path")(weights.double(), source)[0].cuda()
        assert_near(warpsmith.shortest_path(weights, source), exact, 0, n)
        assert_near(warpsmith.all_pairs_shortest_path(weights)[source], exact, 0, n)
        total = form("min-spanning-tree")(weights.double()).cuda()
        assert_near(warpsmith.min_spanning_tree(weights)[None], total[None], 0, n)
        weights[tuple(draws.sample(range(n), 2))] = -3


@pytest.mark.parametrize("shared", [0, 1, 300])
@pytest.mark.parametrize("ordered", [False, True])
def test_bev_cells_that_intervals_share_are_nan(ordered, shared):
    for seed in range(5):
        draws = Draws(seed)
        count, channels = draws.size(400, 60_000), draws.size(1, 100)
        cells = torch.randperm(2 * count, device="cuda")[:count]
        cells[:shared] = cells.flip(0)[:shared]
        cells = cells.sort().values if ordered else cells
        lengths = torch.randint(1, 6, (count,), device="cuda")
        of_points = cells.repeat_interleave(lengths)
        ranks = torch.randint(999, of_points.shape, device="cuda")
        depth, feat = normal((999,)).float(), normal((999, channels)).float()
        indices = (ranks, ranks, of_points, lengths.cumsum(0) - lengths, lengths)
        got = warpsmith.bev_pool_v2(depth, feat, *indices, (2 * count,))
        terms = (depth[:, None].double() * feat)[ranks]
        exact = terms.new_zeros(got.shape).index_add(0, of_points, terms)
        exact[cells.bincount(minlength=2 * count) > 1] = NAN
        assert_near(got, exact, 1e-5, count, channels)


@pytest.mark.parametrize("scale", [1e-42, 1e-30, 1e-15, 1, 1e19, 1e37])
def test_edges_do_not_depend_on_the_scale(scale):
    for seed in range(5):
        draws = Draws(seed)
        image = draws.placed(scale * normal((draws.size(3, 3000), draws.size(3, 3000))))
        exact = form("edge-detect")(image.double())
        assert_near(warpsmith.edge_detect(image), exact, 2**-20 * exact, image.shape)
