"""The dynamic sizes that the user declares, and the values at which to try them."""

import itertools
import keyword
import math
import random
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from warpsmith._aot.tables import Error, shown

Point = dict[str, int]
"""A value for each size."""

_LARGEST_TRIED = 2**16
"""For a size without a maximum, unless the example comes near it."""
_MOST_POINTS = 4096


def fresh_name(wanted: str, taken: Collection[str]) -> str:
    base = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_")[:60] or "x"
    base = f"x{base}" if base[0].isdigit() else base
    reserved = {"min", "max", "cdiv", "numel", "sm_count", "next_power_of_2", *keyword.kwlist}
    names = itertools.chain([base], (f"{base}_{n}" for n in itertools.count(2)))
    return next(name for name in names if name not in taken and name not in reserved)


@dataclass(frozen=True)
class Size:
    """It is `scale * root + shift`, and sizes of one root change together."""

    name: str
    example: int
    root: str
    scale: int = 1
    shift: int = 0
    low: int = 0
    high: int | None = None

    def conditions(self) -> list[str]:
        shifted = f"({self.name} - {self.shift})" if self.shift else self.name
        return [
            *[f"{self.name} >= {self.low}"] * (self.low > 0),
            *[f"{self.name} <= {self.high}"] * (self.high is not None),
            *[f"{shifted} % {self.scale} == 0"] * (self.scale > 1),
        ]

    def allows(self, value: int) -> bool:
        in_range = self.low <= value <= (value if self.high is None else self.high)
        return in_range and (value - self.shift) % self.scale == 0


def _bound(value: Any) -> int | None:
    return value if isinstance(value, int) and value < 2**62 else None


class Sizes:
    def __init__(self) -> None:
        self.all: dict[str, Size] = {}
        self._declared: dict[str, str] = {}

    def add(self, dim: Any, extent: int, place: str, taken: Collection[str]) -> str | None:
        """The name of the size that an entry of dynamic_shapes declares, if it is dynamic."""
        if dim is None or isinstance(dim, int) or dim == torch.export.Dim.STATIC:
            return None
        if not isinstance(dim, str | torch.export.Dim | type(torch.export.Dim.AUTO)):
            raise Error(
                f"dynamic_shapes has {shown(dim)} for {place}, but takes a Dim, a name or None"
            )
        label = dim if isinstance(dim, str) else getattr(dim, "__name__", "")
        if label not in self._declared:
            name = fresh_name(label if label.isidentifier() else place, [*taken, *self.all])
            root, line = label or f"like {extent}", getattr(dim, "fn", lambda n: n)
            root = dim.root.__name__ if hasattr(dim, "root") else root
            low, high = (_bound(getattr(dim, key, None)) for key in ("min", "max"))
            self.all[name] = Size(name, extent, root, line(1) - line(0), line(0), low or 0, high)
            self._declared[label or name] = name
            label = label or name
        size = self.all[self._declared[label]]
        if size.example != extent:
            raise Error(f"{label} is {size.example} in one example, but {extent} as {place}")
        if not size.allows(extent):
            raise Error(f"{place} is {extent}, but was declared {' and '.join(size.conditions())}")
        return size.name

    def example(self) -> Point:
        return {name: size.example for name, size in self.all.items()}

    def generic(self) -> Point:
        """The example, but with no size of 0 or 1, which code often treats on its own."""
        roots = self._roots(self.example())
        for size in self.all.values():
            while size.scale * roots[size.root] + size.shift < 2:
                roots[size.root] += 1
        return self._point(roots) or self.example()

    def conditions(self, names: Collection[str]) -> list[str]:
        return [text for name in self.all if name in names for text in self.all[name].conditions()]

    def _roots(self, point: Point) -> dict[str, int]:
        return {s.root: (point[s.name] - s.shift) // s.scale for s in self.all.values()}

    def _point(self, roots: Mapping[str, int]) -> Point | None:
        point = {s.name: s.scale * roots[s.root] + s.shift for s in self.all.values()}
        return point if all(self.all[name].allows(n) for name, n in point.items()) else None

    def _values(self, root: str, numbers: Iterable[int]) -> list[int]:
        found = set()
        for size in (size for size in self.all.values() if size.root == root):
            most = max(_LARGEST_TRIED, 4 * size.example) if size.high is None else size.high
            marks = {*numbers, size.example, size.low, most, *(2**n for n in range(32))}
            values = (mark + step * size.scale for mark in marks for step in (-1, 0, 1))
            found |= {(v - size.shift) // size.scale for v in values if size.low <= v <= most}
        return sorted(found)

    def along(self, root: str, guards: Sequence[str]) -> Iterator[Point]:
        """The generic point, with only this root changed."""
        numbers = {int(n) for text in guards for n in re.findall(r"\b\d+\b", text)}
        roots = self._roots(self.generic())
        yield from filter(
            None, (self._point(roots | {root: v}) for v in self._values(root, numbers))
        )

    def points(self, guards: Sequence[str], fixed: Collection[str]) -> list[Point]:
        """Around the numbers in the guards and the powers of two, nearest to the example first."""
        roots = self._roots(generic := self.generic())
        free = [root for root in roots if root not in fixed]
        found = [point for root in free for point in self.along(root, guards)]
        draw, choices = random.Random(0), [self._values(root, []) for root in free]
        corners = [
            {values[0], 1, roots[r], values[-1]} for r, values in zip(free, choices, strict=True)
        ]
        mixes = [
            *itertools.islice(itertools.product(*map(sorted, corners)), _MOST_POINTS),
            *(tuple(map(draw.choice, choices)) for _ in range(_MOST_POINTS * (len(free) > 1))),
        ]
        found += filter(None, (self._point(roots | dict(zip(free, m, strict=True))) for m in mixes))

        def distance(point: Point) -> float:
            return sum(abs(math.log((value + 1) / (generic[n] + 1))) for n, value in point.items())

        return [self.example(), *sorted(found, key=distance)]
