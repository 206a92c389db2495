"""The views that turn out otherwise at a size of 0 or 1, where PyTorch records no condition."""

from collections.abc import Sequence
from typing import Any

import torch

from warpsmith._aot.tables import Error, Json
from warpsmith._aot.tracing.events import mapped

REFUSAL = "PyTorch treats a size of 0 or 1 in it specially"


def _squeezed(shape: Sequence[Any], given: Json) -> list[bool]:
    axes = given.get("dim", range(len(shape)))
    return [shape[axis] == 1 for axis in ([axes] if isinstance(axes, int) else axes) if shape]


def _clamped(shape: Sequence[Any], given: Json) -> list[bool]:
    size, ends, branches = shape[given.get("dim", 0)], [], []
    for key, usual in (("start", 0), ("end", size)):
        end = given.get(key)
        if end is None or (not isinstance(end, torch.SymInt) and end >= 2**62):
            end = usual
        elif end < 0:
            branches.append(end + size >= 0)
            end = end + size if branches[-1] else 0
        else:
            branches.append(end <= size)
            end = end if branches[-1] else size
        ends.append(end)
    return [*branches, ends[0] <= ends[1]]


def _selected(shape: Sequence[Any], given: Json) -> list[bool]:
    size, index = shape[given["dim"]], given["index"]
    return [index + size >= 0 if index < 0 else index < size]


def check(op: str, given: Json) -> None:
    """Comparing the sizes here records the conditions. PyTorch itself went by their hints."""
    if branches := {"squeeze": _squeezed, "slice": _clamped, "select": _selected}.get(op):
        facts = list(given["self"].shape), given
        hints = mapped(facts, lambda n: n.node.hint if isinstance(n, torch.SymInt) else n)
        if branches(*facts) != branches(*hints):
            raise Error(f"{REFUSAL}, in a {op}")
