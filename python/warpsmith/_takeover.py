"""Runs PyTorch's FP32 CUDA products on our kernels. src/bindings/takeover has the mechanism."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from warpsmith import _extension

_SHAPES_SHOWN = 3
_is_enabled = False


def enable() -> None:
    """From now on, in every thread, PyTorch's FP32 CUDA products are ours wherever that is faster.

    It does not start CUDA, and does nothing to a PyTorch that was built without it.
    """
    _redirect(always=False)


def _redirect(always: bool) -> None:
    global _is_enabled
    import torch

    if torch.version.cuda is not None:
        library = Path(torch.__file__).parent / "lib/libtorch_cuda.so"
        _extension.load().enable(str(library), torch.empty(0, device="cpu"), always)
        _is_enabled = True


def disable() -> None:
    """Gives every product back to PyTorch. A CUDA graph keeps the kernels that it captured."""
    global _is_enabled
    if _is_enabled:
        _extension.load().disable()
        _is_enabled = False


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

    def __str__(self) -> str:
        batch = f"{self.batch} of " if self.batch > 1 else ""
        shape = f"{batch}({self.m}, {self.k}) @ ({self.k}, {self.n})"
        return f"{self.count:>12,}  {shape if self.batch else 'other shapes'}"


@dataclass(frozen=True)
class Summary:
    """What became of PyTorch's CUDA products. Printing it gives a table."""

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
        lines = [f"warpsmith took {self.taken:,} of {self.taken + self.left:,} CUDA products."]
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
    """The products that were seen while enabled. With `reset`, the count then starts again."""
    rows = _extension.load().tally(reset) if _extension.is_loaded() else []
    calls = sorted((Calls(*row) for row in rows), key=lambda calls: (calls.reason, -calls.flops))
    return Summary(tuple(calls))
