"""Kernels that a signature alone does not describe, or that no GPU can run."""

import triton
import triton.language as tl

TARGET = triton.runtime.driver.active.get_current_target()


@triton.jit
def count(flags, tally, n, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.atomic_add(tally, tl.sum(tl.load(flags + at, at < n, 0)))


def tuned(pre_hook=None, **options):
    return triton.autotune([triton.Config({"TILE": 64}, pre_hook=pre_hook)], [], **options)(count)


count_after_hook = tuned(lambda named: named["tally"].fill_(0))
count_after_reset = tuned(reset_to_zero=["tally"])
count_after_scaling = tuned(lambda named: named["flags"].mul_(2))
count_after_wiping = tuned(reset_to_zero=["flags"])


@triton.jit
def _negate(source, target, n, TILE: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = None if EVEN else at < n
    tl.store(target + at, -tl.load(source + at, inside), inside)


negate = triton.heuristics({"EVEN": lambda named: named["n"] % named["TILE"] == 0})(_negate)
negate_row = triton.heuristics({"TILE": lambda named: triton.next_power_of_2(named["n"])})(_negate)
negate_dense = triton.heuristics({"EVEN": lambda named: named["source"].is_contiguous()})(_negate)


@triton.jit
def normalise(x, y, width, TILE: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, TILE)
    inside = tl.arange(0, TILE) < width
    row = tl.load(x + at, inside, 0)
    tl.store(y + at, row * width / tl.sum(row), inside)


@triton.jit
def normalise_long(x, y, width, TILE: tl.constexpr):
    """It masks its first tile as `normalise` does, but goes on."""
    at = tl.arange(0, TILE)
    total = tl.load(x + at, at < width, 0)
    for start in range(TILE, width, TILE):
        total += tl.load(x + start + at, start + at < width, 0)
    tl.store(y, tl.sum(total))


@triton.jit(noinline=True)
def _put(where, value):
    tl.store(where, value)


@triton.jit
def wander(read, looped, chosen, called, atomic, n):
    """It writes through all of its pointers but the first, which only says where."""
    for _ in range(n):
        tl.store(looped + tl.load(read), 1)
        read, looped = read + 1, looped + 1
    while n > 0:
        tl.store(chosen if n > 5 else looped, 2)
        n, chosen = n - tl.load(read), chosen + 1
    _put(called, tl.load(read))
    tl.atomic_max(atomic, 3)


@triton.jit
def widen(out, step, REPEATS: tl.constexpr, TILE: tl.constexpr):
    for _ in tl.static_range(REPEATS):
        tl.store(out + tl.arange(0, TILE) * step.to(tl.int64), 0)


@triton.jit
def products(a, b, c, n, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, j, k = tl.arange(0, M), tl.arange(0, N), tl.arange(0, K)
    sums = tl.zeros((M, N), tl.float32)
    for start in range(0, n, K):
        left = tl.load(a + m[:, None] * n + start + k[None, :])
        sums = tl.dot(left, tl.load(b + (start + k)[:, None] * N + j[None, :]), sums)
    tl.store(c + m[:, None] * N + j[None, :], sums.to(tl.float16))
