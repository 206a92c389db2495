"""Runs PyTorch's FP32 CUDA products and attention on our kernels.

src/bindings/takeover has the mechanism for products, and _frameworks/torch_sdpa.py for attention.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from warpsmith import _extension

_SHAPES_SHOWN = 3
_MOST_SHAPES = 4096
_is_enabled = False
_attention_kernels: object = None
# The count of calls and their arithmetic, by their reason and sizes.
_attention_calls: dict[tuple[str, int, int, int, int], tuple[int, float]] = {}
_counting = threading.Lock()


def _count_attention(reason: str, heads: int, queries: int, keys: int, width: int) -> None:
    key = (reason, heads, queries, keys, width)
    with _counting:
        if len(_attention_calls) >= _MOST_SHAPES and key not in _attention_calls:
            key = (reason, 0, 0, 0, 0)
        count, flops = _attention_calls.get(key, (0, 0.0))
        _attention_calls[key] = count + 1, flops + 4 * heads * queries * keys * width


def enable() -> None:
    """From now on PyTorch's FP32 CUDA products and attention are ours wherever that is faster.

    It holds in every thread. It does not start CUDA, and does nothing to a PyTorch without it.
    """
    _redirect(always=False)


def _redirect(always: bool) -> None:
    global _is_enabled, _attention_kernels
    import torch

    from warpsmith._frameworks import torch_sdpa

    if torch.version.cuda is not None:
        library = Path(torch.__file__).parent / "lib/libtorch_cuda.so"
        _extension.load().enable(str(library), torch.empty(0, device="cpu"), always)
        _attention_kernels = None
        _attention_kernels = torch_sdpa.take_over(_count_attention, always)
        _is_enabled = True


def disable() -> None:
    """Gives every call back to PyTorch. A CUDA graph keeps the kernels that it captured."""
    global _is_enabled, _attention_kernels
    if _is_enabled:
        _extension.load().disable()
        _is_enabled, _attention_kernels = False, None


@contextmanager
def enabled() -> Iterator[None]:
    """`enable()` for a block or a decorated function, after which all is as it was before."""
    was_enabled = _is_enabled
    enable()
    try:
        yield
    finally:
        (enable if was_enabled else disable)()


@dataclass(frozen=True)
class Calls:
    """The calls of one shape that went the same way: `batch` products of (m, k) and (k, n).

    Past 4,096 of these, further shapes are counted together, with sizes of 0.
    """

    reason: str
    """Why they were left to PyTorch. It is empty if they were taken."""
    batch: int
    m: int
    n: int
    k: int
    count: int
    flops: float
    attention: bool = False
    """If so, they have `batch` heads of m queries and n keys, of width k."""

    def __str__(self) -> str:
        batch = f"{self.batch} of " if self.batch > 1 else ""
        shape = f"{batch}({self.m}, {self.k}) @ ({self.k}, {self.n})"
        if self.attention:
            shape = f"attention in {self.batch} heads of {self.m} x {self.n}, of width {self.k}"
        return f"{self.count:>12,}  {shape if self.batch else 'other shapes'}"


@dataclass(frozen=True)
class Summary:
    """What became of PyTorch's CUDA products and attention. Printing it gives a table."""

    calls: tuple[Calls, ...]
    """By reason, with those that were taken first, and then by falling arithmetic."""

    @property
    def taken(self) -> int:
        return sum(calls.count for calls in self.calls if not calls.reason)

    @property
    def left(self) -> int:
        return sum(calls.count for calls in self.calls if calls.reason)

    def __str__(self) -> str:
        if not self.calls:
            return "warpsmith saw no CUDA products."
        flops = sum(calls.flops for calls in self.calls) or 1
        what = " and attention calls" if any(calls.attention for calls in self.calls) else ""
        lines = [
            f"warpsmith took {self.taken:,} of {self.taken + self.left:,} CUDA products{what}."
        ]
        for reason, group in groupby(self.calls, lambda calls: calls.reason):
            shapes = list(group)
            lines.append(
                f"{f'Left ({reason})' if reason else 'Taken'}: "
                f"{sum(calls.count for calls in shapes):,}, "
                f"with {sum(calls.flops for calls in shapes) / flops:.1%} of the arithmetic"
            )
            lines += map(str, shapes[:_SHAPES_SHOWN])
            if rest := shapes[_SHAPES_SHOWN:]:
                lines.append(
                    f"{sum(calls.count for calls in rest):>12,}  of {len(rest)} more shapes"
                )
        return "\n".join(lines)

    __repr__ = __str__


def summary(reset: bool = False) -> Summary:
    """The calls that were seen while enabled. With `reset`, the count then starts again."""
    rows = _extension.load().tally(reset) if _extension.is_loaded() else []
    calls = [Calls(*row) for row in rows]
    with _counting:
        calls += (Calls(*key, *totals, True) for key, totals in _attention_calls.items())
        if reset:
            _attention_calls.clear()
    return Summary(tuple(sorted(calls, key=lambda calls: (calls.reason, -calls.flops))))
