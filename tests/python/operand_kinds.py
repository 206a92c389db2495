"""Kinds of values that programs multiply. Each makes a and b from normal matrices."""

import math

import torch


def normal(*shape):
    return torch.randn(shape, device="cuda")


def decades(count, *shape):
    return 10 ** (count * (torch.rand(shape, device="cuda") - 0.5))


def opposed(a, b):
    scales = decades(30, a.shape[1])
    return a * scales, b / scales[:, None]


def peaks(x):
    return (x == x.amax(1, keepdim=True)).float()


def growing(a, b):
    """A kernel that splits as it goes must change its scales again and again."""
    growth = torch.logspace(0, 4, a.shape[1], device="cuda")
    return a * growth, b * growth[:, None]


def starting_late(a, b):
    """Each row of a begins with zeros, and so does each column of b."""
    depth = torch.linspace(0, 2, a.shape[1], device="cuda")
    rows, columns = torch.rand_like(a[:, :1]), torch.rand_like(b[:1])
    return a * (depth > rows), b * (depth[:, None] > columns)


def gaussian_kernel(x, length):
    return (
        -(torch.cdist(normal(x.shape[0], 3), normal(x.shape[1], 3)) / length).square() / 2
    ).exp()


def with_value(x, index, value):
    x[index] = value
    return x


def infinities(a, b):
    """They meet zeros, each other, and values far too small for FP16."""
    b = b.relu() * decades(16, *b.shape)
    return with_value(a, (slice(None, None, 3), 0), math.inf), with_value(b, (-1, 0), -math.inf)


KINDS = {
    "normal": lambda a, b: (a, b),
    "positive": lambda a, b: (a.abs(), b.abs()),
    "rows": lambda a, b: (a * decades(30, a.shape[0], 1), b),
    "columns": lambda a, b: (a, b * decades(30, b.shape[1])),
    "depth": lambda a, b: (a * decades(30, a.shape[1]), b),
    "opposed": opposed,
    "elements": lambda a, b: (a * decades(30, *a.shape), b * decades(30, *b.shape)),
    "outliers": lambda a, b: (torch.where(a > 3, 1000 * a, a), b),
    "growing": growing,
    "starting late": starting_late,
    "huge and subnormal": lambda a, b: (a * 1e36, b * 1e-39),
    "one hot": lambda a, b: (peaks(a), b * decades(30, b.shape[0], 1)),
    "attention": lambda a, b: ((3 * a).softmax(1), b.relu()),
    "loss gradient": lambda a, b: ((6 * a).softmax(1) - peaks(-a), b),
    "massive token": lambda a, b: (with_value(a, (0, -1), 1e9), b),
    "sparse": lambda a, b: (a * (a > 2.3), b * (b < -2.3)),
    "triangles": lambda a, b: (a.tril(), b.tril()),
    "kernel": lambda a, b: (gaussian_kernel(a, 0.3), b),
    "two kernels": lambda a, b: (gaussian_kernel(a, 0.1), gaussian_kernel(b, 0.1)),
    "nan": lambda a, b: (with_value(a, (slice(None, None, 2), 1), math.nan), b),
    "infinities": infinities,
}


def worst_error(got, a, b):
    """Against FP64, over the sum of the terms' magnitudes. NaN and infinity must agree."""
    a, b = a.double(), b.double()
    want = a @ b
    errors = (got - want).abs() / (a.abs() @ b.abs() + 2.0**-126)
    same = (got == want) | (got.isnan() & want.isnan())
    return errors.nan_to_num(math.inf).masked_fill(same, 0).max().item() if got.numel() else 0
